"""Damage to what is stored loses nothing that was finished, and nothing stale is used."""

import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
import soundfile

import ascnet
from ascnet.pipelines.features import maps
from ascnet.pipelines.features.cache import entry_files
from ascnet.training import loop

DCNN = "logmel-mono-none-dcnn"
MEMBER = f"fold1/members/{DCNN}/"


@pytest.fixture(scope="module")
def finished(manifest, quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return ascnet.fit(manifest, system=DCNN, out=folder, settings=quick).folder


@pytest.fixture
def train(manifest, quick, cli, tmp_path):
    def call(data=manifest, *more):
        options = ["--system", DCNN, "--out", tmp_path / "run", *more]
        return cli("train", "--data", data, *options, settings=quick)

    return call


def predictions(folder):
    return (folder / "predictions.csv").read_text()


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("spoil", [halve, lambda path: path.unlink()], ids=["halved", "removed"])
@pytest.mark.parametrize(
    "name",
    [
        "data.json",
        "metrics.json",
        "model.keras",
        *(MEMBER + name for name in ("test.npz", "seed0.json", "seed0.keras", "seed0.npz")),
    ],
)
def test_a_damaged_run_is_named_and_train_mends_it(name, spoil, finished, train, cli, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    spoil(run / name)
    refused = cli("fuse", run, "--out", tmp_path / "fused")
    assert (refused.status, f"{run / name} is missing or damaged" in refused.err) == (2, True)
    mended = train()
    assert (mended.status, "epochs in" in mended.err) == (0, "seed0" in name)
    assert (ascnet.Run(run).is_finished, predictions(run)) == (True, predictions(finished))


@contextmanager
def room_for(size):
    """No file can grow past `size`, and writes fail as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_training_goes_on_as_the_disk_gets_room(finished, train, monkeypatch, tmp_path):
    monkeypatch.setenv("ASCNET_CACHE", str(tmp_path / "cache"))
    for size in (100, 5000, 20_000, 60_000):
        with room_for(size):
            result = train()
        assert (result.status, str(tmp_path) in result.err.splitlines()[-1]) == (2, True), size
    assert train().status == 0
    assert predictions(tmp_path / "run") == predictions(finished)


@pytest.mark.parametrize(
    "command",
    [
        "predict RUN DATA --out OUT/labels.csv",
        "predict RUN DATA --format audacity --out OUT",
        "evaluate RUN --data DATA --out OUT",
        "export RUN --out OUT/saved_model",
        "export RUN --out OUT/model.tflite",
        "features DATA --feature mel40 --out OUT",
    ],
)
def test_a_full_disk_spares_earlier_output(command, finished, manifest, cli, tmp_path):
    def contents():
        # A failed `predict` keeps its journal, so that the next one goes on.
        files = set(tmp_path.rglob("*")) - set(tmp_path.glob(".unfinished-*"))
        return {path: path.read_bytes() for path in files if path.is_file()}

    places = {"RUN": str(finished), "DATA": str(manifest)}
    words = [places.get(word, word.replace("OUT", str(tmp_path))) for word in command.split()]
    assert cli(*words).status == 0
    before = contents()
    with room_for(500):
        result = cli(*words)
    assert (result.status, str(tmp_path) in result.err, contents()) == (2, True, before)


def test_a_finished_run_is_found_without_tensorflow(finished, manifest, quick, without_tensorflow):
    command = ["train", "--data", manifest, "--system", DCNN, "--out", finished]
    out, err = without_tensorflow(*command, settings=quick)
    assert ("already finished" in err, "100.0%" in out) == (True, True), err


@pytest.mark.draws_map
def test_a_cache_cleared_during_training_is_named(finished, train, monkeypatch, tmp_path):
    monkeypatch.setenv("ASCNET_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as patched:
        patched.setattr(maps, "IN_MEMORY_BYTES", 0)
        patched.setattr(loop, "log_epoch", lambda *_: [Path(p).unlink() for p in entry_files()])
        result = train()
    assert (result.status, "by clearing the cache" in result.err) == (2, True)
    assert train().status == 0
    assert predictions(tmp_path / "run") == predictions(finished)


def test_damaged_cache_entries_are_computed_again(finished, train, manifest, monkeypatch, tmp_path):
    monkeypatch.setenv("ASCNET_CACHE", str(tmp_path / "cache"))
    train()
    for path in sorted(map(Path, entry_files()))[:5]:
        halve(path)
    assert "5 computed, 31 from the cache" in train(manifest, "--overwrite").err
    assert predictions(tmp_path / "run") == predictions(finished)


def test_audio_replaced_under_its_name_is_never_taken_for_the_old(
    finished, own_manifest, train, tone, tmp_path
):
    run = shutil.copytree(finished, tmp_path / "run")
    assert "already finished" in train(own_manifest).err
    soundfile.write(own_manifest.parent / "audio/high/high0/0.wav", tone("low", 999), 16_000)
    assert "data.audio was" in train(own_manifest).err
    assert train(own_manifest, "--overwrite").status == 0
    assert "audio/high/high0/0.wav,high,low," in predictions(run)
