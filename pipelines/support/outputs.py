"""The files that commands write for users.

A command replaces only what the same command wrote there and nobody has changed since. It knows
those files by receipts: empty files in the cache folder, named after the command, path and bytes.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import cache_folder, digest_of, replacing


def check_output(command: str, *targets: Path) -> None:
    """Raise `InputError` unless the command may write each of these files."""
    for target in targets:
        if target.exists() and not target.is_file():
            raise InputError(f"{target} is a folder or a device. Name a file.")
        if target.exists() and target.stat().st_size and not _receipt(command, target).exists():
            raise InputError(
                f"{target} exists, and is not what `ascnet {command}` wrote there, so it is kept. "
                "Choose another name, or delete it."
            )


@contextmanager
def output(command: str, target: Path) -> Iterator[Path]:
    """Yield a path to write at. It becomes `target` if the block succeeds."""
    check_output(command, target)
    with replacing(target) as partial:
        yield partial
        check_output(command, target)  # the work may have taken hours
        with suppress(OSError):  # without a receipt, the file is only kept more carefully
            if target.exists():
                _receipt(command, target).unlink(missing_ok=True)
            receipt = _receipt(command, target, partial)
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()


def _receipt(command: str, target: Path, contents: Path | None = None) -> Path:
    with (contents or target).open("rb") as file:
        checksum = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    place = target.parent.resolve() / target.name
    return cache_folder() / "receipts" / digest_of([command, str(place), checksum])
