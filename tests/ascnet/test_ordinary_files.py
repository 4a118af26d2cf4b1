"""Files as people have them give the results of clean ones, through the commands."""

import json
import os
import shutil

import numpy as np
import pytest
import soundfile
import soxr

import ascnet
from tests import audio_files

RATE, DCNN = 16_000, "logmel-mono-none-dcnn"
BAD_FILES = {"empty": "empty", "header": "no samples", "text": "not audio", "nan": "NaN"}


@pytest.fixture(scope="module")
def audio(tone, tmp_path_factory):
    """One sound in many forms. The name's start says how closely each can match `clean.wav`."""
    folder = tmp_path_factory.mktemp("audio")
    # Two classes at once, so that the model is unsure and any change shows.
    sound = np.concatenate([tone("low", 1) + tone("middle", 2), tone("high", 3), tone("low", 4)])
    soundfile.write(folder / "clean.wav", sound, RATE)
    sound = soundfile.read(folder / "clean.wav", dtype="float32")[0]
    for subtype in ("PCM_24", "PCM_32", "FLOAT"):
        for container in ("WAV", "WAVEX", "RF64"):
            name = f"same {subtype} {container}.WAV"
            soundfile.write(folder / name, sound, RATE, subtype, format=container)
    wav = (folder / "clean.wav").read_bytes()
    for size in (0, 4000, 2**32 - 1):
        (folder / f"same size {size}.wav").write_bytes(audio_files.with_wav_sizes(wav, size, 0))
    chunks = audio_files.with_extra_chunks(wav) + b"LIST\4\0\0\0INFO"
    (folder / "same chunks é.wav").write_bytes(chunks)
    soundfile.write(folder / "same 6 channels.wav", np.c_[sound, np.ones((3 * RATE, 4))], RATE)
    soundfile.write(folder / "same long.wav", np.r_[sound, sound[:1]], RATE)
    soundfile.write(folder / "near short.wav", sound[:-1], RATE)
    soundfile.write(folder / "near 8 bits.wav", sound, RATE, "PCM_U8")
    for rate in (44_100, 192_000):
        soundfile.write(folder / f"near {rate}.flac", soxr.resample(sound, RATE, rate), rate)
    soundfile.write(folder / "lossy 8000.wav", soxr.resample(sound, RATE, 8000), 8000)
    audio_files.encode(folder / "lossy.m4a", sound, RATE, "aac")
    for suffix, spoil, wrong in (
        ("mp3", audio_files.with_mp3_frames_times, 0.3),
        ("ogg", audio_files.with_ogg_length, 10**9),
    ):
        soundfile.write(path := folder / f"lossy.{suffix}", sound, RATE)
        (folder / f"lossy miscounted.{suffix}").write_bytes(spoil(path.read_bytes(), wrong))
    (folder / "empty.wav").touch()
    (folder / "header.wav").write_bytes(wav[:44])
    (folder / "text.wav").write_text("Dear diary")
    soundfile.write(folder / "nan.wav", sound * np.nan, RATE, "FLOAT")
    return folder


def names_the_bad_files(said):
    lines = said.splitlines()
    return all(
        any(f"{name}.wav" in line and cause in line for line in lines)
        for name, cause in BAD_FILES.items()
    )


def test_predict_hears_every_form_of_a_sound_alike(run, audio, cli):
    result = cli("predict", run.folder, audio, "--format", "json")
    assert (result.status, names_the_bad_files(result.err)) == (1, True)
    found = {
        os.path.basename(row["filename"]): list(row["probabilities"].values())
        for row in json.loads(result.out)
    }
    clean = found.pop("clean.wav")
    assert (len(found), max(clean) < 0.9) == (len(os.listdir(audio)) - 5, True)
    for name, probabilities in found.items():
        if tolerance := {"same": 1e-5, "near": 0.05}.get(name[:4]):
            assert probabilities == pytest.approx(clean, abs=tolerance), name
    for suffix in ("mp3", "ogg"):
        miscounted = found[f"lossy miscounted.{suffix}"]
        assert miscounted == pytest.approx(found[f"lossy.{suffix}"], abs=1e-4)


def test_features_hears_every_form_of_a_sound_alike(audio, cli, tmp_path):
    options = ["--feature", "mel40", "--sample-rate", RATE, "--out", tmp_path]
    result = cli("features", audio, *options)
    assert (result.status, names_the_bad_files(result.err)) == (1, True)
    clean, others = np.load(tmp_path / "clean.npy"), list(tmp_path.iterdir())
    assert len(others) == len(os.listdir(audio)) - 4
    for path in others:
        maps = np.load(path)[:149, :25]  # below 3 kHz
        error = np.abs(maps - clean[:149, :25]).mean()
        assert error <= (0 if path.name.startswith("same") else 0.2), path.name


def test_training_takes_every_form_and_keeps_copies_on_one_side(
    audio, own_manifest, quick, cli, tmp_path
):
    corpus = own_manifest.parent / "audio"
    for path in audio.iterdir():
        shutil.copy(path, corpus / "low")
    assert names_the_bad_files(cli("check", "--data", corpus).out)
    options = ["--system", DCNN, "--fold", "all", "--epochs", 1, "--out", tmp_path / "run"]
    result = cli("train", "--data", corpus, *options, settings=quick | {"split.folds": 2})
    assert (result.status, names_the_bad_files(result.err)) == (1, True)
    data = ascnet.Run(tmp_path / "run").data
    assert len(data.rows) == 36 + len(os.listdir(audio)) - 4
    copies = {n for n, row in enumerate(data.rows) if ".WAV" in row.name or "size" in row.name}
    for fold in data.folds.values():
        assert len(copies) == 12
        assert not (copies & {*fold.development} and copies & {*fold.test})


@pytest.fixture
def trains_alike(quick, cli, tmp_path):
    """Whether each corpus is, to `train`, the very work that the first one was."""

    def check(*corpora):
        for data in corpora:
            options = ["--system", DCNN, "--epochs", 1, "--out", tmp_path / "run"]
            result = cli("train", "--data", data, *options, settings=quick)
            assert result.status == 0, result.err
            assert ("already finished" in result.err) == (data is not corpora[0]), data
        return ascnet.Run(tmp_path / "run")

    return check


def test_a_manifest_trains_the_same_however_it_was_saved(own_manifest, trains_alike):
    text = own_manifest.read_text()
    for old, new in (("low", "NA"), ("high", "001"), ("middle", "café/restaurant")):
        text = text.replace(f",{old},", f",{new},")
    header = text.replace("filename,label", " File Name ,Scene Label")
    forms = [
        text.encode(),
        text.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        text.replace(",", "\t").encode("utf-16"),
        text.encode("utf-16-le"),
        ("My recordings\n\n" + header.replace("\n", ",more\n,,,,,\n")).encode("utf-8-sig"),
        text.replace("audio/", ".\\audio\\").encode(),
        text.replace("audio/", f"{own_manifest.parent}/audio/").encode(),
        text.replace(",NA,", ", na,", 2).encode(),
    ]
    paths = [own_manifest.with_name(f"{number}.csv") for number in range(len(forms))]
    for path, contents in zip(paths, forms):
        path.write_bytes(contents)
    assert trains_alike(*paths).model.labels == ["001", "NA", "café/restaurant"]


def test_clutter_and_links_change_nothing(manifest, own_manifest, trains_alike, tmp_path):
    root = own_manifest.parent / "audio"
    for name in (".DS_Store", "low/low0/._0.wav", "__MACOSX/low/0.wav", "low/README.txt"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("clutter")
    (root / "empty").mkdir()
    (root / "high").rename(tmp_path / "elsewhere é")
    (root / "high").symlink_to(tmp_path / "elsewhere é")
    run = trains_alike(manifest.parent / "audio", root)
    assert run.model.labels == ["high", "low", "middle"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace(",high,", ",,", 1), "label is empty in clips.csv row 2"),
        (lambda text: text + "audio/high/high0/0.wav,low,a,b,1\n", "row 2 and clips.csv row 38"),
        (lambda text: text.replace(",low,", ",high,").replace(",middle,", ",high,"), "two classes"),
        (lambda text: text.replace("rome", "oslo").replace("turku", "oslo"), "two or more values"),
    ],
)
def test_a_corpus_that_cannot_train_is_refused_at_once(spoil, message, own_manifest, cli, tmp_path):
    own_manifest.write_text(spoil(own_manifest.read_text()))
    options = ["--system", "logmel-mono-none-city_adversary", "--out", tmp_path / "run"]
    result = cli("train", "--data", own_manifest, *options)
    assert (result.status, message in result.err) == (2, True), result.err
    assert not (tmp_path / "run").exists()
