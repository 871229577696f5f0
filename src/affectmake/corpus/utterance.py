"""The utterance table that every corpus layout becomes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from affectmake.errors import Problem, count

COLUMNS = (
    "id",
    "media",
    "start",
    "end",
    "video",
    "speaker",
    "text",
    "label",
    "split",
    "region",
    "channel",
)
SPLITS = ("train", "valid", "test")

# Left, top, right and bottom, as shares of the upright picture.
Region = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class Utterance:
    """A time span of a recording. Without `end`, it runs to the recording's end."""

    id: str
    media: Path | None = None
    start: float = 0.0
    end: float | None = None
    video: str = ""
    speaker: str = ""
    text: str = ""
    split: str = ""
    region: Region | None = None
    channel: int | None = None
    # `label` and the user's other columns: any of them can be a target.
    labels: dict[str, str] = field(default_factory=dict)
    line: int = 0

    def cells(self) -> dict[str, str]:
        """The row in `utterances.csv`. Read back as a manifest, it gives this utterance."""
        whole = self.start == 0 and self.end is None
        return self.labels | {
            "id": self.id,
            "media": str(self.media or ""),
            "start": "" if whole else str(self.start),
            "end": "" if self.end is None else str(self.end),
            "video": self.video,
            "speaker": self.speaker,
            "text": self.text,
            "split": self.split,
            "region": " ".join(map(str, self.region or ())),
            "channel": "" if self.channel is None else str(self.channel),
        }


@dataclass(frozen=True)
class Corpus:
    source: Path
    layout: str
    utterances: list[Utterance]
    problems: list[tuple[str, Problem]]

    @property
    def columns(self) -> list[str]:
        return [*COLUMNS, *sorted(self.utterances[0].labels.keys() - set(COLUMNS))]

    def describe(self) -> str:
        sizes = Counter(utterance.split for utterance in self.utterances)
        splits = ", ".join(f"{sizes[split]:,} {split}" for split in SPLITS)
        return (
            f"{self.source} ({self.layout}): {count(len(self.utterances), 'utterance')}; {splits}"
        )

    def rows(self) -> Iterator[list[str]]:
        columns = self.columns
        for cells in map(Utterance.cells, self.utterances):
            yield [cells.get(column, "") for column in columns]
