"""The default and its student on real sound."""

import pytest

import ascnet


@pytest.fixture(scope="module")
def default(real_data, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASCNET_WEIGHTS", str(real_data / "weights/mn04_as.pt"))
        yield ascnet.fit(real_data / "esc10.csv", fold="all", out=tmp_path_factory.mktemp("esc10"))


def test_the_default_is_accurate_and_calibrated(default):
    metrics = default.metrics
    assert (metrics["accuracy"] >= 0.985, metrics["calibration_error"] <= 0.03) == (True, True)


def test_a_brief_lesson_beats_chance_by_far_in_250_kb(default, cli, tmp_path):
    options = ["--fold", 1, "--epochs", 10, "--out", tmp_path / "run"]
    assert cli("distil", default.folder, *options).status == 0
    metrics = ascnet.Run(tmp_path / "run").metrics
    assert metrics["quantised"]["accuracy"] > 0.7
    assert metrics["outside_data"] == ["AudioSet"]
    cli("export", tmp_path / "run", "--quantise", "--out", tmp_path / "a.tflite")
    assert (tmp_path / "a.tflite").stat().st_size <= 250_000
