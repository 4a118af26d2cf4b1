"""When a recording began, by its name or its metadata. The file system's times are never used."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

import soundfile

from ascnet.pipelines.audio.headers import CHUNKINGS, MOST_CHUNKS, RIFF

LARGEST_TEXT = 2**16
BEXT_DATE_AND_TIME = slice(320, 338)
_DATE = r"(?P<year>(?:19|20)\d\d)[-_.:/ ]?(?P<month>\d\d)[-_.:/ ]?(?P<day>\d\d)"
_TIME = r"(?P<hour>\d\d)[-_.:h ]?(?P<minute>\d\d)[-_.:m ]?(?P<second>\d\d)"
_OFFSET = r"(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?"
# In a name, `-0100` is more often a counter than a zone, unless the stamp is ISO 8601's.
IN_NAME = re.compile(
    rf"(?<!\d){_DATE}(?:(?P<iso>T)|[-_ $]| at )?{_TIME}(?!\d)"
    rf"(?:(?P<utc>Z)(?![a-zA-Z])|(?(iso)|(?!-))(?=[-+]\d{{4}}(?!\d)){_OFFSET})?"
)
GUANO = re.compile(
    rf"^ *Timestamp: *{_DATE}[T ]{_TIME}(?P<fraction>\.\d+)?(?:(?P<utc>Z)|{_OFFSET})?", re.MULTILINE
)
AUDIOMOTH = re.compile(
    rf"Recorded at {_TIME} (?P<day>\d\d)/(?P<month>\d\d)/(?P<year>\d{{4}})"
    rf"(?: \((?P<utc>UTC)(?:{_OFFSET})?\))?"
)
BEXT = re.compile(rf"^bext {_DATE}{_TIME}", re.MULTILINE)
SERIAL = re.compile(r"(?:^ *Serial: *|by AudioMoth )(\w[\w-]*)", re.MULTILINE)


@dataclass(frozen=True)
class Start:
    time: datetime  # with a zone only if the file states one
    recorder: str  # the name's prefix, or else a serial number, or else empty

    def after(self, seconds: float) -> datetime:
        return self.time + timedelta(seconds=seconds)


def start_of(path: Path) -> Start | None:
    """The name comes first, since a piece cut from a file often keeps the whole's metadata."""
    text, named = _metadata(path), IN_NAME.search(path.stem)
    times = [_time(named), *(_time(form.search(text)) for form in (GUANO, AUDIOMOTH, BEXT))]
    if not (found := [time for time in times if time]):
        return None
    # Metadata that agrees with the name may add its zone, or a fraction of a second.
    agreeing = [t for t in found if _wall(t) == _wall(found[0])]
    time = max(agreeing, key=lambda t: (bool(t.tzinfo), t.microsecond))
    prefix = path.stem[: named.start()].strip("-_ .") if named else ""
    serial = SERIAL.search(text)
    return Start(time, prefix or (serial[1] if serial else ""))


def written(time: datetime) -> str:
    """In ISO 8601, to the millisecond."""
    time += timedelta(microseconds=500)
    return time.isoformat(timespec="milliseconds" if time.microsecond >= 1000 else "seconds")


def _wall(time: datetime) -> datetime:
    return time.replace(tzinfo=None, microsecond=0)


def _time(match: re.Match | None) -> datetime | None:
    if not match:
        return None
    parts = match.groupdict()
    with suppress(ValueError):  # digits that are no date
        time = datetime.fromisoformat("{year}{month}{day}T{hour}{minute}{second}".format(**parts))
        time += timedelta(seconds=float(parts.get("fraction") or 0))
        if parts.get("sign"):
            offset = timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"] or 0))
            return time.replace(tzinfo=timezone(-offset if parts["sign"] == "-" else offset))
        return time.replace(tzinfo=timezone(timedelta())) if parts.get("utc") else time
    return None


def _metadata(path: Path) -> str:
    """The text of a WAV file's chunks or of a FLAC file's comment. Decoding reports any damage."""
    with suppress(OSError, ValueError, soundfile.LibsndfileError):
        if path.suffix.lower() == ".flac":
            with soundfile.SoundFile(path) as sound:
                return sound.comment
        return b"\n".join(_chunk_texts(path)).decode("latin-1")
    return ""


def _chunk_texts(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        if CHUNKINGS.get(file.read(RIFF.first)[:4]) is not RIFF:
            return
        for _ in range(MOST_CHUNKS):
            if len(header := file.read(RIFF.header.size)) < RIFF.header.size:
                return
            name, size = RIFF.header.unpack(header)
            end = file.tell() + size + size % RIFF.alignment
            if name in (b"guan", b"LIST"):
                yield file.read(min(size, LARGEST_TEXT))
            elif name == b"bext":
                yield b"bext " + file.read(BEXT_DATE_AND_TIME.stop)[BEXT_DATE_AND_TIME]
            file.seek(end)
