"""Which rows of a table can be learned from, and the faults that spreadsheets leave in them."""

import itertools
import re
from collections import Counter
from dataclasses import replace

from ascnet.pipelines.corpora.corpus import NO_CLASS, Corpus
from ascnet.pipelines.support.errors import InputError, first_few

FAILED_FORMULA = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!)")


def only_labelled(corpus: Corpus, strict: bool) -> Corpus:
    """The corpus without its rows of no class.

    An empty label is an error if `strict`, unless the whole test side is unlabelled.
    """
    if not any(corpus.column("label")):
        others = first_few(list(corpus.recordings[0].columns))
        advice = (
            f" If one of its columns ({others}) has the classes, call it label." if others else ""
        )
        raise InputError(
            f"{corpus.name} has no labels. A manifest needs a filename and a label column.{advice}"
        )
    _refuse_faulty_cells(corpus)
    _refuse_merged_groups(corpus)
    tested = [r for r in corpus.recordings if set(r.sides.values()) == {"test"}]
    if tested and not any(r.label for r in tested):
        rest = tuple(
            replace(r, sides={}) for r in corpus.recordings if "test" not in r.sides.values()
        )
        corpus = replace(corpus, recordings=rest, folds=())
        corpus = corpus.noting(f"Left out the test side, whose {len(tested):,} rows have no label.")
    if strict and (empty := [r.origin for r in corpus.recordings if not r.label]):
        raise InputError(
            f"The label is empty in {first_few(empty)}. Fill in each cell, merged ones too; "
            f"{NO_CLASS} leaves a row out."
        )
    kept = tuple(r for r in corpus.recordings if r.label not in ("", NO_CLASS))
    if not kept:
        raise InputError(f"No row of {corpus.name} has a class: all are unknown or silence.")
    if left_out := len(corpus.recordings) - len(kept):
        corpus = corpus.noting(
            f"Left out {left_out:,} rows of {corpus.name} that have no class: their label is "
            "empty, unknown or silence."
        )
    return replace(corpus, recordings=kept)


def _refuse_faulty_cells(corpus: Corpus) -> None:
    for one in corpus.recordings:
        for column, text in (("label", one.label), ("group", one.group)):
            if FAILED_FORMULA.fullmatch(text):
                raise InputError(f"{one.origin}: {column} {text!r} is a formula that failed.")
        # Under a singular header a comma is part of the name, as in "Chirp, tweet".
        is_plural = one.label in (one.columns.get("labels"), one.columns.get("tags"))
        if is_plural and re.search(r"[,;|]", one.label):
            raise InputError(
                f"{one.origin} has several labels, {one.label!r}. A recording has one class here: "
                "add a column called label that gives it."
            )


def _refuse_merged_groups(corpus: Corpus) -> None:
    """Merged cells are saved as one value and then empty cells, which would split the group."""
    rows = corpus.recordings
    if not rows[0].origin or not rows[0].group:
        return
    pairs = [(a.group, b.group) for a, b in itertools.pairwise(rows)]
    above_empty = [group for group, following in pairs if group and not following]
    counts = Counter(corpus.column("group"))
    is_never_repeated = not any(group and group == following for group, following in pairs)
    if len(above_empty) > 1 and (is_never_repeated or all(counts[g] == 1 for g in above_empty)):
        empty = [row.origin for row in rows if not row.group]
        raise InputError(
            f"The group is empty in {first_few(empty)}, as below merged cells. Unmerge them and "
            "give each row its group."
        )
