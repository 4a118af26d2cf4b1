"""Reading a recording as blocks of float32, whatever its container and however long it is."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

from ascnet.pipelines.audio.wav import audio_outruns_header, pcm_bytes, read_pcm
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import UnreadableError

AUDIO_SUFFIXES = frozenset(
    [
        ".wav",
        ".wave",
        ".bwf",
        ".rf64",
        ".w64",
        ".flac",
        ".ogg",
        ".oga",
        ".opus",
        ".mp3",
        ".m4a",
        ".mp4",
        ".aac",
        ".aif",
        ".aiff",
        ".caf",
    ]
)
MAP_SUFFIX = ".npy"
SUFFIXES = AUDIO_SUFFIXES | {MAP_SUFFIX}
BLOCK_SAMPLES = 2**20
# libsndfile is fastest on these. It trusts the length in MP3 and Ogg headers, so FFmpeg, which
# decodes to the end of the data, reads the rest.
LIBSNDFILE_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"FORM", b"caff")
# No playlists: a file must not be able to name other files or addresses to open.
FFMPEG_OPTIONS = {
    "format_whitelist": "wav,flac,ogg,mp3,mov,aac,matroska",
    "protocol_whitelist": "file",
}
PADDING_PACKETS = 5  # an encoder's end padding lies within this many
SEEK_LEAD_S = 1  # lossy decoders need some audio before the wanted sample to settle
# Once malloc has freed an array this large, it keeps smaller ones for reuse. Otherwise it hands
# each block back to the system, and mapping the next takes longer than decoding it.
np.empty(31 * 2**20, np.uint8)


@dataclass(frozen=True)
class Source:
    """An open recording. A precomputed map has `bands`, and frames in place of samples."""

    rate_hz: float
    channels: int
    length: int  # as the header has it, which may be wrong
    read_from: Callable[[int], Iterator[np.ndarray]]
    bands: int = 0
    # Sentences on what was lost or changed. Reading appends to them.
    notes: list[str] = field(default_factory=list)

    def blocks(self, start_s: float = 0, end_s: float | None = None) -> Iterator[np.ndarray]:
        """Checked blocks of (samples, channels), or of (frames, bands, channels)."""
        start = round(start_s * self.rate_hz)
        left = None if end_s is None else round(end_s * self.rate_hz) - start
        empty = True
        for block in self.read_from(start):
            block = block[:left]
            if not np.isfinite(block).all():
                raise UnreadableError("it holds NaN or infinite values")
            if len(block):
                empty = False
                yield block
            if left is not None and not (left := left - len(block)):
                break
        if empty:
            raise UnreadableError(f"it ends before {start_s:g} s" if start else "it has no samples")


def from_array(array: np.ndarray, rate_hz: float, *, is_map: bool = False) -> Source:
    """A waveform as soundfile returns it, or a map of (frames, bands[, channels])."""
    array = np.asarray(array)
    axes = 3 if is_map else 2
    if array.ndim not in (axes - 1, axes) or array.dtype.kind not in "fiu" or not array.size:
        wanted = "(frames, bands[, channels])" if is_map else "(samples[, channels])"
        raise UnreadableError(f"expected numbers of shape {wanted}, not {array.dtype}{array.shape}")
    if array.ndim < axes:
        array = array[..., None]
    if array.dtype.kind != "f" and not is_map:
        array = _from_pcm(array)
    step = max(1, BLOCK_SAMPLES // array[0].size)

    def read_from(start: int) -> Iterator[np.ndarray]:
        for first in range(start, len(array), step):
            yield np.asarray(array[first : first + step], np.float32)

    bands = array.shape[1] if is_map else 0
    return _within_limits(Source(rate_hz, array.shape[-1], len(array), read_from, bands))


@contextmanager
def open_source(path: Path, map_rate_hz: float = 50) -> Iterator[Source]:
    """Open a file. Whatever goes wrong while it is read becomes an `UnreadableError`."""
    with ExitStack() as stack:
        try:
            with path.open("rb") as file:
                magic = file.read(4)
                unfinished = magic == b"RIFF" and audio_outruns_header(file)
        except OSError as error:
            raise _unreadable(error) from error
        except UnicodeEncodeError as error:
            raise UnreadableError(
                f"its name is not {error.encoding}; use a UTF-8 locale"
            ) from error
        if not magic:
            raise UnreadableError("the file is empty")
        if path.suffix.lower() == MAP_SUFFIX:
            yield from_array(_load_map(path), map_rate_hz, is_map=True)
            return
        source = None
        if magic in LIBSNDFILE_MAGIC and not unfinished:
            source = _open_with_libsndfile(path, stack)
        yield _within_limits(source or _open_with_ffmpeg(path, stack, unfinished))


def _unreadable(error: OSError) -> UnreadableError:
    return UnreadableError((error.strerror or str(error)).lower())


def _from_pcm(samples: np.ndarray) -> np.ndarray:
    half_range = 2.0 ** (8 * samples.itemsize - 1)
    return samples.astype(np.float32) / half_range - (samples.dtype.kind == "u")


def _within_limits(source: Source) -> Source:
    rates = limits.SAMPLE_RATES_HZ
    if not source.bands and not rates.start <= source.rate_hz < rates.stop:
        raise UnreadableError(f"its rate, {source.rate_hz} Hz, is not in {rates[0]} to {rates[-1]}")
    if source.channels > limits.CHANNELS:
        raise UnreadableError(
            f"it has {source.channels} channels (the last axis); the limit is {limits.CHANNELS}"
        )
    if source.bands > limits.MAP_BANDS:
        raise UnreadableError(f"it has {source.bands} bands; the limit is {limits.MAP_BANDS}")
    return source


def _load_map(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")  # never unpickles
    except Exception as error:  # a damaged header raises whatever Python's tokeniser does
        raise UnreadableError(f"it is not a .npy array of numbers ({error})") from error


def _open_with_libsndfile(path: Path, stack: ExitStack) -> Source | None:
    try:
        file = stack.enter_context(path.open("rb", buffering=0))
        sound = stack.enter_context(soundfile.SoundFile(file.fileno(), closefd=False))
    except soundfile.LibsndfileError:
        return None
    if sound.frames > 2**62:  # streamed FLAC, of unknown length
        return None

    step, width = BLOCK_SAMPLES // sound.channels, pcm_bytes(sound)

    def read_from(start: int) -> Iterator[np.ndarray]:
        try:
            sound.seek(min(start, sound.frames))  # which moves `file` too
            for first in range(start, sound.frames, step):
                count = min(step, sound.frames - first)
                if width:
                    yield read_pcm(file, count, sound.channels, width)
                else:
                    yield sound.read(count, "float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise UnreadableError(f"it is damaged ({error.error_string})") from error
        except OSError as error:
            raise _unreadable(error) from error

    return Source(sound.samplerate, sound.channels, sound.frames, read_from)


def _open_with_ffmpeg(path: Path, stack: ExitStack, ignore_length: bool) -> Source:
    import av

    options = FFMPEG_OPTIONS | ({"ignore_length": "1"} if ignore_length else {})
    try:
        container = av.open(path.absolute(), options=options)
    except av.FFmpegError as error:
        raise UnreadableError("it is not audio in a known format, or is damaged") from error
    stack.enter_context(container)
    stream = next(iter(container.streams.audio), None)
    codec = stream.codec_context if stream else None
    if not (stream and codec and codec.rate and codec.channels):
        raise UnreadableError("it holds no audio")
    rate, channels, tick_s = codec.rate, codec.channels, stream.time_base or 1
    first_tick = stream.start_time or 0

    def read_from(start: int) -> Iterator[np.ndarray]:
        seek_s = start / rate - SEEK_LEAD_S
        skip = None if seek_s > 0 else start
        to_float = av.AudioResampler("flt", frame_size=2**16)
        try:
            if skip is None:
                container.seek(first_tick + int(seek_s / tick_s), stream=stream)
            for decoded in _frames_then_none(container.demux(stream)):
                if skip is None:
                    ticks = (decoded.pts or 0) - first_tick if decoded else 0
                    skip = max(0, start - round(ticks * tick_s * rate))
                for frame in to_float.resample(decoded):
                    block = frame.to_ndarray().reshape(-1, frame.layout.nb_channels)
                    yield block[skip:]
                    skip = max(0, skip - len(block))
        except (av.FFmpegError, ValueError) as error:
            raise UnreadableError(f"it is damaged ({error})") from error

    return Source(rate, channels, round((container.duration or 0) / av.time_base * rate), read_from)


def _frames_then_none(packets: Iterator) -> Iterator:
    """Decoded frames. End padding is trimmed only at the true end, not where a header puts it."""
    import av

    packets, ahead = itertools.tee(packets)
    later = itertools.islice(ahead, PADDING_PACKETS, None)
    for index, (packet, beyond) in enumerate(itertools.zip_longest(packets, later)):
        if index and beyond is not None and packet.has_sidedata("skip_samples"):
            untrimmed = av.Packet(bytes(packet))
            untrimmed.stream, untrimmed.pts = packet.stream, packet.pts
            packet = untrimmed
        yield from packet.decode()
    yield None
