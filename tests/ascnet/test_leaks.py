"""Labels are dealt to places in turn, so any score above chance is a leak."""

import json

import numpy as np
import pytest
import soundfile
import soxr

import ascnet

RATE, CLASSES, PLACES = 16_000, ("dog", "rain", "siren"), 30
# It learns places by heart: without the guards, it gets most leaked recordings right.
MEMORISER = {
    "members.m.system": "mel40-mono-none-dcnn",
    "training.schedule": "cosine",
    "training.epochs": 30,
    "training.batch_size": 32,
    "training.learning_rate": 0.005,
    "features.average_s": 0.25,
    "network.dense_units": 64,
    "network.dropout": 0,
    "split.folds": 2,
    "fold": "all",
}


def place(number, seconds=2):
    """Noise with a colour and a swell of its own."""
    random, size = np.random.default_rng(number), round(RATE * seconds)
    colour = np.interp(
        np.linspace(0, 1, size // 2 + 1), np.linspace(0, 1, 20), random.normal(size=20)
    )
    noise = np.fft.irfft(np.fft.rfft(random.normal(size=size)) * np.exp(colour), size)
    swell = np.interp(np.linspace(0, 1, size), np.linspace(0, 1, 20), random.uniform(0.3, 1, 20))
    return 0.05 * swell * noise / noise.std()


def write(path, samples, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)


def table(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


@pytest.fixture(scope="module")
def leaks(tmp_path_factory):
    root, names = tmp_path_factory.mktemp("leaks"), np.random.default_rng(0).integers
    overlapping, silent = [], []
    for number in range(PLACES):
        label, sound = CLASSES[number % 3], place(number)
        write(root / f"copies/{label}/{names(10**8)}.wav", sound)
        write(root / f"copies/{label}/{names(10**8)}.mp3", sound)
        write(root / f"copies/{label}/{names(10**8)}.wav", np.clip(12 * np.c_[sound, sound], -1, 1))
        write(root / f"whole/{label}/{number}.wav", sound)
        write(
            root / f"changed/{label}/{number}.flac",
            3 * soxr.resample(sound[777:], RATE, 22_050),
            22_050,
        )
        for take, piece in enumerate(np.split(sound, 4)):
            write(
                root / (name := f"named/{label}/{names(10**6)}__site{number}__take{take}.wav"),
                piece,
            )
            silent.append([name, label, number])
            start = take * 0.4  # only neighbours overlap, and by little
            overlapping.append(
                [f"whole/{label}/{number}.wav", label, f"{number}.{take}", start, start + 0.5]
            )
        write(root / f"zeros/{number}.wav", np.zeros(RATE // 2))
        silent.append([f"zeros/{number}.wav", label, number])
    table(root / "overlapping.csv", "filename,label,group,start,end", overlapping)
    table(root / "with-silence.csv", "filename,label,group", silent)
    return root


@pytest.fixture
def train(cli, tmp_path):
    def call(data, **settings):
        return cli(
            "train", "--data", data, "--out", tmp_path / "run", settings=MEMORISER | settings
        )

    return call


@pytest.mark.parametrize("data", ["copies", "named", "overlapping.csv", "with-silence.csv"])
def test_places_are_found_and_score_no_better_than_chance(data, leaks, train, cli, tmp_path):
    assert f"3 classes, {PLACES} groups." in cli("check", "--data", leaks / data).out
    assert train(leaks / data).status == 0
    run = ascnet.Run(tmp_path / "run")
    assert run.metrics["accuracy_interval"][0] < 1 / 3
    assert all(len(f.development + f.test) == len(run.data.rows) for f in run.data.folds.values())


def test_found_groups_are_reported_and_can_be_overruled(leaks, train, tmp_path):
    result = train(leaks / "named", **{"split.groups_from_names": "false"})
    assert "120 of 120 recordings have no group" in result.out
    assert ascnet.Run(tmp_path / "run").metrics["accuracy"] > 0.6  # so the test above can fail


def test_one_group_does_not_hide_that_the_rest_have_none(leaks, cli, tmp_path):
    files = sorted((leaks / "whole").glob("*/*"))
    rows = [[path, path.parent.name, "site" * (path == files[7])] for path in files]
    table(tmp_path / "list.csv", "filename,label,group", rows)
    assert "29 of 30 recordings have no group" in cli("check", "--data", tmp_path / "list.csv").out


def test_evaluate_knows_copies_and_stretches_of_training_audio(leaks, train, cli, tmp_path):
    train(leaks / "whole", fold=1)
    run = ascnet.Run(tmp_path / "run")
    tested = len(run.data.folds[1].test)
    scraps = [[leaks / "whole" / row.name, row.label, 1, 1.05] for row in run.data.rows]
    table(tmp_path / "scraps.csv", "filename,label,start,end", scraps)
    for number, data in enumerate([leaks / "changed", tmp_path / "scraps.csv"]):
        result = cli("evaluate", run.folder, "--data", data, "--out", out := tmp_path / str(number))
        metrics = json.loads((out / "metrics.json").read_text())
        assert (metrics["recordings"], "Not checked" in result.out) == (tested, False)

    export = tmp_path / "a.tflite"
    assert cli("export", run.folder, "--out", export).status == 0
    assert b".wav" not in export.read_bytes()
    result = cli("evaluate", export, "--data", leaks / "changed", "--out", tmp_path / "exported")
    assert "Not checked" in result.out
    assert "never met" not in (tmp_path / "exported/report.html").read_text()


@pytest.mark.parametrize(
    ("change", "remedy", "forced"),
    [
        (
            lambda x: (soxr.resample(x, RATE, 8000), 8000),
            "sample_rate_hz=7200",
            {"sample_rate_hz": RATE},
        ),
        (lambda x: (x[:, 0], RATE), "mono=true", {"mono": "false"}),
        (lambda x: (x[:4000], RATE), "length_s=0.25", {"length_s": 1}),
    ],
)
def test_a_class_is_not_told_by_its_format(change, remedy, forced, train, tmp_path):
    for number in range(60):
        left = place(number, 1)
        sound = np.c_[left, left + 0.2 * np.roll(left, 999)]
        label = CLASSES[number % 3]
        write(
            tmp_path / f"data/{label}/{number}.wav", *(change(sound) if label == "dog" else [sound])
        )
    system = {"members.m.system": "mel40-avediff-none-dcnn"}
    refused = train(tmp_path / "data", **system, **{f"clips.{k}": v for k, v in forced.items()})
    assert (refused.status, "dog" in refused.err, remedy in refused.err) == (2, True, True)
    assert f"Set clips.{remedy}, since" in train(tmp_path / "data", **system).out
    assert ascnet.Run(tmp_path / "run").metrics["by_class"]["dog"]["accuracy"] < 0.7


def test_one_inner_fold_is_refused(leaks, train):
    assert "must be 2 or more" in train(leaks / "whole", **{"split.inner_folds": 1}).err


def test_tuned_settings_are_not_tested_on_their_tuning_clips(leaks, cli, tmp_path):
    (tmp_path / "job.toml").write_text("[tune.space]\nnetwork.dropout = [0.1]\n")
    data, best = ["--data", leaks / "whole"], tmp_path / "job/best.toml"
    options = [
        "--config",
        tmp_path / "job.toml",
        "--trials",
        1,
        "--epochs",
        1,
        "--out",
        best.parent,
    ]
    assert cli("tune", *data, *options, settings=MEMORISER | {"fold": 1}).status == 0
    train = ["train", *data, "--config", best, "--out", tmp_path / "run"]
    assert "tuned on another split" in cli(*train, settings={"split.seed": 1}).err
    tuned = best.read_text()
    best.write_text(tuned.replace("[split]\nseed = 0", "[split]\nseed = 1"))
    assert "tuned on another split" in cli(*train).err
    best.write_text(tuned)
    assert cli(*train).status == 0
