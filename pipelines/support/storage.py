"""Our own files: written so that an interruption leaves the old or the new, and checked."""

import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import platformdirs
import xxhash

from ascnet.pipelines.support.errors import InputError

PARTIAL_PREFIX = ".partial-"


def cache_folder() -> Path:
    return Path(os.environ.get("ASCNET_CACHE") or platformdirs.user_cache_dir("ascnet"))


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{target.suffix}")
    try:
        with writing(target):
            yield partial
            partial.replace(target)
    finally:
        remove(partial)


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """An `OSError` in the block names `target`, not some temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(target)) from error


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def size_in_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def open_text(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


@contextmanager
def text_file(target: Path) -> Iterator[TextIO]:
    """A UTF-8 file that appears only once it is complete."""
    with replacing(target) as partial, open_text(partial) as file:
        yield file


def write_text(target: Path, text: str) -> None:
    with text_file(target) as file:
        file.write(text)


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error


def is_intact(path: Path) -> bool:
    """Whether a file is there; a .json must parse, and a zip (.npz, .keras) match its checksums."""
    try:
        if path.suffix == ".json":
            return read_json(path) is not None
        if path.suffix not in (".npz", ".keras"):
            return path.is_file()
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except OSError, ValueError, zipfile.BadZipFile, NotImplementedError:
        return False


def digest_of(value: Any) -> str:
    """A short, stable name for anything that JSON can hold."""
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())
