"""Runs a TrainJob, which holds the models, their folds and their labels."""

from pathlib import Path

from affectmake.engine.job_process import run_job

files = {Path(file).stem: Path(file) for file in snakemake.input.features}
run_job(snakemake.params.job, snakemake.log[0], feature_files=files)
