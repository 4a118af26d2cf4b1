"""Which recordings must stay on one side of every split."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ascnet.pipelines.corpora.copies import find_copies
from ascnet.pipelines.corpora.corpus import Corpus
from ascnet.pipelines.corpora.names import find_groups
from ascnet.pipelines.corpora.splits import link, link_pairs, merge_groups
from ascnet.pipelines.corpora.survey import Survey

OVERRULE = "To overrule this, give groups, or set split.groups_from_names=false."


def with_groups(survey: Survey, from_names: bool, copies: Sequence[int] | None = None) -> Corpus:
    """The survey's corpus with a group for every recording, and notes on what was found.

    Groups are the given ones, or else those in the file names, or else the files. Groups that share
    a sound, or overlap in a file, become one. `copies` is `copy_sets(survey)`, if already known.
    """
    corpus, names = _with_named_groups(survey.corpus, from_names)
    copies = copy_sets(survey) if copies is None else copies
    merged = merge_groups(corpus, names, [str(n) for n in copies], _overlaps(survey))
    separate = link([r.group or r.name for r in corpus.recordings], names)
    if joined := len(set(separate)) - len(set(merged.column("group"))):
        merged = merged.noting(
            f"Joined {joined:,} of the groups to others, since they hold copies of one sound or "
            "overlap in one file."
        )
    return merged


def copy_sets(survey: Survey) -> list[int]:
    """For each recording, the index of the first that holds the same sound. Silence is no copy."""
    identical = ["" if content.is_flat else content.digest for content in survey.contents]
    alike = link_pairs(len(identical), find_copies(survey.fingerprints))
    return link(identical, [str(first) for first in alike]).tolist()


def _with_named_groups(corpus: Corpus, from_names: bool) -> tuple[Corpus, list[str]]:
    """Also a key per recording, which links it to the others whose names show the same group."""
    given = corpus.column("group")
    if all(given):
        return corpus, given
    names = [""] * len(given)
    if from_names:
        labels = [r.renamed_from or r.label for r in corpus.recordings]
        found = find_groups([r.name for r in corpus.recordings], labels)
        spans: dict[str, set[str]] = defaultdict(set)
        for name, group in zip(found.groups, given):
            spans[name] |= {group} - {""}
        # A name may link a recording to a given group, but never two given groups to each other.
        names = ["" if g and len(spans[n]) > 1 else n for n, g in zip(found.groups, given)]
        if any(name and not group for name, group in zip(names, given)):
            corpus = corpus.noting(f"{found.description} {OVERRULE}")
    mark = " (by name)" * corpus.grouped
    recordings = [
        replace(recording, group=name + mark) if name and not recording.group else recording
        for recording, name in zip(corpus.recordings, names)
    ]
    if alone := sum(not recording.group for recording in recordings):
        corpus = corpus.noting(
            f"{alone:,} of {len(given):,} recordings have no group, so each file is its own. If "
            "several come from one place or source, the score is too high: put them in a "
            "subfolder, or add a group column."
        )
    return replace(corpus, recordings=tuple(recordings)), names


def _overlaps(survey: Survey) -> list[str]:
    """A key per recording, shared by stretches of one file that overlap, directly or in a chain."""
    stretches = [
        (survey.file_hashes[r.path], r.start_s, math.inf if r.end_s is None else r.end_s, index)
        for index, r in enumerate(survey.corpus.recordings)
        if not survey.contents[index].is_flat
    ]
    keys, current, reach_s, key = [""] * len(survey.contents), "", 0.0, ""
    for file, start_s, end_s, index in sorted(stretches):
        if file != current or start_s >= reach_s - 1e-6:
            current, reach_s, key = file, end_s, str(index)
        keys[index], reach_s = key, max(reach_s, end_s)
    return keys
