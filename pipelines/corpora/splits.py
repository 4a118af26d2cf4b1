"""Grouped, stratified splits. Indices count a corpus's recordings."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ascnet.pipelines.corpora.corpus import Corpus, Side, sides_by_fold


@dataclass(frozen=True)
class Part:
    """Recordings that a network trains on, and those held out from it."""

    train: np.ndarray
    validation: np.ndarray


@dataclass(frozen=True)
class Split:
    """One fold. With several parts, each development recording is held out by one of them."""

    parts: tuple[Part, ...]
    test: np.ndarray
    withheld: np.ndarray  # listed for training, but in the group of a held-out recording

    @property
    def validation(self) -> np.ndarray:
        return np.concatenate([part.validation for part in self.parts])

    @property
    def development(self) -> np.ndarray:
        return np.union1d(self.parts[0].train, self.parts[0].validation)

    def without(self, removed: Sequence[int]) -> Split:
        """The split once these recordings, in ascending order, have left the corpus."""

        def renumbered(indices: np.ndarray) -> np.ndarray:
            kept = indices[~np.isin(indices, removed)]
            return kept - np.searchsorted(removed, kept)

        parts = tuple(Part(renumbered(p.train), renumbered(p.validation)) for p in self.parts)
        return Split(parts, renumbered(self.test), renumbered(self.withheld))


def link(*keys: Sequence[Hashable]) -> np.ndarray:
    """Connected components: recordings are linked if they share a non-empty value of any key.

    Each key has a value per recording. Returns, for each, the lowest index in its component.
    """
    pairs = []
    for key in keys:
        first: dict[Hashable, int] = {}
        pairs += [
            (first.setdefault(value, index), index) for index, value in enumerate(key) if value
        ]
    return link_pairs(len(keys[0]), pairs)


def link_pairs(count: int, pairs: Iterable[tuple[int, int]]) -> np.ndarray:
    """For each of `count` indices, the lowest one that the pairs connect it to."""
    parent = list(range(count))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for pair in pairs:
        low, high = sorted(map(root, pair))
        parent[high] = low
    return np.array([root(index) for index in range(count)], int)


def merge_groups(corpus: Corpus, *keys: Sequence[Hashable]) -> Corpus:
    """The corpus with groups made one wherever they share a non-empty value of any key."""
    names = [recording.group or recording.name for recording in corpus.recordings]
    recordings = (
        replace(recording, group=names[first])
        for recording, first in zip(corpus.recordings, link(names, *keys))
    )
    return replace(corpus, recordings=tuple(recordings))


def with_folds(corpus: Corpus, folds: int, seed: int) -> Corpus:
    """The corpus with its own folds, or else with new ones: one with no tests, if none can be."""
    if corpus.folds:
        return corpus
    parts = grouped_folds(corpus.column("label"), link(corpus.column("group")), folds, seed)
    return in_folds(corpus, (parts + 1).tolist())


def in_folds(corpus: Corpus, tested_in: Sequence[int]) -> Corpus:
    """The corpus with each recording tested in this fold, counted from 1, or in none for 0."""
    sides = sides_by_fold(range(1, max(*tested_in, 1) + 1))
    always_trains: dict[int, Side] = dict.fromkeys(sides, "train")
    recordings = (
        replace(recording, sides=sides.get(fold, always_trains))
        for recording, fold in zip(corpus.recordings, tested_in)
    )
    return replace(corpus, recordings=tuple(recordings), folds=tuple(sides))


def split_fold(corpus: Corpus, fold: int, fraction: float, inner_folds: int, seed: int) -> Split:
    """Split for one fold. Where the corpus puts one group on two sides, the held-out side wins.

    Unless the corpus has its own validation recordings, they are `fraction` of the training side,
    or each of `inner_folds` parts of it in turn.
    """
    groups = link(corpus.column("group"))
    test, validation, train = (corpus.side(fold, side) for side in ("test", "validation", "train"))
    listed = np.union1d(train, validation)
    validation = validation[~np.isin(groups[validation], groups[test])]
    train = train[~np.isin(groups[train], groups[np.union1d(test, validation)])]
    withheld = np.setdiff1d(listed, np.union1d(train, validation))
    if len(validation) or not len(train):
        return Split((Part(train, validation),), test, withheld)
    labels = np.array(corpus.column("label"))[train].tolist()
    if inner_folds:
        parts = grouped_folds(labels, groups[train], inner_folds, seed)
        masks = [parts == part for part in range(max(parts.max() + 1, 1))]
    else:
        masks = [hold_out(labels, groups[train], fraction, seed)]
    return Split(tuple(Part(train[~mask], train[mask]) for mask in masks), test, withheld)


def grouped_folds(labels: Sequence[str], groups: np.ndarray, parts: int, seed: int) -> np.ndarray:
    """A part for each recording, with groups whole and each class spread evenly.

    No part holds all of a class, so leaving one out never loses it. Groups that this leaves no
    place for get -1: they always train.
    """
    totals = Counter(labels)
    held: list[Counter[str]] = [Counter() for _ in range(parts)]
    part_of = {}
    by_size = sorted(_shuffled(labels, groups, seed).items(), key=lambda item: -item[1].total())
    sizes = [0] * parts
    for group, counts in by_size:
        room = [
            (sum(held[part][c] * n / totals[c] ** 2 for c, n in counts.items()), sizes[part], part)
            for part in range(parts)
            if all(held[part][c] + n < totals[c] for c, n in counts.items())
        ]
        part = part_of[group] = min(room)[2] if room else -1
        if room:
            held[part].update(counts)
            sizes[part] += counts.total()
    return np.array([part_of[group] for group in groups.tolist()], int)


def hold_out(labels: Sequence[str], groups: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """A mask of whole groups with about `fraction` of each class, and never all of one."""
    totals = Counter(labels)
    held: Counter[str] = Counter()
    chosen = []
    for group, counts in _shuffled(labels, groups, seed).items():
        leaves_some = all(held[c] + n < totals[c] for c, n in counts.items())
        surplus = sum((held[c] + n / 2) / totals[c] - fraction for c, n in counts.items())
        is_first = any(not held[c] and n <= totals[c] / 2 for c, n in counts.items())
        if leaves_some and (surplus < 0 or is_first):
            chosen.append(group)
            held.update(counts)
    return np.isin(groups, chosen)


def _shuffled(labels: Sequence[str], groups: np.ndarray, seed: int) -> dict[int, Counter[str]]:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for label, group in zip(labels, groups.tolist()):
        counts[group][label] += 1
    order = np.random.default_rng(seed).permutation(sorted(counts))
    return {group: counts[group] for group in order.tolist()}
