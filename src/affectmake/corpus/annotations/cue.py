"""What every annotation format comes down to."""

from typing import NamedTuple


class Cue(NamedTuple):
    start: float
    end: float
    speaker: str
    text: str
    line: int = 0
