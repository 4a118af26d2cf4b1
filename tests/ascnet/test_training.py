import csv
import errno
import json
import shutil

import numpy as np
import pytest
import soundfile
import tensorflow as tf
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ascnet
from ascnet.inference.keras_files import load_keras
from ascnet.training import checkpoints

DCNN = "logmel-mono-none-dcnn"


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def fit(data, folder, settings, system=DCNN, **options):
    return ascnet.fit(data, system=system, out=folder / "run", settings=settings, **options)


def test_nothing_depends_on_the_test_clips(manifest, own_manifest, quick, tmp_path):
    for row in read_csv(own_manifest):
        if row["fold"] == "1":
            soundfile.write(own_manifest.parent / row["filename"], np.random.rand(3000), 8000)
    clip = np.random.default_rng(0).normal(size=16_000)
    runs = [
        fit(data, tmp_path / str(n), quick, fusion="focal")
        for n, data in enumerate([manifest, own_manifest])
    ]
    np.testing.assert_array_equal(*(run.model.predict(clip, 16_000) for run in runs))
    fold = runs[0].data.folds[1]
    names = [runs[0].data.rows[i].name for i in set(fold.development) - set(fold.validation)]
    maps = [
        ascnet.compute_features(*soundfile.read(manifest.parent / n), bands=16, average_s=0.1)
        for n in names
    ]
    mean, deviation = (
        load_keras(runs[0].networks(1, DCNN)[0]).get_layer("standardise").get_weights()
    )
    np.testing.assert_allclose(
        [mean, deviation], [np.mean(maps, (0, 1)), np.std(maps, (0, 1))], atol=2e-3
    )


def test_the_library_leaves_the_callers_generators_and_stderr_alone(
    manifest, quick, spawn, tmp_path
):
    script = f"""
import os, random, ascnet, numpy, tensorflow as tf
def draws(work):
    random.seed(1), numpy.random.seed(1), tf.random.set_seed(1)
    work()
    return random.random(), numpy.random.rand(), tf.compat.v1.get_seed(0)
os.dup2 = None
def fit():
    settings = {quick | {"gan.rounds": 1}}
    system = "logmel-mono-acgan-dcnn"
    ascnet.fit({str(manifest)!r}, system=system, epochs=1, out={str(tmp_path)!r}, settings=settings)
print(draws(fit) == draws(lambda: None))
ascnet.load({str(tmp_path)!r})
"""
    out, err = spawn("-c", script).communicate()
    assert (out, "Traceback" in err) == ("True\n", False), err


def test_all_folds_seeds_and_a_refit(manifest, quick, cli, tmp_path):
    options = ["--fold", "all", "--seeds", 2, "--refit", "--tensorboard", "--out", tmp_path]
    protocol = quick | {"training.schedule": "plateau"}
    result, run = (
        cli("train", "--data", manifest, "--system", DCNN, *options, settings=protocol),
        ascnet.Run(tmp_path),
    )
    assert (result.status, run.metrics["recordings"], len(run.metrics["by_fold"])) == (0, 36, 3)
    assert "refitted on all" in result.out
    seeds = [
        np.load(path.with_suffix(".npz"))["probabilities"][-12:] for path in run.networks(1, DCNN)
    ]
    assert not np.allclose(*seeds)
    np.testing.assert_allclose(run.scores(1, DCNN, "test").probabilities, np.mean(seeds, 0))
    scored, refit = (
        json.loads(run.networks(fold, DCNN)[0].with_suffix(".json").read_text())
        for fold in (1, None)
    )
    assert len(refit["history"]) == scored["kept_epoch"]
    assert "trained on these" in cli("evaluate", tmp_path, "--data", manifest).err
    logged = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    tag = f"loss/{DCNN}, refit, seed 0"
    assert tag in logged.PluginTagToContent("scalars")
    losses = [tf.make_ndarray(event.tensor_proto) for event in logged.Tensors(tag)]
    assert losses == pytest.approx([epoch["loss"] for epoch in refit["history"]])


@pytest.mark.draws_map
def test_precomputed_maps_with_a_rare_class(quick, cli, tmp_path):
    random = np.random.default_rng(0)
    for label, count in (("common", 200), ("rare", 5), ("single", 1)):
        (tmp_path / "maps" / label).mkdir(parents=True)
        for number in range(count):
            maps = random.normal(size=(random.integers(40, 90), 12)) + 3 * (
                np.arange(12) == len(label) + (count == 1)
            )
            np.save(tmp_path / "maps" / label / f"{number}.npy", maps)
    settings = {key: value for key, value in quick.items() if key != "features.bands"}
    run = fit(tmp_path / "maps", tmp_path, settings, "precomputed-mono-none-dcnn")
    assert run.metrics["accuracy"] > 0.95
    assert run.model.labels[run.model.predict(maps).argmax()] == "single"
    assert cli("export", run.folder, "--out", tmp_path / "a.tflite").status == 0
    np.testing.assert_allclose(
        ascnet.load(tmp_path / "a.tflite").predict(maps), run.model.predict(maps), atol=1e-3
    )


@pytest.mark.draws_map
def test_an_untidy_corpus(own_manifest, quick, tone, cli, tmp_path):
    audio = own_manifest.parent / "audio"
    soundfile.write(audio / "copy.flac", *soundfile.read(audio / "low/low0/0.wav", dtype="int16"))
    soundfile.write(audio / "long.ogg", tone("low", 100, 3.4, 44_100)[:, 0], 44_100)
    soundfile.write(audio / "short.wav", tone("high", 101, 0.3), 16_000)
    soundfile.write(audio / "nan.wav", np.full(9000, np.nan), 16_000, "FLOAT")
    with own_manifest.open("a") as file:
        file.write(
            "audio/copy.flac,low,a,oslo,2\naudio/long.ogg,low,b,oslo,2\naudio/gone.wav,low,c,oslo,2\n"
        )
        file.write("audio/nan.wav,low,d,oslo,2\naudio/short.wav,novel,e,oslo,1\n")
    result = cli(
        "train", "--data", own_manifest, "--system", DCNN, "--out", tmp_path / "run", settings=quick
    )
    run = ascnet.Run(tmp_path / "run")
    trained = {run.data.rows[index].name for index in run.data.folds[1].development}
    assert result.status == 1
    assert "gone.wav (clips.csv row 40): no such file" in result.err
    assert "nan.wav (clips.csv row 41): it holds NaN" in result.err
    assert ("audio/long.ogg" in trained, "audio/copy.flac" in trained) == (True, False)
    assert (run.metrics["unknown_classes"], run.metrics["accuracy"]) == (
        ["novel"],
        pytest.approx(0.75),
    )
    findings = cli("check", "--data", own_manifest)
    assert findings.status == 1
    for title in (
        "Unreadable (2)",
        "Duplicates on both sides of a split (1)",
        "Mixed rates",
        "Mixed channels",
        "novel: 1 rec",
    ):
        assert title in findings.out


def test_check_finds_silence_clipping_and_straddling_groups(manifest, own_manifest, cli):
    assert "No problems found" in cli("check", "--data", manifest).out
    soundfile.write(own_manifest.parent / "audio/low/low0/0.wav", np.zeros((9, 2)), 16_000)
    soundfile.write(own_manifest.parent / "audio/low/low0/1.wav", np.ones((9, 2)), 16_000)
    own_manifest.write_text(own_manifest.read_text().replace(",low5,", ",low0,"))
    found = cli("check", "--data", own_manifest).out
    for finding in (
        "Silent (1)\n  audio/low/low0/0.wav",
        "Clipped (1)\n  audio/low/low0/1.wav",
        "low0, in fold 1, 3",
    ):
        assert finding in found


@pytest.mark.parametrize(
    ("system", "settings", "message"),
    [
        (DCNN, {"training.learning_rate": 1e9}, "diverged"),
        ("logmel-mono-none-city_adversary", {"network.domain": "group"}, "determines the label"),
        ("logmel-mono-none-city_adversary", {"network.domain": "device"}, "two or more values"),
        ("logmel-mono-none-resnet", {"network.pretrained_from": "/"}, "could not be loaded"),
        (DCNN, {"fold": 9}, "no fold 9"),
    ],
)
def test_a_training_that_cannot_work_leaves_no_model(
    system, settings, message, manifest, quick, cli, tmp_path
):
    result = cli(
        "train",
        "--data",
        manifest,
        "--system",
        system,
        "--out",
        tmp_path,
        settings=quick | settings,
    )
    assert (result.status, message in result.err) == (2, True)
    assert not list(tmp_path.rglob("*.keras"))


def test_folders_are_never_overwritten_unasked(manifest, own_manifest, quick, tmp_path):
    run = fit(manifest, tmp_path, quick, epochs=1)
    (run.folder / "notes.txt").write_text("mine")
    model = (run.folder / "model.keras").read_bytes()
    own_manifest.write_text(own_manifest.read_text().replace(",low,", ",deep,"))
    with pytest.raises(ascnet.InputError, match="seed was 0, is now 1"):
        fit(manifest, tmp_path, quick, epochs=1, seed=1)
    with pytest.raises(ascnet.InputError, match=r"data\.labels was"):
        fit(own_manifest, tmp_path, quick, epochs=1)
    with FileLock(run.folder / ".lock"), pytest.raises(ascnet.InputError, match="Another ascnet"):
        fit(manifest, tmp_path, quick, epochs=1)
    with pytest.raises(ascnet.InputError, match="holds other files"):
        ascnet.fit(manifest, out=tmp_path, overwrite=True)
    fit(manifest, tmp_path, quick, epochs=1)
    assert (run.folder / "model.keras").read_bytes() == model
    replaced = fit(manifest, tmp_path, quick, epochs=1, seed=1, overwrite=True)
    assert [path.name for path in replaced.networks(1, DCNN)] == ["seed1.keras"]
    assert (run.folder / "notes.txt").read_text() == "mine"


def test_a_run_that_keeps_running_out_of_disk_ends_as_an_undisturbed_one(
    manifest, quick, cli, tmp_path, monkeypatch
):
    settings = quick | {
        "training.schedule": "plateau",
        "gan.epochs": 5,
        "gan.rounds": 1,
        "gan.judge_epochs": 1,
    }
    system, save, saves = "logmel-mono-acgan+mixup-dcnn", checkpoints.Checkpoint.save, []
    calm = fit(manifest, tmp_path / "calm", settings, system)

    def save_then_fail(checkpoint, state):
        save(checkpoint, state)
        saves.append(checkpoint.path)
        if len(saves) in (4, 6, 9):
            raise OSError(errno.ENOSPC, "No space left on device", "x")

    monkeypatch.setattr(checkpoints.Checkpoint, "is_due", lambda checkpoint: True)
    monkeypatch.setattr(checkpoints.Checkpoint, "save", save_then_fail)
    results = []
    for attempt in range(4):
        results.append(
            cli(
                "train",
                "--data",
                manifest,
                "--system",
                system,
                "--out",
                tmp_path / "run",
                settings=settings,
            )
        )
        if attempt == 1:
            saves[-1].write_bytes(b"damaged")
    assert [result.status for result in results] == [2, 2, 2, 0]
    for result, message in zip(
        results, ["No space left", "after epoch 4", "is damaged", "after epoch 3"]
    ):
        assert message in result.err
    assert read_csv(tmp_path / "run/predictions.csv") == read_csv(calm.folder / "predictions.csv")
    examples = [
        np.load(next(f.rglob("*example.npz")))["generated"] for f in (calm.folder, tmp_path / "run")
    ]
    np.testing.assert_array_equal(*examples)


def test_a_damaged_model_is_named_and_rebuilt_without_training(run, manifest, cli, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    (folder / "model.keras").write_bytes((folder / "model.keras").read_bytes()[:-999])
    assert "damaged" in cli("predict", folder, manifest).err
    result = cli("train", "--data", manifest, "--config", folder / "settings.toml", "--out", folder)
    assert (result.status, "epochs in" in result.err) == (0, False)
    assert cli("predict", folder, manifest).out == cli("predict", run.folder, manifest).out


@pytest.mark.parametrize("classes", [2, 500])
@pytest.mark.draws_map
def test_few_classes_or_many(classes, tmp_path):
    random = np.random.default_rng(0)
    for label, pattern in enumerate(random.normal(size=(classes, 24))):
        (tmp_path / "maps" / str(label)).mkdir(parents=True)
        for number in range(4):
            np.save(
                tmp_path / "maps" / str(label) / f"{number}.npy",
                random.normal(pattern, 0.1, (50, 24)),
            )
    settings = {
        "training.schedule": "cosine",
        "training.epochs": 20,
        "training.learning_rate": 0.01,
        "network.dense_units": 64,
    }
    run = fit(tmp_path / "maps", tmp_path, settings, "precomputed-mono-none-dcnn", fusion="focal")
    assert (len(run.model.labels), run.metrics["accuracy"] > 0.9) == (classes, True)
