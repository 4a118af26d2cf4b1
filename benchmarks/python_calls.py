"""Seconds for each Python call, as JSON. `benchmarks.interfaces` runs it on its own models."""

import json
import sys
import tempfile
import time
from functools import partial

import ascnet
from benchmarks.harness import noise, race

WAVEFORMS = {
    "1 s, 16 kHz mono": (noise(1, 16_000, 1), 16_000),
    "60 s, 96 kHz stereo": (noise(60, 96_000, 2), 96_000),
}


def on_waveforms(models: list[str]) -> dict[str, float]:
    calls = {"compute_features": partial(ascnet.compute_features, feature="fbank")}
    calls |= {f"{path}: predict": ascnet.load(path).predict for path in models}
    if hasattr(ascnet, "embed"):
        calls |= {"embed": ascnet.embed, "classify": ascnet.load(models[0]).classify}
    return {
        name: seconds
        for title, call in calls.items()
        for name, seconds in race(
            {f"{title}, {size}": partial(call, *given) for size, given in WAVEFORMS.items()}, 9
        ).items()
    }


def learning() -> dict[str, float]:
    """Each is timed once, since a second call would find its features in the cache."""
    calls = {}
    with tempfile.TemporaryDirectory() as scratch:
        calls["fit, 200 cached clips"] = partial(ascnet.fit, "../corpus", epochs=1, out=scratch)
        for count in (20, 1000) if hasattr(ascnet, "SceneClassifier") else ():
            clips = [noise(2, 22_050, 1, count + seed) for seed in range(count)]
            model, name = ascnet.SceneClassifier(sample_rate=22_050), f"{count} clips of 2 s"
            calls[f"SceneClassifier.fit, {name}"] = partial(model.fit, clips, [0, 1] * (count // 2))
            calls[f"SceneClassifier.predict, {name}"] = partial(model.predict, clips)
        seconds = {}
        for title, call in calls.items():
            started = time.perf_counter()
            call()
            seconds[title] = time.perf_counter() - started
    return seconds


if __name__ == "__main__":
    print(json.dumps(on_waveforms(sys.argv[1:]) | learning()))
