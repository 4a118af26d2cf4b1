"""How well and how fast copies are found: python -m benchmarks.copies [FOLDER]

The lossy copies are kept in FOLDER, if given, so that a second run need not encode them again.
"""

import csv
import sys
import tempfile
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import av
import numpy as np
import soxr
from scipy import signal
from scipy.cluster.hierarchy import DisjointSet

from ascnet.pipelines.audio.decoding import open_source
from ascnet.pipelines.audio.fingerprint import Fingerprinter
from ascnet.pipelines.corpora.copies import find_copies
from benchmarks.harness import data_folder, noise

Sound = tuple[np.ndarray, int]  # (samples, channels), and the rate


def read(path: Path) -> Sound:
    with open_source(path) as source:
        return np.concatenate(list(source.blocks())), int(source.rate_hz)


def fingerprint(samples: np.ndarray, rate: int) -> np.ndarray:
    fingerprinter = Fingerprinter(rate)
    fingerprinter.update(samples)
    return fingerprinter.finish()


def pcm(samples: np.ndarray) -> np.ndarray:
    """As a 16-bit file holds them."""
    return (np.round(samples.clip(-1, 1) * 32767) / 32768).astype(np.float32)


def coded(samples: np.ndarray, rate: int, path: Path) -> Sound:
    """Through MP3 or AAC at 64 kbit/s. The MP3 has no header to tell the encoder's delay."""
    if not path.exists():
        codec, options = (
            ("libmp3lame", {"write_xing": "0"}) if path.suffix == ".mp3" else ("aac", {})
        )
        with av.open(path, "w", options=options) as container:
            stream = container.add_stream(codec, rate, layout="mono", bit_rate=64_000)
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T), "fltp", "mono")
            frame.rate, frame.pts = rate, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return read(path)


def copies_of(samples: np.ndarray, rate: int, stem: Path, seed: int) -> dict[str, Sound]:
    """A copy of each kind. Whatever is cut keeps the loudest moment, lest it be silence."""
    random, loudest = np.random.default_rng(seed), int(np.abs(samples).argmax())
    start = random.integers(min(rate, max(0, loudest - rate // 4)) + 1)
    end = max(len(samples) - random.integers(rate), loudest + rate // 4)
    second = max(0, min(loudest - random.integers(rate // 4, rate // 2), len(samples) - rate))
    side = 0.5 * np.roll(samples, rate // 100)
    clipped = pcm(12 * samples)
    mp3, _ = coded(samples, rate, stem.with_suffix(".mp3"))
    clipped_mp3, _ = coded(clipped[start:end], rate, stem.with_suffix(".clipped.mp3"))
    return {
        "MP3": (mp3, rate),
        "M4A": coded(samples, rate, stem.with_suffix(".m4a")),
        "12 times louder, clipped": (clipped, rate),
        "normalised": (pcm(samples / np.abs(samples).max()), rate),
        "20 dB quieter": (pcm(samples / 10), rate),
        "22.05 kHz": (pcm(soxr.resample(samples, rate, 22_050)), 22_050),
        "8 kHz": (pcm(soxr.resample(samples, rate, 8000)), 8000),
        "dual mono": (pcm(np.c_[samples, samples]), rate),
        "stereo that mixes down to it": (pcm(np.c_[samples + side, samples - side] / 2), rate),
        "trimmed": (pcm(samples[start:end]), rate),
        "1 s excerpt": (pcm(samples[second:][:rate]), rate),
        "MP3, trimmed, quieter, 8 kHz": (pcm(soxr.resample(mp3[start:end] / 2, rate, 8000)), 8000),
        "clipped, trimmed, MP3": (clipped_mp3, rate),
        "1 s excerpt of the MP3": (mp3[second:][:rate], rate),
    }


def joined(fingerprints: list[np.ndarray]) -> DisjointSet:
    sets = DisjointSet(range(len(fingerprints)))
    for pair in find_copies(fingerprints):
        sets.merge(*pair)
    return sets


def correlation(first: Sound, second: Sound) -> tuple[float, float]:
    """The waveforms' correlation where they overlap at their best lag, and that lag in seconds."""
    one, other = (np.diff(soxr.resample(x[:, 0], rate, 8000)) for x, rate in (first, second))
    lag = int(np.abs(signal.correlate(other, one)).argmax()) - len(one) + 1
    one, other = one[max(0, -lag) :], other[max(0, lag) :]
    return np.corrcoef(one[: len(other)], other[: len(one)])[0, 1], lag / 8000


def recall(corpus: str, scratch: Path) -> None:
    """Each kind is sought among all the originals and all the copies of that kind."""
    with (data_folder() / f"{corpus}.csv").open() as file:
        rows = list(csv.DictReader(file))
    paths = [data_folder() / row["filename"] for row in rows]
    originals, kinds = [], defaultdict(list)
    for index, path in enumerate(paths):
        sound = read(path)
        originals.append(fingerprint(*sound))
        for kind, copy in copies_of(*sound, scratch / f"{corpus}-{index}", index).items():
            kinds[kind].append(fingerprint(*copy))
    across = set()
    for kind, copies in kinds.items():
        sets = joined(originals + copies)
        found = sum(sets.connected(index, index + len(rows)) for index in range(len(rows)))
        print(f"{corpus}, {kind}: {found} of {len(rows)}, {100 * found / len(rows):.1f} %")
        for members in sets.subsets():
            across.update(combinations(sorted({index % len(rows) for index in members}), 2))
    sets = joined(originals)
    for one, other in sorted(across):
        if rows[one]["group"] != rows[other]["group"]:
            value, lag_s = correlation(read(paths[one]), read(paths[other]))
            how = "" if sets.connected(one, other) else ", joined only through a copy"
            names = f"{rows[one]['filename']} and {paths[other].name}"
            print(f"{names}: correlation {value:.2f} at {lag_s:.3f} s{how}", flush=True)


def matching(title: str, fingerprints: list[np.ndarray]) -> None:
    started = time.process_time()
    pairs = find_copies(fingerprints)
    seconds = time.process_time() - started
    each = f"{1000 * seconds / len(fingerprints):.2f} ms each"
    print(f"Matching {len(fingerprints)} {title}: {seconds:.1f} s, {each}, {len(pairs)} pairs")


def cost(counts: tuple[int, ...] = (1440, 14_400)) -> None:
    """CPU time on synthetic clips of ten seconds."""
    clips = [noise(10, 48_000, 2, seed) for seed in range(20)]
    size = fingerprint(clips[0], 48_000).nbytes
    started = time.process_time()
    for clip in clips * 10:
        fingerprint(clip, 48_000)
    each_ms = 1000 * (time.process_time() - started) / (10 * len(clips))
    print(f"Fingerprinting 48 kHz stereo: {each_ms:.1f} ms and {size} bytes a clip", flush=True)

    def scene(seed: int) -> np.ndarray:
        """Rumble, as in a street. Its peaks crowd into few bands, so its hashes often collide."""
        return signal.lfilter([0.1], [1, -0.95], noise(10, 8000, 1, seed), 0).astype(np.float32)

    distinct = [fingerprint(scene(seed), 8000) for seed in range(max(counts))]
    jingle = scene(0)[: 3 * 8000]
    opening = fingerprint(jingle, 8000)
    sharing = [np.r_[opening, peaks[peaks["time_ms"] > 3000]] for peaks in distinct]
    versions = [fingerprint(scene(0)[7 * cut :], 8000) for cut in range(100)]
    excerpts = [fingerprint(scene(seed)[seed * 61 :][:8000], 8000) for seed in range(1000)]
    for count in counts:
        matching("distinct clips", distinct[:count])
        matching("clips, 400 of them 1 s excerpts", distinct[: count - 400] + excerpts[:400])
        matching("clips that share a jingle", sharing[:count])
        matching("copies of one clip", [versions[index % 100] for index in range(count)])

    whole = Fingerprinter(8000)
    for seed in range(3 * 360):
        whole.update(scene(seed))
    matching("recordings, 3 hours and 1 s excerpts of it", [whole.finish(), *excerpts])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for name in ("esc10", "esc20"):
            recall(name, Path(sys.argv[1] if len(sys.argv) > 1 else temporary))
    cost()
