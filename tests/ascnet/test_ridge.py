import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneGroupOut, PredefinedSplit, cross_val_predict
from sklearn.utils.class_weight import compute_sample_weight

from ascnet import InputError
from ascnet.config.head import HeadSettings
from ascnet.training import least_squares, ridge
from ascnet.training.ridge import solve

BLOCKS = {"embedding": slice(0, 12), "statistics": slice(12, 32)}
FIXED = HeadSettings(penalty=2, embedding=3, statistics=1)


def corpus(groups=30, seed=0, telling="embedding", strength=1.0, classes=3):
    """Groups of 1 to 6 rows. One block tells the classes, which are unequal; both tell groups."""
    random = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), random.integers(1, 7, groups))
    labels = np.maximum(group % (classes + 1) - 1, 0)
    rows = random.normal(size=(len(group), 32)) + random.normal(size=(groups, 32))[group]
    centres = np.random.default_rng(99).normal(size=(classes, 32))
    rows[:, BLOCKS[telling]] += strength * centres[labels, BLOCKS[telling]]
    return (rows * np.linspace(1, 5, 32) + 40).astype("f"), labels, group


def logits(head, rows):
    return rows @ head.kernel + head.bias


@pytest.fixture
def many_rows(monkeypatch):
    monkeypatch.setattr(ridge, "DUAL_ROWS", 60)
    monkeypatch.setattr(ridge, "SAMPLE_ROWS", 50)
    monkeypatch.setattr(least_squares, "BATCH_ROWS", 16)


def assert_matches_scikit_learn(head, rows, labels, splits):
    weights, targets = compute_sample_weight("balanced", labels), np.eye(3)[labels]
    variance, scaled = np.diag(np.cov(rows.T, aweights=weights, ddof=0)), rows.astype(float)
    for block, share in zip(BLOCKS.values(), (0.75, 0.25)):
        own = variance[block]
        scaled[:, block] *= np.sqrt(share / len(own) / (own + 0.01 * own.mean()))
    expected = Ridge(2).fit(scaled, targets, weights).predict(scaled)
    np.testing.assert_allclose(logits(head, rows) * head.temperature, expected, atol=1e-4)
    held_out = cross_val_predict(
        Ridge(2), scaled, targets, cv=splits, params={"sample_weight": weights}
    )
    np.testing.assert_allclose(head.held_out_logits * head.temperature, held_out, atol=1e-4)


def test_few_rows_match_scikit_learn():
    rows, labels, groups = corpus()
    head = solve(rows.__getitem__, labels, [f"place {n}" for n in groups], BLOCKS, FIXED)
    assert_matches_scikit_learn(head, rows, labels, LeaveOneGroupOut().split(rows, groups=groups))


def test_many_rows_match_scikit_learn_and_are_never_read_at_once(many_rows):
    (rows, labels, groups), sizes = corpus(), []
    head = solve(lambda at: sizes.append(len(at)) or rows[at], labels, groups, BLOCKS, FIXED)
    folds = least_squares.inner_folds(labels, groups)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert_matches_scikit_learn(head, rows, labels, PredefinedSplit(folds))
    assert max(sizes) <= 50 < len(rows)


@pytest.mark.parametrize("groups", [300, 900])  # few rows, and many
@pytest.mark.parametrize("telling", BLOCKS)
def test_it_leans_on_the_block_that_tells_and_is_calibrated(telling, groups):
    rows, labels, group = corpus(groups, telling=telling, strength=0.5)
    head = solve(rows.__getitem__, labels, group, BLOCKS)
    assert max(head.block_weights, key=head.block_weights.get) == telling
    rows, labels, _ = corpus(3000, seed=1, telling=telling, strength=0.5)
    probabilities = softmax(logits(head, rows), axis=1)
    confidence = np.average(probabilities.max(1), weights=compute_sample_weight("balanced", labels))
    assert confidence == pytest.approx(
        balanced_accuracy_score(labels, probabilities.argmax(1)), abs=0.05
    )


def test_labels_that_only_groups_tell_give_no_confidence():
    rows, labels, groups = corpus(100, strength=0)
    head = solve(rows.__getitem__, labels, groups, BLOCKS)
    assert softmax(logits(head, rows), axis=1).max(1).mean() < 0.45


def test_copies_are_learned_from_but_not_judged():
    rows, labels, groups = corpus(strength=3)
    both, is_copy = np.r_[rows, rows[:, ::-1]], np.arange(2 * len(rows)) >= len(rows)
    head = solve(both.__getitem__, [*labels] * 2, [*groups] * 2, BLOCKS, FIXED, is_copy=is_copy)
    assert (head.judged == ~is_copy).all()
    without = solve(rows.__getitem__, labels, groups, BLOCKS, FIXED)
    right = [(logits(one, both[is_copy]).argmax(1) == labels).mean() for one in (head, without)]
    assert right[0] > right[1] + 0.1


@given(st.integers(2, 5), st.integers(1, 3), st.sampled_from(["own", "class", "one"]))
def test_the_smallest_corpora_are_learned(classes, each, grouping):
    labels = np.arange(classes).repeat(each)
    rows = np.random.default_rng(classes).normal(size=(len(labels), 32)) + 9 * np.eye(32)[labels]
    rows[:, 12:] = 5  # a block that never varies
    groups = {"own": np.arange(len(labels)), "class": labels, "one": 0 * labels}[grouping]
    head = solve(rows.__getitem__, labels, groups, BLOCKS, classes=6)
    assert head.judged.tolist() == [grouping == "own" and each > 1] * len(labels)
    assert np.isfinite(head.held_out_logits).all()
    assert (logits(head, rows).argmax(1) == labels).all()


def test_many_rows_of_one_group_are_learned(many_rows):
    rows, labels, _ = corpus(strength=3)
    head = solve(rows.__getitem__, labels, 0 * labels, BLOCKS)
    assert (logits(head, rows).argmax(1) == labels).all()


def test_a_block_without_weight_is_left_out_but_not_all_of_them():
    rows, labels, groups = corpus(telling="statistics")
    head = solve(rows.__getitem__, labels, groups, BLOCKS, HeadSettings(statistics=0))
    assert head.kernel[:12].all() and not head.kernel[12:].any()
    with pytest.raises(InputError, match="weight above 0"):
        solve(rows.__getitem__, labels, groups, BLOCKS, HeadSettings(statistics=0, embedding=0))
