"""HFU-BERT: word-aligned audio and face features, fused with a fine-tuned text encoder."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from affectmake.errors import Problem
from affectmake.extractors.base import Extractor
from affectmake.models.base import Model, Needs
from affectmake.schema import Section
from affectmake.store.recipes import FACE_TRACK
from affectmake.training.lesson import Lesson, Outcome


class HfuBert(Model):
    name = "hfu-bert"
    version = 2

    class Settings(Section):
        hidden: int = Field(256, ge=1, le=4096)
        blocks: int = Field(3, ge=1, le=48)
        heads: int = Field(4, ge=1)
        dropout: float = Field(0.3, ge=0, lt=1)
        encoder_lr: float = Field(2e-5, ge=0)
        fusion_lr: float = Field(2e-4, gt=0)

        @model_validator(mode="after")
        def _heads_share_the_width(self) -> Self:
            if self.hidden % self.heads:
                raise ValueError("hidden must be a multiple of heads")
            return self

    def needs(self, offered: Mapping[str, type[Extractor]]) -> Needs:
        signals = [n for n, e in offered.items() if not e.has_tokens and n != FACE_TRACK]
        encoders = [name for name, extractor in offered.items() if extractor.name == "bert"]
        aligner = [] if all(offered[name].has_one_row for name in signals) else ["words"]
        return Needs([*signals, *aligner], encoders[0] if encoders else "bert")

    def fit(self, lesson: Lesson) -> Outcome:
        from affectmake.networks.text import TextEncoder
        from affectmake.training.hfu_bert import HfuBertNetwork
        from affectmake.training.loop import fit

        assert lesson.encoder
        encoder = TextEncoder(lesson.encoder)
        outcome = fit(
            lambda outputs: HfuBertNetwork(encoder, lesson, self.settings, outputs), lesson
        )
        cut = Problem(self.name, "more text than the encoder takes; the model read its start only")
        for example in [*lesson.train, *lesson.questions]:
            if len(encoder.tokenizer.windows(example.text)) > 1:
                outcome.problems.append((example.id, cut))
        return outcome
