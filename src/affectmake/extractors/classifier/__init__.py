"""Any classifier on the hub, of text, sound or faces. Its columns are its labels' probabilities."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, model_validator

from affectmake.data import Rows
from affectmake.extractors.base import (
    TRANSFORMERS,
    AudioExtractor,
    Extractor,
    FaceExtractor,
    Modality,
    Sound,
    TextExtractor,
)
from affectmake.schema import Several
from affectmake.util.files import read_json
from affectmake.weights import ModelName, Pretrained, hub

if TYPE_CHECKING:
    from affectmake.faces.crops import Face

SENTIMENT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MULTILINGUAL_MODEL = "nlptown/bert-base-multilingual-uncased-sentiment"
# Of the text models that are known here, as their makers state them.
LANGUAGES = {
    SENTIMENT_MODEL: ["en"],
    "facebook/bart-large-mnli": ["en"],
    MULTILINGUAL_MODEL: ["en", "nl", "de", "fr", "es", "it"],
}
# Only the configurations of networks that hear have one of these.
_OF_SOUND = {"conv_dim", "num_mel_bins", "feature_projection_input_dim"}


def modality_of(config: dict[str, Any]) -> Modality:
    kinds = " ".join(config.get("architectures") or ())
    if "Image" in kinds or {"pretrained_cfg", "image_size"} & config.keys():
        return "face"
    return "audio" if "Audio" in kinds or _OF_SOUND & config.keys() else "text"


def _config_of(model: str) -> dict[str, Any]:
    """Empty if it cannot be had. Fetching the weights then says why."""
    if not (folder := Path(model)).is_absolute():
        try:
            files = ["config.json"]
            folder = hub.cached(model, None, files) or hub.download(model, None, files)
        except OSError:
            return {}
    return read_json(folder / "config.json")


class ClassifierSettings(Pretrained):
    model: ModelName = SENTIMENT_MODEL
    modality: Modality | None = None  # None: as the model's configuration says
    # For a model of entailment, which then chooses among them with no training.
    labels: Several[str] = Field([], max_length=100)
    template: str = Field("The speaker feels {}.", pattern=r"\{\}", max_length=200)

    @model_validator(mode="after")
    def _with_modality(self) -> Self:
        if not self.modality:
            found = "text" if self.model in LANGUAGES else modality_of(_config_of(self.model))
            object.__setattr__(self, "modality", found)  # the section is frozen
        if self.labels and (self.modality != "text" or len(set(self.labels)) < 2):
            raise ValueError("`labels` are two or more, for a text model of entailment")
        return self


class Classifier(TextExtractor):
    name = "classifier"
    Settings = ClassifierSettings
    density = 5
    is_network = True
    imports = TRANSFORMERS
    has_one_row = True
    has_tokens = False

    @classmethod
    def implementation(cls, settings: ClassifierSettings) -> type[Extractor]:
        return {"audio": _OfSound, "face": _OfFaces}.get(str(settings.modality), cls)

    def load(self, device: str) -> None:
        from affectmake.extractors.classifier.network import TextClassifier

        settings = self.settings
        self._network = TextClassifier(self.weights, device, settings.labels, settings.template)
        self.columns = self._network.labels

    def extract(self, texts: Sequence[str]) -> list[Rows]:
        return [Rows(row[None], np.full((1, 2), np.nan)) for row in self._network.classify(texts)]


class _OfSound(AudioExtractor):
    name = Classifier.name
    Settings = ClassifierSettings
    density = 5
    cost = 0.2
    imports = TRANSFORMERS
    is_network = True
    has_one_row = True

    def load(self, device: str) -> None:
        from affectmake.extractors.classifier.network import SoundClassifier

        self._network = SoundClassifier(self.weights, device)
        self.columns, self.sample_rate = self._network.labels, self._network.sample_rate

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        return [
            Rows.evenly(self._network.classify(s.samples)[None], len(s.samples) / self.sample_rate)
            for s in sounds
        ]


class _OfFaces(FaceExtractor):
    name = Classifier.name
    Settings = ClassifierSettings
    density = 10
    cost = 1.0
    imports = TRANSFORMERS
    is_network = True

    def load(self, device: str) -> None:
        from affectmake.extractors.classifier.network import ImageClassifier

        self._network = ImageClassifier(self.weights, device)
        self.columns = self._network.labels

    def extract(self, faces: Sequence[Face]) -> np.ndarray:
        from affectmake.faces.crops import crops_of

        return self._network.classify(crops_of(faces, self._network.device))
