from pydantic import Field

from affectmake.schema import Section


class Schedule(Section):
    """The settings that every model's training loop gets."""

    epochs: int = Field(ge=1)
    batch_size: int = Field(ge=1)
    # Training stops after this many epochs with no better validation loss.
    patience: int | None = Field(default=None, ge=1)
    mixed_precision: bool = True
    loss: str = "mae"  # of numbers
