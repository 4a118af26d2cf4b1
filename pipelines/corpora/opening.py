"""From what a user types after `--data`, or as an input, to recordings."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ascnet.pipelines.audio.decoding import SUFFIXES
from ascnet.pipelines.corpora.classes import with_chosen_classes
from ascnet.pipelines.corpora.corpus import Corpus, Recording
from ascnet.pipelines.corpora.dcase import is_dcase, read_dcase, with_training_subset
from ascnet.pipelines.corpora.demo import demo_corpus
from ascnet.pipelines.corpora.folders import find_recordings, read_class_folders
from ascnet.pipelines.corpora.joining import join
from ascnet.pipelines.corpora.manifests import read_manifest
from ascnet.pipelines.corpora.published import PUBLISHED
from ascnet.pipelines.corpora.settings import CorpusSettings
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import InputError, first_few

NAMES = ("demo", *PUBLISHED)
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def open_labelled(
    data: str | Path | Sequence[str | Path],
    group_pattern: str = "",
    settings: CorpusSettings = CorpusSettings(),  # noqa: B008 (it is frozen)
    strict: bool = True,
) -> Corpus:
    """The labelled corpus that one or more sources make.

    Args:
        data: Folders, tables or names of public corpora. Of several, a later one's labels win.
        group_pattern: A regular expression that finds the group in a file's name.
        settings: Classes to rename or leave out, and a DCASE training subset.
        strict: False applies a model's settings to another corpus: the pattern and the classes
            need not match anything, and the training subset is ignored.
    """
    sources = [data] if isinstance(data, str | Path) else list(data)
    subset = settings.subset if strict else None
    if not sources:
        raise InputError("No data was given.")
    if subset and not any(is_dcase(Path(source).expanduser()) for source in sources):
        raise InputError(f"corpus.subset = {subset!r} needs a folder in the DCASE layout.")
    corpus = join([_labelled(source, subset) for source in sources])
    corpus = with_chosen_classes(corpus, settings, strict)
    if (classes := len(set(corpus.column("label")))) > limits.CLASSES:
        raise InputError(f"{corpus.name} has {classes} classes; the limit is {limits.CLASSES}.")
    return _grouped(corpus, group_pattern, strict) if group_pattern else corpus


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


def _labelled(source: str | Path, subset: str | None) -> Corpus:
    corpus = _open(source)
    if "" in corpus.column("label"):
        raise InputError(f"{source} has no labels. A manifest needs a filename and a label column.")
    if subset and is_dcase(root := Path(source).expanduser()):
        return with_training_subset(corpus, root, subset)
    return corpus


def _grouped(corpus: Corpus, pattern: str, strict: bool) -> Corpus:
    """A file whose name the pattern does not match keeps the group that it has, or none."""
    matches = [re.search(pattern, recording.path.name) for recording in corpus.recordings]
    groups = [match and match[1 if match.lastindex else 0] for match in matches]
    missed = sorted({r.path.name for r, group in zip(corpus.recordings, groups) if not group})
    if not any(groups):
        if strict:
            raise InputError(f"split.group_pattern {pattern!r} does not match {first_few(missed)}.")
        return corpus
    if missed:
        corpus = corpus.noting(
            f"split.group_pattern does not match {len(missed):,} of the file names, which keep "
            f"their own groups: {first_few(missed, limit=3)}."
        )
    recordings = (replace(r, group=group or r.group) for r, group in zip(corpus.recordings, groups))
    return replace(corpus, recordings=tuple(recordings), grouped=True)
