"""Search spaces, as they are written in a settings file."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator


class Range(BaseModel):
    """Whole numbers if both ends are."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    min: int | float
    max: int | float
    log: bool = False

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.min >= self.max or (self.log and self.min <= 0):
            raise ValueError("min must be below max, and above 0 on a log scale")
        return self


Space = dict[str, Range | list[Any]]


class SearchSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    search: Literal["random", "bayesian", "hyperband"] = "random"
    """Keras Tuner's algorithm."""
    trials: int = Field(default=20, ge=1)
    """The most trials to run. Raise it to extend a finished job."""
    objective: Literal["log_loss", "accuracy"] = "log_loss"
    """Measured on validation recordings."""
    seed: int = Field(default=0, ge=0)
    """Of the search."""
    worker_timeout_s: float = Field(default=60, ge=1)
    """A worker that is silent this long is taken for lost, and its trial goes to another."""
    space: Space = Field(default_factory=dict)
    """For each setting, a list of choices or `{min, max, log}`. By default a built-in one."""

    @field_validator("space", mode="before")
    @classmethod
    def _by_dotted_key(cls, space: Any) -> Any:
        return dict(_dimensions(space)) if isinstance(space, Mapping) else space


def _dimensions(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping) and not {"min", "max"} & value.keys():
            yield from _dimensions(value, f"{prefix}{key}.")
        elif isinstance(value, Mapping | Range) or (isinstance(value, list) and value):
            yield prefix + key, value
        else:
            raise ValueError(f"{prefix}{key} needs a list of choices, or a table with min and max")


def extremes(dimension: Range | list[Any]) -> list[Any]:
    return [dimension.min, dimension.max] if isinstance(dimension, Range) else dimension
