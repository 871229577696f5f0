# What the rules look up in the plan.

from snakemake.io import checkpoint_target
from snakemake.settings.types import DeploymentMethod

from affectmake.engine.environment import pin_environment

ENVIRONMENT = "../envs/affectmake.yaml"
if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
    ENVIRONMENT = str(pin_environment(SCRATCH / "environment.yaml"))


def replaced(file):
    """A table stays until its job replaces it, which first sets aside one that was edited.

    Snakemake's backup of such a file would land outside .snakemake if the path had `..`.
    """
    return OUT + file if ".." in Path(OUT).parts else update(OUT + file)


def await_transcription():
    """Until it has ended, the utterances and thus the later jobs are unknown."""
    if workflow.is_main_process and planner().run.is_provisional:
        checkpoints.transcribed.get()  # raises until it has run
        with exit_on_error():
            planner().advance()


def all_results(wildcards):
    await_transcription()
    if not workflow.is_main_process:  # a cluster job of a rule that takes these as its input
        return []
    return [OUT + file for job in planner().run.jobs for file in job.outputs]


class Stage:
    """The files and the plan of one rule's jobs, which `wildcard` tells apart."""

    def __init__(self, rule, wildcard=None):
        self.rule = rule
        title = f"{rule}-{{{wildcard}}}" if wildcard else rule
        self.done = touch(f"{WORK}/{title}.done")
        self.log = f"{OUT}logs/{title}.log"
        self.benchmark = f"{OUT}logs/{title}.benchmark.tsv"
        self.frozen_job = self.lookup("file", "")
        self.threads = self.lookup("threads", 1)

    def job(self, wildcards):
        return outline().get("-".join([self.rule, *wildcards]), {})

    def lookup(self, key, default):
        return lambda wildcards: self.job(wildcards).get(key, default)

    def plan(self, wildcards):
        """Each job's first input.

        Snakemake's triggers go by times and by what .snakemake remembers, so they would repeat work
        after a reinstall or a copy. It leaves them out for a job with an input that has this flag.
        """
        if self.rule not in ("find_speech", "transcribe", "transcribed"):
            await_transcription()
        if not (job := self.job(wildcards)):
            return f"the settings ask for no {' '.join([self.rule, *wildcards])}"
        return str(OUTLINE) if job["is_needed"] else checkpoint_target(str(OUTLINE))

    def outputs_of(self, *rules):
        """The files of these earlier rules that a job reads."""

        def files(wildcards):
            job = self.job(wildcards)
            found = [file for rule in rules for file in job.get("inputs", {}).get(rule, ())]
            return found if job.get("is_needed") else ancient(found)

        return files

    def priority(self, wildcards):
        """Snakemake asks once it has chosen the jobs, and before it deletes any output.

        `onstart` would come then too, but is ignored in a module and after a checkpoint.
        """
        if workflow.is_main_process:
            with exit_on_error():
                planner().start()
        return self.job(wildcards).get("priority", 0)

    def resources(self):
        """Each retry asks for more. A place that the settings leave open is left to the profile."""
        memory, time, most = (self.lookup(key, 1) for key in ("mem_mb", "runtime", "max_runtime"))
        resources = {
            "mem_mb": lambda w, attempt: attempt * memory(w),
            "runtime": lambda w, attempt: min(attempt * time(w), most(w)),
            "gpu": self.lookup("gpu", 0),
        }
        given = config.get("cluster")
        for key in ("partition", "gpu_partition", "account") if isinstance(given, dict) else ():
            if given.get(key):
                name = "slurm_" + key.removeprefix("gpu_")
                resources[name] = self.lookup(name, None)
        return resources


EXTRACTION = [f"extract_{kind}" for kind in KINDS]
FIND_SPEECH = Stage("find_speech", "shard")
TRANSCRIBE, TRANSCRIBED = Stage("transcribe", "shard"), Stage("transcribed")
SEGMENT = Stage("segment")
AUDIO, FACE, TEXT, TABLE, PEOPLE = (Stage(rule, "shard") for rule in EXTRACTION)
BEHAVIOUR = Stage("measure_behaviour")
MERGE = Stage("merge_feature", "feature")
TRAIN, SEARCH = Stage("train", "models"), Stage("search")
RETEST, ROBUSTNESS = Stage("retest", "conditions"), Stage("robustness")
EVALUATE, LIST_PROBLEMS, REPORT = Stage("evaluate"), Stage("list_problems"), Stage("report")
