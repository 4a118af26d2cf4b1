"""The base of every group of settings."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    def stable_dump(self, always: Collection[str] = ()) -> dict[str, Any]:
        """A dump to name stored files by, which stays the same when a field is added.

        It has the fields in `always`, and those that differ from their defaults.
        """
        return self.model_dump(include=set(always)) | self.model_dump(exclude_defaults=True)
