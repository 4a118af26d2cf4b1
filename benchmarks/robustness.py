"""Accuracy when the test recordings change: python -m benchmarks.robustness RUN DATA

Each fold's own model scores its test recordings, after they have been through a file.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

import ascnet
from ascnet.pipelines.audio.decoding import open_source
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.quiet import start_tensorflow


def write_mp3(path: Path, samples: np.ndarray, rate: int) -> None:
    layout = ("mono", "stereo")[samples.shape[1] - 1]
    with av.open(path, "w", "mp3") as container:
        stream = container.add_stream("libmp3lame", rate, layout=layout, bit_rate=64_000)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T), "fltp", layout)
        frame.rate = rate
        container.mux([*stream.encode(frame), *stream.encode(None)])


def at_rate(wanted: int) -> Callable:
    return lambda path, samples, rate: soundfile.write(
        path, soxr.resample(samples, rate, wanted), wanted
    )


CHANGES = {
    "unchanged": lambda path, samples, rate: soundfile.write(path, samples, rate, "FLOAT"),
    "24 dB quieter": lambda path, samples, rate: soundfile.write(path, samples * 10**-1.2, rate),
    "64 kbit/s MP3": write_mp3,
    "16 kHz": at_rate(16_000),
    "8 kHz": at_rate(8000),
    "mono": lambda path, samples, rate: soundfile.write(path, samples.mean(1), rate, "FLOAT"),
}


def main(run: ascnet.Run, data: str, scratch: Path) -> None:
    start_tensorflow()
    from ascnet.inference.model import from_keras
    from ascnet.runs.assembly import assemble
    from ascnet.runs.metrics import RunMetrics

    paths = {recording.name: recording.path for recording in open_labelled(data).recordings}
    changes = {
        name: c for name, c in CHANGES.items() if name != "mono" or run.model.card.channels > 1
    }
    correct: dict[str, list[bool]] = {name: [] for name in changes}
    for fold, fusion in RunMetrics(run).fusions[run.settings.fusion.method].items():
        model = from_keras(assemble(run, fold, fusion))
        for row in (run.data.rows[index] for index in run.data.folds[fold].test):
            original = soundfile.read(paths[row.name], dtype="float32", always_2d=True)
            for name, write in changes.items():
                write(scratch, *original)
                with open_source(scratch) as source:
                    scores = model.predict(np.concatenate(list(source.blocks())), source.rate_hz)
                correct[name].append(model.labels[scores.argmax()] == row.label)
    print("; ".join(f"{name} {np.mean(hits):.2%}" for name, hits in correct.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(ascnet.Run(Path(sys.argv[1])), sys.argv[2], Path(folder, "clip.wav"))
