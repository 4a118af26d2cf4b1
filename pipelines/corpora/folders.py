"""A corpus from a folder per class, perhaps inside the folders of a split or of folds."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ascnet.pipelines.corpora.corpus import (
    Corpus,
    Recording,
    Side,
    one_spelling,
    sides_by_fold,
    spelling_key,
)
from ascnet.pipelines.corpora.sides import FOLD, side_in, sides_of
from ascnet.pipelines.support.errors import InputError, first_few

PART_OF_ARCHIVE = re.compile(r"(part|batch|chunk|disc|disk|vol|volume)[ _-]?\d+", re.IGNORECASE)


class NoClassFoldersError(InputError):
    """The folders' names are not classes. A table may still label the files."""


@dataclass(frozen=True)
class Place:
    """What a file's folders say about it."""

    file: Path
    folders: tuple[str, ...]  # the class, the group and any more, without sides and folds
    part: str = ""  # the kind of side, or the fold's number


def read_class_folders(root: Path, files: Sequence[Path]) -> Corpus:
    """`CLASS/[GROUP/]file`. `files` are the recordings, relative to `root`."""
    places = [Place(file, file.parts[:-1]) for file in files]
    places = _in_folds(places) or _in_sides(places) or _in_sides_of_classes(places) or places
    loose = [place.file.as_posix() for place in places if not place.folders]
    places = [place for place in places if place.folders]
    if not places:
        raise NoClassFoldersError(
            f"{root} has no recordings in class folders, such as {root}/park/1.wav or "
            f"{root}/train/park/1.wav."
        )
    _refuse_other_names(root, places)
    sides, folds = _division({place.part for place in places})
    recordings = []
    for place, label in zip(places, one_spelling([p.folders[0] for p in places], "label")):
        # A subfolder's name is one place under every class: a street can be busy or quiet.
        group = spelling_key(place.folders[1]) if len(place.folders) > 1 else ""
        name = place.file.as_posix()
        recordings.append(Recording(root / name, name, label, group, sides=sides[place.part]))
    corpus = Corpus(str(root), tuple(recordings), folds, any(r.group for r in recordings))
    if loose:
        listed = first_few(loose, limit=4)
        return corpus.noting(f"Not in a class folder, so not used ({len(loose):,}): {listed}.")
    return corpus


def one_level_down(corpus: Corpus) -> str:
    """Advice, if the corpus is one folder whose subfolders may be the classes. Otherwise ""."""
    if len(set(corpus.column("label"))) > 1 or corpus.recordings[0].origin:
        return ""
    folders = {recording.path.parent for recording in corpus.recordings}
    common = Path(os.path.commonpath(folders))
    if len(folders - {common}) < 2 or common == Path(corpus.name):
        return ""
    return (
        f"{corpus.name} has only one class, {corpus.recordings[0].label!r}, and training needs two "
        f"classes or more. If the folders in it are the classes, use {data_options([common])}"
    )


def data_options(paths: Sequence[Path], separator: str = " ") -> str:
    """What to type to use these paths."""
    return first_few([f"--data {shlex.quote(str(path))}" for path in paths], separator)


def _in_folds(places: list[Place]) -> list[Place]:
    """`fold1/CLASS`."""
    folds = {top: int(match[1]) for top in _tops(places) if (match := FOLD.fullmatch(top))}
    if len(set(folds.values())) < 2 or len(folds) < len(_tops(places)):
        return []
    return [
        Place(p.file, p.folders[1:], str(folds[p.folders[0]])) if p.folders else p for p in places
    ]


def _in_sides(places: list[Place]) -> list[Place]:
    """`train/CLASS` beside `test/CLASS`, or `CLASS train` beside `CLASS test`."""
    named = {top: side_in(top) for top in _tops(places)}
    if not named or not all(kind for kind, _ in named.values()):
        return []
    is_nested = any(len(place.folders) > 1 for place in places)
    others = {spelling_key(rest) for _, rest in named.values()}
    if not _are_sides(named) and not (others == {""} and is_nested):
        return []
    found = []
    for place in places:
        kind, rest = named[place.folders[0]] if place.folders else ("", "")
        classes = (rest,) if rest and (len(others) > 1 or not is_nested) else ()
        found.append(Place(place.file, (*classes, *place.folders[1:]), kind))
    return found


def _in_sides_of_classes(places: list[Place]) -> list[Place]:
    """`CLASS/train` beside `CLASS/test`."""
    named = {place.folders[1]: side_in(place.folders[1]) for place in places if place.folders[1:]}
    if not (_are_sides(named) and all(kind for kind, _ in named.values())):
        return []
    found = []
    for place in places:  # a file outside the sides' folders only trains
        kind = named[place.folders[1]][0] if place.folders[1:] else "train"
        found.append(replace(place, folders=place.folders[:1] + place.folders[2:], part=kind))
    return found


def _tops(places: Sequence[Place]) -> list[str]:
    return list(dict.fromkeys(place.folders[0] for place in places if place.folders))


def _are_sides(named: dict[str, tuple[str, str]]) -> bool:
    """Whether two names differ only in their sides. `train` and `test tone` are classes."""
    kinds = defaultdict(set)
    for kind, rest in named.values():
        if kind:
            kinds[spelling_key(rest)].add(kind)
    return any(len(found) > 1 for found in kinds.values())


def _refuse_other_names(root: Path, places: Sequence[Place]) -> None:
    """Refuse would-be classes that are called like a side, a fold or a part of an archive."""
    named = {top: side_in(top) for top in _tops(places)}
    is_mixed = _are_sides(named)
    if odd := [
        top
        for top, (kind, rest) in named.items()
        if FOLD.fullmatch(top)
        or PART_OF_ARCHIVE.fullmatch(top)
        or (kind and is_mixed)
        or (kind not in ("", "train") and not rest)
    ]:
        raise NoClassFoldersError(
            f"{root} has folders named like parts of a corpus, not like classes: {first_few(odd)}. "
            "Lay it out as train/CLASS and test/CLASS with nothing beside them, give each folder "
            "of classes its own --data, or list the files in a manifest."
        )
    inside: dict[str, set[str]] = defaultdict(set)
    for place in places:
        inside[place.folders[0]].update(place.folders[1:2])
    wrappers = [top for top, found in named.items() if found == ("", "") and len(inside[top]) > 1]
    if wrappers and len(named) > 1 and not places[0].part:
        raise NoClassFoldersError(
            f"In {root}, {wrappers[0]} seems to hold the classes, not to be one. "
            f"Use {data_options([root / top for top in wrappers])}"
        )


def _division(parts: Collection[str]) -> tuple[dict[str, dict[int, Side]], tuple[int, ...]]:
    """The sides in each fold for each part, and the folds."""
    if len(parts) < 2:
        # A folder of test clips alone stays held out when it is joined to others.
        held_out = set(parts) <= {"test", "eval"}
        return {part: {1: "test"} if held_out else {} for part in parts}, (1,) * held_out
    if all(part.isdigit() for part in parts):
        by_fold = sides_by_fold(map(int, parts))
        return {part: by_fold[int(part)] for part in parts}, tuple(by_fold)
    return {kind: {1: side} for kind, side in sides_of(parts).items()}, (1,)
