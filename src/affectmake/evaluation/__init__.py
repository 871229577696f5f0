"""Metrics, their intervals, and comparisons, all from predictions alone."""
