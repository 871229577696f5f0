"""`affectmake run`: start Snakemake, unless planning alone answers."""

import gc
from collections.abc import Sequence
from dataclasses import replace

from affectmake.engine.forking import preload
from affectmake.engine.launch import launch
from affectmake.engine.run import Run
from affectmake.extractors.base import TORCH, imports_of
from affectmake.planning.planner import refuse_unknown_forced
from affectmake.results.output import Output
from affectmake.settings import Setup
from affectmake.util.hardware import release_memory, tune_process


def run(
    setup: Setup, profile: str | None, force: Sequence[str], dry_run: bool, more: Sequence[str]
) -> None:
    """`more` are arguments for Snakemake."""
    tune_process()
    setup = replace(setup, on_cluster=profile not in (None, "local"))
    if dry_run and not more:
        planned = Run(setup, cores=1, for_real=False, forced=force)
        refuse_unknown_forced(planned.plan, force)
        planned.preview()
    elif more or force or not Run.finish_if_idle(setup):
        if not (setup.on_cluster or dry_run):
            preload(TORCH if _likely_needs_torch(setup) else ())
        gc.collect()
        release_memory()
        launch(setup, [*more, "--dry-run"] if dry_run else more, profile, force)


def _likely_needs_torch(setup: Setup) -> bool:
    """For a head start while Snakemake starts. Only the plan tells what a later run needs."""
    named = (cls for name, (cls, _) in setup.extractors.items() if name in setup.settings.features)
    return "torch" in imports_of(named) and not Output(setup.settings.out).last_run()
