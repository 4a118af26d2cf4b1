"""The `[corpus]` table of a run's settings: which classes and clips of the data to use."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ascnet.pipelines.support.sections import Section

ClassName = Annotated[str, Field(pattern=r"\S", coerce_numbers_to_str=True)]


def _with_dots(table: Any) -> Any:
    """A key such as `St. Paul` arrives split at its dot. Put it together again."""
    if not isinstance(table, Mapping):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{rest}": inner for rest, inner in _with_dots(value).items()}
        else:
            flat[key] = value
    return flat


def _as_list(names: Any) -> Any:
    return str(names).split(",") if isinstance(names, str | int) else names


class CorpusSettings(Section):
    rename: Annotated[dict[str, ClassName] | None, BeforeValidator(_with_dots)] = None
    """New names for classes, such as `{tram = "vehicle"}`. Classes with one name are merged."""
    leave_out: Annotated[tuple[ClassName, ...] | None, BeforeValidator(_as_list)] = None
    """Classes not to use, by their old or new names."""
    subset: Literal["split5", "split10", "split25", "split50", "split100"] | None = None
    """In a DCASE corpus, train only on the clips of this list."""
