"""True times for the packets of MP3 and ADTS files, which carry none.

FFmpeg counts the packets that it finds, so its times run early after lost bytes, and at the wrong
speed after a change of rate.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from ascnet.pipelines.audio.headers import TAGS

MP3_RATES_HZ = (44_100, 48_000, 32_000)
MP3_DIVISORS = {3: 1, 2: 2, 0: 4}  # of the rate, by MPEG version
ADTS_RATES_HZ = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)
ID3V1_BYTES, APE_HEADER_BYTES = 128, 32


def retimed(
    packets: Iterable[Any], ticks_per_s: int, tick: int = 0, first_byte: int | None = None
) -> Iterator[tuple[int, Any]]:
    """Each packet with the tick at which it truly starts, counting on from `tick`.

    Damaged bytes give None in place of a packet. They count for as long as that many bytes have
    lasted on average so far. To resume at a sound packet, give its `tick` and the position of the
    stream's first packet.
    """
    kind, ticks, expected_byte = None, 0, None
    trusted = first_byte is not None
    kinds: Iterator[Any] = ((packet, _kind(bytes(packet))) for packet in packets)
    kinds = itertools.chain(kinds, [(None, None)])
    for (packet, own), (after, following) in itertools.pairwise(kinds):
        if expected_byte is not None and packet.pos < expected_byte:
            continue  # within a tag
        if own != kind or not own:
            # Junk can look like one header, but hardly like two alike.
            if own and (trusted or own == following) and (seconds := _seconds(own)):
                kind, ticks, trusted = own, round(seconds * ticks_per_s), False
            else:
                if packet.pos == expected_byte and (size := _tag_bytes(bytes(packet))):
                    expected_byte = packet.pos + max(size, packet.size)
                continue
        first_byte = packet.pos if first_byte is None else first_byte
        if expected_byte is not None and packet.pos > expected_byte:
            yield tick, None
            ticks_per_byte = tick / max(expected_byte - first_byte, 1)
            tick += round((packet.pos - expected_byte) * ticks_per_byte / ticks) * ticks
        # Damage seldom starts between frames, and half a frame can decode to a loud burst.
        is_sound = following or not after or bytes(after).startswith(TAGS)
        yield tick, packet if is_sound else None
        tick, expected_byte = tick + ticks, packet.pos + packet.size
    if expected_byte is not None and packet.pos + packet.size > expected_byte:
        yield tick, None


def _kind(data: bytes) -> tuple[int, int, int] | None:
    """The header's fields that fix a frame's length in time. ADTS is layer 0."""
    if len(data) < 7 or data[0] != 0xFF or data[1] < 0xE0:
        return None
    if layer := data[1] >> 1 & 3:
        return layer, data[1] >> 3 & 3, data[2] >> 2 & 3
    return 0, (data[6] & 3) + 1, data[2] >> 2 & 15


def _seconds(kind: tuple[int, int, int]) -> float | None:
    layer, version_or_blocks, rate_code = kind
    try:
        if not layer:
            return 1024 * version_or_blocks / ADTS_RATES_HZ[rate_code]
        divisor = MP3_DIVISORS[version_or_blocks]
        samples = {3: 384, 2: 1152, 1: 1152 if divisor == 1 else 576}[layer]
        return samples * divisor / MP3_RATES_HZ[rate_code]
    except LookupError:
        return None


def _tag_bytes(data: bytes) -> int:
    """The size of the tags that `data` starts with, as where two files were joined."""
    if not data.startswith(TAGS):
        return 0
    if data.startswith(b"APETAGEX"):
        return APE_HEADER_BYTES + int.from_bytes(data[12:16], "little")
    at = ID3V1_BYTES if data.startswith(b"TAG") else 0
    if not data.startswith(b"ID3", at):
        return len(data)
    return at + 10 + sum(byte << 7 * n for n, byte in enumerate(data[at + 9 : at + 5 : -1]))
