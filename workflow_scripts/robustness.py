"""Runs a RetestJob, which names its models and conditions, or the RobustnessJob after them."""

from affectmake.engine.job_process import run_job

run_job(snakemake.params.job, snakemake.log[0])
