"""Targets, splits, the training loop, and each model's network."""
