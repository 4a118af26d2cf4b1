"""States, clock time, label tracks and resuming, around a stand-in model."""

import csv
import io
import json
import os
import signal
import struct
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from ascnet.inference.model import Model
from ascnet.pipelines.audio.clips import cut
from ascnet.pipelines.audio.clock import start_of, written
from ascnet.pipelines.corpora.opening import open_labelled
from tests import stand_in
from tests.stand_in import CARD, RATE, sound


@pytest.fixture
def predict(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("ascnet.commands.predict.load", stand_in.load)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").write_text("first")
    return lambda *arguments: cli("predict", "model", *arguments)


def put(path, *stretches, rate=RATE, chunk=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound(*stretches, rate=rate), rate)
    if chunk:
        name, body = chunk
        data = (
            path.read_bytes()
            + struct.pack("<4sI", name, len(body))
            + body
            + b"\0" * (len(body) % 2)
        )
        path.write_bytes(data[:4] + struct.pack("<I", len(data) - 8) + data[8:])
    return path


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def timeline_of(result):
    return [(row["label"], float(row["end"])) for row in rows_of(result.out)]


@pytest.mark.parametrize(
    ("waveform", "label"),
    [
        (sound(("zeros", 3)), "silence"),
        (sound(("zeros", 0.01)), "silence"),
        (sound(("hiss", 3)), "silence"),
        (sound(("hiss", 3)) + 0.1, "silence"),
        (sound(("low", 3)) / 1000, "low"),
        (sound(("foreign", 3)), "unknown"),
        (sound(("low", 0.1)), "unknown"),
        (sound(("zeros", 20), ("middle", 2)), "middle"),
        (sound(("foreign", 6), ("low", 2), ("zeros", 20)), "unknown"),
    ],
)
def test_a_recordings_answer(waveform, label, predict, tmp_path):
    soundfile.write(tmp_path / "a.wav", waveform, RATE, "FLOAT")
    (ours,), (forced,) = (
        rows_of(predict("a.wav", *more).out) for more in ([], ["--always-answer"])
    )
    assert ours.pop("label") == label == stand_in.load("").classify(waveform, RATE).label
    assert forced.pop("label") == max(CARD.labels, key=lambda one: float(forced[one]))
    assert ours == forced
    challenge = predict("a.wav", "--format", "kaggle", "--min-confidence", 1)
    assert rows_of(challenge.out)[0]["Scene_label"] in CARD.labels


def test_a_constant_is_silence_at_any_rate_and_a_class_keeps_its_name():
    model = Model(replace(CARD, labels=["Silence", "b", "unknown"]), stand_in.forward)
    assert model.classify(np.full(44_100, 0.5), 44_100) == ("[silence]", 1)
    assert model.classify(sound(("foreign", 2)), RATE).label == "[unknown]"
    assert model.classify(sound(("middle", 2)), RATE).label == "unknown"


def test_states_are_never_smoothed_away_and_a_hop_finds_finer_edges(predict, tmp_path):
    put(tmp_path / "a.wav", ("low", 8), ("zeros", 2), ("low", 8), ("foreign", 2), ("low", 8))
    labels = ["low", "silence", "low", "unknown", "low"]
    found = timeline_of(predict("a.wav", "--timeline", "--smoothing", 50))
    assert found == list(zip(labels, [8, 10, 18, 20, 28]))
    put(tmp_path / "b.wav", ("low", 9), ("high", 8.2), ("hiss", 7.9), ("middle", 6))
    labels, ends = zip(*timeline_of(predict("b.wav", "--timeline", "--hop", 0.25)))
    assert labels == ("low", "high", "silence", "middle")
    assert ends == pytest.approx([9, 17.2, 25.1, 31.1], abs=0.3)
    put(tmp_path / "c.wav", ("low", 5), ("hiss", 6), ("high", 5))
    assert timeline_of(predict("c.wav", "--timeline")) == [
        ("low", 5),
        ("silence", 11),
        ("high", 16),
    ]
    assert [predict("b.wav", "--hop", hop).status for hop in (0, -1, 3, "nan")] == [2] * 4


def test_a_change_of_scene_is_no_unknown_sound(predict, tmp_path, monkeypatch):
    monkeypatch.setattr(stand_in, "CARD", replace(CARD, least_familiarity=0.9))
    low, high, middle = (sound((name, 2)) for name in ("low", "high", "middle"))
    mixed, other = low + high / 2 + sound(("foreign", 2)), middle + sound(("foreign", 2))
    soundfile.write(tmp_path / "a.wav", np.concatenate([low, mixed, high, other, low]), RATE)
    found = timeline_of(predict("a.wav", "--timeline", "--smoothing", 0))
    assert found == [("low", 4), ("high", 6), ("unknown", 8), ("low", 10)]


@given(st.lists(st.integers(1, 30), min_size=1), st.integers(1, 12), st.integers(0, 12))
def test_windows_are_slices_however_the_blocks_fall(sizes, hop, overlap):
    length = hop + overlap
    samples = np.arange(sum(sizes) + length)[:, None]
    starts = list(range(0, len(samples) - length + 1, hop))
    starts += [len(samples) - length] * (len(samples) - length - starts[-1] >= hop / 4)
    found = cut(np.split(samples, np.cumsum(sizes)), length, hop)
    assert [one.tolist() for one in found] == [samples[s : s + length].tolist() for s in starts]


MOTH = (
    b"INFOICMT\x60\0\0\0Recorded at 06:30:00 14/05/2026 (UTC%s) by AudioMoth 24F3 at medium gain."
)


@pytest.mark.parametrize(
    ("name", "chunk", "expected"),
    [
        ("20260514_063000.WAV", None, ("2026-05-14T06:30:00", "")),
        ("S4A012_20260514_063000.flac", None, ("2026-05-14T06:30:00", "S4A012")),
        ("pond 2026-05-14 06.30.00-0001.wav", None, ("2026-05-14T06:30:00", "pond")),
        ("20260514T063000-0330_x.wav", None, ("2026-05-14T06:30:00-03:30", "")),
        ("20260514_063000Z.wav", None, ("2026-05-14T06:30:00+00:00", "")),
        ("a.wav", (b"LIST", MOTH % b""), ("2026-05-14T06:30:00+00:00", "24F3")),
        ("20260514_063000.wav", (b"LIST", MOTH % b"-3:30"), ("2026-05-14T06:30:00-03:30", "24F3")),
        ("20260514_070000.wav", (b"LIST", MOTH % b"+1"), ("2026-05-14T07:00:00", "24F3")),
        (
            "a.wav",
            (b"guan", b"GUANO|Version: 1.0\nSerial: SM7\nTimestamp: 2026-05-14 06:30:00.25-4:00"),
            ("2026-05-14T06:30:00.250-04:00", "SM7"),
        ),
        (
            "a.wav",
            (b"bext", bytes(320) + b"2026:05:1406-30-00" + bytes(264)),
            ("2026-05-14T06:30:00", ""),
        ),
        ("a.wav", (b"bext", bytes(602)), None),
        ("20261314_063000.wav", None, None),
        ("120260514_063000.wav", None, None),
    ],
)
def test_a_start_comes_from_the_name_or_the_metadata(name, chunk, expected, tmp_path):
    found = start_of(put(tmp_path / name, ("low", 0.1), chunk=chunk))
    assert (found and (written(found.time), found.recorder)) == expected


def test_shares_and_levels_match_a_sum_by_the_second(predict, tmp_path):
    schedule = {
        "A_20260514_235750": [("low", 100), ("zeros", 50), ("high", 31)],
        "A_20260515_000100": [("foreign", 30)],
        "A_20260515_001030": [("middle", 44), ("hiss", 20)],
        "B_20260514_235930": [("high", 60)],
    }
    seconds = {}
    for name, stretches in schedule.items():
        path = put(tmp_path / "in" / name[2:10] / f"{name}.wav", *stretches, rate=16_000)
        labels = [label for label, length in stretches for _ in range(length)]
        for number, samples in enumerate(soundfile.read(path)[0].reshape(-1, 16_000)):
            time = datetime.strptime(name[2:], "%Y%m%d_%H%M%S") + timedelta(seconds=number)
            state = {"zeros": "silence", "hiss": "silence", "foreign": "unknown"}
            heard = state.get(labels[number], labels[number]), np.mean(samples**2)
            seconds.setdefault((name[0], time.replace(second=0).isoformat()), []).append(heard)
    put(tmp_path / "in" / "undated.wav", ("low", 2))
    result = predict("in", "--every", "1min", "--plot", "days.png")
    assert (result.status, "undated.wav" in result.err) == (1, True)
    assert result.out.startswith("period,seconds,level_dbfs,high,low,middle,unknown,silence,rec")
    rows = rows_of(result.out)
    assert [(row.pop("recorder"), row.pop("period")) for row in rows] == sorted(seconds)
    for row, key in zip(rows, sorted(seconds)):
        labels, powers = zip(*seconds[key])
        assert float(row.pop("seconds")) == len(labels)
        assert float(row.pop("level_dbfs")) == pytest.approx(
            10 * np.log10(np.mean(powers)), abs=0.01
        )
        assert {k: float(v) for k, v in row.items()} == pytest.approx(
            {label: labels.count(label) / len(labels) for label in row}, abs=1e-7
        )
    assert (tmp_path / "days.png").read_bytes().startswith(b"\x89PNG")
    by_day = json.loads(predict("in", "--every", "1d", "--format", "json").out)
    assert [one["seconds"] for one in by_day] == [130, 145, 30, 30]
    assert predict("in/undated.wav", "--every", "1h").status == 2
    assert [predict("in", "--every", bad).status for bad in ("0h", "5", "soon")] == [2] * 3


@pytest.mark.parametrize(("form", "suffix"), [("audacity", ".txt"), ("raven", ".selections.txt")])
def test_corrected_tracks_come_back_as_a_corpus(form, suffix, predict, tmp_path):
    put(tmp_path / "in/north/dawn.wav", ("low", 4), ("zeros", 2), ("high", 4))
    put(tmp_path / "in/south/dawn.wav", ("foreign", 4), ("middle", 4))
    put(tmp_path / "in/south/dawn.flac", ("high", 2))
    assert predict("in", "--format", form).status == 2
    assert predict("in", "--format", form, "--out", "tracks").status == 0
    written_files = sorted(str(p.relative_to(tmp_path)) for p in tmp_path.glob("tracks/**/*.*"))
    stems = ["north/dawn", "south/dawn.flac", "south/dawn.wav"]
    assert written_files == [f"tracks/{stem}{suffix}" for stem in stems]
    track = tmp_path / f"tracks/south/dawn.wav{suffix}"
    track.write_text(track.read_text().replace("\tunknown", "\towl"))
    found = {
        (str(one.path.relative_to(tmp_path / "in")), one.start_s, one.end_s, one.label)
        for one in open_labelled(tmp_path / "tracks").recordings
    }
    assert found == {
        ("north/dawn.wav", 0, 4, "low"),
        ("north/dawn.wav", 6, 10, "high"),
        ("south/dawn.wav", 0, 4, "owl"),
        ("south/dawn.wav", 4, 8, "middle"),
        ("south/dawn.flac", 0, 2, "high"),
    }
    assert predict("in", "--format", form, "--out", "tracks").status == 2
    assert "owl" in track.read_text()


def test_a_timeline_shows_the_clock_and_is_still_a_corpus(predict, tmp_path):
    put(tmp_path / "in/20260514_235958.wav", ("low", 4), ("zeros", 2), ("high", 4))
    put(tmp_path / "in/undated.wav", ("middle", 2))
    assert predict("in", "--timeline", "--out", "a.csv", "--plot", "a.png").status == 0
    rows = rows_of((tmp_path / "a.csv").read_text())
    assert [row["clock_end"][8:] for row in rows] == [
        "15T00:00:02",
        "15T00:00:04",
        "15T00:00:08",
        "",
    ]
    corpus = open_labelled(tmp_path / "a.csv")
    assert [(r.label, r.end_s) for r in corpus.recordings] == [
        ("low", 4),
        ("high", 10),
        ("middle", 2),
    ]


KILLED = """
import os, signal, sys
import ascnet.commands.predict, ascnet.inference.predictor
from ascnet.cli import main

sys.path.append(os.environ["PYTHONPATH"] + "/tests")
import stand_in

def forward(clips, calls=[], original=stand_in.forward):
    calls.append(1)
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return original(clips)

ascnet.inference.predictor.usable_cores = lambda: 1
ascnet.commands.predict.load, stand_in.forward = stand_in.load, forward
main(sys.argv[1:])
"""


@pytest.fixture
def many(tmp_path):
    for number in range(70):
        put(tmp_path / f"in/{number:02}.wav", ("low", 1 + number / 70), ("high", 1))


@pytest.fixture
def counted(monkeypatch):
    """The sizes of the batches that the model is given."""
    sizes, original = [], stand_in.forward
    monkeypatch.setattr(stand_in, "forward", lambda x: sizes.append(len(x)) or original(x))
    return sizes


def test_killed_three_times_it_ends_with_the_same_file(many, predict, spawn, counted, tmp_path):
    for _ in range(3):
        process = spawn("-c", KILLED, "predict", "model", "in", "--out", "out/a.csv")
        assert process.wait() == -signal.SIGKILL, process.stderr.read()
        (journal,) = (tmp_path / "out").iterdir()
        with journal.open("ab") as file:
            file.write(b'\n0123456789abcdef[{"cut')
    assert predict("in", "--out", "out/a.csv").status == 0
    resumed = sum(counted)
    assert (tmp_path / "out/a.csv").read_text() == predict("in").out
    assert resumed < (sum(counted) - resumed) / 2
    assert os.listdir(tmp_path / "out") == ["a.csv"]


@pytest.mark.parametrize("change", ["nothing", "model", "hop", "input", "answers"])
def test_only_results_that_still_hold_are_reused(
    change, many, predict, counted, monkeypatch, tmp_path
):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("ascnet.commands.predict.output", interrupt)
        assert predict("in", "--out", "a.csv").status == 130
    whole, options = sum(counted), {"hop": ["--hop", 1], "answers": ["--min-confidence", 0.9]}
    counted.clear()
    if change == "model":
        (tmp_path / "model").write_text("second")
    if change == "input":
        put(tmp_path / "in/00.wav", ("middle", 2))
    predict("in", "--out", "a.csv", *options.get(change, []))
    redone = sum(counted)
    assert (tmp_path / "a.csv").read_text() == predict("in", *options.get(change, [])).out
    assert {"model": redone == whole, "hop": redone > whole, "input": 0 < redone < whole / 2}.get(
        change, redone == 0
    )
