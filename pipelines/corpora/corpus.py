"""A corpus: labelled recordings, their groups, and the side of each fold they are on."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from ascnet.pipelines.support.errors import InputError, first_few
from ascnet.pipelines.support.progress import warn

Side = Literal["train", "validation", "test"]
# What people call the parts of a split, and the kind of part that each word means.
SIDE_NAMES = {
    **dict.fromkeys(["train", "training", "trainset"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "devset"], "dev"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "valset"], "validation"),
    **dict.fromkeys(["eval", "evaluate", "evaluation", "evalset"], "eval"),
    **dict.fromkeys(["test", "tests", "testing", "testset", "holdout"], "test"),
}
NO_CLASS = "[unknown]"  # the label of a row that says that its audio is of no class


@dataclass(frozen=True)
class Recording:
    """A file, or the stretch of one that a manifest's row names."""

    path: Path
    name: str
    label: str = ""
    group: str = ""  # empty where none was given
    start_s: float = 0
    end_s: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # city, device, and the user's own
    sides: Mapping[int, Side] = field(default_factory=dict)  # by fold
    origin: str = ""  # the row that lists it, for messages
    renamed_from: str = ""  # its label before `corpus.rename`, which its folder or name may show

    @property
    def title(self) -> str:
        if self.start_s or self.end_s is not None:
            return f"{self.name} [{self.start_s:g}-{f'{self.end_s:g}' if self.end_s else ''} s]"
        return self.name

    def complaint(self, cause: str) -> str:
        return f"{self.title}{f' ({self.origin})' if self.origin else ''}: {cause}"


@dataclass(frozen=True)
class Corpus:
    name: str
    recordings: tuple[Recording, ...]
    folds: tuple[int, ...] = ()
    grouped: bool = False  # whether any group was given
    licence: str = ""
    synthetic: bool = False
    skipped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # how it was read, for a summary to repeat

    def noting(self, *notes: str) -> Corpus:
        return replace(self, notes=(*self.notes, *notes))

    def column(self, name: str) -> list[str]:
        if name in ("label", "group", "title"):
            return [getattr(recording, name) for recording in self.recordings]
        return [recording.columns.get(name, "") for recording in self.recordings]

    def side(self, fold: int, side: str) -> np.ndarray:
        return np.flatnonzero([recording.sides.get(fold) == side for recording in self.recordings])

    def chosen_folds(self, fold: int | str | None) -> tuple[int, ...]:
        """The folds that `--fold` means."""
        if fold == "all":
            return self.folds
        if fold is not None and fold not in self.folds:
            known = first_few([str(number) for number in self.folds])
            raise InputError(f"There is no fold {fold} in {self.name}. It has: {known}.")
        return (self.folds[0] if fold is None else int(fold),)

    def without(self, failures: Mapping[int, str]) -> Corpus:
        """Leave out, and name, the recordings that cannot be read."""
        complaints = [self.recordings[i].complaint(cause) for i, cause in sorted(failures.items())]
        kept = tuple(r for index, r in enumerate(self.recordings) if index not in failures)
        if not kept:
            listed = first_few(complaints, "\n  ")
            raise InputError(f"No recording of {self.name} can be read:\n  {listed}")
        for complaint in complaints:
            warn(f"Skipped {complaint}")
        return replace(self, recordings=kept, skipped=(*self.skipped, *complaints))


def sides_by_fold(folds: Iterable[int]) -> dict[int, dict[int, Side]]:
    """For a recording of each fold, its side in every fold."""
    numbers = sorted(folds)
    return {own: {n: "test" if n == own else "train" for n in numbers} for own in numbers}


def spelling_key(text: str) -> str:
    """What is left of a name when case, spacing and Unicode form are ignored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def one_spelling(values: Sequence[str], what: str) -> list[str]:
    """Values that differ only in case or spaces, all under their most common spelling."""
    values = [unicodedata.normalize("NFC", value.strip()) for value in values]
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for value, count in Counter(values).items():
        spellings[spelling_key(value)][value] = count
    chosen = {}
    for counts in spellings.values():
        best = max(counts, key=lambda value: (counts[value], -len(value), value))
        chosen.update(dict.fromkeys(counts, best))
        if len(counts) > 1:
            warn(f"The {what}s {first_few([repr(v) for v in sorted(counts)])} count as {best!r}.")
    return [chosen[value] for value in values]
