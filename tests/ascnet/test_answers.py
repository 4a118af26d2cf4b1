"""What the commands print is what happened."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import soundfile

import ascnet
from ascnet.report.summary import print_score

DCNN = "logmel-mono-none-dcnn"


def test_repeated_data_is_joined(run, manifest, quick, cli, tmp_path):
    header, *rows = manifest.read_text().replace("audio/", f"{manifest.parent}/audio/").splitlines()
    for name, own in (("a.csv", rows[:20]), ("b.csv", rows[20:])):
        (tmp_path / name).write_text("\n".join([header, *own]))
    both = ["--data", tmp_path / "a.csv", "--data", tmp_path / "b.csv"]
    assert "36 recordings" in cli("check", *both).out
    assert "on 12 test recordings" in cli("evaluate", run.folder, *both).out
    options = ["--system", DCNN, "--epochs", 1, "--out", tmp_path / "run"]
    said = cli("train", *both, *options, settings=quick)
    assert "low         12 recordings in 6 groups" in said.err
    assert ("Classes: high, low, middle." in said.out, "learning_rate" in said.err) == (True, False)
    assert (
        "learning_rate"
        in cli("train", *both, *options, "--overwrite", "--verbose", settings=quick).err
    )
    again = ascnet.fit(both[1::2], system=DCNN, epochs=1, out=tmp_path / "run", settings=quick)
    assert len(again.data.rows) == 36


def test_the_summary_gives_both_accuracies_when_they_differ(capsys):
    by_class = {"a": {"accuracy": 1.0, "recordings": 10}, "b": {"accuracy": 0.2, "recordings": 90}}
    metrics = {"accuracy": 0.6, "accuracy_interval": [0.5, 0.7], "log_loss": 1, "recordings": 100}
    print_score(metrics | {"by_class": by_class, "synthetic": False, "unknown_classes": []})
    said = capsys.readouterr().out
    assert ("Mean class accuracy 60.0%" in said, "28 of 100 right (28.0%)" in said) == (True, True)


def test_min_confidence_acts_on_a_timelines_clips(run, tone, cli, tmp_path):
    mixed = [tone("low", seed) + tone("middle", seed + 4) for seed in range(4)]
    clips = [tone("low", 10), tone("low", 11), *mixed, tone("low", 12), tone("low", 13)]
    confidence = [run.model.predict(clip, 16_000).max() for clip in clips]
    sure, unsure = min(confidence[:2] + confidence[6:]), max(confidence[2:6])
    assert sure > unsure
    soundfile.write(tmp_path / "a.wav", np.concatenate(clips), 16_000, "FLOAT")
    options = [
        "--timeline",
        "--always-answer",
        "--format",
        "json",
        "--min-confidence",
        (sure + unsure) / 2,
    ]
    found = json.loads(cli("predict", run.folder, tmp_path / "a.wav", *options).out)
    assert [(one["end"], one["label"]) for one in found] == [(2, "low"), (6, "unknown"), (8, "low")]


def test_challenge_files_keep_names_as_they_are(run, manifest, cli, tmp_path):
    shutil.copy(manifest.parent / "audio/low/low0/0.wav", tmp_path / "-0DL.wav")
    for form, start in (
        ("kaggle", "-0DL,"),
        ("dcase2019", "-0DL.wav\t"),
        ("dcase2020", "-0DL.wav\t"),
    ):
        assert (
            cli("predict", run.folder, tmp_path, "--format", form)
            .out.splitlines()[-1]
            .startswith(start)
        )


def test_classes_named_as_our_columns_repeat_no_header(own_manifest, quick, cli, tmp_path):
    text = own_manifest.read_text().replace(",low,", ",Label,").replace(",high,", ",filename,")
    own_manifest.write_text(text.replace(",middle,", ",unknown,"))
    run = ascnet.fit(own_manifest, system=DCNN, epochs=1, out=tmp_path / "run", settings=quick)
    said = cli("predict", run.folder, own_manifest, "--min-confidence", 1).out
    assert said.startswith("filename,label,p(Label),p(filename),unknown\n")
    assert {row["label"] for row in csv.DictReader(io.StringIO(said))} == {"[unknown]"}
    assert (run.folder / "predictions.csv").read_text().startswith("filename,truth,label,p(Label),")


@pytest.mark.parametrize("kind", [np.int16, np.int32, np.int64])
def test_integer_samples_are_heard_as_the_floats_they_were(kind, run, tone):
    waveform = tone("low", 1) + tone("middle", 2)
    found = run.model.predict((waveform * 2**15).round().astype(kind), 16_000)
    assert found == pytest.approx(run.model.predict(waveform, 16_000), abs=1e-3)


def test_a_float_file_above_full_scale_is_not_clipped(own_manifest, tone, cli):
    soundfile.write(
        own_manifest.parent / "audio/low/low0/0.wav", 15 * tone("low", 99), 16_000, "FLOAT"
    )
    assert "No problems found" in cli("check", "--data", own_manifest).out
