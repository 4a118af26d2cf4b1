"""What a folder holds, and the corpus that its tables make where its subfolders make none."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ascnet.pipelines.audio.decoding import holds_sound
from ascnet.pipelines.corpora.corpus import Corpus, spelling_key
from ascnet.pipelines.corpora.dcase import is_dcase, read_dcase
from ascnet.pipelines.corpora.files import Search, locate, walk
from ascnet.pipelines.corpora.folders import NoClassFoldersError, data_options, read_class_folders
from ascnet.pipelines.corpora.joining import join
from ascnet.pipelines.corpora.manifests import listed_name, read_manifest
from ascnet.pipelines.corpora.sides import side_in, sides_of
from ascnet.pipelines.corpora.tables import TABLE_SUFFIXES, Row, read_table
from ascnet.pipelines.corpora.tracks import is_track, read_tracks
from ascnet.pipelines.support.errors import InputError, first_few

# A table and the class folders agree if this share of its files is in the folder of their label.
AGREEMENT = 0.8
# A competition's sample submission has made-up labels.
NOT_A_LIST = re.compile(r"submission|^(readme|licen[cs]e)\b", re.IGNORECASE)
LARGEST_FOUND_BYTES = 64 * 2**20  # a larger table is read only when it is asked for


@dataclass
class Contents:
    """A folder's recordings and tables. Each is listed or read once, when first needed."""

    root: Path
    search: Search = field(default_factory=Search)

    @cached_property
    def files(self) -> list[Path]:
        return list(walk(self.root))

    @cached_property
    def recordings(self) -> list[Path]:
        """Relative to the folder."""
        return [path.relative_to(self.root) for path in self.files if holds_sound(path)]

    @cached_property
    def class_folders(self) -> Corpus | None:
        """The corpus that the subfolders make, if they are two classes or more."""
        try:
            corpus = read_class_folders(self.root, self.recordings)
        except NoClassFoldersError:
            return None
        return corpus if len(set(corpus.column("label"))) > 1 else None

    @cached_property
    def tables(self) -> dict[Path, list[Row] | InputError]:
        """Each table's rows, or why it has none: most text files are not tables."""
        found: dict[Path, list[Row] | InputError] = {}
        for path in self.files:
            is_table = path.suffix.lower() in TABLE_SUFFIXES and not NOT_A_LIST.search(path.name)
            if is_table and os.access(path, os.R_OK) and path.stat().st_size <= LARGEST_FOUND_BYTES:
                try:
                    found[path] = read_table(path)
                except InputError as error:
                    found[path] = error
        return found

    @cached_property
    def tracks(self) -> dict[Path, list[Row]]:
        return {path: rows for path, rows in self._labelled().items() if is_track(rows)}

    @cached_property
    def manifests(self) -> dict[Path, dict[Path, str]]:
        """For each manifest that names recordings in the folder, their labels."""
        root, own, found = self.root.resolve(), set(self.recordings), {}
        for table, rows in self._labelled().items():
            if table not in self.tracks:
                try:
                    paths = locate(map(listed_name, rows), table, self.search)
                except InputError:
                    continue
                files = (Path(os.path.relpath(paths[listed_name(row)], root)) for row in rows)
                found[table] = {f: row.cells["label"] for f, row in zip(files, rows) if f in own}
        return {table: labels for table, labels in found.items() if labels}

    def rows(self, table: Path) -> list[Row]:
        if isinstance(rows := self.tables[table], InputError):
            raise rows
        return rows

    def _labelled(self) -> dict[Path, list[Row]]:
        """Decimals in place of labels are measurements, which often lie beside recordings."""
        return {
            path: rows
            for path, rows in self.tables.items()
            if isinstance(rows, list)
            and not all(re.fullmatch(r"|-?\d+\.[\de-]+", r.cells.get("label", "")) for r in rows)
        }


def from_dcase(contents: Contents) -> Corpus | None:
    """A folder with `evaluation_setup/`. One that lies a level down is pointed to."""
    if is_dcase(contents.root):
        return read_dcase(contents.root)
    if below := [path for path in sorted(contents.root.iterdir()) if is_dcase(path)]:
        options = data_options(below, " or ")
        raise InputError(f"{contents.root} is one level above a DCASE corpus. Use {options}")
    return None


def from_tracks(contents: Contents) -> Corpus | None:
    """The folder's label tracks, unless they are few and something else gives classes."""
    if not contents.tracks:
        return None
    has_classes = contents.class_folders or contents.manifests
    if has_classes and 2 * len(contents.tracks) <= len(contents.recordings):
        return None
    corpus = read_tracks(contents.tracks, contents.root)
    corpus = corpus.noting(f"The labels are from {len(contents.tracks):,} label tracks.")
    # A faulty track must not pass for some other text file.
    stems = {path.name.split(".")[0] for path in contents.recordings}
    if faults := [
        str(rows)
        for path, rows in contents.tables.items()
        if isinstance(rows, InputError) and path.name.split(".")[0] in stems
    ]:
        corpus = corpus.noting(f"Not used as label tracks: {first_few(faults, ' ', limit=3)}")
    corpus = _with_sides(corpus, [recording.name for recording in corpus.recordings])
    return _with_unlabelled_counted(corpus, contents, "track")


def from_class_folders(contents: Contents) -> Corpus | None:
    """The class folders, unless a table gives most of their files quite other classes."""
    if not (corpus := contents.class_folders):
        return None
    folders = {Path(recording.name): recording.label for recording in corpus.recordings}
    for table, labels in contents.manifests.items():
        is_prediction = contents.rows(table)[0].columns.from_predict
        if 2 * len(labels) > len(folders) and not is_prediction and not _agree(labels, folders):
            raise InputError(
                f"{table} gives the files other classes than their folders "
                f"({first_few(sorted(set(folders.values())), limit=4)}). Use "
                f"{data_options([table])} for its classes, or move it away for the folders'."
            )
    if unused := [*contents.manifests, *contents.tracks]:
        options = data_options(unused, " or ")
        return corpus.noting(f"The folders are the classes. To use a table in them: {options}")
    return corpus


def from_manifests(contents: Contents) -> Corpus | None:
    """The folder's manifests, if they label most of its recordings and none twice."""
    if not (manifests := contents.manifests):
        return None
    listed = Counter(file for labels in manifests.values() for file in labels)
    if max(listed.values()) > 1 or 2 * len(listed) <= len(contents.recordings):
        options = data_options(list(manifests), " or ")
        raise InputError(f"{contents.root} has no folder per class. Did you mean {options}?")
    corpora = [read_manifest(table, contents.rows(table), contents.search) for table in manifests]
    places = {
        recording.path: os.path.relpath(corpus.name, contents.root)
        for corpus in corpora
        for recording in corpus.recordings
    }
    corpus = replace(join(corpora), name=str(contents.root))
    corpus = corpus.noting(f"The labels are from {first_few([str(t) for t in manifests])}.")
    root = contents.root.resolve()
    names = [f"{places[r.path]}/{os.path.relpath(r.path, root)}" for r in corpus.recordings]
    return _with_unlabelled_counted(_with_sides(corpus, names), contents, "row")


def from_one_class(contents: Contents) -> Corpus:
    """A single class, which can be joined or evaluated. Or else, why the folder is no corpus."""
    try:
        return read_class_folders(contents.root, contents.recordings)
    except NoClassFoldersError as error:
        if tables := [path for path in contents.tables if path.suffix.lower() != ".txt"]:
            raise InputError(f"{error} Did you mean {data_options(tables, ' or ')}?") from error
        raise


def _agree(labels: dict[Path, str], folders: dict[Path, str]) -> bool:
    """Whether each folder has one label, and each label one folder. The names may differ."""
    pairs = Counter((folders.get(file), spelling_key(label)) for file, label in labels.items())
    shares = []
    for which in (0, 1):
        most = {pair[which]: count for pair, count in reversed(pairs.most_common())}
        shares.append(sum(most.values()) / len(labels))
    return min(shares) >= AGREEMENT


def _with_sides(corpus: Corpus, paths: list[str]) -> Corpus:
    """With the split that names such as `test.csv` or `train/` give, if it has none of its own."""
    kinds = []
    for path in paths:
        names = [os.path.splitext(part)[0] for part in path.split("/")[:-1]]
        kinds.append(next((kind for name in names if (kind := side_in(name)[0])), ""))
    if corpus.folds or "" in kinds or len(set(kinds)) < 2:
        return corpus
    sides = sides_of(set(kinds))
    recordings = (replace(r, sides={1: sides[kind]}) for r, kind in zip(corpus.recordings, kinds))
    return replace(corpus, recordings=tuple(recordings), folds=(1,))


def _with_unlabelled_counted(corpus: Corpus, contents: Contents, what: str) -> Corpus:
    used, root = {recording.path for recording in corpus.recordings}, contents.root.resolve()
    if unused := [file.as_posix() for file in contents.recordings if root / file not in used]:
        listed = first_few(unused, limit=4)
        return corpus.noting(f"With no {what} to label them, not used ({len(unused):,}): {listed}.")
    return corpus
