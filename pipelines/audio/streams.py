"""Audio from a pipe, in blocks as soon as they arrive."""

import io
import itertools
import struct
from collections.abc import Callable, Iterator

import numpy as np
import soundfile

from ascnet.pipelines.audio.decoding import Source, as_unreadable, within_limits
from ascnet.pipelines.audio.headers import EXTENSIBLE_TAG, RIFF
from ascnet.pipelines.support.errors import UnreadableError

LARGEST_READ, LARGEST_HEADER = 2**16, 2**24
# By WAV's format tag and the bytes in a sample.
SUBTYPES = {
    (1, 1): "PCM_U8",
    (1, 2): "PCM_16",
    (1, 3): "PCM_24",
    (1, 4): "PCM_32",
    (3, 4): "FLOAT",
    (3, 8): "DOUBLE",
    (6, 1): "ALAW",
    (7, 1): "ULAW",
}
TRAILERS = (
    b"LIST",
    b"id3 ",
    b"ID3 ",
    b"guan",
    b"wamd",
    b"bext",
    b"iXML",
    b"cue ",
    b"JUNK",
    b"_PMX",
)
ADVICE = "Convert it on the way, as with: ffmpeg -i - -f wav -"


def open_stream(stream: io.BufferedIOBase) -> Source:
    """A WAV stream, to be read once.

    FFmpeg would hold back seconds of audio to probe it, and libsndfile would stop at the length in
    the header, which a recorder cannot know.
    """
    if not (magic := stream.read(4)):
        raise UnreadableError("it is empty")
    form, size = _header(stream, magic)
    subtype, channels, rate_hz, frame_bytes = form

    def read(start: int, stop: int | None, note: Callable[[str], None]) -> Iterator[np.ndarray]:
        waiting = b""
        with as_unreadable():
            for data in _samples(stream, form, size):
                waiting += data
                if whole := len(waiting) - len(waiting) % frame_bytes:
                    file, waiting = io.BytesIO(waiting[:whole]), waiting[whole:]
                    raw = rate_hz, channels, subtype, "LITTLE", "RAW"
                    with soundfile.SoundFile(file, "r", *raw) as sound:
                        yield sound.read(dtype="float32", always_2d=True)

    return within_limits(Source(rate_hz, channels, 0, read))


def _header(stream: io.BufferedIOBase, magic: bytes) -> tuple[tuple[str, int, int, int], int]:
    """The subtype, channels, rate and bytes a frame; and the stated size of the samples."""
    if magic not in (b"RIFF", b"RF64") or stream.read(8)[4:] != b"WAVE":
        raise UnreadableError(f"it is not WAV. {ADVICE}")
    form, passed = None, 0
    while len(header := stream.read(RIFF.header.size)) == RIFF.header.size:
        name, size = RIFF.header.unpack(header)
        if name == b"data" and form:
            return form, size
        if (passed := passed + len(header) + size) > LARGEST_HEADER:
            break
        body = stream.read(size + size % RIFF.alignment)
        if name == b"fmt " and len(body) >= 16:
            body = body.ljust(26, b"\0")
            tag, channels, rate_hz, frame_bytes, inner = struct.unpack_from("<HHI4xH10xH", body)
            kind = inner if tag == EXTENSIBLE_TAG else tag, frame_bytes / max(channels, 1)
            if not channels or kind not in SUBTYPES:
                raise UnreadableError(f"its samples are compressed. {ADVICE}")
            form = SUBTYPES[kind], channels, rate_hz, frame_bytes
    raise UnreadableError("its WAV header is damaged or cut off")


def _samples(stream: io.BufferedIOBase, form: tuple, size: int) -> Iterator[bytes]:
    """The samples' bytes. Past the stated size come more of them, or metadata, or another file."""
    while True:
        odd = size % RIFF.alignment
        while size and (data := stream.read1(min(size, LARGEST_READ))):
            size -= len(data)
            yield data
        following = stream.read(4 + odd)
        if following[odd:] not in (b"RIFF", b"", *TRAILERS):
            break
        name = following[odd:]
        while name not in (b"RIFF", b""):
            length = int.from_bytes(stream.read(4), "little")
            stream.read(min(length + length % RIFF.alignment, LARGEST_HEADER))
            name = stream.read(4)
        if not name:
            return
        later, size = _header(stream, name)
        if later != form:
            raise UnreadableError("its rate, channels or depth change on the way")
    yield from itertools.chain([following], iter(lambda: stream.read1(LARGEST_READ), b""))
