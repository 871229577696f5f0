"""The parts that the schema of the settings is made of."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints

T = TypeVar("T")


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int) else value


# A list, which may be given as one value or as `a,b,c`.
Several = Annotated[list[T], BeforeValidator(_as_list)]
# Names become file names.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}$")]
# Jobs may run in another folder than the one the user typed the path in.
AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class Section(BaseModel):
    """A group of settings. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )
