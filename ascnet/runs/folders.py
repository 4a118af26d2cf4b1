"""Folders of runs and tuning jobs: one writer, and old work kept until the new is whole."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ascnet.config.layering import differences, validated
from ascnet.config.settings import Settings
from ascnet.inference.card import check_format
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import PARTIAL_PREFIX, read_json, remove, write_json
from ascnet.tuning.spaces import SearchSettings
from ascnet.version import FORMAT_VERSION

LOCK = ".lock"
STAGING = ".next"  # where a replacement is made
Record = dict[str, Any]


@dataclass(frozen=True)
class Layout:
    """The files that a command writes into its folder, as regular expressions of their paths."""

    record: str  # the file that says what work this is
    results: str  # worth keeping; a folder with none is reused freely
    bookkeeping: str

    def files(self, folder: Path, pattern: str) -> list[Path]:
        paths = (path for path in folder.rglob("*") if path.is_file())
        return [p for p in paths if re.fullmatch(pattern, p.relative_to(folder).as_posix())]

    def clear(self, folder: Path) -> None:
        """Remove our files, and the folders that this empties. Whatever the user added stays."""
        for path in self.files(folder, f"{self.results}|{self.bookkeeping}"):
            path.unlink()
            with suppress(OSError):
                for parent in path.relative_to(folder).parents[:-1]:
                    (folder / parent).rmdir()


@contextmanager
def claimed(
    folder: Path, layout: Layout, record: Record, overwrite: bool = False
) -> Iterator[Path]:
    """Hold a folder for the work that `record` describes, and yield the folder to work in.

    Earlier work with the same record is kept. Other work is replaced only with `overwrite`: the new
    work is then done in a hidden subfolder, and moves up when the block succeeds.
    """
    visible = [path for path in folder.glob("*") if not path.name.startswith(".")]
    if folder.is_file() or (visible and not (folder / layout.record).exists()):
        raise InputError(f"{folder} holds other files. Choose a new or empty folder with --out.")
    staging = folder / STAGING
    with _locked(folder):
        for partial in list(folder.rglob(f"{PARTIAL_PREFIX}*")):
            remove(partial)
        changes = _changes(folder / layout.record, record)
        if overwrite:
            remove(staging)
        if not layout.files(folder, layout.results) and not staging.exists():
            work = folder
        elif overwrite or not _changes(staging / layout.record, record):
            work = staging
        elif changes:
            raise InputError(
                f"{folder} holds different work: {changes}.\n"
                "Choose another --out, or add --overwrite to replace it."
            )
        else:
            work = folder
        if overwrite or _changes(work / layout.record, record):
            layout.clear(work)
            write_json(work / layout.record, {"format_version": FORMAT_VERSION, **record})
        try:
            yield work
            if work == staging:
                layout.clear(folder)
                shutil.copytree(staging, folder, dirs_exist_ok=True)
                remove(staging)
        finally:
            if not layout.files(staging, layout.results):
                remove(staging)


def read_record(path: Path) -> Record:
    record = read_json(path)
    if not isinstance(record, dict) or not {"format_version", "settings", "data"} <= record.keys():
        raise InputError(f"{path} was not written by ascnet.")
    check_format(record, str(path.parent))
    return record


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another ascnet process is writing to {folder}.") from None
    try:
        yield
    finally:
        lock.release()


def _changes(path: Path, record: Record) -> str:
    """How the work recorded at `path` differs from `record`'s; empty if it is the same."""
    if not path.exists():
        return "it has no record"
    return differences(_identity(read_record(path)), _identity(json.loads(json.dumps(record))))


def _identity(record: Record) -> Record:
    """Settings pass through today's classes, which fill in those added since they were stored."""
    settings = validated(Settings, record["settings"]).model_dump(mode="json")
    identity = {"settings": settings, "data": record["data"]}
    if "tune" in record:
        search = validated(SearchSettings, record["tune"])
        identity["tune"] = search.model_dump(mode="json", exclude={"trials", "worker_timeout_s"})
    return identity
