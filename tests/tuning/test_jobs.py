"""`ascnet tune` from the command line."""

import csv
import socket
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special
from sklearn.metrics import log_loss

import ascnet
from ascnet.commands import tune
from ascnet.config.experiment import read_corpus, with_groups_and_folds
from ascnet.config.layering import nested
from ascnet.config.request import Request
from ascnet.scoring.fusion import HeldOut, fit_fusion
from ascnet.training import trials
from ascnet.training.chief import check_address
from tests.checkpoints import write_checkpoint

DCNN = "logmel-mono-none-dcnn"


@pytest.fixture
def job(manifest, cli, tmp_path):
    """Run a job over a space. Returns the command's result."""

    def run(space, *options, settings=None):
        (config := tmp_path / "job.toml").write_text(f"[tune.space]\n{space}\n")
        common = ["--data", manifest, "--system", DCNN, "--config", config]
        return cli("tune", *common, "--out", tmp_path / "job", *options, settings=settings)

    return run


def read_trials(folder):
    with (folder / "job" / "trials.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_job_ranks_resumes_and_hands_over_to_train(job, manifest, quick, tmp_path):
    space = "training.learning_rate = [0.02, 1e9]"
    poor, best = quick | {"training.learning_rate": 1e-5}, tmp_path / "job" / "best.toml"
    assert job(space, "--trials", 2, settings=poor).status == 0
    rows = read_trials(tmp_path)
    assert [row["training.learning_rate"] for row in rows] == ["0.02", "", "1000000000.0"]
    assert [bool(row["log_loss"]) for row in rows] == [True, True, False]
    assert job(space, "--trials", 2, settings=poor).status == 0
    assert read_trials(tmp_path) == rows
    assert "different work" in job(space, settings=quick).err
    assert ascnet.fit(manifest, config=best, out=tmp_path / "run").metrics["accuracy"] > 0.9
    with pytest.raises(ascnet.InputError, match="tuned on"):
        ascnet.fit(manifest, config=best, fold="all")


@pytest.mark.parametrize("budget", [1, 20])
def test_hyperbands_best_is_fully_trained_though_short_trials_score_better(
    budget, job, tmp_path, monkeypatch
):
    def scores(survey, request, *_):
        dropout = request.layers[-1].get("network", {}).get("dropout", 1)
        cost = dropout + (request.epoch_cap or 200)
        return {"cost": cost, "log_loss": cost, "accuracy": 0}

    monkeypatch.setattr(tune, "trial_process", ThreadPoolExecutor)
    monkeypatch.setattr(tune, "run_trial", scores)
    space = "network.dropout = { min = 0.0, max = 0.5 }"
    result = job(space, "--search", "hyperband", "--trials", budget)
    assert result.status == 0, result.err
    rows = read_trials(tmp_path)
    dropout = min(float(row["network.dropout"] or 1) for row in rows)
    assert (len(rows), rows[0]["epochs"]) == (budget + 1, "200")
    best = tomllib.loads((tmp_path / "job" / "best.toml").read_text())["members"][DCNN]
    assert best["training"]["epochs"] == 200
    assert best["network"]["dropout"] == pytest.approx(dropout)


def test_inner_folds_are_scored_at_the_temperature_that_was_fitted_on_them(
    manifest, quick, tmp_path, monkeypatch
):
    monkeypatch.setattr(trials, "remove", lambda folder: None)
    request = Request([DCNN], [nested(quick | {"split.inner_folds": 2, "refit": True})])
    asked = request.run_settings()
    survey = with_groups_and_folds(read_corpus(manifest, asked), asked)
    found = trials.run_trial(survey, request, tmp_path, "1", "log_loss")

    run = ascnet.Run(tmp_path)
    scores, fold = run.scores(1, DCNN, "validation"), run.data.folds[1]
    label_of = {row.digest: row.label for row in run.data.rows}
    truth = np.searchsorted(fold.labels, [label_of[digest] for digest in scores.digests])
    clips, members = np.arange(len(truth)), scores.probabilities[None]
    groups = len({run.data.rows[index].group for index in fold.validation})
    held_out = HeldOut([DCNN], fold.labels, members, clips, truth, groups, trained_share=1)
    temperature = fit_fusion(held_out, run.settings.fusion).temperature
    calibrated = special.softmax(np.log(scores.probabilities) / temperature, axis=1)
    assert found["log_loss"] == pytest.approx(log_loss(truth, calibrated), rel=1e-2)


@pytest.mark.parametrize(("system", "search"), [("pretrained", "hyperband"), ("auto", "random")])
def test_a_solved_head_is_tuned_on_one_fold(system, search, manifest, cli, tmp_path, monkeypatch):
    """The folder has no folds, so `train` would test all that it makes."""
    monkeypatch.setenv("ASCNET_WEIGHTS", str(write_checkpoint(tmp_path / "weights.pt")))
    monkeypatch.setattr(tune, "trial_process", ThreadPoolExecutor)
    data, best = manifest.parent / "audio", tmp_path / "job" / "best.toml"
    command = ["tune", "--data", data, "--system", system, "--search", search, "--out", best.parent]
    for budget in (1, 4):
        result = cli(*command, "--trials", budget)
        assert result.status == 0, result.err
    tried = [row["head.penalty"] for row in read_trials(tmp_path) if row["log_loss"]]
    assert len(set(tried)) == 5  # none is spent on a promotion
    assert tomllib.loads(best.read_text())["fold"] == 1
    run = ascnet.fit(data, config=best, out=tmp_path / "run")
    assert (list(run.data.folds), run.metrics["accuracy"] > 0.9) == ([1], True)


def test_a_chief_whose_port_is_taken_says_so(job, tmp_path, monkeypatch):
    monkeypatch.setenv("KERASTUNER_ORACLE_IP", "127.0.0.1")
    assert "needs KERASTUNER_ORACLE_PORT and KERASTUNER_TUNER_ID" in job("").err
    monkeypatch.setenv("KERASTUNER_TUNER_ID", "chief")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("KERASTUNER_ORACLE_PORT", str(taken.getsockname()[1]))
        result = job("")
    assert (result.status, "cannot listen on 127.0.0.1" in result.err) == (2, True)
    assert not (tmp_path / "job").exists()


@pytest.mark.parametrize(("host", "warned"), [("localhost", True), ("127.0.0.1", False)])
def test_a_chief_warns_of_a_name_that_means_loopback(host, warned, monkeypatch, capsys):
    for name, value in {"ORACLE_IP": host, "ORACLE_PORT": "0", "TUNER_ID": "chief"}.items():
        monkeypatch.setenv(f"KERASTUNER_{name}", value)
    check_address()
    assert ("Give an IP address" in capsys.readouterr().err) == warned
