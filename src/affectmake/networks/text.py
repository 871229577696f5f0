"""A Hugging Face text encoder, with each word piece tied to its word."""

import bisect
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import transformers
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from affectmake.networks.pretrained import encoder_of, load_pretrained
from affectmake.networks.runtime import by_length, padding_mask
from affectmake.weights import Weights, loading

PIECES_AT_ONCE = {"cpu": 512, "cuda": 8192}


class Pieces(NamedTuple):
    ids: list[int]
    tokens: list[str]
    word: list[int]  # index into `text.split()`; -1 for special tokens


class Tokenizer:
    def __init__(self, weights: Weights, positions: int) -> None:
        loaded = transformers.AutoTokenizer.from_pretrained(weights.folder, trust_remote_code=False)
        if len(loaded) <= len(loaded.all_special_ids):
            raise ValueError("it has no vocabulary (tokenizer.json or vocab.txt)")
        self.pad_id: int = loaded.pad_token_id or 0
        self._backend = loaded.backend_tokenizer
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True  # "[SEP]" in a transcript is text
        limit = min(loaded.model_max_length, positions)
        self._room = limit - self._backend.num_special_tokens_to_add(False)

    def windows(self, text: str) -> list[Pieces]:
        """All of the text, in as many windows as the encoder needs; nearly always one."""
        starts = [match.start() for match in re.finditer(r"\S+", text)]
        first = self._backend.encode(text, add_special_tokens=False)
        first.truncate(self._room)
        first = self._backend.post_process(first)
        return [
            Pieces(
                window.ids,
                window.tokens,
                [
                    -1 if special else bisect.bisect_right(starts, max(begin, end - 1)) - 1
                    for (begin, end), special in zip(
                        window.offsets, window.special_tokens_mask, strict=True
                    )
                ],
            )
            for window in [first, *first.overflowing]
        ]


def _positions(model: nn.Module) -> int:
    """RoBERTa and its kin count positions from after the padding's."""
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    reserved = 0 if padding is None else padding + 1
    return getattr(model.config, "max_position_embeddings", 512) - reserved


class TextEncoder(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        with loading(weights, "a text encoder"):
            self.model = encoder_of(load_pretrained(transformers.MODEL_MAPPING, weights))
            self.tokenizer = Tokenizer(weights, _positions(self.model))
            self.width: int = self.model.config.hidden_size

    def forward(self, sequences: Sequence[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """The padded states, and the mask of the real positions."""
        device = self.model.device
        ids = pad_sequence([torch.tensor(s) for s in sequences], True, self.tokenizer.pad_id)
        mask = padding_mask([len(sequence) for sequence in sequences], device)
        return self.model(input_ids=ids.to(device), attention_mask=mask.long())[0], mask

    @torch.inference_mode()
    def encode(self, sequences: Sequence[list[int]]) -> list[np.ndarray]:
        states: dict[int, np.ndarray] = {}
        for group in by_length(list(map(len, sequences)), PIECES_AT_ONCE[self.model.device.type]):
            padded = self([sequences[index] for index in group])[0].cpu().numpy()
            states |= {i: rows[: len(sequences[i])] for i, rows in zip(group, padded, strict=True)}
        return [states[index] for index in range(len(sequences))]
