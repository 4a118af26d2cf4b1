from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ascnet.pipelines.corpora.corpus import Corpus, Recording
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.corpora.splits import grouped_folds, link, split_fold, with_folds


def corpus_of(pairs):
    return Corpus(
        "c", tuple(Recording(Path(), "", str(label), f"g{group}") for label, group in pairs)
    )


def split_of(corpus, fold, inner_folds=0):
    return split_fold(corpus, fold, 0.15, inner_folds, seed=0)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 14)), min_size=2, max_size=60),
    st.sampled_from([0, 3]),
)
def test_no_group_is_on_two_sides_and_every_class_trains(pairs, inner_folds):
    corpus = with_folds(corpus_of(pairs), 5, 0)
    labels, groups = np.array(corpus.column("label")), np.array(corpus.column("group"))
    tested = []
    for fold in corpus.folds:
        split = split_of(corpus, fold, inner_folds)
        tested += split.test.tolist()
        for part in split.parts:
            sides = [part.train, part.validation, split.test]
            assert sorted(np.concatenate(sides)) == list(range(len(pairs)))
            assert sum(len(set(groups[side])) for side in sides) == len(set(groups))
            assert set(labels[part.train]) == set(labels)
    assert len(tested) == len(set(tested))
    assert tested or corpus.folds == (1,)


def test_folds_are_stratified():
    labels = [label for label in "abc" for _ in range(40)]
    parts = grouped_folds(labels, np.arange(120) // 2, 5, 0)
    assert set(Counter(zip(labels, parts)).values()) == {8}


def test_links_are_transitive():
    assert link(["a", "a", "b", "c", ""], ["x", "y", "y", "z", ""]).tolist() == [0, 0, 0, 3, 4]


def test_a_group_listed_on_both_sides_does_not_train():
    listed = [("g", "train"), ("g", "test"), ("h", "train")]
    corpus = Corpus(
        "c", tuple(Recording(Path(), "", "a", g, sides={1: side}) for g, side in listed), (1,)
    )
    split = split_of(corpus, 1)
    assert (split.development.tolist(), split.test.tolist(), split.withheld.tolist()) == (
        [2],
        [1],
        [0],
    )


def test_one_group_a_class_only_trains():
    corpus = with_folds(corpus_of([(0, 0), (0, 0), (1, 1)]), 5, 0)
    assert [recording.sides for recording in corpus.recordings] == [{1: "train"}] * 3


def test_the_official_tau_2019_lists(real_data):
    corpus = open_labelled(real_data / "tau2019-lists")
    split, groups = split_of(corpus, 1), np.array(corpus.column("group"))
    assert (len(corpus.recordings), len(split.development), len(split.test)) == (14_400, 9185, 4185)
    sides = [
        set(groups[side]) for side in (split.parts[0].train, split.parts[0].validation, split.test)
    ]
    assert sum(map(len, sides)) == len(set().union(*sides))
    assert len(split.parts[0].validation) == pytest.approx(0.15 * 9185, rel=0.1)
    assert len(set(corpus.column("city"))) == 10
    assert len(set(open_labelled(real_data / "tau2020-mobile-lists").column("device"))) == 9
