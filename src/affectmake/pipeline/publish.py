"""The last step of a run: the result tables, from the feature files and the store."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from affectmake.errors import Problem
from affectmake.files import digest_of, read_json, sha256_of, write_bytes, write_json
from affectmake.pipeline.language import foreign_texts
from affectmake.pipeline.output import CATALOGUE, Output
from affectmake.pipeline.plan import Plan
from affectmake.pipeline.problems import ProblemTable, media_names
from affectmake.pipeline.results import TABLES, VERSION, Results, Trained
from affectmake.store.feature_file import FeatureFile
from affectmake.tables import format_table
from affectmake.training.targets import column_of


@dataclass(frozen=True)
class Publication:
    output: Output
    ids: list[str]
    groups: list[str]
    # For each target that is given for participants or videos: which, and each utterance's.
    levels: dict[str, tuple[str, list[str]]]
    media: dict[str, str]
    corpus_problems: list[tuple[str, Problem]]
    contents: dict[str, str]
    trials: list[Trained]
    max_lost: float
    # Of the corpus as features see it, and as models do.
    features_digest: str
    labels_digest: str

    @classmethod
    def of(cls, plan: Plan) -> "Publication":
        store, corpus = plan.setup.store, plan.corpus
        return cls(
            output=plan.output,
            ids=plan.ids,
            groups=[utterance.group for utterance in corpus.utterances],
            levels=dict(_levels(plan)),
            media=media_names(corpus),
            corpus_problems=[*plan.reading.problems, *foreign_texts(plan)],
            contents=plan.contents,
            trials=[
                Trained(t.experiment, target, t.seed, t.fold.scales[place], t.folder(store), place)
                for t in plan.trials
                for place, target in enumerate(t.fold.targets)
            ],
            max_lost=plan.setup.settings.max_lost,
            features_digest=plan.digest,
            labels_digest=digest_of(
                [plan.digest, [(u.split, u.video, u.labels) for u in corpus.utterances]]
            ),
        )

    @cached_property
    def digest(self) -> str:
        trials = [(*trial[:3], trial.folder.name) for trial in self.trials]
        problems = [self.media, self.corpus_problems, self.max_lost]
        return digest_of(
            [self.contents, self.labels_digest, trials, problems, self.levels, VERSION]
        )

    def is_current(self) -> bool:
        last = read_json(self.output.record("published"))
        return last.get("digest") == self.digest and self.output.holds(last["tables"])


def _levels(plan: Plan) -> Iterator[tuple[str, tuple[str, list[str]]]]:
    corpus = plan.corpus
    for target in {target for trial in plan.trials for target in trial.fold.targets}:
        if level := corpus.levels.get(column_of(corpus, target)):
            yield (
                target,
                (level, [u.video if level == "video" else u.group for u in corpus.utterances]),
            )


def publish(publication: Publication) -> None:
    output = publication.output
    units = {target: own for target, (_, own) in publication.levels.items()}
    results = Results(publication.trials, publication.ids, publication.groups, units)
    _remove_outdated(publication)

    found = list(publication.corpus_problems)
    for name, contents in publication.contents.items():
        with FeatureFile(output.feature(name)) as file:
            file.confirm(contents)
            found += [(i, p) for i, own in zip(file.ids, file.problems, strict=True) for p in own]
    found += [(id_, Problem(*problem)) for id_, problem in results.problems]
    problems = ProblemTable(publication.ids, publication.media, found)
    problems.write(output.root / "problems.csv")
    problems.refuse_heavy_loss(publication.max_lost)

    tables = results.tables if publication.trials else {}
    for name, rows in tables.items():
        write_bytes(output.root / f"{name}.csv", format_table(TABLES[name], rows))
    written = [output.root / f"{name}.csv" for name in ("problems", *tables)]
    record = {
        "digest": publication.digest,
        "labels": publication.labels_digest,
        "levels": {target: level for target, (level, _) in publication.levels.items()},
        "tables": {path.name: sha256_of(path) for path in written},
        "problems": problems.counts(),
        "summary": tables.get("summary", []),
    }
    write_json(output.record("published"), record)


def _remove_outdated(publication: Publication) -> None:
    """Results that this run did not ask for stay, as long as they describe the same corpus.

    Others would no longer match utterances.csv. The store still holds all that they held.
    """
    output = publication.output
    for path in output.feature("any").parent.glob("*.h5"):
        made_from = output.feature_attributes(path.stem).get("corpus")
        is_outdated = made_from not in (None, publication.features_digest)
        if is_outdated and path.stem not in publication.contents:
            path.unlink()
    made_from = read_json(output.record("published")).get("labels")
    if not publication.trials and made_from not in (None, publication.labels_digest):
        for name in [*(f"{table}.csv" for table in TABLES), CATALOGUE]:
            (output.root / name).unlink(missing_ok=True)
