from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from ascnet.inference.card import Card
from ascnet.inference.decisions import Decider
from ascnet.inference.predictor import Prediction
from ascnet.inference.timeline import FLOOR, likeliest_path, segments
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.scoring import metrics
from ascnet.scoring.evaluation import Evaluation
from ascnet.scoring.scores import Scores


@given(st.integers(0, 999))
def test_accuracy_and_log_loss_against_scikit_learn(seed):
    random = np.random.default_rng(seed)
    scores, truth = random.dirichlet(np.ones(4), 40), np.r_[:4, random.integers(3, size=36)]
    assert metrics.accuracy(scores, truth) == pytest.approx(
        reference.balanced_accuracy_score(truth, scores.argmax(1))
    )
    assert metrics.log_loss(scores, truth) == pytest.approx(reference.log_loss(truth, scores))


def test_calibration_error_uses_bins_of_equal_count():
    confidence = np.repeat([0.6, 0.9], 10)
    truth = np.r_[np.tile([0, 1], 5), np.zeros(10, int)]
    assert metrics.calibration_error(np.c_[confidence, 1 - confidence], truth) == pytest.approx(0.1)


def test_the_interval_counts_groups_not_clips():
    correct, truth = np.repeat(np.arange(100) % 2, 20), np.zeros(2000, int)
    for groups, count in ((np.arange(2000), 2000), (np.arange(2000) // 20, 100)):
        half_width = 1.96 * 0.5 / np.sqrt(count)
        assert metrics.interval(correct, truth, groups) == pytest.approx(
            [0.5 - half_width, 0.5 + half_width], abs=0.012
        )


def test_a_class_the_model_lacks_is_an_error_without_a_log_loss():
    rows = [Recording(None, "", label, label) for label in "ab"]
    summary = Evaluation.pooled([(rows, ["a", "c"], np.array([[0.8, 0.2], [0.9, 0.1]]))]).summary()
    assert (summary["accuracy"], summary["log_loss"]) == pytest.approx((0.5, -np.log(0.8)))
    assert summary["unknown_classes"] == ["b"]


def test_scores_align_by_name_not_by_position():
    names = np.array(["y", "x", "x"])
    scores = Scores(
        names, names, np.array([0, 0, 1]), np.array(["b", "a"]), np.arange(6).reshape(3, 2)
    )
    selected, owners = scores.select(["x", "y"], ["a", "b"])
    assert (selected.tolist(), owners.tolist()) == ([[3, 2], [5, 4], [1, 0]], [0, 0, 1])


@given(st.integers(0, 999), st.floats(0, 4))
def test_the_timeline_is_the_likeliest_path_and_covers_the_recording(seed, smoothing):
    scores = np.random.default_rng(seed).dirichlet(np.full(3, 0.3), 5)

    def merit(path):
        return np.log(scores[range(5), path] + FLOOR).sum() - smoothing * np.count_nonzero(
            np.diff(path)
        )

    assert merit(likeliest_path(scores, smoothing)) == pytest.approx(
        max(map(merit, np.ndindex(*[3] * 5)))
    )
    prediction = Prediction(SimpleNamespace(seconds=10.3), {"probabilities": scores}, [])
    decider = Decider(Card(list("abc"), 8000, 16_000, 1), always_answer=True)
    found = segments(prediction, decider, 2, smoothing)
    assert [one.start for one in found] + [10.3] == [0] + [one.end for one in found]


def test_a_perfect_score_on_few_groups_is_not_certain():
    rows = [Recording(None, "", "a", str(group)) for group in range(4)]
    outcome = Evaluation.pooled([(rows, ["a", "b"], np.tile([0.9, 0.1], (4, 1)))])
    assert outcome.interval() == pytest.approx(list(stats.binomtest(4, 4).proportion_ci()))
