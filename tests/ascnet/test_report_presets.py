"""The reports' presets, trained from the command to a model that predicts."""

import csv
from dataclasses import replace

import pytest
import soundfile

import ascnet
from ascnet.config.presets import I2R_SYSTEMS, PRESETS

TINY = {"network.dense_units": 16, "training.learning_rate": 0.003}
# Between them: both features, both shapes of GAN, both judges and the adversary.
IOA_MEMBERS = ["fbank-avediff-acgan-fcnn", "scalogram-avediff-acgan-city_adversary"]


def assert_the_model_gives_what_was_scored(run, manifest):
    with (run.folder / "predictions.csv").open() as file:
        row = next(csv.DictReader(file))
    found = run.model.predict(*soundfile.read(manifest.parent / row["filename"]))
    assert found == pytest.approx([float(row[label]) for label in run.model.labels], abs=0.02)


def test_ioa_d_with_two_of_its_members(manifest, cli, tmp_path, monkeypatch):
    whole = PRESETS["ioa-d"].settings(None, 1)
    cut = whole | {"members": {name: whole["members"][name] for name in IOA_MEMBERS}}
    monkeypatch.setitem(PRESETS, "ioa-d", replace(PRESETS["ioa-d"], settings=lambda *_: cut))
    settings = TINY | {"gan.rounds": 1, "gan.epochs": 1, "gan.judge_epochs": 1, "seeds": 1}
    fcnn = f"members.{IOA_MEMBERS[0]}"
    settings |= {f"{fcnn}.training.epochs": 1, f"{fcnn}.features.bands": 16, "clips.length_s": 0.4}
    options = ["--data", manifest, "--system", "ioa-d", "--epochs", 20, "--out", tmp_path]
    result = cli("train", *options, settings=settings)
    assert result.status == 0, result.err

    run = ascnet.Run(tmp_path)
    assert (run.settings.clips.sample_rate_hz, run.metrics["fusion"]) == (48_000, "average")
    assert len(list(run.gan_folder(1).glob("*/round1.json"))) == 2
    weights = run.metrics["fusions"]["average"]["by_fold"]["1"]["weights"]
    assert weights == dict.fromkeys(IOA_MEMBERS, 0.5)
    assert run.metrics["systems"][IOA_MEMBERS[1]]["accuracy"] > 0.8
    assert_the_model_gives_what_was_scored(run, manifest)


def test_i2r(manifest, cli, tmp_path):
    settings = TINY | {"features.bands": 16, "training.batch_size": 4, "clips.length_s": 0.2}
    options = ["--data", manifest, "--system", "i2r", "--epochs", 8, "--out", tmp_path]
    result = cli("train", *options, settings=settings)
    assert result.status == 0, result.err

    run = ascnet.Run(tmp_path)
    assert (run.settings.clips.sample_rate_hz, run.metrics["fusion"]) == (44_100, "focal")
    assert list(run.metrics["systems"]) == list(I2R_SYSTEMS)
    focal, vote = (run.metrics["fusions"][method] for method in ("focal", "weighted"))
    for fusion in (focal, vote):
        assert list(fusion["by_fold"]["1"]["weights"]) == list(I2R_SYSTEMS[1:])
        assert fusion["accuracy"] > 0.8
    assert sum(vote["by_fold"]["1"]["weights"].values()) == pytest.approx(1)
    assert_the_model_gives_what_was_scored(run, manifest)
