"""Where a file's samples really lie. A recorder that loses power leaves its header stale."""

import functools
import mmap
import re
import struct
from dataclasses import dataclass
from typing import BinaryIO

from ascnet.pipelines.audio.files import Stamp

MOST_CHUNKS = 1000
TAGS = (b"TAG", b"ID3", b"APETAGEX", b"LYRICSBEGIN")  # appended to files of any format
FLOAT_TAG, EXTENSIBLE_TAG = 3, 0xFFFE
LARGEST_FLAC_FRAME = 2**21
OGG_FIRST_PAGE = re.compile(b"OggS\0\2")


@dataclass(frozen=True)
class Chunking:
    """How one family of containers lays out its chunks."""

    first: int
    header: struct.Struct  # name and size
    alignment: int
    data_name: bytes = b"data"
    preamble: int = 0  # bytes before the samples, in their chunk
    size_counts_header: bool = False


RIFF = Chunking(12, struct.Struct("<4sI"), 2)
CHUNKINGS = {
    b"RIFF": RIFF,
    b"RF64": RIFF,
    b"BW64": RIFF,
    b"RIFX": Chunking(12, struct.Struct(">4sI"), 2),
    b"riff": Chunking(40, struct.Struct("<4s12xQ"), 8, size_counts_header=True),  # Wave64
    b"FORM": Chunking(12, struct.Struct(">4sI"), 2, b"SSND", preamble=8),  # AIFF
    b"caff": Chunking(8, struct.Struct(">4sQ"), 1, preamble=4),
}


@dataclass(frozen=True)
class Samples:
    """The bytes from `start` to `end`, and what a WAV format chunk says of them."""

    start: int
    end: int
    stale: bool  # they go on past the end that the header gives
    is_float: bool = False
    is_24_in_32: bool = False


def find_samples(file: BinaryIO, stamp: Stamp) -> Samples | None:
    """The samples of a WAV, RF64, Wave64, AIFF, CAF or AU file. None for any other."""
    file.seek(0)
    head = file.read(12)
    if head.startswith(b".snd") and len(head) == 12:
        start, size = struct.unpack(">4xII", head)
        return Samples(start, *_true_end(file, stamp, RIFF, start, start + size))
    if not (chunking := CHUNKINGS.get(head[:4])):
        return None
    position, encoding, long_size = chunking.first, (False, False), None
    for _ in range(MOST_CHUNKS):
        start = position + chunking.header.size
        if start > stamp.size:
            break
        file.seek(position)
        name, size = chunking.header.unpack(file.read(chunking.header.size))
        size = max(0, size - chunking.size_counts_header * chunking.header.size)
        body = file.read(40).ljust(40, b"\0")
        if name == b"fmt ":
            encoding = _encoding(body, chunking.header.format[0])
        elif name == b"ds64":
            (long_size,) = struct.unpack_from("<Q", body, 8)
        elif name == chunking.data_name:
            end = start + (size if long_size is None else long_size)
            start += chunking.preamble + (int.from_bytes(body[:4]) if name == b"SSND" else 0)
            end, stale = _true_end(file, stamp, chunking, start, max(start, end))
            return Samples(start, end, stale, *encoding)
        position = start + size + -size % chunking.alignment
    return None


def flac_length(file: BinaryIO) -> int | None:
    """The samples up to the end of a FLAC file's last frame, or None if it shows no frame."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        block_size, at = int.from_bytes(data[10:12]), len(data)
        while (at := data.rfind(b"\xff", max(0, len(data) - LARGEST_FLAC_FRAME), at)) > 0:
            if end := _flac_frame_end(data[at : at + 16].ljust(16, b"\0"), block_size):
                return end
    return None


def ogg_links(file: BinaryIO) -> list[range]:
    """The bytes of each whole stream in an Ogg file. Joined files and broadcasts hold several."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        starts, page_end = [], None
        for page in OGG_FIRST_PAGE.finditer(data):
            if page.start() != page_end:  # or else it opens another track of the same link
                starts.append(page.start())
            table = page.start() + 27
            segments = int.from_bytes(data[table - 1 : table])
            page_end = table + segments + sum(data[table : table + segments])
        return [range(*ends) for ends in zip(starts, [*starts[1:], len(data)])]


def _encoding(form: bytes, order: str) -> tuple[bool, bool]:
    tag, channels, frame_bytes, bits, subformat = struct.unpack_from(order + "HH8xHH8xH", form)
    is_float = (subformat if tag == EXTENSIBLE_TAG else tag) == FLOAT_TAG
    return is_float, not is_float and bits == 24 and frame_bytes == 4 * channels


def _true_end(
    file: BinaryIO, stamp: Stamp, chunking: Chunking, start: int, end: int
) -> tuple[int, bool]:
    """Where the samples end, and whether that is past the header's `end`."""
    # Chunks are aligned, but not every writer pads.
    for position in {end, end + -end % chunking.alignment}:
        if stamp.size - position < chunking.header.size:
            return min(end, stamp.size), False
        file.seek(position)
        header = file.read(chunking.header.size)
        name, size = chunking.header.unpack(header)
        is_chunk = all(32 <= byte < 127 for byte in name) and position + size <= stamp.size
        if is_chunk or header.startswith(TAGS):
            return end, False
    # A blank tail is padding, unless the whole recording is as blank.
    if _is_blank(stamp, end) and not _is_blank(stamp, start):
        return end, False
    return stamp.size, True


@functools.lru_cache(maxsize=1024)
def _is_blank(stamp: Stamp, start: int) -> bool:
    """Whether the file holds one byte value only, from `start` to its end."""
    with stamp.path.open("rb") as file:
        file.seek(start)
        blank = file.read(1) * 2**16
        return all(map(blank.startswith, iter(lambda: file.read(len(blank)), b"")))


def _flac_frame_end(header: bytes, block_size: int) -> int | None:
    """The sample at which a frame ends, if `header` is a frame's (RFC 9639, section 9.1)."""
    size_code, rate_code = divmod(header[2], 16)
    if header[1] not in (0xF8, 0xF9) or not size_code or header[3] & 1 or header[4] == 0xFF:
        return None
    ones = 8 - (header[4] ^ 0xFF).bit_length()  # the frame's number is coded like UTF-8
    number, at = header[4] & 0x7F >> ones, 4 + max(ones, 1)
    for byte in header[5:at]:
        number = number << 6 | byte & 0x3F
    if size_code in (6, 7):
        size = int.from_bytes(header[at : at + size_code - 5]) + 1
        at += size_code - 5
    else:
        size = 192 if size_code == 1 else (144 if size_code < 6 else 1) << size_code
    checksum = 0
    for byte in header[: at + {12: 1, 13: 2, 14: 2}.get(rate_code, 0) + 1]:
        checksum ^= byte
        for _ in range(8):
            checksum = checksum << 1 ^ (0x107 if checksum >> 7 else 0)
    return None if checksum else number * (1 if header[1] & 1 else block_size) + size
