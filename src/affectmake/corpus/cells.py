"""What single cells mean. Each parser raises ValueError with words for the user."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from affectmake.corpus.utterance import MAX_HOURS, NOWHERE, Region

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
# How R, pandas, databases and spreadsheets write a missing number.
_NO_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-"}
_SPLITS = {
    "": "",
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev", "development"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_REGIONS = {
    "none": NOWHERE,
    "left": (0.0, 0.0, 0.5, 1.0),
    "right": (0.5, 0.0, 1.0, 1.0),
    "top": (0.0, 0.0, 1.0, 0.5),
    "bottom": (0.0, 0.5, 1.0, 1.0),
}
_CHANNELS = {"left": 0, "right": 1}


def is_no_number(cell: str) -> bool:
    return cell.lower() in _NO_NUMBER


@lru_cache(4096)
def as_number(cell: str) -> float | None:
    """The number in a cell, with a decimal point or comma; None if it holds something else."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    number = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan
    return number if math.isfinite(number) else None


def plain_number(cell: str) -> str:
    """The one spelling of a cell's number; blank if it has none."""
    number = as_number(cell)
    return "" if number is None else str(number).removesuffix(".0")


def with_point(cell: str) -> str:
    """A number's decimal comma as a point, which every reader of our tables understands."""
    return cell if as_number(cell) is None else cell.replace(",", ".")


def as_classes(column: Sequence[str]) -> list[str | None]:
    """`Happy` and `happy` are one class, under the commoner spelling."""
    spelling: dict[str, str] = {}
    for cell, _ in Counter(sorted(column)).most_common():
        if cell.lower() == "none" or not is_no_number(cell):
            spelling.setdefault(cell.lower(), cell)
    return [spelling.get(cell.lower()) for cell in column]


def parse_time(cell: str) -> float | None:
    if is_no_number(cell):
        return None
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return checked_time(3600 * hours + 60 * minutes + seconds)
    if (number := as_number(cell)) is None:
        raise ValueError("is not a time: write seconds (83.5) or hh:mm:ss (00:01:23.5)")
    return checked_time(number)


def checked_time(seconds: float) -> float:
    if not abs(seconds) <= 3600 * MAX_HOURS:
        raise ValueError(f"is over the limit of {MAX_HOURS} hours; times are in seconds")
    return round(seconds, 6)


def parse_split(cell: str) -> str:
    if cell.lower() not in _SPLITS:
        raise ValueError("is not train, valid or test")
    return _SPLITS[cell.lower()]


def parse_region(cell: str) -> Region | None:
    if not cell or cell.lower() in _REGIONS:
        return _REGIONS.get(cell.lower())
    parts = cell.split() if len(cell.split()) == 4 else cell.split(",")
    match [as_number(part.strip(" ,")) for part in parts]:
        case [float(left), float(top), float(right), float(bottom)]:
            if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
                return left, top, right, bottom
    raise ValueError("is not left, right, top, bottom, none, or four shares: left top right bottom")


def parse_channel(cell: str) -> int | None:
    if is_no_number(cell) or cell.lower() in _CHANNELS:
        return _CHANNELS.get(cell.lower())
    number = as_number(cell)
    if number is None or number < 0 or not number.is_integer():
        raise ValueError("is not left, right, or a channel's number counted from 0")
    return int(number)


def plain_count(cell: str) -> str:
    """A number that names a clip. A table that went through pandas can have `3.0` for 3."""
    return cell.removesuffix(".0") if cell.removesuffix(".0").isdecimal() else cell
