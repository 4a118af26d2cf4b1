"""Recordings in rare containers, damaged or in many channels, through the commands."""

import json
from pathlib import Path

import numpy as np
import pytest
import soxr

import ascnet
from tests import audio_files
from tests.audio_files import by_ffmpeg, by_libsndfile, packed, with_header_for

RATE = 16_000


@pytest.fixture(scope="module")
def run(manifest, quick, tmp_path_factory):
    """Mono, and trained on degraded clips as the presets are, so that no codec sways it."""
    settings = quick | {"training.epochs": 20}
    folder = tmp_path_factory.mktemp("forms") / "run"
    return ascnet.fit(manifest, system="logmel-mono-degrade-dcnn", out=folder, settings=settings)


@pytest.fixture(scope="module")
def sound(tone):
    """Six seconds, most of them of one class, so that a part that is lost or garbled shows."""
    labels = ["low", "low", "high", "high", "high", "high"]
    samples = np.concatenate([tone(label, seed) for seed, label in enumerate(labels)])
    return np.round(samples * 2**15) / np.float32(2**15)


@pytest.fixture
def predict(run, cli, tmp_path):
    """The probabilities of each of {name: contents}, found in a folder."""

    def call(files, status=0):
        for name, contents in files.items():
            (tmp_path / name).write_bytes(contents)
        result = cli("predict", run.folder, tmp_path, "--format", "json")
        assert result.status == status, result.err
        rows = {Path(row["filename"]).name: row for row in json.loads(result.out)}
        assert all(name in rows or name in result.err for name in files)
        return {name: list(row["probabilities"].values()) for name, row in rows.items()}

    return call


def assert_alike(predict, clean, files, tolerance):
    found = predict(files | {"clean.wav": by_libsndfile(clean, RATE, "WAV", "FLOAT")})
    expected = found.pop("clean.wav")
    assert (found.keys(), 0.5 < expected[0] < 0.8) == (files.keys(), True)
    for name, probabilities in found.items():
        assert probabilities == pytest.approx(expected, abs=tolerance), name


def test_lossless_forms_give_the_clean_files_prediction(sound, predict):
    flac, caf = by_libsndfile(sound, RATE, "FLAC"), by_libsndfile(sound, RATE, "CAF")
    files = {
        "archive.wv": by_ffmpeg(sound, RATE, "wv", "wavpack"),
        "camera.MOV": by_ffmpeg(sound, RATE, "mov", "pcm_s24le"),
        "sun.au": by_libsndfile(sound, RATE, "AU"),
        "sphere.wav": by_libsndfile(sound, RATE, "NIST"),
        "speech.sph": by_libsndfile(sound, RATE, "NIST"),
        "alac.caf": by_ffmpeg(sound, RATE, "caf", "alac"),
        "float.w64": by_ffmpeg(sound, RATE, "w64", "pcm_f32le"),
        "alsa.wav": audio_files.with_24_bits_in_32(sound, RATE, 0, 0xFFFFFF),
        "long.flac": packed(flac, 22, ">I", 12 * RATE),
        "open.caf": packed(caf, caf.index(b"data") + 4, ">q", -1),
        "padded.wav": by_libsndfile(sound, RATE, "WAV") + bytes(400_000),
        "opposed.wav": by_libsndfile(sound * [1, -1], RATE, "WAV", "FLOAT"),
        "tracks 3 and 4.wav": by_libsndfile(np.c_[0 * sound, sound], RATE, "WAV", "FLOAT"),
    }
    for container in ("FLAC", "RF64", "AIFF"):
        files[f"stale.{container}"] = with_header_for(sound, 1, RATE, container)
    assert_alike(predict, sound, files, 1e-3)


def test_lossy_damaged_and_joined_copies_give_about_the_clean_files_prediction(sound, predict):
    at_48k = soxr.resample(sound, RATE, 48_000)
    head, tail = sound[: 3 * RATE], sound[3 * RATE :]
    mp3 = by_libsndfile(sound, RATE, "MP3", bitrate_mode="CONSTANT", compression_level=0.3)
    aac = by_ffmpeg(sound, RATE, "adts", "aac")
    files = {
        "a.mp3": mp3,
        "a.ogg": by_libsndfile(sound, RATE, "OGG"),
        "a.m4a": by_ffmpeg(sound, RATE, "mp4", "aac"),
        "browser.webm": by_ffmpeg(at_48k, 48_000, "webm", "libopus", live="1"),
        "capture.mkv": by_ffmpeg(at_48k, 48_000, "matroska", "libopus"),
        "phone.3gp": by_ffmpeg(sound, RATE, "3gp", "aac"),
        "memo.qta": by_ffmpeg(at_48k, 48_000, "mov", "aac"),
        "dictation.WMA": by_ffmpeg(at_48k, 48_000, "asf", "wmav2"),
        "ima4.caf": by_ffmpeg(sound, RATE, "caf", "adpcm_ima_qt"),
        "zeros at the end.mp3": mp3 + bytes(4096),
        "lost sector.mp3": mp3[:60_000] + bytes(512) + mp3[60_512:],
        "cut.flac": by_libsndfile(sound, RATE, "FLAC")[:-700],
        "cut.aac": aac[:-40],
        "chained.ogg": by_libsndfile(head, RATE, "OGG") + by_libsndfile(tail, RATE, "OGG"),
        "rate.mp3": by_libsndfile(head, RATE, "MP3")
        + by_libsndfile(at_48k[144_000:], 48_000, "MP3"),
        "rate.aac": by_ffmpeg(head, RATE, "adts", "aac")
        + by_ffmpeg(at_48k[144_000:], 48_000, "adts", "aac"),
    }
    assert_alike(predict, sound, files, 0.08)


def test_the_centre_of_surround_sound_is_heard_as_the_mono_file(sound, predict):
    centre = sound[:, :1] * np.float32([0, 0, 1, 0, 0, 0])
    files = {"film.mkv": by_ffmpeg(centre, RATE, "matroska", "flac")}
    assert_alike(predict, sound[:, :1], files, 1e-3)


def test_telephone_codecs_are_labelled_and_what_cannot_be_read_is_named(sound, predict):
    frames = (b"\x3c" + np.random.default_rng(n).bytes(30) + b"\0" for n in range(100))
    low = soxr.resample(sound[: 2 * RATE, 0], RATE, 8000)
    files = {
        "gsm.wav": by_libsndfile(low, 8000, "WAV", "GSM610"),
        "phone.amr": b"#!AMR\n" + b"".join(frames),
        "bare.pcm": low.tobytes(),
    }
    found = predict(files, status=1)
    assert (sorted(found), np.argmax(found["gsm.wav"])) == (["gsm.wav", "phone.amr"], 1)


def test_rows_reach_into_a_later_link_of_a_chained_file(run, sound, cli, tmp_path):
    links = [by_libsndfile(part, RATE, "OGG") for part in np.split(sound, [2 * RATE])]
    (tmp_path / "a.ogg").write_bytes(b"".join(links))
    (tmp_path / "a.csv").write_text("filename,label,start,end\na.ogg,high,4,5\na.ogg,low,1,2\n")
    result = cli("predict", run.folder, tmp_path / "a.csv", "--format", "json")
    found = [
        max(row["probabilities"].items(), key=lambda item: item[1])
        for row in json.loads(result.out)
    ]
    assert (result.status, sorted(label for label, _ in found)) == (0, ["high", "low"])


def test_predict_takes_16_bit_values_in_any_integer_type(run, sound):
    model, pcm = ascnet.load(run.folder), (sound * 2**15).astype(np.int16)
    expected = model.predict(sound, RATE)
    for waveform in (pcm, pcm.astype(np.int32), pcm.tolist(), pcm.astype(np.int32) << 16):
        np.testing.assert_allclose(model.predict(waveform, RATE), expected, atol=1e-6)
