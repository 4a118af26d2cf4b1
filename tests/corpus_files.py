"""Small corpora on disk, for the tests of layouts and annotations."""

import zlib

import numpy as np
import soundfile

CLASSES = ["dog", "rain", "siren"]


def put_noise(root, *names, seconds=0.25):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(zlib.crc32(name.encode()))
        soundfile.write(root / name, random.normal(0, 0.1, round(8000 * seconds)), 8000)


def put_table(path, rows, delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [delimiter.join(map(str, row)) + "\n" for row in rows]
    path.write_text("".join(lines), encoding="utf-8")
    return path


def stretches(corpus):
    return [(r.path.name, r.start_s, r.end_s, r.label) for r in corpus.recordings]
