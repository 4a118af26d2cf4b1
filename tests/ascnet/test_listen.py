import io
import json
import re
import struct
import subprocess
import sys
import tracemalloc
from collections import deque
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import soundfile

import ascnet
from ascnet.inference.model import predict_one
from ascnet.pipelines.audio.streams import open_stream
from tests import stand_in
from tests.stand_in import RATE, sound

ROOT = Path(__file__).parents[2]


def wav(samples, rate=RATE, subtype="PCM_16", size=None, container="WAV"):
    """`size` replaces the stated size of the samples, as a recorder that cannot seek does."""
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=container)
    data = file.getvalue()
    at = data.index(b"data") + 4
    return data if size is None else data[:at] + struct.pack("<I", size) + data[at + 4 :]


class Pipe(io.RawIOBase):
    """Gives a few bytes at a time, and counts them."""

    def __init__(self, pieces, most=333):
        self.pieces, self.piece, self.most, self.given = iter(pieces), b"", most, 0

    def readable(self):
        return True

    def readinto(self, buffer):
        self.piece = self.piece or memoryview(next(self.pieces, b""))
        size = min(len(buffer), self.most, len(self.piece))
        buffer[:size], self.piece = self.piece[:size], self.piece[size:]
        self.given += size
        return size


def decoded(data):
    return np.concatenate(list(open_stream(io.BufferedReader(Pipe([data]))).blocks()))


@pytest.fixture
def listen(cli, monkeypatch):
    def call(data, *options):
        monkeypatch.setattr("ascnet.commands.listen.load", stand_in.load)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Pipe([data]))))
        return cli("listen", "model", *options)

    return call


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW"])
@pytest.mark.parametrize("size", [None, 0, 101, 0x7FFF_FFFF, 0xFFFF_FFFF])
def test_a_stream_is_read_whatever_size_it_states(subtype, size):
    samples = np.random.default_rng(0).uniform(-1, 1, (999, 3))
    expected = soundfile.read(io.BytesIO(wav(samples, RATE, subtype)), dtype="float32")[0]
    assert np.array_equal(decoded(wav(samples, RATE, subtype, size, "WAVEX")), expected)


def test_metadata_and_further_headers_are_not_heard():
    one = wav(sound(("low", 0.1)))
    joined = decoded(one + b"LIST\5\0\0\0INFOx\0" + one + b"guan\2\0\0\0ab")
    assert np.array_equal(joined, np.tile(decoded(one), (2, 1)))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\1\2" * 999, "not WAV"),
        (wav(np.zeros(9))[:30], "header"),
        (wav(np.zeros(0)), "no samples"),
        (wav(np.zeros(999), subtype="IMA_ADPCM"), "compressed"),
        (wav(np.full(9, np.nan), subtype="FLOAT"), "NaN"),
        (wav(np.zeros(9)) + wav(np.zeros(9), 16_000), "change"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_heard_is_named(data, cause, listen):
    result = listen(data)
    assert (result.status, result.out, cause in result.err) == (2, "", True)


def test_each_window_is_what_predict_makes_of_it(listen, tmp_path):
    samples = sound(("low", 3), ("high", 2), ("foreign", 2), ("zeros", 2.5), rate=44_100)
    (tmp_path / "a.wav").write_bytes(data := wav(samples, 44_100))
    lines = [json.loads(line) for line in listen(data, "--hop", 1).out.splitlines()]
    whole = predict_one(stand_in.load("").predictor().hopping(1), tmp_path / "a.wav", None)
    found = np.array([list(line["probabilities"].values()) for line in lines])
    assert found == pytest.approx(whole.clips["probabilities"], abs=1e-4)
    assert [line["end"] for line in lines] == [*range(2, 10), 9.5]
    assert [lines[at]["label"] for at in (0, 3, 5, 8)] == ["low", "high", "unknown", "silence"]


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000, 44_100, 48_000])
def test_a_window_waits_for_little_of_the_audio_after_it(rate):
    pipe = Pipe([wav(sound(("low", 6.3), rate=rate), rate, size=0)], most=160)
    windows = stand_in.load("").predictor().live(open_stream(io.BufferedReader(pipe)))
    assert [pipe.given / 2 / rate for _ in windows] == pytest.approx([2, 4, 6], abs=0.15)


def test_memory_stays_flat():
    second = wav(sound(("low", 1)))[44:]
    stream = io.BufferedReader(Pipe([wav(np.zeros(0)), *[second] * 1200], most=2**16))
    windows = stand_in.load("").predictor().live(open_stream(stream))
    tracemalloc.start()
    try:
        held = [tracemalloc.get_traced_memory()[0] for n, _ in enumerate(windows) if n % 250 == 50]
    finally:
        tracemalloc.stop()
    assert held[-1] - held[0] < 50_000


def listed_distributions():
    """Those of requirements-listen.txt, and all that they bring."""
    wanted, found = deque((ROOT / "requirements-listen.txt").read_text().splitlines()), set()
    while wanted:
        line = wanted.popleft()
        if (name := re.match(r"[\w.-]+", line)) and "extra" not in line:
            for one in metadata.distributions(name=name[0]):
                wanted += [] if one.name in found else one.requires or []
                found.add(one.name)
    return found


def test_a_litert_export_decides_alike_with_only_the_listed_packages(run, tone, cli, tmp_path):
    assert cli("export", run.folder, "--out", tmp_path / "a.tflite").status == 0
    listed, owners = listed_distributions(), metadata.packages_distributions()
    absent = {name for name, own in owners.items() if not listed & set(own)}
    absent -= {"ascnet", *sys.stdlib_module_names}
    assert {"tensorflow", "keras", "scipy"} <= absent
    code = f"import sys; sys.modules |= dict.fromkeys({absent}); import ascnet.cli as c; c.main()"
    pulses = tone("low", 0) * (np.arange(16_000) % 4000 < 300)[:, None]
    clips = [tone("low", 1), np.zeros((16_000, 2)), pulses]
    command, data = [sys.executable, "-c", code, "listen"], wav(np.vstack(clips), 16_000, "FLOAT")
    done = subprocess.run(
        [*command, tmp_path / "a.tflite"], input=data, capture_output=True, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["label"] for line in lines] == ["low", "silence", "unknown"]
    ours, theirs = (
        run.model.forward(np.float32(clips)),
        ascnet.load(tmp_path / "a.tflite").forward(np.float32(clips)),
    )
    for name in ("probabilities", "familiarity", "level_dbfs", "variation_db"):
        assert theirs[name][::2] == pytest.approx(ours[name][::2], abs=0.01)
    refused = subprocess.run([*command, run.folder], input=data, capture_output=True, cwd=ROOT)
    assert (refused.returncode, b"needs TensorFlow" in refused.stderr) == (2, True)
