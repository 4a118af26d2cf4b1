"""From what a user types after `--data`, or as an input, to recordings."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ascnet.pipelines.audio.decoding import SUFFIXES
from ascnet.pipelines.corpora.corpus import Corpus, Recording
from ascnet.pipelines.corpora.dcase import is_dcase, read_dcase
from ascnet.pipelines.corpora.demo import demo_corpus
from ascnet.pipelines.corpora.folders import find_recordings, read_class_folders
from ascnet.pipelines.corpora.manifests import read_manifest
from ascnet.pipelines.corpora.published import PUBLISHED
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import InputError

NAMES = ("demo", *PUBLISHED)
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def open_labelled(data: str | Path, group_pattern: str = "", strict: bool = True) -> Corpus:
    """Unless `strict`, a file that the pattern does not match keeps its group."""
    corpus = _open(data)
    labels = set(corpus.column("label"))
    if "" in labels:
        raise InputError(f"{data} has no labels. A manifest needs a filename and a label column.")
    if len(labels) > limits.CLASSES:
        raise InputError(f"{data} has {len(labels)} classes; the limit is {limits.CLASSES}.")
    if not group_pattern:
        return corpus
    recordings = tuple(
        _grouped(recording, group_pattern, strict) for recording in corpus.recordings
    )
    return replace(corpus, recordings=recordings, grouped=True)


def open_inputs(inputs: Iterable[str | Path], *, relative: bool = False) -> list[Recording]:
    """Files, folders, manifests and corpora to label. `relative` names files from their folder."""
    recordings: list[Recording] = []
    for given in inputs:
        path = Path(given)
        if _is_name(given) or is_dcase(path) or path.suffix.lower() in TABLE_SUFFIXES:
            recordings += _open(given).recordings
        elif path.is_dir():
            if not (files := list(find_recordings(path))):
                raise InputError(f"{path} holds no recordings ({' '.join(sorted(SUFFIXES))}).")
            recordings += [
                Recording(file, file.relative_to(path).as_posix() if relative else str(file))
                for file in files
            ]
        else:
            recordings.append(Recording(path, str(given)))
    return recordings


def _is_name(data: str | Path) -> bool:
    return data in NAMES and not Path(data).exists()


def _open(data: str | Path) -> Corpus:
    if _is_name(data):
        return demo_corpus() if data == "demo" else PUBLISHED[str(data)].open(str(data))
    path = Path(data).expanduser()
    if path.is_dir():
        return read_dcase(path) if is_dcase(path) else read_class_folders(path)
    if not path.exists():
        raise InputError(f"{data} does not exist, and is not one of: {', '.join(NAMES)}.")
    if path.suffix.lower() in {*SUFFIXES, ".xlsx", ".xls", ".ods", ".zip"}:
        raise InputError(f"{data} is not a corpus. Give a folder per class, or a CSV manifest.")
    return read_manifest(path)


def _grouped(recording: Recording, pattern: str, strict: bool) -> Recording:
    if match := re.search(pattern, recording.path.name):
        return replace(recording, group=match[1 if match.lastindex else 0])
    if strict:
        raise InputError(f"split.group_pattern {pattern!r} does not match {recording.path.name}.")
    return recording
