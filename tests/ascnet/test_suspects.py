"""Suspects, advice and the other findings of a report."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

import ascnet
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.report.advice import advise
from ascnet.report.embeddings import probe
from ascnet.scoring.evaluation import Evaluation
from ascnet.scoring.suspects import find_suspects
from tests.checkpoints import write_checkpoint

LABELS = ["a", "b", "c"]


def rows_of(labels, groups=None):
    groups = groups or range(len(labels))
    return [
        Recording(Path(), str(n), *map(str, pair)) for n, pair in enumerate(zip(labels, groups))
    ]


def answered(labels, answers, groups=None):
    probabilities = np.eye(3)[[LABELS.index(answer) for answer in answers]]
    return Evaluation.pooled([(rows_of(labels, groups), LABELS, probabilities)])


def test_suspects_are_ranked_by_all_their_held_out_scores():
    rows = rows_of("aabbc")
    validation = [[0.4, 0.6, 0], [0.3, 0.7, 0], [0.1, 0.1, 0.8], [1, 0, 0]]
    held_out = [
        Evaluation.pooled([([*rows[:3], rows[4]], LABELS, np.array(validation))]),
        Evaluation.pooled([([rows[0]], ["a", "b"], np.array([[0.9, 0.1]]))]),
        Evaluation.pooled([([rows[3]], ["a", "c"], np.array([[0.9, 0.1]]))]),  # it lacks b
    ]
    found = find_suspects(held_out, rows)  # c has one group, so nothing can vouch for it
    assert [(one.row.name, one.predicted) for one in found] == [("2", "c"), ("1", "b")]
    assert [one.label_probability for one in found] == pytest.approx([0.1, 0.3])


def test_precision_and_f1_are_scikit_learns():
    truth, answers = (np.random.default_rng(n).choice(LABELS[: 3 - n], 60) for n in (0, 1))
    summary = answered(truth, answers).summary()
    precision, _, f1, _ = precision_recall_fscore_support(truth, answers, zero_division=np.nan)
    parts = summary["by_class"].values()
    assert [part["precision"] for part in parts] == pytest.approx([*precision[:2], None])
    assert [*(part["f1"] for part in parts), summary["f1"]] == pytest.approx([*f1, f1.mean()])


@pytest.mark.parametrize(
    ("answers", "groups", "actions"),
    [
        ("aaaaaabbbbbbcccccc", None, []),
        ("aaaabbbbbbaacccccc", None, ["Tell a from b."]),
        ("bbcaaabbbbbbcccccc", "xxx123456789ABCDEF", ["Record a in more", "Listen to the group x"]),
    ],
)
def test_advice_names_what_the_data_shows(answers, groups, actions):
    evaluation = answered("aaaaaabbbbbbcccccc", answers, groups)
    found = advise(evaluation, evaluation.rows)
    assert len(found) == len(actions)
    assert all(one.action.startswith(action) for one, action in zip(found, actions))


@pytest.mark.parametrize(("noise", "is_rising"), [(0.1, False), (5, True)])
def test_the_learning_curve_rises_only_where_more_data_helps(noise, is_rising):
    random, truth = np.random.default_rng(0), np.arange(300) % 10
    values = random.normal(size=(10, 400))[truth] + random.normal(0, noise, (300, 400))
    curve = probe(values, truth.astype(str).tolist(), [f"g{n}" for n in range(300)])
    assert bool(advise(answered("ab", "ab"), curve=curve)) == is_rising


def test_the_learning_curve_holds_groups_out():
    values = np.random.default_rng(0).normal(size=(40, 50)).repeat(5, axis=0)
    labels = ["ab"[n // 5 % 2] for n in range(200)]
    curve = probe(values, labels, [f"g{n // 5}" for n in range(200)])
    assert max(curve["accuracies"]) < 0.8


@pytest.mark.draws_map
def test_a_run_keeps_its_excerpts_tidy_and_fuses_without_audio(
    own_manifest, cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("ASCNET_WEIGHTS", str(write_checkpoint(tmp_path / "random.pt")))
    own_manifest.write_text(own_manifest.read_text().replace("low0/0.wav,low", "low0/0.wav,high"))
    run = ascnet.fit(own_manifest, out=tmp_path / "run")
    (old := run.folder / f"report.excerpts/{'0' * 16}.flac").touch()
    (mine := old.with_name("mine.flac")).touch()
    ascnet.fit(own_manifest, out=run.folder, overwrite=True)
    assert (old.exists(), mine.exists(), len(list(old.parent.glob("*.png")))) == (False, True, 1)

    shutil.rmtree(own_manifest.parent)
    assert cli("fuse", run.folder, "--out", fused := tmp_path / "fused").status == 0
    assert "audio/low/low0/0.wav,high,low," in (fused / "suspects.csv").read_text()
    assert "audio/low/low0/0.wav" in (fused / "report.html").read_text()
    (run.folder / "suspects.csv").unlink()  # as in a run from before there was one
    shutil.rmtree(old.parent)
    assert ascnet.Run(run.folder).is_finished
