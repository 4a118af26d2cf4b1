"""Bringing any channels down to one or two, so that no sound is dropped and none cancels."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ascnet.pipelines.support.errors import first_few

MEMORY_S = 10  # channels are judged by about this much audio, so that a short block sways nothing
SILENT_POWER = 1e-6  # of the loudest channel's
OPPOSED = -0.75  # the correlation at which two equal channels lose 9 dB in their mean
STEREO_POINTS = 2048  # of each block; every sample would cost as much as decoding it
FEWEST_SAMPLES = 256  # from which to judge phase


def with_channels(block: np.ndarray, channels: int) -> np.ndarray:
    """`block` with so many channels. The mean of any surplus is added to each."""
    if block.shape[1] == channels:
        return block
    if 1 in (channels, block.shape[1]):
        return np.tile(block.mean(1, keepdims=True), channels)
    if block.shape[1] < channels:
        return np.pad(block, [(0, 0), (0, channels - block.shape[1])])
    return block[:, :channels] + block[:, channels:].mean(1, keepdims=True)


def as_pairs(
    blocks: Iterable[np.ndarray], rate_hz: float, note: Callable[[str], None], *, align: bool
) -> Iterator[np.ndarray]:
    """Blocks of (samples, 2), from blocks of two or more channels.

    Ordinary stereo passes unchanged. With `align`, a right channel that opposes the left is
    inverted. `note` is told of each change.
    """
    covariance, seen = np.zeros((1, 1)), 0
    for block in blocks:
        stride = len(block) // STEREO_POINTS | 1 if block.shape[1] == 2 else 1
        centred = np.array(block[::stride].T, np.float64, order="C")
        centred -= centred.mean(1, keepdims=True)
        kept = np.exp(-len(block) / rate_hz / MEMORY_S)
        covariance = kept * covariance + stride * (centred @ centred.T)
        left, right = _sides(covariance, note)
        seen += len(block)
        if align and seen >= FEWEST_SAMPLES and _opposed(left, right, covariance):
            note("Its channels are in opposite phase, so one is inverted.")
            right = -right
        weights = np.stack([left, right], 1).astype(np.float32)
        is_unchanged = np.array_equal(weights, np.eye(*weights.shape))
        yield block[:, :2] if is_unchanged else block @ weights


def _sides(covariance: np.ndarray, note: Callable[[str], None]) -> tuple[np.ndarray, np.ndarray]:
    """Weights of the left and the right. Channels with sound take turns; an odd one joins both."""
    powers, units = covariance.diagonal(), np.eye(len(covariance))
    sounding = np.flatnonzero(powers > SILENT_POWER * powers.max())
    if not (sounding > 1).any():
        return units[0], units[1]
    numbers = first_few([str(channel + 1) for channel in sounding])
    note(f"Of its {len(powers)} channels, those with sound are mixed: {numbers}.")
    sides = []
    for members in (sounding[::2], np.union1d(sounding[1::2], sounding[-1:])):
        weights = np.zeros(len(powers))
        for channel in members:
            so_far = weights / (np.count_nonzero(weights) or 1)
            weights[channel] = -1 if _opposed(so_far, units[channel], covariance) else 1
        # Copies of one sound give their mean, and a faint channel takes little from a loud one.
        levels = np.sqrt(powers[members])
        sides.append(weights * levels.max() / levels.sum())
    return sides[0], sides[1]


def _opposed(first: np.ndarray, second: np.ndarray, covariance: np.ndarray) -> bool:
    powers = first @ covariance @ first + second @ covariance @ second
    return bool(2 * first @ covariance @ second < OPPOSED * powers)
