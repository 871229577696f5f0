# Planning. The package decides from content which jobs are needed, and Snakemake runs those of them
# that the targets depend on. Nothing in OUT changes before Snakemake has made that choice.

import atexit
import logging
import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from snakemake.io import IOFile

from affectmake.engine.failure import exit_on_error
from affectmake.engine.forking import preload
from affectmake.engine.resources import request
from affectmake.engine.run import SCRATCH, Run, scratch_of
from affectmake.engine.slurm import keep_slurm_conf
from affectmake.planning.planner import refuse_unknown_forced
from affectmake.settings import load_setup
from affectmake.util.files import read_json, write_json
from affectmake.util.hardware import tune_process

KINDS = ("audio", "face", "text", "table", "people")
GIVEN_OUT = os.path.normpath(os.path.expanduser(str(config.get("out") or "OUT")))
ROOT = Path(GIVEN_OUT).resolve()
WORK = scratch_of(ROOT)
# What cluster jobs, which parse the workflow again, read instead of planning.
OUTLINE = WORK / "plan.json"
RUN_VARIABLE = f"AFFECTMAKE_RUN_{WORK.name}"

# The start of each path in the output folder.
if ROOT == Path.cwd():
    OUT = ""
elif re.search("[{}<]", GIVEN_OUT):  # Snakemake would take these for wildcards
    OUT = f"{WORK}/out/"
    WORK.mkdir(parents=True, exist_ok=True)
    if not (WORK / "out").is_symlink():
        (WORK / "out").symlink_to(ROOT)
else:
    OUT = f"{GIVEN_OUT}/"


def targeted_features():
    """If all targets are feature files, no other feature is planned and no weights are fetched."""
    pattern = re.escape(OUT) + r"features/([^/]+)\.h5"
    targets = (os.path.normpath(target) for target in workflow.dag_settings.targets)
    matches = [re.fullmatch(pattern, target) for target in targets]
    return sorted(match[1] for match in matches) if all(matches) else []


def is_rule_forced(name):
    """A rule is known by its log, since a module's rules can be renamed."""
    pattern = re.escape(f"{OUT}logs/{name}") + r"(-\{\w+\})?\.log"
    logs = (log for rule in workflow.dag.forcerules for log in rule.log)
    return any(re.fullmatch(pattern, str(log)) for log in logs)


def forced_by_rules(setup):
    """The features and experiments that `--forcerun` and `--forceall` compute again."""
    names = ["transcript"] if is_rule_forced("transcribe") else []
    for kind in KINDS:
        if is_rule_forced(f"extract_{kind}"):
            names += [name for name, (cls, _) in setup.extractors.items() if cls.kind == kind]
    for rule, name in (("extract_audio", "behaviour_voice"), ("extract_people", "behaviour_face")):
        if is_rule_forced(rule):
            names.append(name)
    if is_rule_forced("train"):
        probes = (f"probe-{name}" for name in setup.extractors)
        names += [*setup.experiments, *setup.baselines, *probes]
    if is_rule_forced("retest"):
        names.append("robustness")
    return names


def files_of(job):
    """A job that writes only to the store leaves an empty file, for others to wait for."""
    return [OUT + file for file in job.outputs] or [f"{WORK}/{job.title}.done"]


class SchedulerErrors(logging.Handler):
    """What an executor says of failed jobs, such as why SLURM refused one."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.messages = []

    def emit(self, record):
        if message := getattr(record, "rule_msg", None):
            self.messages.append(message.split("For further error details")[0].splitlines()[0])


class Planner:
    """The run as Snakemake's main process sees it."""

    def __init__(self):
        self.for_real = workflow.executor_plugin and not (workflow.dryrun or workflow.touch)
        on_cluster = bool(self.for_real) and not workflow.local_exec
        if on_cluster:
            keep_slurm_conf(SCRATCH / "slurm")
        elif self.for_real:
            # The timer behind this limit on submissions would hold up the run's end for a second.
            workflow.scheduling_settings.max_jobs_per_timespan = None
            preload([])  # it starts while we plan
        tune_process()
        settings, features = dict(config), targeted_features()
        force = settings.pop("force", [])
        force = force.split(",") if isinstance(force, str) else force
        if features:
            settings |= {"features": features, "until": "features"}
        setup = replace(load_setup([settings]), on_cluster=on_cluster)
        forced_files = set(workflow.dag.forcefiles)
        self.run = Run(
            setup,
            workflow.resource_settings.cores or 1,
            bool(self.for_real),
            forced=[*force, *forced_by_rules(setup)],
            is_forced=lambda job: is_rule_forced(job.rule) or bool(forced_files & {*files_of(job)}),
        )
        refuse_unknown_forced(self.run.plan, force)
        self.errors, self.outline = SchedulerErrors(), {}
        if self.for_real:
            self.forget_interrupted_jobs()
            logger.addHandler(self.errors)
            atexit.register(self.conclude)  # Snakemake ignores a module's hooks
            if self.run.is_idle and not features:
                self.run.finish_idle()
                workflow.iocache.clear()
            if not on_cluster:
                preload(self.run.imports)
        elif workflow.dryrun:
            self.run.preview()
        self.describe_jobs()

    def forget_interrupted_jobs(self):
        """Our files appear whole or not at all, so none is incomplete."""
        for file in read_json(OUTLINE).get("started", ()):
            workflow.persistence.cleanup_metadata(IOFile(file))

    def describe_jobs(self):
        run, self.has_started = self.run, False
        WORK.mkdir(parents=True, exist_ok=True)
        if not OUTLINE.exists():
            write_json(OUTLINE, {})
        for job in run.jobs:
            inputs = {}
            for earlier in job.after:
                # Snakemake would run an up-to-date job again once one of its inputs is missing.
                if job.is_needed or not earlier.is_needed:
                    inputs.setdefault(earlier.rule, []).extend(files_of(earlier))
            self.outline[job.title] = {
                "file": str(run.file(job, "job")),
                "is_needed": job.is_needed,
                "inputs": inputs,
                "threads": job.threads,
                "priority": round(100 * job.cost),  # the longest first, so workers end together
                **request(job, run.plan.setup.settings.cluster),
            }
            if job.is_needed:
                workflow.dag.forcefiles.update(files_of(job))
            elif not job.outputs:
                Path(*files_of(job)).touch()

    def advance(self):
        self.run.advance()
        self.describe_jobs()

    def start(self):
        """With the jobs that Snakemake is about to run."""
        if self.has_started or not self.for_real:
            return
        self.has_started = True
        outputs = {str(file) for job in workflow.dag.needrun_jobs() for file in job.output}
        jobs = [job for job in self.run.jobs if outputs.intersection(files_of(job))]
        self.run.start(jobs)
        workflow.iocache.clear()  # files may have been removed or set aside
        os.environ[RUN_VARIABLE] = name = self.run.folder.name
        started = [file for job in jobs for file in files_of(job)]
        write_json(OUTLINE, {"run": name, "jobs": self.outline, "started": started})

    def conclude(self):
        if self.run.conclude(self.errors.messages):
            write_json(OUTLINE, {})


@cache
def planner():
    with exit_on_error():
        return Planner()


@cache
def frozen_outline():
    outline = read_json(OUTLINE)
    if "run" not in outline or os.environ.get(RUN_VARIABLE, outline["run"]) != outline["run"]:
        raise SystemExit("The run that submitted this job is over.")
    return outline["jobs"]


def outline():
    return planner().outline if workflow.is_main_process else frozen_outline()


onsuccess:
    if planner.cache_info().currsize:
        with exit_on_error():
            planner().conclude()


onerror:
    if planner.cache_info().currsize:
        planner().conclude()
