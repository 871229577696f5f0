"""make for multimodal affect research."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from affectmake.api import (
        FeatureExtractor,
        Results,
        Rows,
        UserError,
        evaluate,
        extract,
        open_results,
    )

__all__ = [
    "FeatureExtractor",
    "Results",
    "Rows",
    "UserError",
    "evaluate",
    "extract",
    "open_results",
]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    """The Python interface is imported on first use, so that the command starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'affectmake' has no attribute '{name}'")
    from affectmake import api

    return getattr(api, name)
