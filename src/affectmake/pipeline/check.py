"""Reads and validates a corpus, with no model and no decoding."""

from pathlib import Path

from affectmake.corpus import read_corpus
from affectmake.errors import count, listing
from affectmake.layers import read_defaults
from affectmake.media.recordings import survey
from affectmake.pipeline.output import Output
from affectmake.pipeline.problems import ProblemTable, media_names, unreadable


def check(path: Path, out: Path | None) -> None:
    corpus = read_corpus(path.resolve())
    utterances = corpus.utterances
    if out:
        Output(out).refuse_own_input(corpus)
        Output(out).write_utterances(corpus)
    recordings = survey((u.media for u in utterances if u.media), memo=None)
    print(corpus.describe())
    print(
        f"{count(len(recordings), 'recording')}: "
        f"{sum(r.has_sound for r in recordings.values()):,} with sound, "
        f"{sum(r.has_picture for r in recordings.values()):,} with a picture, "
        f"{sum(r.seconds or 0 for r in recordings.values()) / 60:,.1f} minutes in all"
    )
    with_text = sum(bool(u.text) for u in utterances)
    with_label = sum(bool(u.labels["label"]) for u in utterances)
    print(f"{count(with_text, 'utterance')} with text, {with_label:,} with a label")

    ids = [u.id for u in utterances]
    lost = unreadable(ids, (recordings[u.media] if u.media else None for u in utterances))
    problems = ProblemTable(ids, media_names(corpus), [*corpus.problems, *lost])
    problems.refuse_heavy_loss(read_defaults()["max_lost"])
    lines = [f"{id_}: {text}" for id_, _, text in problems.rows()]
    print(listing(count(len(lines), "problem"), lines) if lines else "No problems.")
    if out:
        print(f"Wrote {out / 'utterances.csv'}")
