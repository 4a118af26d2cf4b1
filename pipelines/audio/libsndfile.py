"""Decoding with libsndfile, which is fastest on PCM and FLAC."""

import io
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import soundfile

from ascnet.pipelines.audio.files import Window
from ascnet.pipelines.audio.headers import Samples

BLOCK_SAMPLES = 2**20
# It trusts the length in MP3 and Ogg headers, so those are left to FFmpeg.
MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"FORM", b"caff", b".snd", b"NIST")
PLAIN_SUBTYPES = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW")
PROBES, PROBE_WORDS = 16, 1024
# Once malloc has freed an array this large, it keeps smaller ones for reuse. Otherwise it hands
# each block back to the system, and mapping the next takes longer than decoding it.
np.empty(31 * 2**20, np.uint8)


class Sound:
    """An open file. `shift` is the number of unused bits at the top of each 32-bit sample."""

    def __init__(self, sound: soundfile.SoundFile, file: io.RawIOBase, shift: int = 0) -> None:
        self._sound, self._file, self._shift = sound, file, shift
        self.rate_hz, self.channels, self.length = sound.samplerate, sound.channels, sound.frames
        self.is_integer = sound.subtype.startswith("PCM_")

    def read(self, start: int, stop: int | None) -> Iterator[np.ndarray]:
        """Blocks of (samples, channels). Damage raises `LibsndfileError`."""
        sound, width = self._sound, self._pcm_bytes()
        step = BLOCK_SAMPLES // sound.channels
        stop = sound.frames if stop is None else min(stop, sound.frames)
        if start < stop:
            sound.seek(start)  # which moves `file` too
        for first in range(start, stop, step):
            count = min(step, stop - first)
            if width:
                yield _read_pcm(self._file, count, sound.channels, width)
            elif self._shift:
                words = sound.read(count, "int32", always_2d=True) << self._shift
                yield words.astype(np.float32) / 2**31
            else:
                yield sound.read(count, "float32", always_2d=True)

    def _pcm_bytes(self) -> int:
        """The size of a sample if `_read_pcm` can read the file, else 0."""
        sound = self._sound
        is_plain = sound.format in ("WAV", "WAVEX", "RF64", "RAW") and sound.endian != "BIG"
        return {"PCM_16": 2, "PCM_24": 3}.get(sound.subtype, 0) if is_plain else 0


def open_sound(file: io.FileIO, samples: Samples | None, stack: ExitStack) -> Sound | None:
    """The file as libsndfile reads it, or None if it cannot read all of it from any point."""
    try:
        file.seek(0)
        sound = stack.enter_context(soundfile.SoundFile(file.fileno(), closefd=False))
    except soundfile.LibsndfileError:
        return None
    if not sound.seekable():
        return None
    if not samples or not (samples.stale or samples.is_24_in_32 or sound.format == "W64"):
        return Sound(sound, file)
    if not sound.subtype.startswith(PLAIN_SUBTYPES):
        return None
    # libsndfile would misread these, so it is given the bare samples and told what they are.
    subtype, endian = sound.subtype, sound.endian
    if samples.is_float and subtype == "PCM_32":
        subtype = "FLOAT"
    if endian == "FILE":
        endian = "BIG" if sound.format in ("AIFF", "CAF", "AU") else "LITTLE"
    window = Window(file, range(samples.start, samples.end))
    shift = 0
    if samples.is_24_in_32:
        subtype, shift = "PCM_32", 8 * _top_byte_is_spare(window, samples.end - samples.start)
    bare = soundfile.SoundFile(
        window, "r", sound.samplerate, sound.channels, subtype, endian, "RAW"
    )
    return Sound(stack.enter_context(bare), window, shift)


def _top_byte_is_spare(window: Window, size: int) -> bool:
    """ALSA puts 24 bits at the low end of 32, and others at the top. No header says which."""
    probes = []
    for word in range(0, size // 4, size // 4 // PROBES + 1):
        window.seek(4 * word)
        probes.append(window.read(4 * min(PROBE_WORDS, size // 4 - word)) or b"")
    window.seek(0)
    data = b"".join(probes)
    return any(data[::4]) or set(data[3::4]) <= {0, 255}


def _read_pcm(file: io.RawIOBase, frames: int, channels: int, width: int) -> np.ndarray:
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
