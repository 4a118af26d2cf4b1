"""Where WAV needs more than libsndfile: a header's wrong length, and reading PCM quickly."""

import io
import os
import struct
from typing import BinaryIO

import numpy as np
import soundfile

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


def pcm_bytes(sound: soundfile.SoundFile) -> int:
    """The size of a sample if `read_pcm` can read the file, else 0."""
    is_plain = sound.format in ("WAV", "WAVEX", "RF64") and sound.endian != "BIG"
    return {"PCM_16": 2, "PCM_24": 3}.get(sound.subtype, 0) if is_plain else 0


def read_pcm(file: io.FileIO, frames: int, channels: int, width: int) -> np.ndarray:
    """The same values as libsndfile, which takes longer over them than their features do."""
    spare = 4 - width  # each sample is the top of a 32-bit word that starts in the one before
    data = np.empty(spare + frames * channels * width, np.uint8)
    size = 0
    while count := file.readinto(data[spare + size :].data):  # a network drive may give less
        size += count
    frames = size // (channels * width)
    words = np.ndarray((frames, channels), "<i4", data, strides=(channels * width, width))
    samples = np.right_shift(words, 8 * spare, out=np.empty(words.shape, np.float32))
    return np.multiply(samples, 2.0 ** (1 - 8 * width), out=samples)


def _is_audio(file: BinaryIO, position: int, end: int) -> bool:
    if end - position < 8:
        return False
    file.seek(position)
    header = file.read(8)
    name, size = struct.unpack("<4sI", header)
    is_chunk = all(32 <= byte < 127 for byte in name) and position + 8 + size <= end + 1
    return not (is_chunk or header.startswith(TAGS))
