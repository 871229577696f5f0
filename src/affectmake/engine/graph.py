"""All the jobs of a plan, each after those that it reads from, and whether each is needed."""

from collections.abc import Callable, Iterator

from affectmake.engine.affect import affect_jobs
from affectmake.engine.behaviour import behaviour_jobs, measuring
from affectmake.engine.jobs import (
    Job,
    MergeJob,
    ReportJob,
    SearchJob,
    SegmentJob,
    TablesJob,
    TranscribedJob,
)
from affectmake.engine.resources import gpu_megabytes
from affectmake.engine.robustness import robustness_jobs
from affectmake.engine.sharding import extract_jobs, find_speech_jobs, train_jobs, transcribe_jobs
from affectmake.planning.plan import Plan
from affectmake.planning.tables import report_page
from affectmake.results.extra_table import ExtraTable
from affectmake.results.output import (
    BY_MODALITY,
    REPORT,
    SCORE_TABLES,
    SEARCH,
    UTTERANCES,
    feature_file,
)
from affectmake.results.publish import ResultTables
from affectmake.util.gpus import find_gpus
from affectmake.util.tables import format_table

IsForced = Callable[[Job], bool]


def job_graph(plan: Plan, tables: ResultTables, cores: int, is_forced: IsForced) -> list[Job]:
    """While speech is not yet transcribed, the jobs after `transcription` are only a forecast."""
    speech = [job for job in transcription(plan, cores) if not isinstance(job, TranscribedJob)]
    if not speech and any(plan.reading.used.values()):
        speech = [_cached("transcribe", [])]
    table, path = (
        format_table(plan.corpus.columns, plan.corpus.rows()),
        plan.output.root / UTTERANCES,
    )
    segment = SegmentJob(after=speech, outputs=[UTTERANCES], output=plan.output, table=table)
    is_written = path.is_file() and path.read_bytes() == table
    segment.is_needed = bool(plan.reading.pending) or not is_written or is_forced(segment)

    jobs = [segment, *_computation(plan, tables, cores, segment, is_forced)]
    page = report_page(plan, tables)
    measures = behaviour_jobs(plan, jobs[-1], is_forced)
    retests = [_placed(j, plan) for j in robustness_jobs(plan, tables, cores, jobs, is_forced)]
    report = ReportJob(after=[jobs[-1], *measures, *retests[-1:]], outputs=REPORT, page=page)
    is_stale = any(job.is_needed for job in report.after) or not page.is_current()
    report.is_needed = is_stale or is_forced(report)
    return [*speech, *jobs, *measures, *retests, report]


def make_jobs(plan: Plan, tables: ResultTables, cores: int) -> list[Job]:
    """The needed jobs up to the result tables, in order, for use without Snakemake."""
    if plan.reading.pending:
        return transcription(plan, cores)
    jobs = _computation(plan, tables, cores, _cached("segment", []), lambda job: False)
    jobs += (_placed(j, plan) for j in robustness_jobs(plan, tables, cores, jobs, lambda j: False))
    return [job for job in jobs if job.is_needed]


def transcription(plan: Plan, cores: int) -> list[Job]:
    """The jobs that have to end before the utterances are known, if any."""
    if not plan.reading.pending:
        return []
    shards = list(transcribe_jobs(plan, cores))
    before: list[Job] = list(find_speech_jobs(plan, cores, shards))
    jobs = [_placed(job, plan) for job in shards]
    for job in jobs:
        job.after = before
    features, store = plan.reading.features, plan.setup.store
    return [*before, *jobs, TranscribedJob(after=jobs, features=features, store=store)]


def _computation(
    plan: Plan, tables: ResultTables, cores: int, segment: Job, is_forced: IsForced
) -> list[Job]:
    extractions = list(extract_jobs(plan, cores))
    for extraction in extractions:
        extraction.after = [segment]
    kinds = {name: feature.extractor.kind for name, feature in plan.features.items()}
    cached: dict[str, Job] = {}
    merges = {name: _merge_job(plan, name) for name in plan.features}
    for name, merge in merges.items():
        merge.is_needed = name in plan.unmerged or is_forced(merge)
        if merge.is_needed:
            merge.after = [j for j in extractions if any(name in s.computed for s in j.shards)]
        if name in plan.behaviour.studies:
            merges[name] = merge = measuring(merge, plan, extractions)
            kinds[name] = plan.behaviour.studies[name].own_source.extractor.kind
        if not merge.after:
            kind = kinds[name]
            merge.after = [cached.setdefault(kind, _cached(f"extract_{kind}", [segment]))]
    trainings = list(_trainings(plan, cores, merges))
    affect = affect_jobs(tables.affect, segment, merges, is_forced)
    jobs = [*cached.values(), *extractions, *merges.values(), *trainings, *affect]
    is_unfinished = plan.output.last_run().get("finished") is False  # it may have trained again
    if SEARCH in tables.extra:
        table = ExtraTable(plan.output, SEARCH, tables.digest)
        search = SearchJob(after=[*trainings], outputs=[SEARCH], tables=tables, table=table)
        is_stale = bool(plan.untrained) or is_unfinished or not table.is_current()
        search.is_needed = is_stale or is_forced(search)
        jobs.append(search)
        trainings.append(search)

    # No job waits for the extraction of a feature whose file is up to date, unless this one does.
    unread = [j for j in extractions if not any(j is e for m in merges.values() for e in m.after)]
    last = TablesJob(
        rule="evaluate" if plan.trials else "list_problems",
        after=[segment, *unread, *merges.values(), *trainings, *affect],
        outputs=(*SCORE_TABLES, BY_MODALITY) if plan.trials else (),
        tables=tables,
    )
    last.is_needed = (
        any(job.is_needed for job in jobs)
        or is_forced(last)
        or is_unfinished
        or not tables.is_current()
    )
    return [*(_placed(job, plan) for job in jobs), last]


def _merge_job(plan: Plan, name: str) -> MergeJob:
    attributes = {"contents": plan.contents[name], "corpus": plan.digest}
    if plan.drops_faceless(name):
        attributes["drop_faceless"] = "true"
    return MergeJob(
        name=name,
        outputs=[feature_file(name)],
        feature=plan.features[name],
        keys=dict(zip(plan.ids, plan.keys[name], strict=True)),
        attributes=attributes,
        store=plan.setup.store,
        path=plan.output.feature(name),
    )


def _trainings(plan: Plan, cores: int, merges: dict[str, MergeJob]) -> Iterator[Job]:
    for job in train_jobs(plan, cores):
        job.after = [merges[name] for name in job.feature_files]
        yield job
    untrained = set(map(id, plan.untrained))
    if trained := [trial for trial in plan.trials if id(trial) not in untrained]:
        read = {name for trial in trained for name in trial.features}
        yield _cached("train", [merge for name, merge in merges.items() if name in read])


def _cached(rule: str, after: list[Job]) -> Job:
    return Job(rule=rule, name="cached", after=after, is_needed=False)


def _placed(job: Job, plan: Plan) -> Job:
    if job.uses_gpu:
        job.gpu_mb = gpu_megabytes(job)
        job.gpus = () if plan.setup.on_cluster else find_gpus()
    return job
