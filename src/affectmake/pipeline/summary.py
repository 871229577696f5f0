"""run.json, and the words for it at the end of a run."""

import platform
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

from affectmake import __version__
from affectmake.errors import count
from affectmake.pipeline.plan import Plan
from affectmake.pipeline.progress import duration

LIBRARIES = ("av", "librosa", "numpy", "opensmile", "snakemake", "timm", "torch", "transformers")
HEADLINE_METRICS = ("mae", "corr", "acc2_non0", "acc7", "accuracy", "weighted_f1")


def run_record(plan: Plan, finished: bool) -> dict[str, Any]:
    computed = {name: len(rows) for name, rows in plan.missing.items()}
    reused = {name: len(plan.ids) - computed.get(name, 0) for name in plan.features}
    trained = list(dict.fromkeys(trial.experiment for trial in plan.untrained))
    return {
        "finished": finished,
        "computed": computed if finished else {},
        "reused": {name: number for name, number in reused.items() if number},
        "trained": trained if finished else [],
        "skipped": plan.skipped,
        "skipped_experiments": plan.skipped_experiments,
        "models": [
            {
                "experiment": trial.experiment,
                "target": trial.target,
                "seed": trial.seed,
                "folder": str(trial.folder(plan.setup.store)),
            }
            for trial in plan.trials
        ],
        "settings": plan.setup.dump(),
        "versions": {
            "affectmake": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in LIBRARIES},
        },
    }


def summarise(record: Mapping[str, Any], published: Mapping[str, Any]) -> Iterator[str]:
    yield f"Finished in {duration(record['seconds'])}."
    nouns = {"cut": "recording", "transcribed": "utterance"}
    if heard := [f"{what} {count(n, nouns[what])}" for what, n in record["segmented"].items()]:
        yield _line("speech", "; ".join(heard))
    yield _line("computed", _amounts(record["computed"]) or "nothing")
    yield _line("reused", _amounts(record["reused"]) or "nothing")
    for why, names in _by_value(record["skipped"] | record["skipped_experiments"]).items():
        yield _line("skipped", f"{', '.join(names)}: {why}")
    if record["models"]:
        yield _line("trained", ", ".join(record["trained"]) or "nothing; the models are reused")
    elif record["settings"]["until"] == "metrics" and not record["skipped_experiments"]:
        yield _line("trained", "nothing: there are no labels, or no model is chosen")
    problems = ", ".join(f"{stage} {n:,}" for stage, n in published["problems"].items())
    yield _line(
        "problems", f"utterances by stage: {problems} (problems.csv)" if problems else "none"
    )
    yield from _scores(published["metrics"])
    yield _line("results", record["settings"]["out"])


def _scores(rows: list[list[Any]]) -> Iterator[str]:
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    sizes: dict[str, int] = {}
    for experiment, target, _, split, metric, value, n in rows:
        title = f"{experiment} on {target}, {split}"
        sizes.setdefault(title, n)
        values[title][metric].append(value)
    for title, by_metric in values.items():
        parts = [
            f"{m} {statistics.mean(by_metric[m]):.3f}" for m in HEADLINE_METRICS if m in by_metric
        ]
        seeds = max(map(len, by_metric.values()))
        over = f", mean of {seeds} seeds" if seeds > 1 else ""
        yield _line("scores", f"{title} (n={sizes[title]:,}{over}): {', '.join(parts)}")


def _amounts(utterances: Mapping[str, int]) -> str:
    groups = _by_value(utterances).items()
    return "; ".join(f"{', '.join(names)} for {count(n, 'utterance')}" for n, names in groups)


def _by_value(mapping: Mapping[str, Any]) -> dict[Any, list[str]]:
    names = defaultdict(list)
    for name, value in mapping.items():
        names[value].append(name)
    return names


def _line(heading: str, text: str) -> str:
    return f"  {heading:<9} {text}".replace("\n", "\n" + " " * 14)
