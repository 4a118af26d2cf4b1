"""What released code stored must still open. The archives are never written again."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ascnet


def unpack(name, folder):
    with zipfile.ZipFile(Path(__file__).with_name(name)) as archive:
        archive.extractall(folder)


def test_a_run_and_its_exports_in_format_1(tone, cli, tmp_path):
    unpack("format1.zip", tmp_path)
    unpack("format1-saved-model.zip", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    rebuilding = cli("fuse", tmp_path / "run", "--fusion", "focal", "--out", tmp_path / "rebuilt")
    assert rebuilding.status == 0
    for name in ("run", "rebuilt", "model.tflite", "saved_model"):
        found = ascnet.load(tmp_path / name).predict(tone("low", 7) + tone("high", 8), 16_000)
        assert found == pytest.approx(expected, abs=1e-3)


def test_a_run_and_its_export_in_format_2(tone, cli, tmp_path):
    unpack("format2.zip", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    rebuilding = cli("fuse", tmp_path / "run", "--fusion", "average", "--out", tmp_path / "rebuilt")
    assert rebuilding.status == 0, rebuilding.err
    for name in ("run", "model.tflite"):
        found = ascnet.load(tmp_path / name).predict(tone("low", 7) + tone("high", 8), 16_000)
        assert found == pytest.approx(expected, abs=1e-3)
    for name in ("run", "rebuilt", "model.tflite"):
        model = ascnet.load(tmp_path / name)
        sounds = [
            tone("low", 99),
            0 * tone("low", 99),
            np.random.default_rng(0).normal(0, 0.3, 16_000),
        ]
        labels = [model.classify(sound, 16_000).label for sound in sounds]
        assert labels == ["low", "silence", "unknown"]


def test_a_tuning_job_in_format_1_keeps_its_trials(manifest, cli, tmp_path):
    unpack("format1-job.zip", tmp_path)
    job = tmp_path / "job"
    stored = {name: (job / name).read_text() for name in ("trials.csv", "best.toml")}
    for name in stored:
        (job / name).unlink()
    result = cli("tune", "--data", manifest, "--config", tmp_path / "job.toml", "--out", job)
    assert result.status == 0, result.err
    assert {name: (job / name).read_text() for name in stored} == stored


def test_a_newer_format_asks_for_an_upgrade(run, tmp_path):
    record = Path(shutil.copy(run.folder / "run.json", tmp_path))
    record.write_text(record.read_text().replace('"format_version": 2', '"format_version": 99'))
    with pytest.raises(ascnet.InputError, match="Upgrade"):
        _ = ascnet.Run(tmp_path).settings
