"""Reading every recording of a corpus once, to learn what it holds. The results are cached."""

import hashlib
import math
import os
import time
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from ascnet.pipelines.audio import fingerprint
from ascnet.pipelines.audio.channels import as_pairs
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.audio.decoding import open_source
from ascnet.pipelines.audio.reading import Reader, open_recording
from ascnet.pipelines.corpora.corpus import Corpus, Recording
from ascnet.pipelines.corpora.times import check_times
from ascnet.pipelines.support.cores import in_threads
from ascnet.pipelines.support.errors import UnreadableError
from ascnet.pipelines.support.memo import memoised
from ascnet.pipelines.support.storage import digest_of

VERSION = 1  # raise when decoding or `Content` changes
# File times can be this coarse, so a younger file could still change without their showing it.
SETTLED_NS = 2 * 10**9


@dataclass(frozen=True)
class Survey:
    """A corpus without its unreadable recordings, and the content of each one that is left."""

    corpus: Corpus
    contents: tuple[Content, ...]
    fingerprints: tuple[np.ndarray, ...]
    listed: Corpus  # as the user gave it, less the files that do not open
    file_hashes: Mapping[Path, str]

    def without(self, failures: Mapping[int, str]) -> Survey:
        """Leave out, and name, the recordings at these indices."""
        kept = [index for index in range(len(self.contents)) if index not in failures]
        return replace(
            self,
            corpus=self.corpus.without(failures),
            contents=tuple(self.contents[index] for index in kept),
            fingerprints=tuple(self.fingerprints[index] for index in kept),
        )

    def listed_digests(self) -> list[str]:
        """For each listed recording, a digest of its file's bytes and its stretch."""
        return [
            digest_of([self.file_hashes[r.path], r.start_s, r.end_s])
            for r in self.listed.recordings
        ]

    def identity(self, columns: set[str]) -> dict[str, Any]:
        """Digests that change if the audio, the labels, the given groups or these columns do."""
        listed = self.listed
        groups = [r.group or os.path.normpath(r.name) for r in listed.recordings]
        return {
            "recordings": len(groups),
            "audio": digest_of(self.listed_digests()),
            "labels": digest_of(listed.column("label")),
            "groups": digest_of([groups, *map(listed.column, sorted(columns))]),
            "folds": digest_of([dict(recording.sides) for recording in listed.recordings]),
        }


def survey_corpus(corpus: Corpus, map_rate_hz: float) -> Survey:
    """`map_rate_hz` is the frame rate of any precomputed maps."""
    paths = list(dict.fromkeys(recording.path for recording in corpus.recordings))
    files = dict(zip(paths, memoised(_hash_file, paths, list(map(_stamp, paths)), "Reading")))
    listed = corpus.without(_failures([files[recording.path] for recording in corpus.recordings]))
    check_stretches(listed.recordings, map_rate_hz)
    hashes = {r.path: files[r.path]["hash"] for r in listed.recordings}
    keys = [
        digest_of([VERSION, fingerprint.VERSION, hashes[r.path], r.start_s, r.end_s, map_rate_hz])
        for r in listed.recordings
    ]
    found = memoised(partial(_measure, map_rate_hz), listed.recordings, keys, "Decoding")
    readable = [one for one in found if "error" not in one]
    contents = tuple(Content(**one["content"]) for one in readable)
    prints = tuple(np.frombuffer(b64decode(one["print"]), fingerprint.DTYPE) for one in readable)
    return Survey(listed.without(_failures(found)), contents, prints, listed, hashes)


def check_stretches(recordings: Sequence[Recording], map_rate_hz: float) -> None:
    """Raise `InputError` if a row's times lie outside its file."""
    stretches = [r for r in recordings if r.start_s or r.end_s is not None]
    reach_s: dict[Path, float] = {}
    for r in stretches:
        reach_s[r.path] = max(reach_s.get(r.path, 0), r.end_s or r.start_s)

    def seconds(path: Path) -> float:
        try:
            with open_source(path, map_rate_hz) as source:
                stated_s = source.length / source.rate_hz  # the header may be wrong
                return stated_s if stated_s >= reach_s[path] else source.measured_s()
        except UnreadableError:
            return math.inf  # it is named, and skipped, when it is read

    lengths = dict(zip(reach_s, in_threads(seconds, reach_s)))
    check_times(stretches, [lengths[recording.path] for recording in stretches])


def _failures(results: list[dict[str, Any]]) -> dict[int, str]:
    return {index: one["error"] for index, one in enumerate(results) if "error" in one}


def _stamp(path: Path) -> str | None:
    """A key that changes whenever the file does, or None if there is no such key yet."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    if abs(time.time_ns() - status.st_ctime_ns) < SETTLED_NS:
        return None
    return digest_of([str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns])


def _hash_file(path: Path) -> dict[str, Any]:
    try:
        with open_source(path), path.open("rb") as file:
            return {"hash": hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()}
    except UnreadableError as error:
        return {"error": str(error)}


def _measure(map_rate_hz: float, recording: Recording) -> dict[str, Any]:
    try:
        with open_recording(recording, map_rate_hz) as reader:
            peaks = _fingerprint(reader)
    except UnreadableError as error:
        return {"error": str(error)}
    return {"content": vars(reader.content()), "print": b64encode(peaks).decode()}


def _fingerprint(reader: Reader) -> bytes:
    """Read the whole recording. A map has no fingerprint."""
    source, blocks = reader.source, reader.blocks()
    if source.bands:
        deque(blocks, maxlen=0)
        return b""
    if source.channels > 1:
        blocks = as_pairs(blocks, source.rate_hz, source.note, align=True)
    fingerprinter = fingerprint.Fingerprinter(source.rate_hz)
    for block in blocks:
        fingerprinter.update(block)
    return fingerprinter.finish().tobytes()
