"""One run, from the scheduler's side: plan it, start the jobs that it picks, and sum up."""

import atexit
import os
import secrets
import shutil
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from affectmake.engine import frozen
from affectmake.engine.benchmarks import correct_benchmark
from affectmake.engine.failure import report_error
from affectmake.engine.graph import IsForced, job_graph, transcription
from affectmake.engine.jobs import ExtractJob, Job, MergeJob, SegmentJob, TrainJob
from affectmake.engine.progress import Monitor
from affectmake.engine.summary import announce, announce_dry_run, summarise
from affectmake.extractors.base import imports_of
from affectmake.planning.explain import remember
from affectmake.planning.plan import Plan
from affectmake.planning.planner import make_plan, replan
from affectmake.planning.recall import remember_recordings
from affectmake.planning.record import run_record
from affectmake.planning.tables import result_tables, write_catalogue
from affectmake.results.output import (
    AFFECT,
    ALWAYS,
    BEHAVIOUR,
    RECORDINGS,
    SCORES,
    UTTERANCES,
    Output,
    feature_file,
)
from affectmake.results.problems import ProblemTable, unreadable
from affectmake.settings import Setup
from affectmake.store.claims import Claims
from affectmake.store.packs import using
from affectmake.util.errors import UserError, listing
from affectmake.util.files import digest_of, read_json
from affectmake.util.memo import FileMemo

# Relative to the scheduler's working folder, so no character of OUT's name reaches a file pattern.
SCRATCH = Path(".snakemake/affectmake")
# Seconds between reports of progress, on this machine and on a cluster.
LOCAL_PACE, CLUSTER_PACE = 0.5, 10.0


def scratch_of(out: Path) -> Path:
    return SCRATCH / digest_of(str(out.resolve()))[:8]


class Run:
    """The output folder changes only if `for_real`, and only from `start` or `conclude` on.

    `forced` names features and experiments. `is_forced` picks jobs that write from the cache.
    """

    def __init__(
        self,
        setup: Setup,
        cores: int,
        for_real: bool,
        may_fetch: bool = True,
        forced: Collection[str] = (),
        is_forced: IsForced = lambda job: False,
    ) -> None:
        self._began = time.monotonic()
        self.output = Output(setup.settings.out)
        scratch = scratch_of(self.output.root)
        self.folder = scratch / f"run-{secrets.token_hex(4)}"
        self._pace = CLUSTER_PACE if setup.on_cluster else LOCAL_PACE
        self._claims = Claims(setup.store, self.output.root)
        self._cores, self._for_real, self._is_forced = cores, for_real, is_forced
        self._monitor: Monitor | None = None
        self._started: list[Job] = []
        with ExitStack() as held:
            held.callback(shutil.rmtree, self.folder.absolute(), ignore_errors=True)
            if for_real:
                held.enter_context(self.output.lock())
                held.enter_context(using(setup.store, f"by a run into {self.output.root}"))
                # Its jobs notice, and end.
                for left_by_a_kill in scratch.glob("run-*"):
                    shutil.rmtree(left_by_a_kill, ignore_errors=True)
            memo = FileMemo(setup.store / "files.json")
            self._take(make_plan(setup, memo, for_real and may_fetch, forced))
            self._held = held.pop_all()
        atexit.register(self._held.close)
        reading = self.plan.reading
        self._segmented = {"cut": len(reading.uncut), "transcribed": len(reading.untranscribed)}

    @classmethod
    def finish_if_idle(cls, setup: Setup) -> bool:
        """Spares starting a scheduler for nothing. It looks only where that is likely."""
        last = Output(setup.settings.out).last_run()
        if not (last.get("finished") and last["settings"] == setup.dump()):
            return False
        with closing(cls(setup, cores=1, for_real=True, may_fetch=False)) as run:
            if run.is_idle:
                run.finish_idle()
            return run.is_idle

    def close(self) -> None:
        """Let go of the output folder and the store. The end of the process does so too."""
        self._held.close()

    @property
    def is_provisional(self) -> bool:
        """Whether its jobs so far only find the utterances, and `advance` has to follow them."""
        return self._for_real and bool(self.plan.reading.pending)

    @property
    def is_idle(self) -> bool:
        """The table of utterances alone, as when the recordings have moved, takes no job."""
        needed = (job for job in self.jobs if job.is_needed)
        return all(isinstance(job, SegmentJob) and not self._is_forced(job) for job in needed)

    @property
    def imports(self) -> list[str]:
        """Of the jobs that will be forked, those after transcription included."""
        modules = [
            m for job in self.jobs if job.is_needed and not job.uses_gpu for m in job.imports
        ]
        if self.is_provisional and not self.plan.setup.gpus:
            modules += imports_of(feature.extractor for feature in self.plan.features.values())
        return modules

    def advance(self) -> None:
        self._stop_monitor()
        self._take(replan(self.plan))

    def preview(self) -> None:
        announce_dry_run(self.plan, self.is_idle)
        self._refuse_foreign_files([job for job in self.jobs if job.is_needed])
        self._known_problems().refuse_heavy_loss(self._tables.max_lost)

    def finish_idle(self) -> None:
        plan, output = self.plan, self.output
        announce(plan, is_idle=True)
        self._refuse_foreign_files([])
        last = output.last_run().get("files", {})
        was_whole = output.holds({RECORDINGS: last.get(RECORDINGS)})
        if not was_whole:
            remember_recordings(plan.source, output)
        plan.make_way()
        (table,) = (job.table for job in self.jobs if isinstance(job, SegmentJob))
        if output.write({UTTERANCES: table})[UTTERANCES] != last.get(UTTERANCES) and was_whole:
            remember_recordings(plan.source, output)  # they have moved
        self._claims.add(plan.claims)
        for job in self.jobs:
            job.is_needed = False
        self._finish()

    def start(self, jobs: Sequence[Job]) -> None:
        """Call it before these jobs run, and before the scheduler deletes their outputs.

        All that can fail quickly comes first. Readers then refuse the folder until the run ends.
        """
        plan, output = self.plan, self.output
        announce(plan, is_idle=False)
        if self._left_out(jobs):
            print(f"The targets need only these jobs: {', '.join(job.title for job in jobs)}")
        self._refuse_foreign_files(jobs)
        self._refuse_losing_values(jobs)
        self._refuse_heavy_loss()
        remember_recordings(plan.source, output)
        output.write_run(run_record(plan, finished=False))
        if not self.is_provisional:
            plan.make_way()
        self._claims.add(plan.claims)
        shards = [shard for job in jobs if isinstance(job, ExtractJob) for shard in job.shards]
        trials = [trial for job in jobs if isinstance(job, TrainJob) for trial in job.trials]
        plan.discard_forced({name for shard in shards for name in shard.computed}, trials)
        output.set_aside_edited(file for job in jobs for file in job.outputs)
        output.claim_logs(log for job in jobs for log in job.logs)

        pid = None if plan.setup.on_cluster else os.getpid()
        origin = frozen.Origin(plan.setup.settings.plugins, pid, self._pace)
        phases: dict[str, dict[Path, float]] = {}
        for job in jobs:
            frozen.freeze(self.folder, job, origin)
            if job.phase:
                phases.setdefault(job.phase, {})[self.file(job, "progress")] = job.cost
        self._started += jobs
        self._monitor = Monitor(phases, self._pace)
        self._monitor.start()

    def conclude(self, scheduler_errors: Sequence[str] = ()) -> bool:
        """Once the scheduler has stopped: whether the jobs succeeded. Later calls do nothing."""
        if not self._monitor:
            return False
        self._stop_monitor()
        for job in self._started:
            outcome, path = read_json(self.file(job, "done")), self.output.root / job.logs[1]
            if "cpu_seconds" in outcome and path.exists():
                correct_benchmark(path, outcome)
        if not all(self.file(job, "done").exists() for job in self._started):
            self._fail(scheduler_errors)
            return False
        if self.is_provisional or self._left_out(self._started):
            print(
                f"To finish {self.output.root}, run with no target. Until then it cannot be read."
            )
        else:
            self._finish()
        return True

    def file(self, job: Job, suffix: str) -> Path:
        return frozen.job_file(self.folder, job, suffix)

    def _take(self, plan: Plan) -> None:
        self.plan, self._tables = plan, result_tables(plan)
        if self._for_real:
            plan.memo.save()
        if self.is_provisional:
            self.jobs = transcription(plan, self._cores)
        else:
            self.jobs = job_graph(plan, self._tables, self._cores, self._is_forced)

    def _left_out(self, jobs: Sequence[Job]) -> bool:
        titles = {job.title for job in jobs}
        return any(job.is_needed and job.title not in titles for job in self.jobs)

    def _refuse_foreign_files(self, jobs: Sequence[Job]) -> None:
        plan = self.plan
        files = [*ALWAYS, *(SCORES if plan.trials else ()), *map(feature_file, plan.features)]
        files += self._tables.extra
        files += BEHAVIOUR if plan.behaviour.tables else ()
        files += [AFFECT] if self._tables.affect else []
        self.output.refuse_foreign([*files, *(log for job in jobs for log in job.logs)])

    def _refuse_losing_values(self, jobs: Sequence[Job]) -> None:
        """A forced job deletes a feature file that is up to date, and may be the only copy."""
        plan = self.plan
        for job in jobs:
            is_current = isinstance(job, MergeJob) and job.name not in plan.unmerged
            if is_current and job.name in plan.unstored:
                is_computed = job.name in plan.missing and job.is_needed
                if not is_computed and (job.name in plan.missing or plan.drops_faceless(job.name)):
                    raise UserError(
                        f"{self.output.feature(job.name)} cannot be written again, since "
                        f"{plan.setup.store} lacks its values. It is left as it is."
                    )

    def _refuse_heavy_loss(self) -> None:
        """A finished run's results stay as they are. Any other folder gets the whole list."""
        problems, output = self._known_problems(), self.output
        try:
            problems.refuse_heavy_loss(self._tables.max_lost)
        except UserError:
            if not output.last_run().get("finished"):
                output.write_run(run_record(self.plan, finished=False))
                problems.write(output)
            raise

    def _known_problems(self) -> ProblemTable:
        plan = self.plan
        reads = {part for feature in plan.features.values() for part in feature.extractor.reads}
        found = [*plan.reading.problems, *unreadable(plan.ids, plan.clips, reads)]
        return ProblemTable(plan.ids, self._tables.media, found)

    def _finish(self) -> None:
        if self._started:
            remember(self.plan)
        if self.plan.trials:
            write_catalogue(self.plan)
        self._release_the_rest()
        record = run_record(self.plan, finished=True) | {
            "segmented": {what: number for what, number in self._segmented.items() if number},
            "seconds": round(time.monotonic() - self._began, 1),
            "jobs": {job.title: read_json(self.file(job, "done")) for job in self._started},
        }
        self.output.write_run(record)
        print(*summarise(record, read_json(self.output.record("published"))), sep="\n", flush=True)

    def _fail(self, scheduler_errors: Sequence[str]) -> None:
        """Show why jobs failed, in their own words where they could say."""
        causes = []
        for job in self._started:
            if failure := read_json(self.file(job, "error")):
                log = self.output.root / job.logs[0]
                causes.append(failure["text"] + ("" if failure["expected"] else f" (see {log})"))
        if distinct := list(dict.fromkeys(causes or scheduler_errors)):
            report_error(listing("the run stopped", distinct))

    def _release_the_rest(self) -> None:
        """Results that this run did not ask for, and left in place, keep their claims."""
        output, plan = self.output, self.plan
        others = set(output.feature_names()) - set(plan.features)
        kept = [*plan.claims, *(output.feature_attributes(n).get("contents", "") for n in others)]
        self._claims.keep_only(kept, not plan.trials and bool(output.written_among(SCORES)))

    def _stop_monitor(self) -> None:
        if self._monitor:
            self._monitor.stop()
        self._monitor = None
