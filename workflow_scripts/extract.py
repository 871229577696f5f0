"""Runs an ExtractJob, which names its utterances and the features that each lacks."""

from affectmake.engine.job_process import run_job

run_job(snakemake.params.job, snakemake.log[0])
