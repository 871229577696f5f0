"""`affectmake export`: results in the formats of other tools."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from affectmake.api.results import Results
from affectmake.errors import UserError, choose
from affectmake.pipeline.output import Output


def chosen(results: Results, names: Sequence[str] | None) -> list[str]:
    """By default all but word times and the face track, which only serve the others."""
    for name in names or ():
        choose(dict.fromkeys(results.features), name, f"the features of {results.output.root}")
    usual = [name for name in results.features if name not in ("words", "faces")]
    return list(names or usual or results.features)


def files_for(to: Path, suffix: str, features: Sequence[str]) -> Iterator[tuple[Path, list[str]]]:
    """A name with the suffix is one file for all features. Any other is a folder, with one each."""
    if to.suffix.lower() == suffix:
        yield to, list(features)
    else:
        yield from ((to / f"{name}{suffix}", [name]) for name in features)


def refuse_own_files(out: Path, settings: Mapping[str, Any], to: Path) -> None:
    target = to.resolve()
    inputs = [settings["corpus"], *settings["study"].values()]
    inputs += [str(Path(settings["corpus"], name)) for name in ("utterances.csv", "label.csv")]
    if str(target) in inputs or Output(out.resolve()).owns(target):
        raise UserError(f"{to} is one of the run's own files. Choose another name.")
