"""New clips made by altering and mixing real ones, for a teacher to label.

The changes are far stronger than a label would survive. That is safe, since the teacher judges
each result afresh, and it keeps a student from learning the few real clips by heart.
"""

import numpy as np
import soxr
from scipy import signal

from ascnet.pipelines.audio.clips import ClipFormat

PLAIN = 0.2  # the share that is only shifted, since a weak teacher is right only near real clips
# The share of the others that get each change.
MIXED, SPED, LOOPED, EQUALISED, SWELLED = 2 / 3, 0.8, 0.3, 0.7, 0.3
QUIETEST_DB = -25  # of the second clip, against the first
SPEED_OCTAVES, EQUALISER_DB, SWELL_DB = 0.35, 8, 10  # deviations
SHORTEST_LOOP = 0.15  # of a clip
PEAKS, PEAK_FREQUENCIES, PEAK_Q = 3, (0.003, 0.35), (0.3, 1.5)  # frequencies in cycles a sample
MOST_SWELLS, SWELL_STEPS = 20, 1000
DITHER = 1e-9  # digital silence would fill a filter with denormal numbers, which are slow


def mixture(
    first: np.ndarray, second: np.ndarray, clip: ClipFormat, random: np.random.Generator
) -> np.ndarray:
    """`first`, mostly altered, and often with `second` under it. All have `clip.shape`."""
    if random.random() < PLAIN:
        return np.roll(first, random.integers(len(first)), axis=0)
    altered = _altered_map if clip.bands else _altered_sound
    front = altered(first, random)
    if random.random() >= MIXED:
        return front
    back, gain = altered(second, random), 10 ** (random.uniform(QUIETEST_DB, 0) / 20)
    if clip.bands:  # its values need not be levels, so they are blended and not added
        return (front + gain * back) / (1 + gain)
    return front + gain * _norm(front) / _norm(back) * back


def _altered_map(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Only time is changed, since a map's bands need not be frequencies."""
    frames = len(values)
    times = random.integers(frames) + _speed(random) * np.arange(_loop_length(frames, random))
    return values[np.resize(times.astype(int) % frames, frames)]


def _altered_sound(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    shape = samples.shape
    samples = np.roll(samples, random.integers(len(samples)), axis=0)
    if (speed := _speed(random)) != 1:
        samples = soxr.resample(samples, speed, 1, "QQ")
    samples = np.resize(samples[: _loop_length(len(samples), random)], shape)
    if random.random() < EQUALISED:
        samples = signal.sosfilt(_peaking_filters(random), samples + DITHER, axis=0)
    if random.random() < SWELLED:
        knots_db = random.normal(0, SWELL_DB, random.integers(2, MOST_SWELLS))
        curve_db = np.interp(
            np.linspace(0, len(knots_db) - 1, SWELL_STEPS), *zip(*enumerate(knots_db))
        )
        gains = np.repeat(10 ** (curve_db / 20), -(-len(samples) // SWELL_STEPS))
        samples = samples * gains[: len(samples), None]
    return samples.astype(np.float32, copy=False)


def _speed(random: np.random.Generator) -> float:
    return 2 ** random.normal(0, SPEED_OCTAVES) if random.random() < SPED else 1


def _loop_length(length: int, random: np.random.Generator) -> int:
    share = random.uniform(SHORTEST_LOOP, 1) if random.random() < LOOPED else 1
    return max(1, int(share * length))


def _peaking_filters(random: np.random.Generator) -> np.ndarray:
    """Second-order sections, by the formulas of Bristow-Johnson's Audio EQ Cookbook."""
    lowest, highest = np.log(PEAK_FREQUENCIES)
    angles = 2 * np.pi * np.exp(random.uniform(lowest, highest, PEAKS))
    gains = 10 ** (random.normal(0, EQUALISER_DB, PEAKS) / 40)
    widths, middle = np.sin(angles) / (2 * random.uniform(*PEAK_Q, PEAKS)), -2 * np.cos(angles)
    zeros, poles = ([1 + w, middle, 1 - w] for w in (widths * gains, widths / gains))
    return (np.array([*zeros, *poles]) / poles[0]).T.astype(np.float32, order="C")


def _norm(samples: np.ndarray) -> float:
    """Not through BLAS, whose threads would fight those that make the other clips."""
    return float(np.sqrt(np.einsum("ij,ij->", samples, samples) + DITHER))
