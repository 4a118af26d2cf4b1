"""Spotting WAV files whose recorder stopped before it wrote the true length."""

import os
import struct
from typing import BinaryIO

MOST_CHUNKS = 1000
TAGS = (b"TAG", b"ID3", b"APETAGEX")  # appended by taggers that know nothing of chunks


def audio_outruns_header(file: BinaryIO) -> bool:
    """Whether the `data` chunk is followed by more samples, where a chunk or the end should be."""
    end = file.seek(0, os.SEEK_END)
    position = 12
    for _ in range(MOST_CHUNKS):
        file.seek(position)
        header = file.read(8)
        if len(header) < 8:
            return False
        name, size = struct.unpack("<4sI", header)
        position += 8 + size
        if name == b"data":
            # Chunks start on even bytes, but not every writer pads.
            return all(_is_audio(file, start, end) for start in {position, position + size % 2})
        position += size % 2
    return False


def _is_audio(file: BinaryIO, position: int, end: int) -> bool:
    if end - position < 8:
        return False
    file.seek(position)
    header = file.read(8)
    name, size = struct.unpack("<4sI", header)
    is_chunk = all(32 <= byte < 127 for byte in name) and position + 8 + size <= end + 1
    return not (is_chunk or header.startswith(TAGS))
