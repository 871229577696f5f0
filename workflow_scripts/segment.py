"""Runs a SegmentJob, which holds the table as it was planned."""

from affectmake.engine.job_process import run_job

run_job(snakemake.params.job, snakemake.log[0])
