"""Downloading files, and unpacking a corpus's archives, each only once."""

import hashlib
import os
import shutil
import threading
import time
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import platformdirs
from filelock import FileLock

from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import progress, say

UNPACKED_PER_PACKED = 1.4  # zip shrinks WAV by less than this
# Zenodo limits the default client of `requests`. Ranges count the bytes as they are stored.
HEADERS = {"User-Agent": "ascnet", "Accept-Encoding": "identity"}
TIMEOUT_S, PROBE_S = 60, 4
WAITS_S: tuple[float, ...] = (
    1,
    2,
    4,
    8,
    16,
    32,
)  # between attempts in a row that bring nothing new
LONGEST_WAIT_S = 900
PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Archive:
    url: str
    name: str
    size: int  # in bytes; an estimate will do
    checksum: str | None = None  # "sha256:..." or "md5:..."; bare digits are MD5


def is_offline() -> bool:
    return os.environ.get("ASCNET_OFFLINE", "0") not in ("", "0")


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
        for archive in missing:
            if not (root / "archives" / archive.name).exists():
                _refuse_if_offline(archive, root / "archives")
        sizes = [archive.size for archive in missing]
        say(f"Downloading {sum(sizes) / 1e9:.1f} GB into {root}.\nLicence: {licence}")
        needed = sum(sizes) * UNPACKED_PER_PACKED + max(sizes, default=0)
        if needed > (free := shutil.disk_usage(root).free):
            raise InputError(
                f"The corpus needs {needed / 1e9:.1f} GB and {root} has {free / 1e9:.1f} GB free. "
                "Set ASCNET_DATA to a folder on a larger disk."
            )
        for archive in missing:
            path = download(archive, root / "archives")
            unpack(path, root)
            _marker(root, archive).touch()
            path.unlink()
    return root


def download(archive: Archive, folder: Path, *, fail_fast: bool = False) -> Path:
    """The path of `archive` in `folder`, downloaded unless it is there with the right checksum.

    A broken transfer resumes, also in a later call. With `fail_fast`, a host that cannot be
    reached is given up within five seconds. A failed download raises `InputError`.
    """
    path = folder / archive.name
    if _is_whole(path, archive):
        return path
    _refuse_if_offline(archive, folder)
    if fail_fast and not _answers(archive.url):
        raise _failure(archive, folder, "its host cannot be reached")
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{archive.name}.part"
    with FileLock(folder / f"{archive.name}.lock"):
        while not _is_whole(path, archive):  # another process may have fetched it meanwhile
            inherited = partial.exists()
            _transfer(archive, partial)
            if _is_whole(partial, archive):
                return partial.replace(path)
            partial.unlink()
            if not inherited:  # or else the fault may lie in an earlier call's bytes
                raise _failure(archive, folder, f"its checksum is not {archive.checksum}")
    return path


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


def _is_whole(path: Path, archive: Archive) -> bool:
    if not (path.is_file() and archive.checksum):
        return path.is_file()
    algorithm, _, expected = archive.checksum.lower().rpartition(":")
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm or "md5").hexdigest() == expected


def _failure(archive: Archive, folder: Path, cause: str) -> InputError:
    return InputError(
        f"{archive.url} could not be downloaded: {cause}.\n"
        f"Try again, or put the file in {folder} yourself, as {archive.name}."
    )


def _refuse_if_offline(archive: Archive, folder: Path) -> None:
    if is_offline():
        raise _failure(archive, folder, "ASCNET_OFFLINE is set")


def _answers(url: str) -> bool:
    """Asked in a thread, because no socket timeout covers looking up the host's name."""
    import requests

    answered = threading.Event()

    def ask() -> None:
        with suppress(requests.RequestException):
            requests.head(url, headers=HEADERS, timeout=PROBE_S, allow_redirects=True)
            answered.set()

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(PROBE_S)
    return answered.is_set()


def _transfer(archive: Archive, partial: Path) -> None:
    """Complete `partial`, and try again for as long as the attempts get further."""
    import requests

    partial.touch()
    waits_s, furthest = iter(WAITS_S), partial.stat().st_size
    while True:
        try:
            return _append_rest(archive, partial)
        except requests.RequestException as error:
            if partial.stat().st_size > furthest:
                waits_s, furthest = iter(WAITS_S), partial.stat().st_size
            wait_s, cause = next(waits_s, None), f"the connection failed ({type(error).__name__})"
            if (reply := error.response) is not None:
                cause = f"the server answered {reply.status_code} {reply.reason}"
                if reply.status_code not in PASSING_STATUSES:
                    wait_s = None
                elif wait_s is not None and (asked_s := _retry_after_s(reply.headers)):
                    wait_s, cause = asked_s, f"{cause} and asks for a wait of {asked_s:.0f} s"
            if wait_s is None or wait_s > LONGEST_WAIT_S:
                if not partial.stat().st_size:
                    partial.unlink()
                raise _failure(archive, partial.parent, cause) from error
            say(f"{archive.name}: {cause}. Trying again in {wait_s:.0f} s.")
            time.sleep(wait_s)


def _retry_after_s(headers: Mapping[str, str]) -> float:
    import urllib3

    try:
        return urllib3.Retry().parse_retry_after(headers.get("Retry-After", "0"))
    except urllib3.exceptions.InvalidHeader:
        return 0


def _append_rest(archive: Archive, partial: Path) -> None:
    import requests

    done = partial.stat().st_size
    headers = HEADERS | ({"Range": f"bytes={done}-"} if done else {})
    with requests.get(archive.url, headers=headers, stream=True, timeout=TIMEOUT_S) as reply:
        if done and reply.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing is left
        reply.raise_for_status()
        if reply.status_code != HTTPStatus.PARTIAL_CONTENT:
            done = 0
        with (
            partial.open("ab" if done else "wb") as file,
            progress(archive.name, archive.size, done) as advance,
        ):
            for chunk in reply.iter_content(2**16):
                advance(file.write(chunk))
