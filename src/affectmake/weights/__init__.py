"""Pretrained weights: where they come from, what identifies them, and fetching them."""

from affectmake.weights.request import ModelName, Pretrained, Weighted, Weights, loading

__all__ = ["ModelName", "Pretrained", "Weighted", "Weights", "loading"]
