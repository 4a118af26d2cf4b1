"""The synthetic `demo` corpus: stereo scenes whose sound varies by city and by location."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile
from filelock import FileLock

from ascnet.pipelines.corpora.corpus import Corpus
from ascnet.pipelines.corpora.manifests import read_manifest
from ascnet.pipelines.support.storage import cache_folder, replacing

SEED, VERSION = 2019, 1
RATE_HZ, CLIP_SAMPLES = 32_000, 64_000
CITIES = ("alder", "birch", "cedar", "elm", "hazel")
LOCATIONS_PER_CITY, CLIPS_PER_LOCATION = 3, 3
TIMES_S = np.arange(CLIP_SAMPLES) / RATE_HZ
OCTAVES = np.log2(np.maximum(np.fft.rfftfreq(CLIP_SAMPLES, 1 / RATE_HZ), 30) / 1000)  # from 1 kHz


@dataclass(frozen=True)
class Scene:
    slope: float  # of the background, in dB per octave
    width: float  # from 0, the same in both ears, to 1, unrelated
    swell_hz: float
    hum_hz: float
    event_hz: float
    event_s: float
    events_per_s: float
    glide: float  # octaves per second; 0 makes the events noise bursts


SCENES = {
    "airport": Scene(-3.5, 0.9, 0.6, 120, 600, 0.25, 2.0, -0.8),
    "bus": Scene(-6.0, 0.3, 5.0, 65, 1500, 0.05, 3.0, 0),
    "park": Scene(-3.5, 0.7, 0.6, 90, 3200, 0.09, 3.0, 6.0),
    "shopping_mall": Scene(-3.5, 0.8, 1.2, 120, 900, 0.14, 3.5, 1.5),
    "street_traffic": Scene(-4.5, 0.6, 0.8, 90, 900, 0.35, 1.5, 0),
    "tram": Scene(-5.5, 0.4, 3.0, 160, 2400, 0.08, 2.5, 0),
}


def demo_corpus() -> Corpus:
    folder = cache_folder() / "demo" / f"version{VERSION}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with replacing(folder) as partial:
                write_demo(partial)
    return replace(read_manifest(folder / "demo.csv"), name="demo", synthetic=True)


def write_demo(folder: Path) -> None:
    (folder / "audio").mkdir(parents=True)
    random = np.random.default_rng(SEED)
    rows = ["filename,label,group,city"]
    for city in CITIES:
        city_db = _colour_db(random, 2.5)
        for label, typical in SCENES.items():
            for location in range(LOCATIONS_PER_CITY):
                scene, colour_db = _varied(typical, random), city_db + _colour_db(random, 2.5)
                group = f"{label}-{city}-{location}"
                for take in range(CLIPS_PER_LOCATION):
                    name = f"audio/{group}-{take}.wav"
                    soundfile.write(folder / name, _render(scene, colour_db, random), RATE_HZ)
                    rows.append(f"{name},{label},{group},{city}")
    (folder / "demo.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")


def _varied(scene: Scene, random: np.random.Generator) -> Scene:
    return Scene(*(value * random.lognormal(0, 0.2) for value in vars(scene).values()))


def _colour_db(random: np.random.Generator, spread_db: float) -> np.ndarray:
    return np.interp(OCTAVES, np.linspace(-5, 4, 8), random.normal(0, spread_db, 8))


def _noise(gain_db: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noise = np.fft.irfft(np.fft.rfft(random.normal(size=CLIP_SAMPLES)) * 10 ** (gain_db / 20))
    return noise / noise.std()


def _events(scene: Scene, random: np.random.Generator) -> np.ndarray:
    events = np.zeros((CLIP_SAMPLES, 2))
    burst = _noise(-12 * (OCTAVES - np.log2(scene.event_hz / 1000)) ** 2, random)
    for _ in range(random.poisson(scene.events_per_s * TIMES_S[-1])):
        start = random.integers(CLIP_SAMPLES - RATE_HZ // 10)
        age_s = TIMES_S[: min(CLIP_SAMPLES - start, int(scene.event_s * RATE_HZ))]
        pitch_hz = scene.event_hz * random.lognormal(0, 0.15) * 2 ** (scene.glide * age_s)
        tone = np.sin(2 * np.pi * np.cumsum(pitch_hz) / RATE_HZ)
        sound = (tone if scene.glide else burst[start:][: len(age_s)]) * np.hanning(len(age_s))
        pan = random.uniform(0.2, 0.8)
        events[start:][: len(age_s)] += random.lognormal(0, 0.5) * np.outer(sound, [pan, 1 - pan])
    return events


def _render(scene: Scene, colour_db: np.ndarray, random: np.random.Generator) -> np.ndarray:
    centre, sides = (_noise(scene.slope * OCTAVES + colour_db, random) for _ in range(2))
    background = centre[:, None] + min(scene.width, 1) * np.outer(sides, [1, -1])
    swell = 1 + 0.3 * np.sin(2 * np.pi * (scene.swell_hz * TIMES_S + random.random()))
    hum = sum(np.sin(2 * np.pi * n * scene.hum_hz * TIMES_S) / n for n in (1, 2, 3))
    stranger = _varied(list(SCENES.values())[random.integers(len(SCENES))], random)
    events = _events(scene, random) + 0.4 * _events(stranger, random)
    mix = background * swell[:, None] + 0.2 * np.outer(hum, [1, 1]) + events
    return mix / np.abs(mix).max() * random.uniform(0.1, 0.7)
