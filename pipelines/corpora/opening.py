"""From what a user types after `--data`, or as an input, to recordings."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os.path import exists, expanduser
from pathlib import Path

from ascnet.pipelines.audio.decoding import SUFFIXES
from ascnet.pipelines.corpora import contents
from ascnet.pipelines.corpora.classes import with_chosen_classes
from ascnet.pipelines.corpora.corpus import Corpus, Recording
from ascnet.pipelines.corpora.dcase import is_dcase, with_training_subset
from ascnet.pipelines.corpora.demo import demo_corpus
from ascnet.pipelines.corpora.files import find_recordings
from ascnet.pipelines.corpora.folders import one_level_down
from ascnet.pipelines.corpora.joining import join
from ascnet.pipelines.corpora.labels import only_labelled
from ascnet.pipelines.corpora.manifests import read_manifest
from ascnet.pipelines.corpora.published import PUBLISHED
from ascnet.pipelines.corpora.settings import CorpusSettings
from ascnet.pipelines.corpora.tables import TABLE_SUFFIXES, read_table
from ascnet.pipelines.corpora.tracks import is_track, read_tracks
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import InputError, first_few

NAMES = ("demo", *PUBLISHED)
# The layouts that a folder may have, tried in this order. Each gives a corpus, or None if the
# folder is not of its kind. To read another layout, add its function here.
LAYOUTS: tuple[Callable[[contents.Contents], Corpus | None], ...] = (
    contents.from_dcase,
    contents.from_tracks,
    contents.from_class_folders,
    contents.from_manifests,
    contents.from_one_class,
)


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
            need not match anything, the training subset is ignored, and rows with an empty label
            are left out.
    """
    sources = [data] if isinstance(data, str | Path) else list(data)
    subset = settings.subset if strict else None
    if not sources:
        raise InputError("No data was given.")
    if subset and not any(is_dcase(Path(source).expanduser()) for source in sources):
        raise InputError(f"corpus.subset = {subset!r} needs a folder in the DCASE layout.")
    corpora = [_labelled(source, subset, strict) for source in sources]
    if strict and len(corpora) == 1 and (advice := one_level_down(corpora[0])):
        raise InputError(advice)
    corpus = join(corpora)
    corpus = with_chosen_classes(corpus, settings, strict)
    if (classes := len(set(corpus.column("label")))) > limits.CLASSES:
        raise InputError(f"{corpus.name} has {classes} classes; the limit is {limits.CLASSES}.")
    return with_pattern_groups(corpus, group_pattern, strict) if group_pattern else corpus


def open_inputs(inputs: Iterable[str | Path], *, relative: bool = False) -> list[Recording]:
    """Files, folders, manifests and corpora to label. `relative` names files from their folder.

    A missing file is left for its reader to skip, unless there is nothing else.
    """
    inputs, recordings = list(inputs), list[Recording]()
    if inputs and not any(_is_name(one) or exists(expanduser(one)) for one in inputs):
        raise InputError(f"{inputs[0]} does not exist.")
    for given in inputs:
        path = Path(given)
        if _is_name(given) or is_dcase(path) or path.suffix.lower() in TABLE_SUFFIXES:
            recordings += _open(given).recordings
        elif path.is_dir():
            if not (files := list(find_recordings(path))):
                raise InputError(f"{path} holds no recordings.")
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
        folder = contents.Contents(path)
        return next(corpus for layout in LAYOUTS if (corpus := layout(folder)))
    if not path.exists():
        raise InputError(f"{data} does not exist, and is not one of: {', '.join(NAMES)}.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{data} cannot be read. Save it as .xlsx or as CSV.")
    if path.suffix.lower() in {*SUFFIXES, ".zip"}:
        raise InputError(f"{data} is not a corpus. Give a folder per class, or a manifest.")
    rows = read_table(path)
    return read_tracks({path: rows}, path) if is_track(rows) else read_manifest(path, rows)


def _labelled(source: str | Path, subset: str | None, strict: bool) -> Corpus:
    corpus = only_labelled(_open(source), strict)
    if subset and is_dcase(root := Path(source).expanduser()):
        return with_training_subset(corpus, root, subset)
    return corpus


def with_pattern_groups(corpus: Corpus, pattern: str, strict: bool) -> Corpus:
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
