"""A corpus from a folder per class, and finding the recordings under a folder."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ascnet.pipelines.audio.decoding import SUFFIXES
from ascnet.pipelines.corpora.corpus import (
    SIDE_NAMES,
    Corpus,
    Recording,
    Side,
    one_spelling,
    spelling_key,
)
from ascnet.pipelines.support.errors import InputError, first_few
from ascnet.pipelines.support.progress import warn

HOUSEKEEPING = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def find_recordings(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Recordings at any depth, in the same order on every file system. Links are followed."""
    if (real := folder.resolve()) in above:
        return
    for path in sorted(folder.iterdir(), key=lambda path: unicodedata.normalize("NFC", path.name)):
        if path.name.startswith(".") or path.name in HOUSEKEEPING:
            continue
        if path.is_dir():
            yield from find_recordings(path, above | {real})
        elif path.suffix.lower() in SUFFIXES:
            yield path


def read_class_folders(root: Path) -> Corpus:
    """`CLASS/[GROUP/]file`, directly under `root` or under its `train` and `test` folders."""
    files = [path.relative_to(root) for path in find_recordings(root)]
    loose = [str(file) for file in files if len(file.parts) == 1]
    files = [file for file in files if len(file.parts) > 1]
    if len({file.parts[0] for file in files}) < 2 and (tables := sorted(root.glob("*.[ct]sv"))):
        raise InputError(f"{root} has no folder per class. Did you mean --data {tables[0]}?")
    if not files:
        raise InputError(f"{root} has no recordings in class folders, such as {root}/park/1.wav.")
    if loose:
        warn(f"Not in a class folder, so not used: {first_few(loose)}.")
    is_split = all(f.parts[0].casefold() in SIDE_NAMES and len(f.parts) > 2 for f in files)
    places = [file.parts[is_split:] for file in files]
    recordings = []
    for file, place, label in zip(files, places, one_spelling([p[0] for p in places], "label")):
        # A subfolder's name is one place under every class: a street can be busy or quiet.
        group = spelling_key(place[1]) if len(place) > 2 else ""
        sides: dict[int, Side] = {1: SIDE_NAMES[file.parts[0].casefold()]} if is_split else {}
        recordings.append(Recording(root / file, file.as_posix(), label, group, sides=sides))
    grouped = any(len(place) > 2 for place in places)
    return Corpus(str(root), tuple(recordings), (1,) if is_split else (), grouped)
