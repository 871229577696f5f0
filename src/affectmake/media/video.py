"""Upright pictures at given times, for many spans of a recording, from one pass over it."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from affectmake.media.clock import clock_of
from affectmake.media.container import Unreadable, decode, open_media, origin, picture_stream, watch
from affectmake.media.display import HDR, Orientation, tone_mapped
from affectmake.media.skipping import Skipper

# Some containers round timestamps to milliseconds.
TOLERANCE = 0.001
SEEK_BEYOND = 10.0
# A span may have no end. Past so many of its seconds, every frame is decoded.
MOST_FORESEEN = 1000.0
# Formats that time every frame. In others, such as MPEG-PS, a seek can shift the timestamps.
SEEKABLE = ("mov", "matroska", "avi", "mpegts")


class Sample(NamedTuple):
    """One row of a span. `picture` is None where the recording shows nothing yet, or is damaged."""

    start: float
    end: float
    picture: Image.Image | None


def read_pictures(
    path: Path, spans: Sequence[tuple[float, float]], fps: float
) -> Iterator[tuple[int, Sample | None]]:
    """Yield a span's index with what is on screen at its start, and every 1/fps s from there.

    A span's index comes with None once the span is over.
    """
    due = [(start, index, 0) for index, (start, _) in enumerate(spans)]
    heapq.heapify(due)
    with open_media(path) as container:
        screen = _Screen(container, _times(spans, fps))
        while due:
            time, index, row = heapq.heappop(due)
            start, end = spans[index]
            if (row and time > end - TOLERANCE) or not screen.advance(time):
                yield index, None
                continue
            stop = min(time + 1 / fps, end)
            picture = screen.picture(before=stop)
            yield index, Sample(time, stop, picture)
            heapq.heappush(due, (start + (row + 1) / fps, index, row + 1))


def read_frames(
    path: Path, spans: Sequence[tuple[float, float]], fps: float
) -> Iterator[tuple[int, tuple[float, np.ndarray | None] | None]]:
    """Like `read_pictures`, for spans in order, with each frame's own time and its RGB array.

    No frame comes twice, so a recording with fewer frames a second gives fewer.
    """
    with open_media(path) as container:
        screen = _Screen(container, _times(spans, fps))
        for index, (start, end) in enumerate(spans):
            last = None
            for row in count():
                time = start + row / fps
                if time > end - TOLERANCE or not screen.advance(time):
                    break
                if (shown := screen.shown) and shown.start != last:
                    last, pixels = shown.start, None
                    if frame := shown.frame:
                        pixels = Orientation.of(frame).applied_to_array(screen.pixels(frame))
                    yield index, (max(shown.start, start), pixels)
            yield index, None


def _times(spans: Sequence[tuple[float, float]], fps: float) -> Iterator[float]:
    for start, end in spans:
        yield from start + np.arange(math.ceil(min(end - start, MOST_FORESEEN) * fps) + 1) / fps


class Replay(ExitStack):
    """A second look at some moments of a recording. Going back in time opens it anew."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._reached = math.inf

    def pictures(self, times: Iterable[float]) -> Iterator[Image.Image | None]:
        for time in times:
            if time < self._reached:
                self.close()
                self._screen = _Screen(self.enter_context(open_media(self._path)))
            self._reached = time
            yield self._screen.picture(before=time) if self._screen.advance(time) else None


class _Timed(NamedTuple):
    start: float
    seconds: float
    frame: av.VideoFrame | None


class _Screen:
    """Plays a stream forwards, and converts only the frames that are asked for."""

    shown: _Timed | None
    _next: _Timed | None

    def __init__(self, container: InputContainer, times: Iterable[float] | None = None) -> None:
        """With the `times` that will be asked for, it can leave other frames undecoded."""
        self._container = container
        stream: Any = picture_stream(container)
        self._stream = stream
        self._origin = origin(container)
        self._converter = VideoReformatter()
        self._shifts = clock_of(container).shifts.get(self._stream.index, {})
        self._can_seek = container.format.name.startswith(SEEKABLE) and not self._shifts
        self._skipper, self._is_damaged = None, False
        if times is not None and self._can_seek and Skipper.suits(stream):
            self._skipper = Skipper(stream, self._origin, (time + TOLERANCE for time in times))
        self._restart(need_key_frame=False)
        if self._next is None:
            raise Unreadable("none of its picture can be decoded")

    def advance(self, time: float) -> bool:
        """Play up to `time`. False if the stream is over by then."""
        if self._can_seek and self._next and time - self._next.start > SEEK_BEYOND:
            self._seek(time)
        while self._next and self._next.start <= time + TOLERANCE:
            self.shown, self._next = self._next, next(self._frames, None)
        shown = self.shown
        since = shown.start if shown else -math.inf
        # Near damage, the frames that were left out would change which rows are masked.
        if self._skipper and (self._is_damaged or self._skipper.was_wrong(since, time + TOLERANCE)):
            self._skipper.stop()
            self._skipper = None
            self._seek(time)
            return self.advance(time)
        return bool(self._next or (shown and time < shown.start + shown.seconds - TOLERANCE))

    def picture(self, before: float) -> Image.Image | None:
        """What is on screen; or the stream's first frame, if that comes `before` the row ends."""
        timed = self.shown or (self._next if self._next and self._next.start < before else None)
        if timed is None or timed.frame is None:
            return None
        return Orientation.of(timed.frame).applied_to(self.pixels(timed.frame))

    def pixels(self, frame: av.VideoFrame) -> np.ndarray:
        """RGB, not yet turned upright."""
        aspect = self._stream.sample_aspect_ratio or 1
        width = max(round(frame.width * aspect), 1)
        form = "rgb48le" if frame.color_trc in HDR else "rgb24"
        pixels = self._converter.reformat(frame, width, format=form, threads=1).to_ndarray()
        if frame.color_trc in HDR:
            pixels = tone_mapped(pixels, frame)
        if frame.interlaced_frame:  # its odd lines show another moment, and comb what moves
            pixels = pixels.copy()
            pixels[1:-1:2] = (pixels[:-2:2].astype(np.uint16) + pixels[2::2]) // 2
        return pixels

    def _seek(self, time: float) -> None:
        """Formats without an index can land too late, so back off until one lands in time."""
        margin = 0.0
        while True:
            target = max(time - margin, 0)
            stamp = math.floor((self._origin + target) / self._stream.time_base)
            with watch(self._container.name, "video"):
                self._container.seek(stamp, stream=self._stream)
            self._restart(need_key_frame=target > 0)
            if target == 0 or (self._next and self._next.start <= time):
                # With key frames this far apart, seeking would decode the same frames over again.
                self._can_seek = bool(self._next and time - self._next.start < 3 * SEEK_BEYOND)
                return
            margin = 2 * margin + 2

    def _restart(self, need_key_frame: bool) -> None:
        self._frames = self._timed_frames(need_key_frame)
        self.shown = None
        self._next = next(self._frames, None)

    def _timed_frames(self, need_key_frame: bool) -> Iterator[_Timed]:
        usual = 1 / float(self._stream.guessed_rate or 25)
        expected, started = 0.0, False
        for frame in decode(self._container, self._stream, self._shifts, self._skipper):
            self._is_damaged |= frame is None
            started = started or (frame is not None and (frame.key_frame or not need_key_frame))
            if not started:
                continue
            if frame is None:
                yield _Timed(expected, 0, None)
                continue
            start = expected if frame.time is None else frame.time - self._origin
            seconds = float(frame.duration * self._stream.time_base) if frame.duration else usual
            expected = start + seconds
            yield _Timed(start, seconds, frame)
