"""Runs a ReportJob, which reads the result tables and the feature files."""

from affectmake.engine.job_process import run_job

run_job(snakemake.params.job, snakemake.log[0])
