"""The blocks of HFU-BERT (Lee, Han and Ko 2021, equations 9 to 14)."""

import torch
from torch import nn

# Distances beyond this many word pieces share one embedding.
MAX_DISTANCE = 16


class AttentionBlock(nn.Module):
    """Multi-head attention and a feed-forward layer, each with a residual and a layer norm."""

    def __init__(self, width: int, source_width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(source_width, 2 * width)
        self.output = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.dropout = nn.Dropout(dropout)

    def forward(
        self,
        x: torch.Tensor,
        source: torch.Tensor,
        bias: torch.Tensor,
        relative: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """`relative` holds a key for each pair of positions (Shaw, Uszkoreit and Vaswani 2018)."""
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(x), *self.key_value(source).chunk(2, dim=-1))
        )
        if relative is not None:
            bias = bias + torch.einsum("bhqd,qkd->bhqk", query, relative) / query.shape[-1] ** 0.5
        attended = nn.functional.scaled_dot_product_attention(query, key, value, bias)
        x = self.norms[0](x + self.dropout(self.output(attended.transpose(1, 2).flatten(2))))
        return self.norms[1](x + self.dropout(self.feed_forward(x)))


class SelfMultiAttention(nn.Module):
    """Projects one modality's features and encodes them with relative positions."""

    def __init__(self, inputs: int, width: int, blocks: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.projection = nn.Linear(inputs, width)  # a 1-D convolution with a kernel of one
        self.distances = nn.Embedding(2 * MAX_DISTANCE + 1, width // heads)
        self.blocks = nn.ModuleList(
            AttentionBlock(width, width, heads, dropout) for _ in range(blocks)
        )

    def forward(self, features: torch.Tensor, padding: torch.Tensor) -> torch.Tensor:
        x = self.projection(self.dropout(features))
        places = torch.arange(x.shape[1], device=x.device)
        distances = (places - places[:, None]).clamp(-MAX_DISTANCE, MAX_DISTANCE)
        relative = self.distances(distances + MAX_DISTANCE)
        for block in self.blocks:
            x = block(x, x, padding, relative)
        return x


class VideoFusion(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * width, width)

    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return self.linear(torch.cat([a, b, a * b], dim=-1))


class MultiAttention(nn.Module):
    """Queries the text encoder's states, and gives the first position."""

    def __init__(self, states: int, width: int, blocks: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            AttentionBlock(width, states, heads, dropout) for _ in range(blocks)
        )

    def forward(self, x: torch.Tensor, states: torch.Tensor, padding: torch.Tensor) -> torch.Tensor:
        # Queries never see each other, so the first position's result needs no other.
        x = x[:, :1]
        for block in self.blocks:
            x = block(x, states, padding)
        return x[:, 0]
