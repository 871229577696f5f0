"""Runs a SearchJob, which names the models of every point."""

from affectmake.engine.job_process import run_job

run_job(snakemake.params.job, snakemake.log[0])
