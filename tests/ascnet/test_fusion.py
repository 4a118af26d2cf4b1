import numpy as np
import pytest
from scipy import special

import ascnet
from ascnet.config.settings import FusionSettings
from ascnet.scoring.fusion import Fusion, HeldOut, fit_focal, fit_fusion, fit_vote
from ascnet.scoring.metrics import accuracy, log_loss


def calibrated_logits(rows=6000):
    random = np.random.default_rng(0)
    logits = random.normal(0, 1.5, (rows, 3))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(1)


def fitted(members, truth, **settings):
    scores = special.softmax(members, axis=-1).astype("f")
    held_out = HeldOut(
        list("xy")[: len(members)], list("abc"), scores, np.arange(len(truth)), truth, len(truth)
    )
    return fit_fusion(held_out, FusionSettings(**settings))


def test_fusions_against_their_formulas():
    scores = np.random.default_rng(0).dirichlet(np.ones(3), (2, 5)).astype("f")
    vote = Fusion("weighted", {"x": 0.25, "y": 0.75}, {}).apply(scores, list("abc"))
    np.testing.assert_allclose(vote, 0.25 * scores[0] + 0.75 * scores[1], atol=1e-6)
    focal = Fusion("focal", {"x": 2, "y": -1}, {"b": 0.5}).apply(scores, list("abc"))
    expected = special.softmax(2 * np.log(scores[0]) - np.log(scores[1]) + [0, 0.5, 0], axis=1)
    np.testing.assert_allclose(focal, expected, atol=1e-6)


def test_focal_undoes_a_scale_and_a_bias_and_ignores_noise():
    logits, truth = calibrated_logits()
    fusion = fitted([2 * logits + [1, 0, -1], logits[::-1]], truth, method="focal")
    assert fusion.weights == pytest.approx({"x": 0.5, "y": 0}, abs=0.03)
    assert fusion.offsets == pytest.approx({"a": -0.5, "b": 0, "c": 0.5}, abs=0.07)


def test_calibration_finds_the_temperature_and_best_finds_the_member():
    logits, truth = calibrated_logits()
    fusion = fitted([logits[::-1], 3 * logits], truth, method="best")
    assert fusion.weights == {"x": 0, "y": 1}
    assert fusion.temperature == pytest.approx(3, rel=0.05)


def test_a_few_right_answers_do_not_make_a_model_certain():
    logits = 2 * np.eye(3)
    fusion = fitted([logits], np.arange(3), method="focal")
    assert (
        fusion.apply(special.softmax([logits], axis=-1).astype("f"), list("abc")).numpy().max()
        < 0.95
    )


def test_a_class_without_held_out_clips_keeps_its_default():
    logits, truth = calibrated_logits(300)
    assert fitted([logits[truth < 2]], truth[truth < 2], method="focal").offsets["c"] == 0


def test_real_systems(real_data):
    file = np.load(real_data / "tau2022-scores.npz")
    scores, truth = file["probabilities"].astype("f"), file["truth"]
    weights, offsets = fit_focal(scores[:, ::2], truth[::2])
    np.testing.assert_allclose(weights, [0.158, 0.257, 0.127, 0.180, -0.036, 0.177], atol=1e-3)
    fused = (
        Fusion("focal", dict(enumerate(weights)), dict(enumerate(offsets)))
        .apply(scores[:, 1::2], range(10))
        .numpy()
    )
    assert (accuracy(fused, truth[1::2]), log_loss(fused, truth[1::2])) == pytest.approx(
        (0.4881, 1.3677), abs=2e-4
    )
    vote = fit_vote(scores[:, ::2], truth[::2], "log_loss")
    assert log_loss(np.tensordot(vote, scores[:, ::2], 1), truth[::2]) < 1.39466 + 0.0005


def test_an_ensemble_computes_each_feature_once(manifest, quick, tmp_path):
    systems = ["logmel-mono-none-dcnn", "delta-mono-none-dcnn", "mel40-mono-none-dcnn"]
    run = ascnet.fit(manifest, system=systems, seeds=2, epochs=1, out=tmp_path, settings=quick)
    kinds = [type(layer).__name__ for layer in run.model.keras_model.layers]
    assert (kinds.count("Functional"), kinds.count("FeatureMap")) == (6, 2)


def test_fuse_makes_one_model_of_finished_runs(run, manifest, quick, cli, tmp_path):
    def other(name, **settings):
        system = "mel40-mono-none-dcnn"
        return ascnet.fit(
            manifest, system=system, epochs=1, out=tmp_path / name, settings=quick | settings
        ).folder

    result = cli(
        "fuse", run.folder, other("alike"), "--fusion", "weighted", "--out", tmp_path / "fused"
    )
    fused = ascnet.Run(tmp_path / "fused")
    assert result.status == 0
    assert "Trial" not in result.out
    assert len(fused.metrics["systems"]) == 3
    assert sum(
        fused.metrics["fusions"]["weighted"]["by_fold"]["1"]["weights"].values()
    ) == pytest.approx(1)
    assert (
        f"log loss {fused.metrics['log_loss']:.3f}"
        in cli("evaluate", fused.folder, "--data", manifest, "--fold", 1).out
    )
    for name, value, message in [
        ("split.seed", 5, "held out by the other"),
        ("clips.length_s", 0.5, "clips.length_s"),
    ]:
        refused = cli("fuse", run.folder, other(name, **{name: value}), "--out", tmp_path / "no")
        assert (refused.status, message in refused.err) == (2, True)
