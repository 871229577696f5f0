"""HFU-BERT's network, from examples to outputs."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from affectmake.networks.fusion import MultiAttention, SelfMultiAttention, VideoFusion
from affectmake.networks.text import Pieces, TextEncoder
from affectmake.training.aligned import AlignedFeature, piece_spans
from affectmake.training.lesson import Lesson
from affectmake.training.loop import Network
from affectmake.training.targets import Example


class _Modality(nn.Module):
    """One modality's concatenated features, encoded and joined with the text."""

    def __init__(self, features: list[AlignedFeature], shape: tuple[int, int, int, float]) -> None:
        super().__init__()
        self.features = features
        # Buffers, so that the checkpoint carries its normalisation.
        for name in ("mean", "scale"):
            joined = np.concatenate([getattr(feature, name) for feature in features])
            self.register_buffer(name, torch.from_numpy(joined))
        self.encoder = SelfMultiAttention(len(joined), *shape)
        self.fusion = VideoFusion(shape[0])

    def forward(
        self, spans: list[tuple[int, np.ndarray]], text: torch.Tensor, padding: torch.Tensor
    ) -> torch.Tensor:
        rows = [np.hstack([feature.read(*span) for feature in self.features]) for span in spans]
        padded = pad_sequence(list(map(torch.from_numpy, rows)), batch_first=True)
        return self.fusion(self.encoder(padded.to(text.device), padding), text)


class HfuBertNetwork(Network):
    def __init__(self, encoder: TextEncoder, lesson: Lesson, settings: Any, outputs: int) -> None:
        super().__init__()
        self._settings = settings
        self._words = lesson.features.get("words")
        self._pieces = cache(lambda text: encoder.tokenizer.windows(text)[0])
        groups: dict[str, list[AlignedFeature]] = {}
        for name, file in lesson.features.items():
            if name != "words":
                feature = AlignedFeature(file, (example.row for example in lesson.train))
                groups.setdefault(lesson.modalities[name], []).append(feature)

        shape = (settings.hidden, settings.blocks, settings.heads, settings.dropout)
        self.encoder = encoder
        self.text = nn.Linear(encoder.width, settings.hidden)
        self.modalities = nn.ModuleDict({m: _Modality(groups[m], shape) for m in sorted(groups)})
        branches = max(len(groups), 1)  # with text alone, the text queries itself
        self.readers = nn.ModuleList(MultiAttention(encoder.width, *shape) for _ in range(branches))
        self.head = nn.Sequential(
            nn.Dropout(settings.dropout), nn.Linear(branches * settings.hidden, outputs)
        )

    def length(self, example: Example) -> int:
        return len(self._pieces(example.text).ids)

    def parameter_groups(self) -> list[dict[str, Any]]:
        fusion = [p for name, p in self.named_parameters() if not name.startswith("encoder.")]
        return [
            {"params": list(self.encoder.parameters()), "lr": self._settings.encoder_lr},
            {"params": fusion, "lr": self._settings.fusion_lr},
        ]

    def forward(self, examples: Sequence[Example]) -> torch.Tensor:
        pieces: list[Pieces] = [self._pieces(example.text) for example in examples]
        states, mask = self.encoder([own.ids for own in pieces])
        padding = torch.where(mask, 0.0, -torch.inf)[:, None, None]
        spans = [
            (e.row, piece_spans(self._words.rows(e.row) if self._words else None, own.word))
            for e, own in zip(examples, pieces, strict=True)
        ]
        text = self.text(states)
        queries = [modality(spans, text, padding) for modality in self.modalities.values()] or [
            text
        ]
        read = [reader(q, states, padding) for reader, q in zip(self.readers, queries, strict=True)]
        return self.head(torch.cat(read, dim=-1))
