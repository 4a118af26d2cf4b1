"""The folder of sounds and spectrograms beside a page. The page itself holds no audio."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import numpy as np
import soundfile
import xxhash
from PIL import Image

from ascnet.pipelines.audio.clips import ClipFormat, conform
from ascnet.pipelines.audio.decoding import open_source
from ascnet.pipelines.audio.spectrogram import spectrogram_db
from ascnet.pipelines.augmentation_settings import ULTRASONIC_ABOVE_HZ
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.support.cores import in_threads
from ascnet.pipelines.support.errors import InputError, UnreadableError
from ascnet.pipelines.support.outputs import check_output, output
from ascnet.pipelines.support.storage import replacing

OUR_NAMES = re.compile(r"[0-9a-f]{16}\.(flac|png)")
LOWEST_RATE_HZ, HIGHEST_RATE_HZ = 8000, 48_000  # every browser plays these
LONGEST_S, SEARCHED_LENGTHS = 30, 2
SLOWING = 10  # of ultrasound, to bring it within hearing
PEAK, MOST_GAIN = 0.7, 100
FRAMES, BANDS, RANGE_DB = 320, 96, 70
RAMP = [(9, 12, 36), (66, 24, 112), (168, 50, 120), (244, 118, 88), (253, 246, 186)]


@dataclass(frozen=True)
class Excerpt:
    """Addresses relative to the page; each is empty where there is no such file."""

    digest: str = ""
    sound: str = ""
    picture: str = ""
    note: str = ""  # how it differs from the recording


@dataclass
class Excerpts:
    """Writes the excerpts of one page.

    `command` is the one whose output they are; a run's own files need none. `rate_hz` is the
    model's, which says whether the sound is ultrasound, or for maps, how many frames make a second.
    """

    page: Path
    rate_hz: float
    command: str = ""
    _written: set[str] = field(default_factory=set)

    @property
    def folder(self) -> Path:
        return self.page.with_suffix(".excerpts")

    def of(
        self, recordings: Sequence[Recording | None], seconds: float, pictures: bool = True
    ) -> list[Excerpt]:
        """An excerpt of at most `seconds` of each recording; an empty one if its audio is gone.

        A longer recording gives its loudest stretch near its start. Without `pictures`, the sounds
        are smaller too.
        """

        def one(recording: Recording | None) -> Excerpt:
            with suppress(UnreadableError):
                if recording:
                    return self._excerpt(recording, min(seconds, LONGEST_S), pictures)
            return Excerpt()

        return list(in_threads(one, recordings))

    def remove_stale(self) -> None:
        """Remove what an earlier page of this name left, and nothing of the user's."""
        for path in self.folder.glob("*"):
            if OUR_NAMES.fullmatch(path.name) and path.name not in self._written:
                with suppress(InputError):
                    if self.command:
                        check_output(self.command, path)
                    path.unlink()

    def _excerpt(self, recording: Recording, seconds: float, has_picture: bool) -> Excerpt:
        with open_source(recording.path, self.rate_hz) as source:
            slowing = SLOWING if min(source.rate_hz, self.rate_hz) > ULTRASONIC_ABOVE_HZ else 1
            seconds /= slowing
            end_s = min(recording.end_s or np.inf, recording.start_s + SEARCHED_LENGTHS * seconds)
            blocks = source.blocks(recording.start_s, end_s)
            if source.bands:
                maps = np.concatenate(list(blocks))[: round(seconds * source.rate_hz) or 1, :, 0]
                digest = xxhash.xxh3_64_hexdigest(maps.tobytes())
                picture = self._write(f"{digest}.png", as_png(maps)) if has_picture else ""
                return Excerpt(digest, picture=picture)
            highest_hz = HIGHEST_RATE_HZ if has_picture else HIGHEST_RATE_HZ / 2
            rate_hz = round(np.clip(source.rate_hz / slowing, LOWEST_RATE_HZ, highest_hz))
            mono = conform(source, blocks, ClipFormat(rate_hz * slowing, 0, 1))
            samples = np.concatenate(list(mono))[:, 0]
        if not len(samples):
            return Excerpt()

        notes = [f"slowed {slowing} times"] * (slowing > 1)
        if len(samples) > 1.25 * (length := round(seconds * slowing * rate_hz)):
            energy = np.cumsum(samples**2, dtype=float)
            first = int(np.argmax(energy[length:] - energy[:-length]))
            samples = samples[first : first + length]
            notes.append(
                f"{seconds:g} s from {recording.start_s + first / rate_hz / slowing:.0f} s"
            )
        samples = samples * (PEAK / max(np.abs(samples).max(), PEAK / MOST_GAIN))
        digest, sound, picture = xxhash.xxh3_64_hexdigest(samples.tobytes()), io.BytesIO(), ""
        soundfile.write(sound, samples, rate_hz, "PCM_16", format="FLAC", compression_level=0)
        if has_picture:
            levels = spectrogram_db(samples, rate_hz, FRAMES, BANDS)
            picture = self._write(f"{digest}.png", as_png(levels.clip(levels.max() - RANGE_DB)))
        address = self._write(f"{digest}.flac", sound.getvalue())
        return Excerpt(digest, address, picture, ", ".join(notes))

    def _write(self, name: str, contents: bytes) -> str:
        path = self.folder / name
        if name not in self._written:
            self._written.add(name)
            if not (path.is_file() and path.read_bytes() == contents):
                with output(self.command, path) if self.command else replacing(path) as partial:
                    partial.write_bytes(contents)
        return quote(f"{self.folder.name}/{name}", errors="surrogateescape")


def as_png(values: np.ndarray) -> bytes:
    """A picture of (frames, bands), with the low bands at the bottom and high values bright."""
    low, high = np.percentile(values, [1, 99.9])
    shades = np.rint(63 * ((values - low) / max(high - low, 1e-6)).clip(0, 1)).astype(np.uint8)
    image, picture = Image.fromarray(shades.T[::-1].copy()), io.BytesIO()
    steps = np.linspace(0, len(RAMP) - 1, 64)
    palette = np.c_[*(np.interp(steps, range(len(RAMP)), part) for part in zip(*RAMP))]
    image.putpalette(palette.astype(np.uint8).tobytes())
    image.save(picture, "png", compress_level=1)
    return picture.getvalue()
