"""The Python interface. See docs/python.md."""

import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from affectmake.data import Rows
from affectmake.engine.direct import run_directly
from affectmake.extractors.base import Loaded
from affectmake.prediction import evaluation
from affectmake.results.reader import Results
from affectmake.settings import load_setup
from affectmake.store.feature_file import FeatureFile
from affectmake.util.errors import UserError
from affectmake.util.tables import write_table


def open_results(out: str | os.PathLike[str]) -> Results:
    return Results(out)


def evaluate(
    out: str | os.PathLike[str],
    corpus: str | os.PathLike[str],
    to: str | os.PathLike[str],
    *,
    without: Sequence[str] = (),
    experiments: Sequence[str] = (),
    split: str | None = None,
    label: str | Mapping[str, str] | None = None,
    classes: Mapping[str, str] | None = None,
    allow_different: bool = False,
    **settings: Any,
) -> Results:
    """`affectmake evaluate OUT CORPUS -o TO`. `settings` are the keys of config.yaml."""
    request = evaluation.Evaluation(
        Path(out).expanduser(),
        Path(corpus).expanduser(),
        Path(to),
        experiments=[experiments] if isinstance(experiments, str) else experiments,
        without=[without] if isinstance(without, str) else without,
        columns={"": label} if isinstance(label, str) else label or {},
        classes={str(old): "" if new is None else str(new) for old, new in (classes or {}).items()},
        split=split,
        settings=[settings],
        allow_different=allow_different,
    )
    evaluation.evaluate(request)
    return Results(to)


def extract(
    media: str | os.PathLike[str],
    features: Sequence[str],
    *,
    start: float = 0.0,
    end: float | None = None,
    text: str = "",
    **settings: Any,
) -> dict[str, Rows]:
    """The features of one file, or of a span of it. `settings` are the keys of config.yaml."""
    return FeatureExtractor(features, **settings).extract(media, start=start, end=end, text=text)


class FeatureExtractor:
    """Like `extract`, for many files: it loads each network when first needed, and keeps it."""

    def __init__(self, features: Sequence[str], **settings: Any) -> None:
        fixed = {"features": features, "until": "features"}
        self._layers = [settings, fixed | {"tables": {"columns": None, "time_unit": "s"}}]
        self._loaded: Loaded = {}
        self._lock = threading.Lock()  # some networks keep state during a call

    def extract(
        self,
        media: str | os.PathLike[str],
        *,
        start: float = 0.0,
        end: float | None = None,
        text: str = "",
    ) -> dict[str, Rows]:
        """The features of one file, or of a span of it."""
        path = Path(media).expanduser().absolute()
        with self._lock, tempfile.TemporaryDirectory() as name:
            table, out = Path(name, "one.csv"), Path(name, "out")
            row = ("one", str(path), start, end, text)
            write_table(table, ("id", "media", "start", "end", "text"), [row])
            setup = load_setup([*self._layers, {"corpus": table, "out": out}])
            plan = run_directly(setup, loaded=self._loaded)
            if fault := plan.source.recordings[path].fault:
                raise UserError(f"{path}: {fault}")
            for feature, why in plan.skipped.items():
                if feature not in plan.unavailable:
                    raise UserError(f"{path} gives no {feature}: {why.replace('the corpus', 'it')}")
            found = {}
            for feature in plan.features:
                with FeatureFile(plan.output.feature(feature)) as file:
                    found[feature] = file.rows(0)
            return found
