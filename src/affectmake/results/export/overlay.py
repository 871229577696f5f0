"""Each video with the followed faces, speakers, words and scores drawn in, for checking by eye."""

import math
from array import array
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from pathlib import Path

import av
import numpy as np

from affectmake.corpus.utterance import folder_of
from affectmake.extractors.recipes import FACE_TRACK
from affectmake.media.container import Unreadable
from affectmake.media.recordings import survey
from affectmake.media.video import read_frames
from affectmake.media.writing import write_video
from affectmake.results.behaviour import FRAMES
from affectmake.results.export.painting import Painter
from affectmake.results.export.transcripts import Line, Transcript
from affectmake.results.reader import Results
from affectmake.results.recordings import known_recordings
from affectmake.runners.work import ahead
from affectmake.util.errors import UserError
from affectmake.util.files import atomic, sha256_of
from affectmake.util.tables import read_own_table

MOST_FPS = 30
# A box of behaviour_frames.csv is shown until the next, but for no longer than this.
HELD_SECONDS = 0.3
BOX = ("left", "top", "right", "bottom")

# For each speaker, rows of a start, an end and a box, in the order of time.
Boxes = Mapping[str, np.ndarray]


def export_overlays(
    results: Results, transcripts: Sequence[Transcript], files: Sequence[Path]
) -> Iterator[Path]:
    known, written = known_recordings(results.output)["recordings"], 0
    has_track = FACE_TRACK in results.features
    followed = {} if has_track else _followed_throughout(results)
    if not (has_track or followed):
        print(f"No face is marked, since the run has no `{FACE_TRACK}` or other face feature.")
    for transcript, path in zip(transcripts, files, strict=True):
        media, facts = transcript.media, known.get(str(transcript.media), {})
        boxes = _tracked(results, transcript) if has_track else followed.get(media, {})
        try:
            if not (found := survey([media], None)[media]).has_picture:
                raise Unreadable(found.fault or "it has no picture")
            if sha256_of(media) != facts.get("sha256"):
                raise Unreadable("it has changed since the run")
            with atomic(path) as temporary:
                sound = transcript.lines[0].utterance.audio_file or media
                write_video(temporary, ahead(_painted(transcript, boxes)), sound)
        except Unreadable as why:
            print(f"Skipped {media}: {why}", flush=True)
        else:
            written += 1
            yield path
    if not written:
        raise UserError(f"{results.output.root} has no video that can be drawn on")


def _painted(transcript: Transcript, boxes: Boxes) -> Iterator[tuple[float, av.VideoFrame]]:
    read = read_frames(transcript.media, [(0, math.inf)], MOST_FPS)
    frames = (frame for _, frame in read if frame)
    if not (first := next((frame for frame in frames if frame[1] is not None), None)):
        raise Unreadable("none of its picture can be decoded")
    lines = transcript.lines
    overlaps = any(a.end > b.start for a, b in pairwise(lines))
    speakers = sorted({*boxes, *(line.utterance.speaker for line in lines)})
    painter = Painter(np.asarray(first[1]).shape[1::-1], speakers, captions=1 + overlaps)
    coming, current = deque(lines), list[Line]()
    for time, pixels in chain([first], frames):
        while coming and coming[0].start <= 1000 * time:
            current.append(coming.popleft())
        current = [line for line in current if line.end > 1000 * time]
        yield time, painter.paint(pixels, time, current, list(_shown_at(boxes, time)))


def _shown_at(boxes: Boxes, time: float) -> Iterator[tuple[str, np.ndarray]]:
    for speaker, rows in boxes.items():
        if (after := rows[:, 0].searchsorted(time + 1e-3)) and time < rows[after - 1, 1]:
            yield speaker, rows[after - 1, 2:]


def _tracked(results: Results, transcript: Transcript) -> Boxes:
    """The face that each utterance's features were taken from."""
    found = defaultdict(list)
    for line in transcript.lines:
        rows = results.rows(FACE_TRACK, line.utterance.id)
        found[line.utterance.speaker].append(np.c_[rows.times, rows.values[:, :4]][rows.valid])
    return {speaker: _in_order(np.concatenate(parts)) for speaker, parts in found.items()}


def _followed_throughout(results: Results) -> dict[Path, Boxes]:
    if FRAMES not in results.run["files"]:
        return {}
    found: dict[str, dict[str, array[float]]] = defaultdict(lambda: defaultdict(lambda: array("d")))
    for row in read_own_table(results.output.confirm(results.run, FRAMES)):
        if row[BOX[0]]:
            time, box = float(row["time"]), (float(row[side]) for side in BOX)
            found[row["recording"]][row["speaker"]].extend([time, time + HELD_SECONDS, *box])
    folder = folder_of(Path(results.run["settings"]["corpus"]))
    return {
        folder / name: {who: _in_order(np.reshape(rows, (-1, 6))) for who, rows in people.items()}
        for name, people in found.items()
    }


def _in_order(rows: np.ndarray) -> np.ndarray:
    return np.asfortranarray(rows[rows[:, 0].argsort(kind="stable")])  # the starts are searched
