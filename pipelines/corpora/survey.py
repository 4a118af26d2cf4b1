"""Reading every recording of a corpus once, to learn what it holds. The results are cached."""

import hashlib
import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import xxhash

from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.audio.decoding import open_source
from ascnet.pipelines.audio.reading import open_recording
from ascnet.pipelines.corpora.corpus import Corpus, Recording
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
    listed: Corpus  # as the user gave it, less the files that do not open
    file_hashes: Mapping[Path, str]

    def without(self, failures: Mapping[int, str]) -> "Survey":
        """Leave out, and name, the recordings at these indices."""
        contents = tuple(one for index, one in enumerate(self.contents) if index not in failures)
        return replace(self, corpus=self.corpus.without(failures), contents=contents)

    def identity(self, columns: set[str]) -> dict[str, Any]:
        """Digests that change if the audio, the labels, the groups or these columns do."""
        listed = self.listed
        audio = [
            digest_of([self.file_hashes[r.path], r.start_s, r.end_s]) for r in listed.recordings
        ]
        groups = [r.group or os.path.normpath(r.name) for r in listed.recordings]
        return {
            "recordings": len(audio),
            "audio": digest_of(audio),
            "labels": digest_of(listed.column("label")),
            "groups": digest_of([groups, *map(listed.column, sorted(columns))]),
        }


def survey_corpus(corpus: Corpus, map_rate_hz: float) -> Survey:
    """`map_rate_hz` is the frame rate of any precomputed maps."""
    paths = list(dict.fromkeys(recording.path for recording in corpus.recordings))
    files = dict(zip(paths, memoised(_hash_file, paths, list(map(_stamp, paths)), "Reading")))
    listed = corpus.without(_failures([files[recording.path] for recording in corpus.recordings]))
    hashes = {r.path: files[r.path]["hash"] for r in listed.recordings}
    keys = [
        digest_of([VERSION, hashes[r.path], r.start_s, r.end_s, map_rate_hz])
        for r in listed.recordings
    ]
    found = memoised(partial(_measure, map_rate_hz), listed.recordings, keys, "Decoding")
    contents = tuple(Content(**one) for one in found if "error" not in one)
    return Survey(listed.without(_failures(found)), contents, listed, hashes)


def _failures(results: list[dict[str, Any]]) -> dict[int, str]:
    return {index: one["error"] for index, one in enumerate(results) if "error" in one}


def _stamp(path: Path) -> str | None:
    """A key that changes whenever the file does, or None if there is no such key yet."""
    try:
        status = path.stat()
    except (OSError, ValueError):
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
            for _ in reader.blocks():
                pass
    except UnreadableError as error:
        return {"error": str(error)}
    return asdict(reader.content())
