"""The blocks of `best`: a feature's rows to one vector, and such vectors to one."""

from collections.abc import Sequence

import torch
from torch import nn

# Far below any score, and finite, so that a softmax over nothing gives no NaN.
_NEVER = -1e9


class Summary(nn.Module):
    """The mean and the spread of the valid rows, weighted by attention."""

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.rows = nn.Sequential(nn.Dropout(dropout), nn.Linear(inputs, width), nn.GELU())
        self.attention = nn.Linear(width, 1)
        self.output = nn.Sequential(nn.Dropout(dropout), nn.Linear(2 * width, width))

    def forward(self, values: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
        rows = self.rows(values).float()
        weights = self.attention(rows).float().masked_fill(~valid[..., None], _NEVER).softmax(dim=1)
        mean = (weights * rows).sum(dim=1)
        spread = ((weights * (rows - mean[:, None]) ** 2).sum(dim=1) + 1e-4).sqrt()
        return self.output(torch.cat([mean, spread], dim=-1))


class GatedFusion(nn.Module):
    """A mean of the vectors that are present, weighted unit by unit by gates that see them all.

    Training hides whole modalities at random, so the result holds up where one is missing.
    """

    def __init__(self, modalities: Sequence[int], width: int, dropout: float) -> None:
        super().__init__()
        self._modalities, self._dropout = list(modalities), dropout
        self.gates = nn.Sequential(
            nn.Linear(len(modalities) * width, width),
            nn.GELU(),
            nn.Linear(width, len(modalities) * width),
        )

    def forward(self, vectors: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        """Batch x vectors x width, and batch x vectors."""
        if self.training:
            draws = torch.rand(len(present), max(self._modalities) + 1, device=present.device)
            kept = present & (draws[:, self._modalities] >= self._dropout)
            present = torch.where(kept.any(dim=1, keepdim=True), kept, present)
        vectors = vectors * present[..., None]
        gates = self.gates(vectors.flatten(1)).view_as(vectors).float()
        return (gates.masked_fill(~present[..., None], _NEVER).softmax(dim=1) * vectors).sum(dim=1)
