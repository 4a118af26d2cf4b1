"""A command replaces only what it wrote there itself, and only once the new result is whole."""

import shutil

import numpy as np
import pytest

import ascnet
from ascnet.training import trained

DCNN = "logmel-mono-none-dcnn"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def finished(manifest, quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    return ascnet.fit(manifest, system=DCNN, epochs=1, out=folder, settings=quick).folder


@pytest.fixture
def train(finished, manifest, quick, cli, tmp_path):
    shutil.copytree(finished, tmp_path / "run")

    def call(*more, **settings):
        options = ["--data", manifest, "--system", DCNN, "--epochs", 1, "--out", tmp_path / "run"]
        return cli("train", *options, *more, settings=quick | settings)

    return call


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("evaluate RUN --data HERE/predictions.csv --out HERE", "predictions.csv"),
        ("evaluate RUN --data DATA --out HERE", "report.html"),
        ("predict RUN DATA --out HERE/run.json", "run.json"),
        ("predict RUN DATA --out HERE/model.tflite", "model.tflite"),
        ("predict RUN DATA --out HERE/list.csv", "list.csv"),
        ("predict RUN FILE --plot HERE/photo.png", "photo.png"),
        ("features FILE --feature mel40 --out HERE", "0.npy"),
        ("features FILE --feature mel40 --plot --out HERE", "0.png"),
        ("export RUN --out HERE/model.tflite", "model.tflite"),
    ],
)
def test_a_users_file_is_kept(command, victim, finished, manifest, cli, tmp_path):
    (tmp_path / victim).write_text(
        manifest.read_text().replace("audio/", f"{manifest.parent}/audio/")
    )
    places = {"RUN": finished, "DATA": manifest, "FILE": manifest.parent / "audio/low/low0/0.wav"}
    before = contents(tmp_path)
    result = cli(
        *(places.get(word, word.replace("HERE", str(tmp_path))) for word in command.split())
    )
    assert (result.status, victim in result.err, contents(tmp_path)) == (2, True, before)


def test_a_command_replaces_its_own_output_until_someone_edits_it(
    finished, manifest, cli, tmp_path
):
    out, folder = tmp_path / "predictions.csv", manifest.parent / "audio"
    assert cli("predict", finished, folder / "low", "--out", out).status == 0
    assert cli("predict", finished, folder / "high", "--out", out).status == 0
    assert "audio/low" not in out.read_text()
    assert cli("evaluate", finished, "--data", manifest, "--out", tmp_path).status == 2
    out.write_text(corrected := out.read_text().replace(".wav,", ".wav,corrected ", 1))
    assert cli("predict", finished, folder / "low", "--out", out).status == 2
    assert out.read_text() == corrected


def test_a_run_without_its_networks_still_keeps_its_model(train, tmp_path):
    run = tmp_path / "run"
    shutil.rmtree(run / "fold1")
    (run / "fold1-notes").mkdir()
    (run / "fold1-notes/why.txt").write_text("mine")
    before = contents(run)
    assert ("different work" in train(seed=1).err, contents(run)) == (True, before)


def test_overwrite_replaces_only_our_files(train, tmp_path):
    run = tmp_path / "run"
    mine = [run / name for name in ("fold1-notes/a.npz", "fold1/plot.png", "tensorboard/a.txt")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert train("--overwrite", seed=1).status == 0
    assert [path.name for path in ascnet.Run(run).networks(1, DCNN)] == ["seed1.keras"]
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert not (run / ".next").exists()


def test_overwrite_keeps_the_old_run_if_the_new_cannot_train(train, tmp_path):
    before = contents(tmp_path / "run")
    assert "diverged" in train("--overwrite", **{"training.learning_rate": 1e12}).err
    assert contents(tmp_path / "run") == before


def test_an_interrupted_overwrite_keeps_the_old_run_and_goes_on(train, tone, tmp_path, monkeypatch):
    def predicted():
        return ascnet.load(tmp_path / "run").predict(tone("low", 0), 16_000)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    before = predicted()
    with monkeypatch.context() as patched:
        patched.setattr(trained, "joined", interrupt)  # once the network is trained
        assert train("--overwrite", seed=1).status == 130
    np.testing.assert_array_equal(predicted(), before)
    result = train(seed=1)
    assert (result.status, "epochs in" in result.err) == (0, False)
    assert not np.array_equal(predicted(), before)


def test_export_refuses_what_it_cannot_write(finished, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for out, message in (("m.onnx", "does not export .onnx"), (".", "a folder of its own")):
        result = cli("export", finished, "--out", out)
        assert (result.status, message in result.err, contents(tmp_path)) == (2, True, {})
    assert cli("export", finished, "--out", "model.v2").status == 0
    (tmp_path / "model.v2/assets.extra/warm-up").write_text("mine")
    assert "not an earlier export" in cli("export", finished, "--out", "model.v2").err
