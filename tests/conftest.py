import functools
import gc
import importlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import settings

import ascnet
from ascnet.cli import main
from ascnet.quiet import start_tensorflow

if platform.machine().lower() in ("x86_64", "amd64"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as the command trains
start_tensorflow()
# TensorFlow records Python's stack for every operation that it traces, and pytest's is deep.
tf_stack = importlib.import_module("tensorflow.python.util.tf_stack")
tf_stack.extract_stack = functools.cache(tf_stack.extract_stack)
gc.freeze()  # or each collection walks through all of TensorFlow
gc.set_threshold(100_000)  # tracing makes many objects, and little garbage
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
PITCHES_HZ = {"high": 3000, "low": 300, "middle": 1100}
CITIES = ("oslo", "rome", "turku")
QUICK = {
    "training.schedule": "cosine",
    "training.epochs": 8,
    "network.dropout": 0.1,
    "training.batch_size": 24,
    "training.learning_rate": 0.01,
    "network.dense_units": 16,
    "features.bands": 16,
    "features.average_s": 0.1,
}


def pytest_configure(config):
    scratch = tempfile.mkdtemp(prefix="ascnet-tests-")
    os.environ.update(
        ASCNET_CACHE=f"{scratch}/cache",
        ASCNET_DATA=f"{scratch}/data",
        ASCNET_OFFLINE="1",
        HF_HUB_OFFLINE="1",
    )
    os.environ.pop("ASCNET_WEIGHTS", None)  # a test that wants a backbone names one
    if config.getoption("numprocesses", None):
        # The workers inherit these. Each has one core, and spare threads would spin on the others.
        os.environ.update(OPENBLAS_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1")
    config.add_cleanup(lambda: shutil.rmtree(scratch))


def tone(label, seed, seconds=1.0, rate=16_000):
    """Stereo noise with a tone whose pitch gives the class away."""
    random, times = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    pitch = PITCHES_HZ[label] * random.uniform(0.95, 1.05)
    signal = 0.2 * np.sin(2 * np.pi * pitch * times)[:, None] * [1, 0.5]
    return (signal + random.normal(0, 0.02, signal.shape)).astype(np.float32)


@pytest.fixture(scope="session", name="tone")
def tone_fixture():
    return tone


@pytest.fixture(scope="session")
def quick():
    """Settings with which a DCNN learns the tones in a second."""
    return QUICK


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """36 recordings, also in class folders: 3 classes, 6 groups each, 3 folds, 3 cities."""
    root, rows = tmp_path_factory.mktemp("corpus"), ["filename,label,group,city,fold"]
    for label in PITCHES_HZ:
        for place in range(6):
            (root / "audio" / label / f"{label}{place}").mkdir(parents=True)
            for take in range(2):
                name = f"audio/{label}/{label}{place}/{take}.wav"
                soundfile.write(root / name, tone(label, len(rows)), 16_000)
                rows.append(f"{name},{label},{label}{place},{CITIES[place % 3]},{place // 2 + 1}")
    (root / "clips.csv").write_text("\n".join(rows) + "\n")
    return root / "clips.csv"


@pytest.fixture(autouse=True)
def without_map(request, monkeypatch):
    """The report's map of clips is much of a small training's time. Shared runs still draw it."""
    if not request.node.get_closest_marker("draws_map"):
        monkeypatch.setattr("ascnet.report.embeddings.MOST_POINTS", 0)


@pytest.fixture
def own_manifest(manifest, tmp_path):
    """A copy that a test may spoil."""
    return Path(shutil.copytree(manifest.parent, tmp_path / "corpus")) / manifest.name


@pytest.fixture(scope="session")
def run(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "run"
    systems = ["logmel-avediff-none-dcnn", "delta-mono-mixup-dcnn_dct"]
    return ascnet.fit(
        manifest,
        system=systems,
        out=folder,
        fusion="focal",
        settings=QUICK | {"training.epochs": 20},
    )


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("ASCNET_TEST_DATA"):
        pytest.skip("ASCNET_TEST_DATA does not name a folder of real data")
    return Path(os.environ["ASCNET_TEST_DATA"])


@dataclass
class Result:
    status: int
    out: str
    err: str


def _arguments(arguments, settings):
    assignments = [
        part for key, value in (settings or {}).items() for part in ("--set", f"{key}={value}")
    ]
    return [*map(str, arguments), *assignments]


@pytest.fixture
def cli(capsys):
    """Run the command in this process."""

    def call(*arguments, settings=None):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(_arguments(arguments, settings))
        return Result(stop.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture
def spawn():
    """Start Python in a process of its own."""
    started = []

    def start(*arguments, settings=None, **environment):
        started.append(
            subprocess.Popen(
                [sys.executable, *_arguments(arguments, settings)],
                env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def without_tensorflow(spawn):
    """Run the command where importing TensorFlow or Keras fails. Returns its stdout and stderr."""
    script = "import sys; sys.modules.update(tensorflow=None, keras=None); import ascnet.cli"

    def call(*arguments, settings=None):
        process = spawn("-c", f"{script}; ascnet.cli.main()", *arguments, settings=settings)
        return process.communicate()

    return call
