"""Runs a BehaviourJob, which holds the utterances and names the signals of their recordings."""

from affectmake.engine.job_process import run_job

run_job(snakemake.params.job, snakemake.log[0])
