"""Runs and jobs that release 0.1.1 began go on under the same command. The archive never changes.

Their corpus has neither groups nor folds, so today's rules would split it differently.
"""

import csv
import json
import zipfile
from pathlib import Path

import pytest

import ascnet


@pytest.fixture
def stored(own_manifest, tmp_path, monkeypatch):
    rows = (",".join(line.split(",")[:2]) for line in own_manifest.read_text().splitlines())
    own_manifest.write_text("\n".join(rows))
    with zipfile.ZipFile(Path(__file__).with_name("format1-work.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "commands.json").read_text())


def read_csv(path):
    with open(path) as file:
        return list(csv.DictReader(file))


def test_a_finished_run_is_found_in_its_default_folder(stored, cli):
    (folder,) = Path("runs").iterdir()
    result = cli(*stored["finished"])
    assert (result.status, f"{folder} is already finished" in result.err) == (0, True)
    assert "different work" in cli(*stored["finished"], "--seed", 1, "--out", folder).err


def test_a_finished_run_can_teach(stored, cli, monkeypatch):
    monkeypatch.setattr("ascnet.report.results.is_calibrated", lambda systems: False)  # to be quick
    (folder,) = Path("runs").iterdir()
    settings = {"split.inner_folds": 0, "network.filters": 4, "features.bands": 16}
    result = cli("distil", folder, "--out", "student", "--epochs", 1, settings=settings)
    assert result.status == 0, result.err
    teacher, student = (ascnet.Run(Path(one)).data for one in (folder, "student"))
    assert student.folds[1].test == teacher.folds[1].test


def test_a_half_finished_run_ends_as_it_would_have(stored, cli):
    result = cli(*stored["unfinished"])
    assert (result.status, "going on after epoch" in result.err) == (0, True), result.err
    assert "round 1" not in result.err  # the GAN's round is found, and not trained again
    for found, expected in zip(
        read_csv("run/predictions.csv"), read_csv("expected.csv"), strict=True
    ):
        assert found["filename"] == expected["filename"]
        assert float(found["low"]) == pytest.approx(float(expected["low"]), abs=0.02)
    assert ascnet.Run(Path("run")).is_finished


def test_a_half_finished_job_keeps_its_trials_and_its_split(stored, cli):
    result = cli(*stored["job"])
    assert result.status == 0, result.err
    found, expected = (
        {row["trial"]: float(row["log_loss"]) for row in read_csv(name)}
        for name in ("job/trials.csv", "expected-trials.csv")
    )
    assert found == pytest.approx(expected, abs=0.02)


def test_a_run_with_the_adversarys_old_weight_goes_on(manifest, cli, tmp_path, monkeypatch):
    def stop(experiment):
        raise ascnet.InputError(
            f"weight {experiment.plans[system].member.network.adversary_weight}"
        )

    monkeypatch.setattr("ascnet.training.members.extract_features", stop)
    system = "logmel-mono-none-city_adversary"
    train = ["train", "--data", manifest, "--system", system, "--out"]
    assert "weight 0.3" in cli(*train, tmp_path / "new").err
    cli(*train, tmp_path / "old", settings={"network.adversary_weight": 0.1})
    record = json.loads((tmp_path / "old/run.json").read_text())
    del record["request"]
    (tmp_path / "old/run.json").write_text(json.dumps(record))
    assert "weight 0.1" in cli(*train, tmp_path / "old").err
