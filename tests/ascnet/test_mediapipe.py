"""The real MediaPipe. Its pins clash with ours, so ASCNET_TEST_MEDIAPIPE names its own Python.

From version 1.0 it sends usage figures to Google. Give the tests an earlier one, as .ci/run does.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from ai_edge_litert.interpreter import Interpreter

import ascnet

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def mediapipe():
    if not (python := os.environ.get("ASCNET_TEST_MEDIAPIPE")):
        pytest.skip("ASCNET_TEST_MEDIAPIPE does not name a Python that has mediapipe")

    def run(*arguments, folder=None):
        done = subprocess.run([python, *arguments], capture_output=True, text=True, cwd=folder)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run


@pytest.fixture
def assert_agrees(mediapipe, cli, tmp_path):
    """Export a run, and compare MediaPipe's scores for some clips with the run's own."""

    def check(run, clips):
        model, export = run.model, tmp_path / "classifier.tflite"
        result = cli("export", run.folder, "--format", "mediapipe", "--out", export)
        assert result.status == 0, result.err
        paths, rate = [tmp_path / f"{n}.wav" for n in range(len(clips))], model.card.sample_rate
        for path, clip in zip(paths, clips):
            soundfile.write(path, clip, rate, "FLOAT")
        found = list(map(json.loads, mediapipe(ROOT / "tests/mediapipe_scores.py", export, *paths)))
        expected = [dict(zip(model.labels, model.predict(clip, rate))) for clip in clips]
        assert found == [pytest.approx(scores, abs=1e-3) for scores in expected]
        tops = [max(scores.values()) for scores in expected]
        assert np.ptp(tops) > 0.02, "scores that hardly vary would hide an error"

    return check


def doubtful(tone):
    """Clips between the classes, whose channels differ."""
    low, middle = tone("low", 1), tone("middle", 2)[:, ::-1]
    return [share * low + (1 - share) * middle for share in (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)]


def test_the_docs_example_names_the_class(mediapipe, assert_agrees, run, tone, tmp_path):
    assert_agrees(run, doubtful(tone))
    soundfile.write(tmp_path / "clip.wav", np.vstack([tone("low", 1), tone("high", 2)]), 16_000)
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)
    (snippet,) = [code for code in snippets if "mediapipe" in code]
    lines = mediapipe("-c", snippet, folder=tmp_path)
    assert [line.split()[:2] for line in lines] == [["0", "low"], ["1000", "high"]]


def test_recurrent_members_and_labels_in_any_script(assert_agrees, own_manifest, quick, tone):
    own_manifest.write_text(own_manifest.read_text().replace(",low,", ",低い ä,"), "utf-8")
    run = ascnet.fit(
        own_manifest,
        system="logmel-mono-none-inceplstm",
        out=own_manifest.parent / "run",
        settings=quick
        | {"network.recurrent_units": 4, "training.epochs": 2, "features.average_s": 0.3},
    )
    assert "低い ä" in run.model.labels
    assert_agrees(run, doubtful(tone))


@pytest.fixture(scope="module")
def scenes(real_data, tmp_path_factory):
    """A manifest of one-second pieces of three real recordings, and all the recordings.

    Each piece is a group, so that a model learns to be sure and its scores vary.
    """
    folder, rows = tmp_path_factory.mktemp("scenes"), ["filename,label,group"]
    paths = sorted(real_data.glob("tau2019-sample/audio/*.wav"))
    recordings = [soundfile.read(path) for path in paths]
    for label, (waveform, rate) in enumerate(recordings[::8]):
        for piece in np.array_split(waveform, 10):
            soundfile.write(folder / f"{len(rows)}.wav", piece, rate, "FLOAT")
            rows.append(f"{len(rows)}.wav,scene{label},{len(rows)}")
    (folder / "clips.csv").write_text("\n".join(rows))
    return folder / "clips.csv", recordings


@pytest.mark.parametrize("system", ["pretrained", "scratch"])
@pytest.mark.parametrize("channels", [1, 2])
def test_real_clips(system, channels, assert_agrees, scenes, real_data, monkeypatch, tmp_path):
    monkeypatch.setenv("ASCNET_WEIGHTS", str(real_data / "weights/mn04_as.pt"))
    (manifest, recordings), epochs = scenes, 3 if system == "scratch" else None
    settings = {"clips.mono": channels == 1, "split.inner_folds": 0}
    run = ascnet.fit(manifest, system=system, epochs=epochs, out=tmp_path / "r", settings=settings)
    card = run.model.card
    assert card.channels == channels
    clips = [soxr.resample(*one, card.sample_rate)[: card.clip_samples] for one in recordings]
    assert_agrees(run, clips)


def test_ascnet_and_newer_mediapipes_can_run_the_file(run, cli, tone, tmp_path):
    """From 1.4, MediaPipe resizes the input to (channels, samples) and fills it interleaved."""
    export, clip = tmp_path / "a.tflite", doubtful(tone)[3]
    assert cli("export", run.folder, "--format", "mediapipe", "--out", export).status == 0
    expected = pytest.approx(run.model.predict(clip, 16_000), abs=1e-3)
    assert ascnet.load(export).predict(clip, 16_000) == expected
    soundfile.write(tmp_path / "low.wav", tone("low", 1), 16_000)
    assert "low.wav,low," in cli("predict", export, tmp_path / "low.wav").out

    interpreter = Interpreter(str(export))
    (waveform,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    assert waveform["shape"].tolist() == [1, clip.size]
    interpreter.resize_tensor_input(waveform["index"], clip.T.shape, strict=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(waveform["index"], clip.reshape(clip.T.shape))
    interpreter.invoke()
    assert interpreter.get_tensor(scores["index"])[0] == expected
