"""A corpus in the DCASE layout: `meta.csv`, `audio/` and lists in `evaluation_setup/`."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ascnet.pipelines.corpora.corpus import Corpus, Recording, Side
from ascnet.pipelines.corpora.files import paths_under
from ascnet.pipelines.corpora.manifests import listed_name, listed_once, recordings_of
from ascnet.pipelines.corpora.tables import Row, read_table, read_text
from ascnet.pipelines.support.errors import InputError

SETUP = "evaluation_setup"
LIST_NAME = re.compile(r"(?:fold(\d+)_)?(train|evaluate|test)\.(?:csv|txt)")
CITY_AND_LOCATION = re.compile(r"([^\W\d]+)-\d+")  # lisbon-1000
SEGMENT_OF_RECORDING = re.compile(r"(.+)_\d+_\d+")  # a001_30_60, in 2016


def is_dcase(folder: Path) -> bool:
    return os.path.isdir(folder / SETUP)


def read_dcase(root: Path) -> Corpus:
    """Clips on neither side of a fold take no part in it. Challenge test sets have no labels."""
    rows = _all_clips(root)
    recordings = listed_once(recordings_of(rows, paths_under(root, map(listed_name, rows))))
    sides = _read_lists(root / SETUP, {recording.name for recording in recordings})
    has_groups = "group" in rows[0].cells
    located = tuple(_located(replace(r, sides=sides[r.name]), has_groups) for r in recordings)
    licence = root / "LICENSE"
    return Corpus(
        name=str(root),
        recordings=located,
        folds=tuple(sorted({fold for by_fold in sides.values() for fold in by_fold})),
        grouped=any(recording.group for recording in located),
        licence=read_text(licence).strip() if licence.is_file() else "",
    )


def with_training_subset(corpus: Corpus, root: Path, subset: str) -> Corpus:
    """Only the held-out clips, and the training clips that a list such as `split5.csv` names."""
    places = [root / folder / f"{subset}.csv" for folder in (SETUP, "split_setup", "")]
    if not (table := next(filter(Path.is_file, places), None)):
        raise InputError(f"corpus.subset needs {subset}.csv. Put it in {root / SETUP}.")
    listed = {listed_name(row) for row in read_table(table)}
    if unknown := listed - {recording.name for recording in corpus.recordings}:
        raise InputError(f"{table}: {min(unknown)} is not in the corpus's meta file.")
    kept = tuple(r for r in corpus.recordings if r.name in listed or "test" in r.sides.values())
    note = f"Only the {len(listed):,} clips of {table.name} train."
    return replace(corpus, recordings=kept).noting(note)


def _all_clips(root: Path) -> list[Row]:
    """The meta file's rows. Without one, those of all the lists, with labels where any has them."""
    for meta in (root / "meta.csv", root / "meta.txt"):
        if meta.is_file():
            return read_table(meta)
    clips: dict[str, Row] = {}
    for table in sorted((root / SETUP).iterdir(), reverse=True):
        if LIST_NAME.fullmatch(table.name):
            for row in read_table(table):
                if listed_name(row) not in clips or row.cells.get("label"):
                    clips[listed_name(row)] = row
    if not clips:
        raise InputError(f"{root} has neither meta.csv nor a list such as {SETUP}/fold1_test.csv.")
    return list(clips.values())


def _read_lists(folder: Path, known: set[str]) -> dict[str, dict[int, Side]]:
    sides: dict[str, dict[int, Side]] = defaultdict(dict)
    # Training lists come first, so that a clip listed on both sides is a test clip.
    for table in sorted(folder.iterdir(), reverse=True):
        if (match := LIST_NAME.fullmatch(table.name)) and match[1]:
            for row in read_table(table):
                if (name := listed_name(row)) not in known:
                    raise InputError(f"{row.origin}: {name} is not in the corpus's meta file.")
                sides[name][int(match[1])] = "train" if match[2] == "train" else "test"
    return sides


def _located(recording: Recording, has_groups: bool) -> Recording:
    if not has_groups and (match := SEGMENT_OF_RECORDING.fullmatch(recording.path.stem)):
        return replace(recording, group=match[1])
    if match := CITY_AND_LOCATION.fullmatch(recording.group):
        return replace(recording, columns={"city": match[1], **recording.columns})
    return recording
