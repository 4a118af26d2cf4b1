"""A member's probabilities for clips, named so that they are never aligned by position."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from ascnet.pipelines.support.storage import replacing

ROW_FIELDS = ("recordings", "digests", "clips", "probabilities")


@dataclass(frozen=True)
class Scores:
    """A row per clip. A recording's clips are adjacent and in order."""

    recordings: np.ndarray  # each row's recording, by name
    digests: np.ndarray  # and by content
    clips: np.ndarray  # each row's number within its recording
    labels: np.ndarray
    probabilities: np.ndarray  # (rows, labels)

    @classmethod
    def load(cls, path: Path) -> Scores:
        with np.load(path) as file:
            return cls(**file)

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            np.savez(partial, **asdict(self))

    def where(self, mask: np.ndarray) -> Scores:
        return replace(self, **{name: getattr(self, name)[mask] for name in ROW_FIELDS})

    def select(
        self, digests: Sequence[str], labels: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows of these recordings, with these columns, and each row's place in `digests`."""
        rows_of: dict[str, dict[int, int]] = {}
        for row, (digest, clip) in enumerate(zip(self.digests.tolist(), self.clips.tolist())):
            rows_of.setdefault(digest, {})[clip] = row
        rows = [row for digest in digests for _, row in sorted(rows_of[digest].items())]
        owners = np.repeat(np.arange(len(digests)), [len(rows_of[digest]) for digest in digests])
        column_of = {label: column for column, label in enumerate(self.labels.tolist())}
        return self.probabilities[rows][:, [column_of[label] for label in labels]], owners


def joined(parts: Sequence[Scores]) -> Scores:
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ROW_FIELDS}
    return Scores(labels=parts[0].labels, **columns)


def per_recording(probabilities: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The mean over each recording's clips, which are adjacent."""
    _, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    return np.add.reduceat(probabilities.astype(np.float64), starts) / counts[:, None]
