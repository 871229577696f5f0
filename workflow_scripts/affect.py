"""Runs an AffectJob, which names the classifiers' features that it tabulates."""

from affectmake.engine.job_process import run_job

run_job(snakemake.params.job, snakemake.log[0])
