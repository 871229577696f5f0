"""make for multimodal affect research."""

__version__ = "0.1.0"
