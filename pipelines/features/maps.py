"""Random access to cached feature maps, from memory if they are few and from disk if not."""

from collections.abc import Sequence

import numpy as np

from ascnet.pipelines.features import cache

IN_MEMORY_BYTES = 2**30


class MapStore:
    """The clips of a list of entries, numbered in order."""

    def __init__(self, entries: Sequence[cache.Entry]) -> None:
        self.entries = list(entries)
        self.shape = self.entries[0].shape[1:]  # (frames, bands, channels)
        counts = [entry.shape[0] for entry in self.entries]
        self.entry_of_clip = np.repeat(np.arange(len(counts)), counts)
        self._first_clip = np.cumsum([0, *counts])
        self._held: np.ndarray | None = None
        dtype = self.entries[0].dtype
        if len(self) * np.prod(self.shape) * dtype.itemsize <= IN_MEMORY_BYTES:
            self._held = np.empty((len(self), *self.shape), dtype)
            for entry, first in zip(self.entries, self._first_clip):
                self._held[first : first + entry.shape[0]] = entry.stored().reshape(entry.shape)

    def __len__(self) -> int:
        return len(self.entry_of_clip)

    def clips_of(self, entries: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.entry_of_clip, entries))

    def whole(self, clips: np.ndarray) -> np.ndarray:
        return self.crops(clips, np.zeros_like(clips), self.shape[0])

    def crops(self, clips: np.ndarray, starts: np.ndarray, frames: int) -> np.ndarray:
        """(len(clips), frames, bands, channels). Past a clip's ends, its edge frames repeat."""
        positions = (starts[:, None] + np.arange(frames)).clip(0, self.shape[0] - 1)
        if self._held is not None:
            rows = self._held.reshape(-1, *self.shape[1:])
            return cache.decode(rows.take(clips[:, None] * self.shape[0] + positions, axis=0))
        return cache.decode(np.stack([self._read(*crop) for crop in zip(clips, positions)]))

    def _read(self, clip: int, positions: np.ndarray) -> np.ndarray:
        entry = self.entry_of_clip[clip]
        first_frame = (clip - self._first_clip[entry]) * self.shape[0] + positions[0]
        frames = self.entries[entry].stored(first_frame, positions[-1] - positions[0] + 1)
        return frames[positions - positions[0]]
