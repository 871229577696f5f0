"""Decoding, face tracking and word times."""
