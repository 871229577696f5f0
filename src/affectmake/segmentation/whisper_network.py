"""Whisper's layers, with a decoder that takes one step in several sounds at once.

transformers' own can batch only sounds of 30 s that are all at the same token.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from affectmake.nn.cpu import onednn
from affectmake.nn.cpu.int8_dense import ZERO, ZERO_AFTER_GELU, int8_dense
from affectmake.nn.runtime import lacks, read_state
from affectmake.util.hardware import DYNAMIC_INT8
from affectmake.weights import Weights

FRAME_SECONDS = 0.02
MOST_AT_ONCE = 16
# Linear layers that have no bias.
_UNBIASED = ("k_proj", "proj_out", "embed_tokens")

Layer = Callable[[torch.Tensor], torch.Tensor]


@dataclass
class DecoderState:
    """Of one sound. Keys and values are a pair of heads x positions x width for each layer."""

    of_sound: list[torch.Tensor]
    of_tokens: torch.Tensor
    position: int = 0
    # For each step, the scores that the aligning heads gave to the frames.
    scores: list[torch.Tensor] = field(default_factory=list)

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in [*self.of_sound, self.of_tokens])


class _Tensors:
    """On a CPU, a float32 encoder stays in the mapped file, so all jobs share it."""

    def __init__(self, weights: Weights, device: torch.device, numbers: str) -> None:
        self._state = {k.removeprefix("model."): v for k, v in read_state(weights).items()}
        self._device, self._numbers = device, numbers
        self.dtype = torch.float16 if numbers == "float16" else torch.float32

    def __contains__(self, name: str) -> bool:
        return name in self._state

    def take(self, name: str, is_kept: bool = True) -> torch.Tensor:
        if name not in self._state:
            raise ValueError(lacks([name]))
        copy = is_kept and self._numbers == DYNAMIC_INT8  # or it would hold the whole file
        return self._state[name].to(self._device, self.dtype, copy=copy)

    def linear(self, *names: str, for_tokens: bool = False) -> Layer:
        """Several give their outputs side by side."""
        weights = [self.take(f"{name}.weight", is_kept=False) for name in names]
        biases = [
            weight.new_zeros(len(weight)) if name.endswith(_UNBIASED) else self.take(f"{name}.bias")
            for name, weight in zip(names, weights, strict=True)
        ]
        weight, bias = torch.cat(weights) if len(weights) > 1 else weights[0], torch.cat(biases)
        if self._numbers == DYNAMIC_INT8:
            zero = ZERO_AFTER_GELU if names[0].endswith("fc2") else ZERO
            return int8_dense(weight, bias, zero).forward
        if for_tokens:
            return onednn.few_rows_linear(weight, bias)
        return partial(onednn.linear, weight=weight, bias=bias)

    def convolution(self, name: str, stride: int) -> Layer:
        """Over three rows at a time, and never in int8. As a product it takes half as long."""
        weight = self.take(f"{name}.weight", is_kept=False).mT.flatten(1)
        product = partial(onednn.linear, weight=weight, bias=self.take(f"{name}.bias"))
        return lambda rows: product(
            functional.pad(rows, (0, 0, 1, 1)).unfold(0, 3, stride).mT.flatten(1).contiguous()
        )

    def norm(self, name: str) -> Layer:
        weight, bias = self.take(f"{name}.weight"), self.take(f"{name}.bias")
        return lambda rows: functional.layer_norm(rows, weight.shape, weight, bias)


class _Block:
    def __init__(self, tensors: _Tensors, name: str, heads: int) -> None:
        self._heads = heads
        linear = partial(tensors.linear, for_tokens=name.startswith("decoder"))
        self._attention_norm = tensors.norm(f"{name}.self_attn_layer_norm")
        self._project = linear(*(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        self._join = linear(f"{name}.self_attn.out_proj")
        self._norm = tensors.norm(f"{name}.final_layer_norm")
        self._widen, self._narrow = linear(f"{name}.fc1"), linear(f"{name}.fc2")

    def _by_head(self, rows: torch.Tensor, parts: int) -> torch.Tensor:
        """Parts x heads x rows x width."""
        return rows.unflatten(1, (parts, self._heads, -1)).permute(1, 2, 0, 3)

    def _feed_forward(self, rows: torch.Tensor) -> torch.Tensor:
        return rows + self._narrow(functional.gelu(self._widen(self._norm(rows))))


class _EncoderBlock(_Block):
    def __call__(self, frames: torch.Tensor) -> torch.Tensor:
        parts = self._by_head(self._project(self._attention_norm(frames)), 3)
        mixed = functional.scaled_dot_product_attention(*parts[:, None])[0]
        return self._feed_forward(frames + self._join(mixed.transpose(0, 1).flatten(1)))


class _DecoderBlock(_Block):
    def __init__(self, tensors: _Tensors, number: int, heads: int, aligning: list[int]) -> None:
        name = f"decoder.layers.{number}"
        super().__init__(tensors, name, heads)
        self._number, self._aligning = number, aligning
        self._sound_norm = tensors.norm(f"{name}.encoder_attn_layer_norm")
        self._query = tensors.linear(f"{name}.encoder_attn.q_proj", for_tokens=True)
        self._of_sound = tensors.linear(*(f"{name}.encoder_attn.{part}_proj" for part in "kv"))
        self._join_sound = tensors.linear(f"{name}.encoder_attn.out_proj", for_tokens=True)

    def keys_and_values(self, frames: torch.Tensor) -> torch.Tensor:
        return self._by_head(self._of_sound(frames), 2).contiguous()

    def __call__(self, rows: torch.Tensor, states: Sequence[DecoderState]) -> torch.Tensor:
        """A row for each state. Any further ones only fill the batch."""
        parts = self._by_head(self._project(self._attention_norm(rows)), 3)
        mixed = torch.zeros_like(rows)
        for index, state in enumerate(states):
            known = state.of_tokens[self._number, :, :, : state.position + 1]
            known[:, :, -1] = parts[1:, :, index]
            mixed[index] = _attend(parts[0, :, index], known)[0]
        rows = rows + self._join(mixed)
        queries = self._by_head(self._query(self._sound_norm(rows)), 1)
        for index, state in enumerate(states):
            mixed[index], scores = _attend(queries[0, :, index], state.of_sound[self._number])
            if self._aligning:
                state.scores.append(scores[self._aligning, 0])
        return self._feed_forward(rows + self._join_sound(mixed))


def _attend(query: torch.Tensor, known: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    scores = torch.bmm(query[:, None] * query.shape[1] ** -0.5, known[0].mT)
    return torch.bmm(scores.softmax(-1), known[1]).flatten(), scores


class WhisperNetwork:
    def __init__(
        self,
        weights: Weights,
        config: Any,
        aligning: Sequence[Sequence[int]],
        device: torch.device,
        numbers: str,
    ) -> None:
        """`aligning` has the layer and the number of each head whose scores are kept."""
        tensors = _Tensors(weights, device, numbers)
        self._device, self._dtype = device, tensors.dtype
        self._convolutions = [tensors.convolution(f"encoder.conv{n}", stride=n) for n in (1, 2)]
        self._times = tensors.take("encoder.embed_positions.weight")
        self._encoder = [
            _EncoderBlock(tensors, f"encoder.layers.{number}", config["encoder_attention_heads"])
            for number in range(config["encoder_layers"])
        ]
        # With fewer digits asked for, each two frames become one after a quarter of the layers.
        self._paired_at = len(self._encoder) // 4 if numbers == DYNAMIC_INT8 else None
        self.frame_seconds = FRAME_SECONDS * (1 if self._paired_at is None else 2)
        self._encoder_norm = tensors.norm("encoder.layer_norm")
        self._tokens = tensors.take("decoder.embed_tokens.weight")
        self._positions = tensors.take("decoder.embed_positions.weight")
        self._heads = config["decoder_attention_heads"]
        self._decoder = [
            _DecoderBlock(tensors, number, self._heads, [h for n, h in aligning if n == number])
            for number in range(config["decoder_layers"])
        ]
        self._decoder_norm = tensors.norm("decoder.layer_norm")
        last = "proj_out" if "proj_out.weight" in tensors else "decoder.embed_tokens"
        self._logits = tensors.linear(last, for_tokens=True)

    def encode(self, spectrogram: torch.Tensor, most_tokens: int) -> DecoderState:
        """Bands x steps of 10 ms, for up to 30 s."""
        frames = spectrogram.to(self._device, self._dtype).T
        for convolution in self._convolutions:
            frames = functional.gelu(convolution(frames))
        frames = frames + self._times[: len(frames)]
        for number, block in enumerate(self._encoder):
            if number == self._paired_at:
                frames = frames.unflatten(0, (-1, 2)).mean(1)
            frames = block(frames)
        frames = self._encoder_norm(frames)
        shape = (len(self._decoder), 2, self._heads, most_tokens, frames.shape[1] // self._heads)
        of_sound = [block.keys_and_values(frames) for block in self._decoder]
        return DecoderState(of_sound, frames.new_empty(shape))

    def step(self, tokens: Sequence[int], states: Sequence[DecoderState]) -> torch.Tensor:
        """The logits of the token that follows each."""
        rows = self._tokens[list(tokens)] + self._positions[[state.position for state in states]]
        if self._device.type != "cpu":  # there, the number of rows chooses the kernel
            rows = functional.pad(rows, (0, 0, 0, MOST_AT_ONCE - len(rows)))
        for block in self._decoder:
            rows = block(rows, states)
        for state in states:
            state.position += 1
        return self._logits(self._decoder_norm(rows))[: len(states)].float()
