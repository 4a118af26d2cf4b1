"""Finding files: all that lie under a folder, and the ones that a table names."""

import itertools
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ascnet.pipelines.audio.decoding import SUFFIXES, holds_sound
from ascnet.pipelines.corpora.corpus import spelling_key
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import InputError, first_few

HOUSEKEEPING = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
SEARCH_DEPTH = 4
SAMPLED_NAMES = 64


def walk(folder: Path, depth: int = -1, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Visible files, in the same order on every file system. Links are followed.

    With a `depth`, this is a search: it ends that many folders down, and passes closed ones by.
    """
    if (real := folder.resolve()) in above or (depth >= 0 and not os.access(folder, os.R_OK)):
        return
    for entry in sorted(os.scandir(folder), key=lambda one: unicodedata.normalize("NFC", one.name)):
        if entry.name.startswith((".", "~$")) or entry.name in HOUSEKEEPING:
            continue
        if entry.name.endswith(".excerpts"):  # the sounds of a report or a review page
            continue
        if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
            yield folder / entry.name
        elif depth:
            yield from walk(folder / entry.name, depth - 1, above | {real})


def find_recordings(folder: Path) -> Iterator[Path]:
    """Recordings at any depth."""
    return (path for path in walk(folder) if holds_sound(path))


def is_recording(name: str) -> bool:
    """Whether a name, which may be a table's cell, ends as a recording's does."""
    return os.path.splitext(name)[1].lower() in SUFFIXES


class Index:
    """Recordings by how their paths end, in any case, and with or without the suffix."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._files: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for file in files:
            if is_recording(file.name):
                folders = tuple(map(spelling_key, file.parts[-SEARCH_DEPTH - 1 : -1]))
                for name in map(spelling_key, (file.name, file.stem)):
                    for first in range(len(folders) + 1):
                        self._files[*folders[first:], name].append(file)

    def matches(self, parts: Sequence[str]) -> list[Path]:
        """The recordings whose paths share the longest ending with `parts`."""
        key = tuple(map(spelling_key, parts))
        return next(filter(None, (self._files.get(key[at:]) for at in range(len(key)))), [])


class Search:
    """Looks for recordings under a folder and then under its parent. It lists each only once."""

    def __init__(self) -> None:
        self._indexes: dict[tuple[Path, int], Index] = {}

    def index(self, folder: Path, depth: int = SEARCH_DEPTH) -> Index:
        if (folder, depth) not in self._indexes:
            files = list(itertools.islice(walk(folder, depth), limits.SEARCHED_FILES + 1))
            self._indexes[folder, depth] = Index(
                files if len(files) <= limits.SEARCHED_FILES else []
            )
        return self._indexes[folder, depth]

    def around(self, folder: Path, *others: Path) -> Iterator[Index]:
        roots = (folder, folder.parent, *others)
        return (self.index(root) for root in roots if root != root.parent)


def only_match(matches: Sequence[Path], complaint: str, advice: str) -> Path:
    """The one file among the matches. Links to it do not count as others."""
    if len(matches) > 1 and len({path.resolve() for path in matches}) > 1:
        found = first_few([str(path) for path in matches], " or ", limit=3)
        raise InputError(f"{complaint} could be {found}. {advice}")
    return matches[0]


def paths_under(folder: Path, names: Iterable[str]) -> dict[str, Path]:
    """The path of each name, counted from `folder`."""
    folder = folder.resolve()
    return {name: _joined(folder, name) for name in names}


def locate(names: Iterable[str], table: Path, search: Search | None = None) -> dict[str, Path]:
    """The path of each name that a table lists.

    One rule serves the whole table, so that a missing file is never replaced by its namesake.
    Names count from the table's folder, or else from a folder named like the table, from the
    parent, or from the working folder. Failing those, bare names are looked for
    under the table's folder or its parent.
    """
    folder, names = table.parent.resolve(), list(dict.fromkeys(names))
    relative = [name for name in names if not os.path.isabs(name)]
    sample = relative[:: len(relative) // SAMPLED_NAMES + 1]
    for base in (folder, folder / table.stem, folder.parent, Path.cwd()):
        if 2 * sum(os.path.isfile(_joined(base, name)) for name in sample) >= len(sample):
            return paths_under(base, names)
    paths = paths_under(folder, names)
    bare = [name for name in relative if "/" not in name and not os.path.isfile(paths[name])]
    for index in (search or Search()).around(folder) if bare else ():
        if found := {name: matches for name in bare if (matches := index.matches([name]))}:
            advice = "Give its folder in the table."
            return paths | {n: only_match(m, f"{table}: {n}", advice) for n, m in found.items()}
    return paths


def _joined(folder: Path, name: str) -> Path:
    path = Path(os.path.normpath(os.path.join(folder, name)))
    if str(path).isascii():
        return path
    # macOS stores accents decomposed, and a typed list has them composed.
    forms = (Path(unicodedata.normalize(form, str(path))) for form in ("NFC", "NFD"))
    return next(filter(os.path.exists, (path, *forms)), path)
