"""Runs a TablesJob, which names the models whose predictions it scores, if any."""

from affectmake.engine.job_process import run_job

run_job(snakemake.params.job, snakemake.log[0])
