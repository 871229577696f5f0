"""Runs a ReportJob, which reads the result tables and the feature files."""

from affectmake.engine.forkserver import run_job

run_job(snakemake.params.job, snakemake.log[0])
