"""`affectmake predict`, from the terminal's side."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from affectmake.errors import EXPECTED, UserError, cause_of, count
from affectmake.export import refuse_own_files
from affectmake.hardware import tune_process
from affectmake.media.guard import guarded
from affectmake.pipeline.catalogue import Catalogue
from affectmake.pipeline.results import pooled
from affectmake.prediction import Request, predict
from affectmake.tables import aligned, write_table

Row = Mapping[str, Any]


def show_predictions(request: Request, to: Path | None) -> None:
    catalogue = Catalogue(request.folder)
    if to:
        refuse_own_files(request.folder, catalogue.content["settings"], to)
        if to.suffix.lower() != ".csv" or to.resolve() in map(Path.resolve, request.media):
            raise UserError(f"--to {to}: give the name of a .csv file that is not an input")

    def work() -> list[dict[str, Any]] | str:
        tune_process()
        try:
            return predict(request)
        except EXPECTED as error:
            return cause_of(error)

    print(f"Predicting with {request.experiment or catalogue.best()}", flush=True)
    (rows,) = guarded([work])
    if isinstance(rows, str):
        raise UserError(rows)
    if to:
        write_table(to, list(rows[0]), (list(row.values()) for row in rows))
    for line in _lines(rows, catalogue.content["levels"], each=not to):
        print(line)
    doubted = count(len({row["id"] for row in rows if row["problems"]}), "utterance")
    where = f"Wrote {to}" if to else "With --to FILE.csv you get times, seeds and problems too"
    print(f"{where}; {doubted} had problems.")


def _lines(rows: Sequence[Row], levels: Mapping[str, str], each: bool) -> Iterator[str]:
    """Over the seeds. A target that was given for people is pooled for each speaker too."""
    targets = list(dict.fromkeys(row["target"] for row in rows))
    utterances, speakers = defaultdict(list), defaultdict(list)
    for row in rows:
        utterances[row["id"]].append(row)
        speakers[row["speaker"] or str(row["media"])].append(row)
    table = [["id", "speaker", *targets, "text"]]
    for id_, own in utterances.items() if each else ():
        text = textwrap.shorten(own[0]["text"], 60, placeholder="...")
        table.append([id_, own[0]["speaker"], *_scores(own, targets), text])
    yield from aligned(table) if each else ()
    if whole := [target for target in targets if target in levels]:
        table = [[name, *_scores(own, whole)] for name, own in speakers.items()]
        yield from aligned([["pooled for", *whole], *table])


def _scores(rows: Sequence[Row], targets: Sequence[str]) -> Iterator[str]:
    for target in targets:
        own = [
            r["prediction"] for r in rows if r["target"] == target and r["prediction"] is not None
        ]
        score = pooled(own) if own else ""
        yield score if isinstance(score, str) else f"{score:.3f}"
