"""A run folder: where each thing lies in it, and reading it back."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ascnet.config.layering import validated
from ascnet.config.settings import Settings
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import is_intact, read_json
from ascnet.runs.data import DataRecord
from ascnet.runs.folders import Layout, read_record
from ascnet.scoring.scores import Scores

if TYPE_CHECKING:
    from ascnet.inference.model import Model

RECORD, DATA, SETTINGS = "run.json", "data.json", "settings.toml"
MODEL, METRICS, REPORT, PREDICTIONS = (
    "model.keras",
    "metrics.json",
    "report.html",
    "predictions.csv",
)
SUSPECTS, REFIT, TENSORBOARD = "suspects.csv", "refit", "tensorboard"
RUN_LAYOUT = Layout(
    RECORD,
    results=r"metrics\.json|model\.keras|report\.html|(predictions|suspects)\.csv"
    r"|(fold\d+|refit)/members/[^/]+/(seed\d+(-inner\d+)?(-checkpoint)?\.(json|npz|keras)"
    r"|validation\.npz|test\.npz|familiarity\.npz)"
    r"|fold\d+/gans/[^/]+/round\d+(-example|-checkpoint(-[AB])?)?\.(json|npz|maps)",
    bookkeeping=r"data\.json|settings\.toml|fingerprints\.npz|tensorboard/events\.out\.[^/]+"
    r"|report\.excerpts/[0-9a-f]{16}\.(flac|png)",
)


def stage_name(fold: int | None) -> str:
    return REFIT if fold is None else f"fold {fold}"


@dataclass(frozen=True)
class Run:
    """The folder that `train` or `fuse` wrote."""

    folder: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", Path(self.folder))
        if not (self.folder / RECORD).is_file():
            raise InputError(f"{self.folder} is not a run folder: it has no {RECORD}.")

    def __fspath__(self) -> str:
        return str(self.folder)

    @cached_property
    def settings(self) -> Settings:
        return validated(Settings, read_record(self.folder / RECORD)["settings"])

    @cached_property
    def data(self) -> DataRecord:
        return validated(DataRecord, read_json(self.folder / DATA))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return read_json(self.folder / METRICS)

    @cached_property
    def model(self) -> Model:
        from ascnet.inference.model import load

        return load(self.folder)

    @property
    def is_finished(self) -> bool:
        return self.first_fault() is None

    def check_finished(self) -> None:
        if fault := self.first_fault():
            raise InputError(
                f"{fault} is missing or damaged. To finish or mend the run, repeat the command "
                "that made it."
            )

    def first_fault(self) -> Path | None:
        """A file of a finished run that is missing or damaged."""
        return next(itertools.filterfalse(is_intact, self._files()), None)

    def _files(self) -> Iterator[Path]:
        yield from (self.folder / name for name in (METRICS, DATA, MODEL))
        if self.data.is_tested:
            yield from (self.folder / name for name in (REPORT, PREDICTIONS))
        for fold, member in itertools.product(self.folds_and_refit, self.settings.members):
            folder = self.member_folder(fold, member)
            if fold is not None:
                yield from (folder / f"{side}.npz" for side in ("validation", "test"))
                if not self.data.folds[fold].test:  # only the refit has a network to keep
                    continue
            # Not `self.seeds`: a fused run's members keep their own.
            stems = {path.stem for path in folder.glob("seed*") if "-" not in path.stem}
            for stem in sorted(stems) or [f"seed{self.settings.seed}"]:
                yield from (folder / f"{stem}.{suffix}" for suffix in ("json", "npz", "keras"))

    @property
    def seeds(self) -> range:
        return range(self.settings.seed, self.settings.seed + self.settings.seeds)

    @property
    def folds_and_refit(self) -> list[int | None]:
        return [*self.data.folds, *[None] * self.settings.refit]

    def fold_folder(self, fold: int | None) -> Path:
        """None is the refit."""
        return self.folder / (REFIT if fold is None else f"fold{fold}")

    def member_folder(self, fold: int | None, member: str) -> Path:
        return self.fold_folder(fold) / "members" / member

    def gan_folder(self, fold: int) -> Path:
        return self.fold_folder(fold) / "gans"

    def networks(self, fold: int | None, member: str) -> list[Path]:
        """A file per seed. Beside each lie its history (.json) and its scores (.npz)."""
        return sorted(self.member_folder(fold, member).glob("seed*.keras"))

    def scores(self, fold: int, member: str, side: str) -> Scores:
        return Scores.load(self.member_folder(fold, member) / f"{side}.npz")
