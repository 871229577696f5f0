"""The interface of a model."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from affectmake.extractors.base import Extractor
from affectmake.schema import Section
from affectmake.training.lesson import Lesson, Outcome


class Needs(NamedTuple):
    """A model is trained again when, and only when, one of these changes."""

    # The features that it reads. Those that the run lacks are added.
    features: list[str]
    # The text feature whose network it fine-tunes on the transcripts.
    encoder: str | None = None


class Model:
    name: ClassVar[str]
    # Raise it with every change of the results, or cached ones would pass for new.
    version: ClassVar[int] = 1
    Settings: ClassVar[type[Section]] = Section

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def needs(self, offered: Mapping[str, type[Extractor]]) -> Needs:
        """Choose among the experiment's features."""
        return Needs(list(offered))

    def fit(self, lesson: Lesson) -> Outcome:
        raise NotImplementedError
