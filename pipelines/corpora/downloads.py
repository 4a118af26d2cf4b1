"""Fetching and unpacking a corpus's archives, each only once."""

import os
import shutil
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import progress, say

UNPACKED_PER_PACKED = 1.4  # zip shrinks WAV by less than this


@dataclass(frozen=True)
class Archive:
    url: str
    name: str
    size: int
    md5: str | None = None


def corpora_folder() -> Path:
    """Apart from the cache, so that clearing that never costs a download."""
    return Path(os.environ.get("ASCNET_DATA") or platformdirs.user_data_dir("ascnet"))


def fetch(archives: Sequence[Archive], licence: str) -> Path:
    """Unpack what is still missing into the corpora folder, and return that folder."""
    root = corpora_folder()
    if all(_marker(root, archive).exists() for archive in archives):
        return root
    (root / "archives").mkdir(parents=True, exist_ok=True)
    with FileLock(root / "archives" / "lock"):
        missing = [archive for archive in archives if not _marker(root, archive).exists()]
        sizes = [archive.size for archive in missing]
        say(f"Downloading {sum(sizes) / 1e9:.1f} GB into {root}.\nLicence: {licence}")
        needed = sum(sizes) * UNPACKED_PER_PACKED + max(sizes, default=0)
        if needed > (free := shutil.disk_usage(root).free):
            raise InputError(
                f"The corpus needs {needed / 1e9:.1f} GB and {root} has {free / 1e9:.1f} GB free. "
                "Set ASCNET_DATA to a folder on a larger disk."
            )
        for archive in missing:
            path = _download(archive, root / "archives")
            unpack(path, root)
            _marker(root, archive).touch()
            path.unlink()
    return root


def unpack(archive: Path, root: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as contents:
            for name in contents.namelist():
                if not (root / name).resolve().is_relative_to(root.resolve()):
                    raise zipfile.BadZipFile(f"{name} would lie outside {root}")
            contents.extractall(root)
    except zipfile.BadZipFile as error:
        archive.unlink()
        raise InputError(f"{archive.name} cannot be unpacked: {error}") from error


def _marker(root: Path, archive: Archive) -> Path:
    return root / "archives" / f"{archive.name}.unpacked"


@dataclass
class _ProgressForPooch:
    advance: Callable[[int], None]
    total: int = 0

    def update(self, size: int) -> None:
        self.advance(size)

    def reset(self) -> None:
        self.advance = lambda size: None  # pooch follows this with the whole size again

    def close(self) -> None:
        """The bar closes with its `with` block."""


def _download(archive: Archive, folder: Path) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    known_hash = archive.md5 and f"md5:{archive.md5}"
    with progress(archive.name, archive.size) as advance:
        downloader = pooch.HTTPDownloader(_ProgressForPooch(advance), 2**20, timeout=60)
        try:
            return Path(
                pooch.retrieve(archive.url, known_hash, archive.name, folder, None, downloader)
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"{archive.url} could not be downloaded: {error}\nFinished archives are kept. "
                f"Try again, or put the file in {folder} yourself."
            ) from error
