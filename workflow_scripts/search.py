"""Runs a SearchJob, which names the models of every point."""

from affectmake.engine.forkserver import run_job

run_job(snakemake.params.job, snakemake.log[0])
