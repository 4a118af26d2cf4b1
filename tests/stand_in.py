"""A model without TensorFlow, for tests of what surrounds one. It names the loudest pitch."""

import numpy as np

from ascnet.inference.card import Card
from ascnet.inference.model import Model

RATE = 8000
PITCHES_HZ = {"high": 3000, "low": 300, "middle": 1100}
CARD = Card(list(PITCHES_HZ), RATE, 2 * RATE, 1, least_familiarity=0.3, shortest_s=0.25)


def forward(clips):
    """Familiarity is the share of the power at the three pitches.

    As in a real network, the size of the batch sways the last digits.
    """
    power = np.abs(np.fft.rfft(np.stack(clips)[..., 0])) ** 2 + 1e-20
    near = np.stack([power[:, 2 * hz - 20 : 2 * hz + 20].sum(1) for hz in PITCHES_HZ.values()], 1)
    probabilities = near / near.sum(1, keepdims=True) * (1 - 1e-7 * len(clips))
    outputs = {"probabilities": probabilities, "familiarity": near.sum(1) / power.sum(1)}
    return {name: values.astype(np.float32) for name, values in outputs.items()}


def load(path):
    return Model(CARD, forward)


def sound(*stretches, rate=RATE):
    """Of (name, seconds): a class, `foreign`, `hiss` or `zeros`."""
    random, parts = np.random.default_rng(0), []
    for name, seconds in stretches:
        times = np.arange(round(seconds * rate)) / rate
        swell = {"hiss": 0, "zeros": 0}.get(name, 0.2) * (1 + 0.3 * np.sin(2 * np.pi * times))
        noise = random.normal(0, 3e-4 * (name != "zeros"), len(times))
        parts.append(swell * np.sin(2 * np.pi * PITCHES_HZ.get(name, 1900) * times) + noise)
    return np.concatenate(parts).astype(np.float32)
