"""Letter probabilities from a CTC model of the wav2vec2 family."""

import itertools
import json
import math
from collections.abc import Sequence

import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from affectmake.nn.cpu.onednn import freeze
from affectmake.nn.device import choose_device
from affectmake.nn.pretrained import load_pretrained
from affectmake.nn.runtime import by_length, padding_mask, upload
from affectmake.util.hardware import DYNAMIC_INT8
from affectmake.weights import Weights, loading

# Attention grows with the square of the length, so longer sounds are cut into windows.
WINDOW_SECONDS = 30
SECONDS_AT_ONCE = {"cpu": 10, "cuda": 120}


class CtcNetwork:
    def __init__(self, weights: Weights, device: str, numbers: str = "float32") -> None:
        self._device, in_int8 = choose_device(device), numbers == DYNAMIC_INT8
        self._dtype = torch.float32 if in_int8 else getattr(torch, numbers)
        self._is_exact = numbers == "float32"
        with loading(weights, "a CTC model of the wav2vec2 family"):
            self._model = load_pretrained(transformers.MODEL_FOR_CTC_MAPPING, weights)
            config = self._model.config
            preprocessing = json.loads((weights.folder / "preprocessor_config.json").read_bytes())
            self.vocabulary = json.loads((weights.folder / "vocab.json").read_bytes())
            self.sample_rate: int = preprocessing["sampling_rate"]
            self._normalise: bool = preprocessing["do_normalize"]
            self.blank: int = config.pad_token_id
            strides = np.cumprod([1, *config.conv_stride])
            self._hop = int(strides[-1])
            self._reach = 1 + int(np.subtract(config.conv_kernel, 1) @ strides[:-1])
        self.frame_seconds = self._hop / self.sample_rate
        freeze(self._model, self._device, self._dtype, in_int8)

    @torch.inference_mode()
    def log_probs(self, sounds: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Frames x letters for each sound."""
        split = [self._windows(sound) for sound in sounds]
        windows = [window for windows in split for window in windows]
        budget = SECONDS_AT_ONCE[self._device.type] * self.sample_rate
        if not self._is_exact:
            budget = 0  # alone, since the batch's shape would show in so few digits
        results: dict[int, np.ndarray] = {}
        for group in by_length(list(map(len, windows)), budget):
            results |= zip(group, self._forward([windows[index] for index in group]), strict=True)
        ordered = (results[index] for index in range(len(windows)))
        return [np.concatenate([next(ordered) for _ in windows]) for windows in split]

    def _windows(self, sound: np.ndarray) -> list[np.ndarray]:
        """Windows of equal length, whose frames join up with none missing."""
        if self._normalise:
            sound = (sound - sound.mean()) / np.sqrt(sound.var() + 1e-7)
        frames = (len(sound) - self._reach) // self._hop + 1
        parts = math.ceil(len(sound) / (WINDOW_SECONDS * self.sample_rate))
        edges = [frames * part // parts * self._hop for part in range(parts + 1)]
        return [sound[a : b + self._reach - 1] for a, b in itertools.pairwise(edges)]

    def _forward(self, windows: list[np.ndarray]) -> list[np.ndarray]:
        # The convolutions normalise over time and take no mask, so padding would change them.
        # They see each sound alone, and only the transformer sees the batch.
        base = self._model.base_model
        inputs = (upload(window, self._device).to(self._dtype)[None] for window in windows)
        frames = [base.feature_extractor(samples)[0].T for samples in inputs]
        lengths = list(map(len, frames))
        projected = base.feature_projection(pad_sequence(frames, batch_first=True))
        projected = projected[0] if isinstance(projected, tuple) else projected
        states = base.encoder(projected, attention_mask=padding_mask(lengths, self._device))[0]
        padded = self._model.lm_head(states).float().log_softmax(-1).cpu().numpy()
        return [rows[:length] for rows, length in zip(padded, lengths, strict=True)]
