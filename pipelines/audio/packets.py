"""A container open in FFmpeg: the packets of its audio, from the start or from a given tick.

Among packets, None stands for a loss.
"""

import bisect
import functools
import itertools
import threading
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import av
import numpy as np

from ascnet.pipelines.audio.files import Stamp
from ascnet.pipelines.audio.mpeg import retimed

# No playlists: a file must not be able to name other files or addresses to open.
OPTIONS = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dss,dts,eac3,flac,flv,gsm,ircam,"
    "loas,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,ogg,oma,qcp,rm,shn,sox,tak,tta,voc,"
    "w64,wav,wv",
    "protocol_whitelist": "file",
}
UNTIMED_FORMATS = ("mp3", "aac")
MOST_FAILURES = 1000  # to find a packet, before the rest of a file is given up
PACKETS_PER_MARK = 8
LONGEST_PAGE_S = 1.5

_marking = threading.Lock()


def open_container(target: Any, *, ignore_length: bool = False) -> tuple[Any, float]:
    """The container of a path or file, and its length in seconds by the header or the bit rate."""
    options = OPTIONS | ({"ignore_length": "1"} if ignore_length else {})
    container = av.open(target, "r", options=options)
    seconds = max(0, container.duration or 0) / av.time_base
    if container.format.name == "aac":
        container.close()  # its parser would leave skipped bytes out of the packets' positions
        container = av.open(target, "r", options=options | {"fflags": "+noparse"})
    return container, seconds


def from_start(stream: Any) -> Iterator:
    """All the packets of a stream that has not been read yet."""
    packets = _demux(stream)
    is_untimed = stream.container.format.name in UNTIMED_FORMATS
    return _retime(stream, packets) if is_untimed else packets


def from_tick(stream: Any, stamp: Stamp, target: int, latest: int) -> Iterator | None:
    """The packets from about `target`, or None if no seek lands before `latest`."""
    try:
        if stream.container.format.name in UNTIMED_FORMATS:
            return _seek_by_marks(stream, stamp, target)
        return _seek_by_times(stream, target, latest)
    except av.FFmpegError:
        return None


def _seek_by_times(stream: Any, target: int, latest: int) -> Iterator | None:
    # In Ogg FLAC, the page that a seek lands on gets the times of the next, so it is passed over.
    is_ogg_flac = (stream.container.format.name, stream.codec_context.name) == ("ogg", "flac")
    early = int(LONGEST_PAGE_S / stream.time_base) if is_ogg_flac else 0
    stream.container.seek(max(0, target - early), stream=stream)
    packets = _demux(stream)
    if early and (landed := next(packets, None)):
        packets = itertools.dropwhile(lambda one: not one or one.pos == landed.pos, packets)
    # A seek can land far earlier, and what lies between need not be decoded.
    kept: list = []
    for packet in filter(None, packets):
        if packet.pts is None:
            kept += [packet] if kept else []
        elif packet.pts <= target:
            kept = [packet]
        else:
            kept += [packet] if kept or packet.pts < latest else []
            break
    return itertools.chain(kept, packets) if kept else None


def _seek_by_marks(stream: Any, stamp: Stamp, target: int) -> Iterator | None:
    with _marking:
        marks = _marks(stamp)
    if (index := bisect.bisect(marks["tick"], target) - 1) < 1:
        return None
    tick, _, byte = marks[index].item()
    # FFmpeg's own count can differ by a frame between passes, so the byte decides.
    stream.container.seek(int(marks["pts"][index - 1]), stream=stream)
    packets = filter(None, _demux(stream))
    first = next((packet for packet in packets if packet.pos >= byte), None)
    if first is None or first.pos != byte:
        return None
    return _retime(stream, itertools.chain([first], packets), tick, int(marks["byte"][0]))


@functools.lru_cache(maxsize=256)
def _marks(stamp: Stamp) -> np.ndarray:
    """Of every few packets of an MP3 or ADTS file: its true tick, FFmpeg's, and its first byte."""
    with open_container(stamp.path)[0] as container:
        stream = container.streams.audio[0]
        timed = retimed(filter(None, _demux(stream)), stream.time_base.denominator)
        marked = itertools.islice(timed, 0, None, PACKETS_PER_MARK)
        marks = ((tick, packet.pts, packet.pos) for tick, packet in marked if packet)
        return np.fromiter(marks, [("tick", "i8"), ("pts", "i8"), ("byte", "i8")])


def _retime(stream: Any, packets: Iterator, *resumed_at: int) -> Iterator:
    for tick, packet in retimed(filter(None, packets), stream.time_base.denominator, *resumed_at):
        if packet:
            packet.pts = packet.dts = tick
        yield packet


def _demux(stream: Any) -> Iterator:
    for _ in range(MOST_FAILURES):
        try:
            yield from filter(attrgetter("size"), stream.container.demux(stream))
            return
        except av.FFmpegError:
            yield None
