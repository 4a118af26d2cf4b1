"""A first look at every file of a corpus: its header and the hash of its bytes."""

import errno
import hashlib
import json
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import xxhash

from ascnet.pipelines.audio.decoding import open_source
from ascnet.pipelines.corpora.corpus import Corpus
from ascnet.pipelines.support.cores import in_threads
from ascnet.pipelines.support.errors import UnreadableError
from ascnet.pipelines.support.progress import progress
from ascnet.pipelines.support.storage import cache_folder, digest_of

INDEX_NAME = "headers.sqlite"
# File times can be this coarse, so a younger file could still change without their showing it.
SETTLED_NS = 2 * 10**9


@dataclass(frozen=True)
class Header:
    file_digest: str
    rate_hz: float
    channels: int
    length: int
    bands: int


def survey(corpus: Corpus) -> tuple[Corpus, list[Header]]:
    """The corpus without its unreadable files, and a header for each recording left."""
    try:
        found = _headers(recording.path for recording in corpus.recordings)
    except sqlite3.Error as error:
        raise OSError(errno.EIO, str(error), str(cache_folder() / INDEX_NAME)) from error
    results = [found[recording.path] for recording in corpus.recordings]
    failures = {index: cause for index, cause in enumerate(results) if isinstance(cause, str)}
    headers = [result for result in results if isinstance(result, Header)]
    corpus = corpus.without(failures)
    identified = (
        replace(recording, digest=digest_of([h.file_digest, recording.start_s, recording.end_s]))
        for recording, h in zip(corpus.recordings, headers)
    )
    return replace(corpus, recordings=tuple(identified)), headers


def _headers(paths: Iterable[Path]) -> dict[Path, Header | str]:
    stamps = {path: _stamp(path) for path in dict.fromkeys(paths)}
    found: dict[Path, Header | str] = {}
    with closing(_open_index()) as index:
        for path, stamp in stamps.items():
            if row := index.execute("SELECT header FROM files WHERE stamp = ?", [stamp]).fetchone():
                found[path] = Header(*json.loads(row[0]))
        new, fresh = [path for path in stamps if path not in found], []
        with progress("Reading", len(new)) as advance:
            for path, header in zip(new, in_threads(_read_header, new)):
                found[path] = header
                if stamps[path] and isinstance(header, Header):
                    fresh.append((stamps[path], json.dumps(astuple(header))))
                advance()
        with index:
            index.executemany("REPLACE INTO files VALUES (?, ?)", fresh)
    return found


def _stamp(path: Path) -> str | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    if abs(time.time_ns() - status.st_ctime_ns) < SETTLED_NS:
        return None
    return digest_of([str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns])


def _read_header(path: Path) -> Header | str:
    try:
        with open_source(path) as source, path.open("rb") as file:
            digest = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
            return Header(digest, source.rate_hz, source.channels, source.length, source.bands)
    except UnreadableError as error:
        return str(error)


def _open_index() -> sqlite3.Connection:
    path = cache_folder() / INDEX_NAME
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return _connect(path)
    except sqlite3.DatabaseError:  # damaged; it only ever saves time
        path.unlink(missing_ok=True)
        return _connect(path)


def _connect(path: Path) -> sqlite3.Connection:
    index = sqlite3.connect(path, timeout=120)
    index.execute("CREATE TABLE IF NOT EXISTS files (stamp TEXT PRIMARY KEY, header TEXT)")
    if index.execute("PRAGMA quick_check").fetchone() != ("ok",):
        raise sqlite3.DatabaseError(f"{path} is damaged")
    return index
