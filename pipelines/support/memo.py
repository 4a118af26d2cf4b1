"""Small results that are slow to compute, kept in one SQLite file in the cache folder."""

import errno
import json
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from ascnet.pipelines.support.cores import in_processes, in_threads
from ascnet.pipelines.support.progress import progress
from ascnet.pipelines.support.storage import cache_folder

FILE_NAME = "recordings.sqlite"
ROWS_PER_COMMIT = 500
WORTH_PROCESSES = 1000  # items; the workers take half a second to start


def memoised[Item](
    work: Callable[[Item], dict[str, Any]],
    items: Sequence[Item],
    keys: Sequence[str | None],
    title: str,
) -> list[dict[str, Any]]:
    """`work` of each item, looked up by its key or else computed on all cores.

    A result is not kept if its key is None or it has an "error".
    """
    path = cache_folder() / FILE_NAME
    try:
        with closing(_open(path)) as store:
            rows = (store.execute("SELECT value FROM memo WHERE key = ?", [key]) for key in keys)
            results = [_unpacked(row.fetchone()) for row in rows]
            absent, new = [index for index, one in enumerate(results) if one is None], []
            spread = in_processes if len(absent) >= WORTH_PROCESSES else in_threads
            with progress(title, len(absent)) as advance:
                for index, result in zip(
                    absent, spread(work, (items[i] for i in absent)), strict=True
                ):
                    results[index] = result
                    if keys[index] and "error" not in result:
                        new.append((keys[index], zlib.compress(json.dumps(result).encode(), 0)))
                    if len(new) == ROWS_PER_COMMIT or index == absent[-1]:
                        with store:
                            store.executemany("REPLACE INTO memo VALUES (?, ?)", new)
                        new.clear()
                    advance()
    except sqlite3.Error as error:
        raise OSError(errno.EIO, str(error), str(path)) from error
    return results


def _unpacked(row: tuple[bytes] | None) -> Any:
    """None if it is absent or damaged. Values pass through zlib only for its checksum."""
    try:
        return row and json.loads(zlib.decompress(row[0]))
    except zlib.error, TypeError:
        return None


def _open(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return _connect(path)
    except sqlite3.DatabaseError:  # it only saves time, so a damaged file is started again
        path.unlink(missing_ok=True)
        return _connect(path)


def _connect(path: Path) -> sqlite3.Connection:
    store = sqlite3.connect(path, timeout=120)
    store.execute("CREATE TABLE IF NOT EXISTS memo (key TEXT PRIMARY KEY, value BLOB)")
    if store.execute("PRAGMA quick_check").fetchone() != ("ok",):
        raise sqlite3.DatabaseError(f"{path} is damaged")
    return store
