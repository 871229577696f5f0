"""Runs a MergeJob, which holds each utterance's key in the store."""

from pathlib import Path

from affectmake.engine.job_process import run_job

run_job(snakemake.params.job, snakemake.log[0], path=Path(snakemake.output.feature))
