"""Output folders of runs and tuning jobs: one writer, and nothing overwritten unasked."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ascnet.config.layering import differences
from ascnet.inference.card import check_format
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import PARTIAL_PREFIX, read_json, remove, write_json
from ascnet.version import FORMAT_VERSION

LOCK = ".lock"


@dataclass(frozen=True)
class Layout:
    record: str  # the file that says what job this is
    work: str  # matches results worth keeping; a folder with none is reused freely
    ours: tuple[str, ...]  # match all else that the job writes


@contextmanager
def claimed(
    folder: Path, layout: Layout, identity: dict[str, Any], overwrite: bool = False
) -> Iterator[None]:
    """Hold a folder for the job that `identity` describes, keeping that job's earlier work."""
    record_path = folder / layout.record
    visible = [path for path in folder.glob("*") if not path.name.startswith(".")]
    if folder.is_file() or (visible and not record_path.exists()):
        raise InputError(f"{folder} holds other files. Choose a new or empty folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another ascnet process is writing to {folder}.") from None
    try:
        for partial in list(folder.rglob(f"{PARTIAL_PREFIX}*")):
            remove(partial)
        identity = json.loads(json.dumps(identity))
        if record_path.exists():
            stored = read_record(record_path)
            changes = differences({key: stored[key] for key in identity}, identity)
            if changes and not overwrite and any(folder.glob(layout.work)):
                raise InputError(
                    f"{folder} holds different work: {changes}.\n"
                    "Choose another --out, or add --overwrite to replace it."
                )
            if changes or overwrite:
                # Notes and exports that the user put here stay.
                for path in [path for pattern in layout.ours for path in folder.glob(pattern)]:
                    remove(path)
        write_json(record_path, {"format_version": FORMAT_VERSION, **identity})
        yield
    finally:
        lock.release()


def read_record(path: Path) -> dict[str, Any]:
    record = read_json(path)
    if not isinstance(record, dict) or "format_version" not in record:
        raise InputError(f"{path} was not written by ascnet.")
    check_format(record, str(path.parent))
    return record
