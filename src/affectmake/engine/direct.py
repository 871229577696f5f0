"""A plan's jobs one after the other in this process, with no scheduler and no report."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from affectmake.engine.graph import make_jobs
from affectmake.engine.jobs import Report
from affectmake.engine.progress import Monitor, Reporter
from affectmake.extractors.base import Loaded
from affectmake.planning.plan import Plan
from affectmake.planning.planner import make_plan, replan
from affectmake.planning.reading import Source
from affectmake.planning.tables import result_tables
from affectmake.settings import Setup
from affectmake.store.packs import using
from affectmake.util.memo import FileMemo

# Seconds between reports of progress.
PACE = 0.5


def run_directly(
    setup: Setup,
    check: Callable[[Plan], None] = lambda plan: None,
    select: Callable[[Source], Source] = lambda source: source,
    shows_progress: bool = False,
    loaded: Loaded | None = None,
) -> Plan:
    """`check` sees each plan before its jobs run. `select` may leave out utterances."""
    with using(setup.store, "by a program"):
        plan = make_plan(setup, FileMemo(setup.store / "files.json"), True, select=select)
        while True:
            check(plan)
            plan.make_way()
            for job in make_jobs(plan, result_tables(plan), cores=1):
                job.loaded = loaded
                with progress(job.phase, shows_progress and bool(job.phase)) as report:
                    job.execute(report)
            if not plan.reading.pending:
                return plan
            plan = replan(plan)


@contextmanager
def progress(title: str, is_shown: bool) -> Iterator[Report]:
    """Of some work in this process."""
    if not is_shown:
        yield lambda share, note: None
        return
    with tempfile.TemporaryDirectory(prefix="affectmake-") as folder:
        monitor = Monitor({title: {Path(folder, "progress"): 1}}, PACE)
        monitor.start()
        try:
            yield Reporter(Path(folder, "progress"), PACE)
        finally:
            monitor.stop()
