"""Runs a SegmentJob, which holds the table as it was planned."""

from affectmake.engine.forkserver import run_job

run_job(snakemake.params.job, snakemake.log[0])
