"""The last layer of a Hugging Face text encoder, one row per word piece."""

from collections.abc import Sequence

import numpy as np

from affectmake.data import Rows
from affectmake.extractors.base import TRANSFORMERS, TextExtractor
from affectmake.util.errors import Problem
from affectmake.weights import ModelName, Pretrained


class Bert(TextExtractor):
    name = "bert"
    density = 3200
    is_network = True
    imports = TRANSFORMERS

    class Settings(Pretrained):
        model: ModelName = "google-bert/bert-base-uncased"

    def load(self, device: str) -> None:
        from affectmake.nn.device import choose_device
        from affectmake.nn.text import TextEncoder

        self._encoder = TextEncoder(self.weights).to(choose_device(device)).eval()
        self.number_columns(self._encoder.width)

    def extract(self, texts: Sequence[str]) -> list[Rows]:
        tokenizer = self._encoder.tokenizer
        split = [tokenizer.windows(text) for text in texts]
        states = iter(self._encoder.encode([window.ids for windows in split for window in windows]))
        results = []
        for windows in split:
            values = np.concatenate([next(states) for _ in windows])
            rows = Rows(
                values,
                times=np.full((len(values), 2), np.nan),
                tokens=[token for window in windows for token in window.tokens],
                word=[word for window in windows for word in window.word],
            )
            if len(windows) > 1:
                text = f"more text than the encoder takes at once; encoded in {len(windows)} parts"
                rows.problems.append(Problem(self.name, text))
            results.append(rows)
        return results
