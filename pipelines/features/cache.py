"""Feature maps on disk: one checksummed file per recording and feature."""

import json
import os
import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import cache_folder, digest_of, replacing

VERSION = 2  # raise when cutting or a feature gives other values
PREFIX = struct.Struct("<QI")  # checksum of the rest, length of the JSON header
ENTRY_START = re.compile(rb'\[\[\d+, \d+, \d+, \d+\], "(<[if][24]|\|u1)"')
# Log power is kept as 16-bit fixed point: the size of float16, at an eighth of its error.
LOG_POWER_STEP = 1 / 512


@dataclass(frozen=True)
class Entry:
    path: Path
    offset: int
    shape: tuple[int, ...]  # (clips, frames, bands, channels)
    dtype: np.dtype

    def stored(self, first_frame: int = 0, frames: int | None = None) -> np.ndarray:
        """Undecoded frames, counted across the entry's clips."""
        size = self.shape[2] * self.shape[3]
        count = (self.shape[0] * self.shape[1] if frames is None else frames) * size
        data = b""
        with suppress(FileNotFoundError), self.path.open("rb", buffering=0) as file:
            file.seek(self.offset + first_frame * size * self.dtype.itemsize)
            data = file.read(count * self.dtype.itemsize)
        if len(data) < count * self.dtype.itemsize:
            raise InputError(
                f"{self.path} was removed or cut short while in use, perhaps by clearing the "
                "cache. Run the same command again to go on."
            )
        return np.frombuffer(data, self.dtype).reshape(-1, *self.shape[2:])


def features_folder() -> Path:
    return cache_folder() / "features"


def entry_files() -> list[os.DirEntry]:
    """Ours alone: ASCNET_CACHE may name a folder where the user keeps files too."""

    def is_entry(path: os.DirEntry) -> bool:
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            return ENTRY_START.match(file.read(200), PREFIX.size) is not None
        return False

    folders = filter(Path.is_dir, features_folder().glob("[0-9a-f]" * 16))
    return [file for folder in folders for file in os.scandir(folder) if is_entry(file)]


def entry_folder(spec: MapSpec, clip: ClipFormat) -> Path:
    # A mono feature is the same whether or not the model's other members need stereo.
    return features_folder() / digest_of([VERSION, spec.stable_dump(), clip.length, clip.bands])


def entry_name(content: Content) -> str:
    return digest_of([content.digest, content.rate_hz, content.channels])


def encode(maps: np.ndarray, spec: MapSpec) -> np.ndarray:
    if not spec.is_log_power:
        return maps.astype("<f4", copy=False)
    steps = maps * np.float32(1 / LOG_POWER_STEP)
    return np.rint(steps, out=steps).clip(-(2**15), 2**15 - 1, out=steps).astype("<i2")


def decode(stored: np.ndarray) -> np.ndarray:
    return stored * np.float32(LOG_POWER_STEP) if stored.dtype.kind == "i" else stored


def write_entry(path: Path, stored: np.ndarray) -> Entry:
    header = json.dumps([stored.shape, stored.dtype.str]).encode()
    body = header + stored.tobytes()
    with replacing(path) as partial:
        partial.write_bytes(PREFIX.pack(xxhash.xxh3_64_intdigest(body), len(header)) + body)
    return Entry(path, PREFIX.size + len(header), stored.shape, stored.dtype)


def read_entry(path: Path) -> Entry | None:
    """The entry, or None if it is absent or damaged."""
    try:
        data = memoryview(path.read_bytes())
        checksum, length = PREFIX.unpack_from(data)
    except FileNotFoundError, struct.error:
        return None
    body = data[PREFIX.size :]
    if xxhash.xxh3_64_intdigest(body) != checksum or length > len(body):
        return None
    try:
        shape, dtype, *_ = json.loads(bytes(body[:length]))
    except ValueError:
        return None
    return Entry(path, PREFIX.size + length, tuple(shape), np.dtype(dtype))
