"""`fingerprints.npz`: what a run remembers of its recordings' sound, to recognise them again."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ascnet.inference.card import Card
from ascnet.pipelines.corpora.copies import find_copies
from ascnet.pipelines.corpora.splits import link_pairs
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.storage import is_intact, replacing

FINGERPRINTS = "fingerprints.npz"
UNCHECKED = (
    "Not checked: whether these are re-encoded, louder, resampled or trimmed copies, or stretches, "
    "of training recordings. This model knows only identical audio. Only a run folder has "
    f"the {FINGERPRINTS} that recognises the rest, so evaluate that to be sure."
)


@dataclass(frozen=True)
class Memory:
    """For each recording: the digest of its samples, the hash of its file, and its fingerprint."""

    digests: list[str]
    file_hashes: list[str]
    fingerprints: list[np.ndarray]

    @classmethod
    def of(cls, survey: Survey) -> Memory:
        hashes = [survey.file_hashes[recording.path] for recording in survey.corpus.recordings]
        return cls([one.digest for one in survey.contents], hashes, list(survey.fingerprints))

    @classmethod
    def load(cls, path: Path) -> Memory:
        with np.load(path) as file:
            fingerprints = np.split(file["peaks"], file["ends"][:-1])
            return cls(file["digests"].tolist(), file["file_hashes"].tolist(), fingerprints)

    @classmethod
    def joined(cls, memories: Iterable[Memory]) -> Memory:
        """Each recording once."""
        rows = {
            (digest, file_hash): peaks
            for one in memories
            for digest, file_hash, peaks in zip(one.digests, one.file_hashes, one.fingerprints)
        }
        return cls([digest for digest, _ in rows], [file for _, file in rows], list(rows.values()))

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            np.savez(
                partial,
                digests=self.digests,
                file_hashes=self.file_hashes,
                peaks=np.concatenate(self.fingerprints),
                ends=np.cumsum([len(one) for one in self.fingerprints]),
            )

    def only(self, digests: set[str]) -> Memory:
        kept = [index for index, digest in enumerate(self.digests) if digest in digests]
        columns: tuple[list, ...] = (self.digests, self.file_hashes, self.fingerprints)
        return Memory(*([column[index] for index in kept] for column in columns))


def met_recordings(model_path: Path, card: Card, survey: Survey) -> tuple[np.ndarray, list[str]]:
    """A mask of the survey's recordings that a model trained on, and what could not be checked.

    Any model knows identical audio. Inside its run, it also knows copies by their sound, and every
    stretch of a training file.
    """
    trained_on = set(card.trained_on)
    met = np.array([content.digest in trained_on for content in survey.contents])
    path = (model_path if model_path.is_dir() else model_path.parent) / FINGERPRINTS
    memory = Memory.load(path).only(trained_on) if is_intact(path) else None
    is_checked = memory is not None and set(memory.digests) == trained_on
    if memory is not None and is_checked:
        known, files = len(memory.digests), set(memory.file_hashes)
        met |= [survey.file_hashes[r.path] in files for r in survey.corpus.recordings]
        pairs = find_copies([*memory.fingerprints, *survey.fingerprints])
        met |= link_pairs(known + len(met), pairs)[known:] < known
    met &= [not content.is_flat for content in survey.contents]
    return met, [] if is_checked else [UNCHECKED]
