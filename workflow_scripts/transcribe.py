"""Runs a TranscribeJob, which names its recordings, or the TranscribedJob that follows them."""

from affectmake.engine.job_process import run_job

run_job(snakemake.params.job, snakemake.log[0])
