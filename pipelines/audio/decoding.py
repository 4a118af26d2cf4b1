"""Reading a recording as blocks of float32, whatever its container and however long it is."""

import functools
import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile

from ascnet.pipelines.audio.files import Stamp
from ascnet.pipelines.audio.headers import find_samples, flac_length
from ascnet.pipelines.audio.integers import bits_spanned, to_float
from ascnet.pipelines.audio.libsndfile import BLOCK_SAMPLES, MAGIC, open_sound
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import UnreadableError

if TYPE_CHECKING:
    from ascnet.pipelines.audio.ffmpeg import Decoder

_READABLE = """
    wav wave bwf rf64 w64 amb flac ogg oga ogv opus spx mp3 mp2 mpga aac adts ac3 eac3 ec3 dts
    m4a m4b m4r m4v mp4 mov qta 3gp 3gpp 3ga 3g2 webm weba mkv mka avi flv mpg mpeg ts mts m2ts mxf
    aif aiff aifc caf au snd sph nist ircam sox voc amr awb gsm qcp dss wma wmv asf ra oma
    wv ape tta tak shn mpc dsf
"""
# Headerless or a maker's own. They are listed so that they are named, not passed over.
_UNREADABLE = "pcm raw vox wac w4v sud ds2 m4p"
MAP_SUFFIX = ".npy"
SUFFIXES = frozenset({MAP_SUFFIX, *(f".{name}" for name in f"{_READABLE} {_UNREADABLE}".split())})
# How the commonest containers start.
SIGNATURE = re.compile(
    rb"(RIFF|RIFX|RF64)....WAVE|FORM....AIF|....ftyp|riff|caff|fLaC|OggS|ID3|#!AMR|\.snd|NIST|wvpk"
    rb"|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75|\xff[\xe2-\xfd]",
    re.DOTALL,
)
MOST_NOTES = 8
Reader = Callable[[int, int | None, Callable[[str], None]], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Source:
    """An open recording. A precomputed map has `bands`, and frames in place of samples."""

    rate_hz: float
    channels: int
    length: int  # an estimate in lossy formats, and 0 if unknown
    read: Reader  # from a sample, to one or to the end, with `note`
    bands: int = 0
    is_finite: bool = False  # for certain, as integers are
    # Sentences on what was lost or changed. Reading appends to them.
    notes: list[str] = field(default_factory=list)

    def note(self, sentence: str) -> None:
        """Add to `notes`, once. Past a few, only say that there are more."""
        if sentence not in self.notes and len(self.notes) <= MOST_NOTES:
            is_full = len(self.notes) == MOST_NOTES
            self.notes.append("There is more of the kind." if is_full else sentence)

    def measured_s(self) -> float:
        """The true length, by reading it all. `length` may be an estimate, or 0 if unknown."""
        return sum(map(len, self.blocks())) / self.rate_hz

    def blocks(self, start_s: float = 0, end_s: float | None = None) -> Iterator[np.ndarray]:
        """Checked blocks of (samples, channels), or of (frames, bands, channels)."""
        start = round(start_s * self.rate_hz)
        stop = None if end_s is None else round(end_s * self.rate_hz)
        left, empty = None if stop is None else stop - start, True
        for block in self.read(start, stop, self.note):
            block = block[:left]
            if not (self.is_finite or np.isfinite(block).all()):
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
    bits = bits_spanned(array) if array.dtype.kind != "f" and not is_map else None
    step = max(1, BLOCK_SAMPLES // array[0].size)

    def read(start: int, *_: object) -> Iterator[np.ndarray]:
        for first in range(start, len(array), step):
            block = array[first : first + step]
            yield to_float(block, bits) if bits else np.asarray(block, np.float32)

    bands = array.shape[1] if is_map else 0
    return within_limits(Source(rate_hz, array.shape[-1], len(array), read, bands))


def holds_sound(path: Path) -> bool:
    """Whether a file is a recording by its suffix or, under any other name, by its contents."""
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            if not SIGNATURE.match(file.read(12)):
                return False
        with open_source(path):
            return True
    except OSError, UnicodeError, UnreadableError:
        return False


@contextmanager
def open_source(path: Path, map_rate_hz: float = 50) -> Iterator[Source]:
    """Open a file. Whatever goes wrong while it is read becomes an `UnreadableError`."""
    with ExitStack() as stack:
        with as_unreadable():
            file = stack.enter_context(path.open("rb", buffering=0))
            if not (magic := file.read(4)):
                raise UnreadableError("the file is empty")
            if path.suffix.lower() == MAP_SUFFIX:
                source = from_array(_load_map(path), map_rate_hz, is_map=True)
            else:
                source = within_limits(_open_audio(Stamp.of(path), file, magic, stack))
        yield source


def _open_audio(stamp: Stamp, file: io.FileIO, magic: bytes, stack: ExitStack) -> Source:
    """libsndfile reads what it reads rightly, and FFmpeg the rest."""
    samples = find_samples(file, stamp)
    stale = bool(samples and samples.stale)
    sound = open_sound(file, samples, stack) if magic in MAGIC else None
    length = flac_length(file) if magic == b"fLaC" else None
    if sound and magic == b"fLaC" and sound.length != length:
        stale, sound = sound.length < (length or 0), None

    @functools.cache
    def ffmpeg() -> Decoder:
        from ascnet.pipelines.audio.ffmpeg import Decoder  # slow to import

        return Decoder(stamp, stack, ignore_length=stale)

    def read(start: int, stop: int | None, note: Callable[[str], None]) -> Iterator[np.ndarray]:
        if stale:
            note("Its header ends it too soon; it is read to its true end.")
        with as_unreadable():
            if sound:
                with suppress(soundfile.LibsndfileError):  # damage, which FFmpeg can get past
                    for block in sound.read(start, stop):
                        yield block
                        start += len(block)
                    return
                if (ffmpeg().rate_hz, ffmpeg().channels) != (sound.rate_hz, sound.channels):
                    raise UnreadableError("its header is damaged")
            yield from ffmpeg().read(start, stop, note)

    opened = sound or ffmpeg()
    is_finite = bool(sound and sound.is_integer)
    return Source(opened.rate_hz, opened.channels, length or opened.length, read, 0, is_finite)


@contextmanager
def as_unreadable() -> Iterator[None]:
    try:
        yield
    except UnreadableError:
        raise
    except OSError as error:
        raise UnreadableError((error.strerror or str(error)).lower()) from error
    except UnicodeEncodeError as error:
        raise UnreadableError(f"its name is not {error.encoding}; use a UTF-8 locale") from error
    except (ValueError, soundfile.LibsndfileError) as error:
        raise UnreadableError(f"it is damaged ({error})") from error


def within_limits(source: Source) -> Source:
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
