"""Several corpora as one. Where two label the same audio, the later one wins."""

import bisect
import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ascnet.pipelines.corpora.corpus import Corpus, Recording, Side, one_spelling
from ascnet.pipelines.corpora.times import file_seconds
from ascnet.pipelines.support.errors import InputError

# What a later label leaves of a recording is dropped below this: it comes from rounded times.
SHORTEST_REST_S = 0.25
SAME_TIME_S = 0.001
# Marks clips that their own corpus puts on no side, so that joining does not make them train.
UNUSED: dict[int, Side] = {-1: "test"}


def join(corpora: Sequence[Corpus]) -> Corpus:
    """One corpus, with one spelling for each class and group, and one name for each file."""
    if len(corpora) == 1:
        return corpora[0]
    folds = _shared_folds(corpora)
    notes = [note for corpus in corpora for note in corpus.notes]
    files: dict[str, list[Recording]] = {}
    for corpus in _spelled_alike(corpora):
        later = defaultdict(list)
        for recording in corpus.recordings:
            later[os.path.realpath(recording.path)].append(recording)
        if shared := len(files.keys() & later.keys()):
            notes.append(f"{corpus.name} labels {shared:,} earlier files again; its labels win.")
        for file, rows in later.items():
            files[file] = _overlaid(files[file], rows) if file in files else rows
        if folds and not corpus.folds:
            notes.append(f"{corpus.name} has no folds or split, so its new recordings only train.")

    only_trains: dict[int, Side] = dict.fromkeys(folds, "train")
    recordings = [
        replace(r, name=name, path=rows[0].path, sides=r.sides or only_trains)
        for name, rows in zip(_distinct_names([rows[0] for rows in files.values()]), files.values())
        for r in rows
    ]
    return Corpus(
        name=" + ".join(corpus.name for corpus in corpora),
        recordings=tuple(replace(r, sides={}) if r.sides == UNUSED else r for r in recordings),
        folds=folds,
        grouped=any(corpus.grouped for corpus in corpora),
        licence="\n".join(dict.fromkeys(corpus.licence for corpus in corpora if corpus.licence)),
        synthetic=any(corpus.synthetic for corpus in corpora),
        skipped=tuple(complaint for corpus in corpora for complaint in corpus.skipped),
        notes=tuple(notes),
    )


def _distinct_names(files: Sequence[Recording]) -> list[str]:
    """The files' own names if they go together, or else their paths from the folder of them all.

    Groups are found in names, so a folder must not show in some of them and be missing in others.
    """
    names = [file.name for file in files]
    if len(set(names)) == len(names) and len(set(map(os.path.isabs, names))) == 1:
        return names
    paths = [Path(os.path.abspath(file.path)).as_posix() for file in files]
    root = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071 (drives may differ)
    return [path[root:] for path in paths]


def _shared_folds(corpora: Sequence[Corpus]) -> tuple[int, ...]:
    divided = [corpus for corpus in corpora if corpus.folds]
    for first, second in itertools.pairwise(divided):
        if first.folds != second.folds:
            raise InputError(
                f"{first.name} has {_division(first)}, but {second.name} has {_division(second)}. "
                "Give both the same folds, or take the fold or split column out of one."
            )
    return divided[0].folds if divided else ()


def _division(corpus: Corpus) -> str:
    return "one split" if len(corpus.folds) == 1 else f"folds {', '.join(map(str, corpus.folds))}"


def _spelled_alike(corpora: Sequence[Corpus]) -> Iterator[Corpus]:
    labels, groups = (
        iter(one_spelling([value for corpus in corpora for value in corpus.column(name)], name))
        for name in ("label", "group")
    )
    for corpus in corpora:
        unused = UNUSED if corpus.folds else {}
        recordings = tuple(
            replace(r, label=next(labels), group=next(groups), sides=r.sides or unused)
            for r in corpus.recordings
        )
        yield replace(corpus, recordings=recordings)


def _overlaid(earlier: list[Recording], later: list[Recording]) -> list[Recording]:
    """One file's later rows, and what they leave of its earlier rows."""
    covering: list[list[Recording]] = [[] for _ in earlier]
    order = sorted(range(len(earlier)), key=lambda index: earlier[index].start_s)
    starts = [earlier[index].start_s for index in order]
    reach = list(itertools.accumulate((_end(earlier[index]) for index in order), max))
    heirs = []
    for row in later:
        start, end = row.start_s + SAME_TIME_S, _end(row) - SAME_TIME_S
        near = order[bisect.bisect(reach, start) : bisect.bisect(starts, end)]
        replaced = [index for index in near if _end(earlier[index]) > start]
        heirs.append(_heir(row, [earlier[index] for index in replaced], earlier[0]))
        for index in replaced:
            covering[index].append(heirs[-1])
    return [rest for row, cover in zip(earlier, covering) for rest in _rests(row, cover)] + heirs


def _heir(row: Recording, replaced: list[Recording], same_file: Recording) -> Recording:
    """A later row, with the group, columns and sides that it does not give itself."""
    placed = [one for one in (*replaced, row) if one.sides]
    for first, second in itertools.pairwise(placed):
        if first.sides != second.sides:
            where = " and ".join(one.origin or str(one.path) for one in (first, second))
            raise InputError(f"{row.title} is in two folds or splits, in {where}.")
    parent = replaced[0] if replaced else same_file
    return replace(
        row,
        group=row.group or parent.group,
        columns={**parent.columns, **{key: value for key, value in row.columns.items() if value}},
        sides=placed[0].sides if placed else {},
    )


def _rests(row: Recording, cover: list[Recording]) -> Iterator[Recording]:
    """The stretches of `row` that no row of `cover` labels."""
    if not cover:
        yield row
        return
    row = replace(row, group=row.group or cover[0].group)
    start = row.start_s
    for one in sorted(cover, key=lambda one: one.start_s):
        if one.start_s - start >= SHORTEST_REST_S:
            yield replace(row, start_s=start, end_s=one.start_s)
        start = max(start, _end(one))
    needed_s = start + SHORTEST_REST_S
    if start < _end(row) and (row.end_s or file_seconds(row, doubt_below_s=needed_s)) >= needed_s:
        yield replace(row, start_s=start)


def _end(row: Recording) -> float:
    return math.inf if row.end_s is None else row.end_s
