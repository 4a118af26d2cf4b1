"""CPU time to decode many rows of one long file against reading it once, and plain WAV.

python -m benchmarks.decoding [--minutes 20] [--row-seconds 5] [--against OTHER_CHECKOUT]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import soundfile

from ascnet.pipelines.audio.decoding import open_source

RATE = 48_000
BY_LIBSNDFILE = ("wav", "flac", "mp3", "ogg")
BY_FFMPEG = {
    "m4a": "aac",
    "aac": "aac",
    "opus": "libopus",
    "webm": "libopus",
    "wma": "wmav2",
    "wv": "wavpack",
}
# Run in a process of its own, so that it can import another checkout.
CLIPS_FROM_WAV = """
import sys, time
from pathlib import Path
try:
    from ascnet.pipelines.audio.clips import ClipFormat, clips_of
    from ascnet.pipelines.audio.decoding import open_source
except ImportError:  # the layout of 0.1
    from ascnet.pipelines.clips import ClipFormat, clips_of
    from ascnet.pipelines.decoding import open_source
seconds = []
for _ in range(300):
    started = time.process_time()
    with open_source(Path(sys.argv[1])) as source:
        list(clips_of(source, source.blocks(), ClipFormat(48_000, 480_000, int(sys.argv[2]))))
    seconds.append(time.process_time() - started)
print(sorted(seconds)[150])
"""


def ten_seconds() -> np.ndarray:
    return np.random.default_rng(0).normal(0, 0.1, (10 * RATE, 2)).astype(np.float32)


def write(path: Path, minutes: int) -> None:
    samples, kind = ten_seconds(), path.suffix[1:]
    if kind in BY_LIBSNDFILE:
        with soundfile.SoundFile(path, "w", RATE, 2) as file:
            for _ in range(6 * minutes):
                file.write(samples)
        return
    with av.open(path, "w") as container:
        stream = container.add_stream(BY_FFMPEG[kind], RATE, bit_rate=128_000)
        for index in range(6 * minutes):
            frame = av.AudioFrame.from_ndarray(samples.T.copy(), "fltp", "stereo")
            frame.rate, frame.pts = RATE, index * len(samples)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def cpu_seconds(path: Path, stretches: list[tuple[float, float | None]]) -> float:
    started = time.process_time()
    for stretch in stretches:
        with open_source(path) as source:
            for _ in source.blocks(*stretch):
                pass
    return time.process_time() - started


def rows_against_once(folder: Path, minutes: int, row_s: float) -> None:
    starts = np.random.default_rng(0).permutation(np.arange(0, 60 * minutes - row_s / 2, row_s))
    print(f"{len(starts)} shuffled rows of {row_s:g} s in {minutes} minutes of stereo at 48 kHz")
    for kind in (*BY_LIBSNDFILE, *BY_FFMPEG):
        write(path := folder / f"long.{kind}", minutes)
        once = min(cpu_seconds(path, [(0, None)]) for _ in range(2))
        rows = cpu_seconds(path, [(start, start + row_s) for start in starts])
        print(f"  {kind}: once {once:.2f} s, rows {rows:.2f} s ({rows / once:.2f}x)", flush=True)


def plain_wav(folder: Path, checkouts: list[Path]) -> None:
    soundfile.write(path := folder / "clip.wav", ten_seconds(), RATE, "PCM_24")
    for channels in (1, 2):
        for checkout in checkouts:
            command = [sys.executable, "-c", CLIPS_FROM_WAV, str(path), str(channels)]
            seconds = float(subprocess.check_output(command, cwd=checkout))
            print(
                f"10 s of 24-bit WAV to {channels} channel(s), {checkout}: {1e3 * seconds:.2f} ms"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--row-seconds", type=float, default=5)
    parser.add_argument("--against", type=Path, nargs="*", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        plain_wav(Path(scratch), [Path(__file__).parents[1], *arguments.against])
        rows_against_once(Path(scratch), arguments.minutes, arguments.row_seconds)
