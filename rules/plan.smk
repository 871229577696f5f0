# Planning. The package decides from content what is missing, and only that enters the DAG.
#
# Snakemake's own triggers go by times and by what `.snakemake/` remembers, so they both miss changes
# and repeat work. Here each job's output is a receipt in a folder that is new in every run.

from functools import cache

from affectmake.errors import one_message
from affectmake.pipeline.frozen import read_outline
from affectmake.pipeline.run import SCRATCH, Run
from affectmake.settings import load_setup


wildcard_constraints:
    run=r"[0-9a-f-]+",
    job=r"[^/]+",


@cache
def this_run():
    """Only the main process gets here. Cluster jobs parse this file too, and read the outline."""
    for_real = workflow.executor_plugin is not None and not (workflow.dryrun or workflow.touch)
    if for_real and workflow.local_exec:
        # The timer behind this limit on submissions would hold up the run's end for a second.
        workflow.scheduling_settings.max_jobs_per_timespan = None
    with one_message():
        run = Run(load_setup([config]), workflow.resource_settings.cores or 1, for_real)
        if for_real:
            run.prepare()
        elif workflow.dryrun:
            run.preview()
    return run


def planned_targets(wildcards):
    run = this_run()
    if run.is_provisional:
        run.hand_over()
        checkpoints.segmented.get(run=run.name, job="all")  # raises until it has run
        with one_message():
            run.advance()
    return run.hand_over()


def planned(rule, field):
    return lambda w: read_outline(SCRATCH / w.run)[f"{rule}/{w.job}"][field]


def job_file(rule, suffix):
    return f"{SCRATCH}/{{run}}/{rule}/{{job}}.{suffix}"


onstart:
    this_run().watch()


onsuccess:
    with one_message():
        this_run().finish()


onerror:
    this_run().fail()
