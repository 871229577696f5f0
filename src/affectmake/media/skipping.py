"""Leaves out the frames that are not asked for, and that no other frame is built from."""

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

# In HEVC, a frame that is marked as no reference can still be one for a higher temporal layer.
CODECS, FORMATS = ("h264",), ("mov", "matroska")
# A frame is expected on screen for at most so many usual frames.
LONGEST = 1.25
# Packets come this far out of order at most.
REMEMBERED = 64


class Skipper:
    """It guesses from the frame rate which frames will not be shown. `was_wrong` checks that."""

    def __init__(self, stream: Any, origin: float, times: Iterable[float]) -> None:
        self._stream, self._origin = stream, origin
        self._times = np.sort([*times, np.inf])
        self._longest = LONGEST / float(stream.guessed_rate or 25)
        self._starts: deque[float] = deque(maxlen=REMEMBERED)

    @staticmethod
    def suits(stream: Any) -> bool:
        is_timed = stream.container.format.name.startswith(FORMATS)
        return bool(is_timed and stream.cctx and stream.cctx.name in CODECS)

    def __call__(self, packet: Any) -> None:
        """Before the decoder gets this packet."""
        is_wanted = True
        if packet.pts is not None:
            start = float(packet.pts * packet.time_base) - self._origin
            is_wanted = self._times[self._times.searchsorted(start)] < start + self._longest
            if not is_wanted:
                self._starts.append(start)
        self._stream.cctx.skip_frame = "DEFAULT" if is_wanted else "NONREF"

    def was_wrong(self, shown: float, time: float) -> bool:
        """Whether a later frame than the one that began at `shown` should be on screen."""
        return any(shown + 1e-6 < start <= time for start in self._starts)

    def stop(self) -> None:
        self._stream.cctx.skip_frame = "DEFAULT"
