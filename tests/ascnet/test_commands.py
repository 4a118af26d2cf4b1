from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import ascnet
from ascnet.inference.model import in_tensorflow
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.features.cache import write_entry
from ascnet.training.trainer import _in_passes
from ascnet.version import VERSION


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--version"], VERSION),
        (["train", "--help"], "--system"),
        (["systems"], "incepgru_v3"),
        (["train", "--system", "autp"], "Did you mean 'auto'"),
        (["train", "--data", "nowhere"], "nowhere does not exist"),
        (["train", "--config", "nowhere.toml"], "nowhere.toml: No such file"),
        (["predict", "nowhere", __file__], "nowhere does not exist"),
        (["predict", "run", "season/", "--every", "1h"], "season/ does not exist"),
        (["export", "nowhere", "--out", "a.tflite"], "nowhere does not exist"),
        (["embed", "a.wav", "b.wav", "--out", "a.npz"], "a.wav does not exist"),
        (["features", "a.wav", "--feature", "fbank", "--out", "maps"], "a.wav does not exist"),
    ],
)
def test_help_and_mistakes_need_no_tensorflow(arguments, expected, without_tensorflow):
    said = "".join(without_tensorflow(*arguments))
    assert (expected in said, "Traceback" in said) == (True, False)


@pytest.mark.parametrize(
    ("command", "machine", "given", "expected"),
    [
        ("train", "x86_64", {}, "1"),
        ("distill", "AMD64", {}, "1"),
        ("train", "x86_64", {"TF_ENABLE_ONEDNN_OPTS": "0"}, "0"),
        ("train", "aarch64", {}, "None"),
        ("predict", "x86_64", {}, "None"),
    ],
)
def test_training_asks_for_onednn(command, machine, given, expected, spawn, monkeypatch):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    script = f"""
import atexit, os, platform, ascnet.cli
platform.machine = lambda: {machine!r}
atexit.register(lambda: print(os.environ.get("TF_ENABLE_ONEDNN_OPTS")))
ascnet.cli.main()"""
    assert spawn("-c", script, command, "-h", **given).communicate()[0].split()[-1] == expected


def test_a_command_imports_only_what_it_uses(run, manifest, spawn):
    script = """
import atexit, sys, ascnet.cli
@atexit.register
def report():
    print("loaded", [n for n in ("librosa", "matplotlib", "scipy.signal") if n in sys.modules])
    from scipy import signal, sparse  # they were hidden only for a moment
    print("usable")
ascnet.cli.main()"""
    recording = manifest.parent / "audio/low/low0/0.wav"
    out, err = spawn("-c", script, "predict", run.folder, recording).communicate()
    assert out.splitlines()[-2:] == ["loaded []", "usable"], err
    assert "0.wav,low," in out


def test_a_lone_clip_gets_company_under_onednn(monkeypatch):
    forward = in_tensorflow(lambda batch: {"scaled": batch * len(batch)})
    for asked, size in (("0", 1), ("1", 2)):
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", asked)
        assert forward([np.ones(2)])["scaled"].tolist() == [[size, size]]


@pytest.mark.parametrize("frames", [10, 3000, 20_000])
def test_no_clip_is_scored_alone(frames):
    for count in range(2, 40):
        passes = _in_passes(SimpleNamespace(shape=(frames, 64, 1)), np.arange(count))
        assert np.concatenate(passes).tolist() == list(range(count))
        assert all(2 <= len(one) <= max(3, 2**19 // (frames * 64) + 1) for one in passes)


def test_features_of_files_with_one_name_all_survive(manifest, cli, tmp_path):
    folder = manifest.parent / "audio/low"
    assert (
        cli(
            "features",
            folder / "low0",
            folder / "low1/0.wav",
            "--feature",
            "fbank",
            "--plot",
            "--out",
            tmp_path,
        ).status
        == 0
    )
    assert sorted(path.stem for path in tmp_path.glob("*.png")) == ["1", "low0_0", "low1_0"]
    expected = ascnet.compute_features(*soundfile.read(folder / "low1/0.wav"), feature="fbank")
    np.testing.assert_array_equal(np.load(tmp_path / "low1_0.npy"), expected)


def test_clearing_the_cache_removes_only_its_entries(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("ASCNET_CACHE", str(tmp_path))
    ours, theirs = (
        tmp_path / "features" / name for name in ("0123456789abcdef", "2026051406300000")
    )
    write_entry(ours / ("a" * 16), np.zeros((1, 500, 1000, 1), np.float32))
    theirs.mkdir()
    kept = [theirs / "2026051406300001", theirs / "notes.txt", tmp_path / "features/mine.npy"]
    for path in kept:
        path.write_bytes(bytes(500_000))
    assert "2.0 MB" in cli("cache", "--clear").out
    assert "0.0 MB" in cli("cache").out
    assert (ours.exists(), all(path.exists() for path in kept)) == (False, True)


def test_an_unwritable_folder_is_named(manifest, cli):
    result = cli("train", "--data", manifest, "--out", manifest / "run")
    assert (result.status, "Not a directory" in result.err) == (2, True)


def test_the_demo_is_labelled_synthetic(cli, tmp_path):
    corpus = open_labelled("demo")
    assert [len(set(corpus.column(name))) for name in ("label", "city", "group")] == [6, 5, 90]
    assert (
        "synthetic test recordings"
        in cli("train", "--system", "mel40-mono-none-dcnn", "--epochs", 1, "--out", tmp_path).out
    )
    assert "This data is synthetic" in (tmp_path / "report.html").read_text()
