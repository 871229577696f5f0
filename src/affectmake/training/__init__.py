"""Targets, batches, the training loop and metrics."""
