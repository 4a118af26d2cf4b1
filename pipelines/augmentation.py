"""Augmentations of a batch of feature maps. All randomness comes from the seed passed in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from scipy import special

from ascnet.pipelines.augmentation_settings import ULTRASONIC_ABOVE_HZ, AugmentationSettings
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.filterbanks import mel_centres_hz

Batch = dict[str, tf.Tensor]  # maps (batch, frames, bands, channels), labels, domains
ORDER = ("vary", "degrade", "mixstyle", "mixmask", "specaugment", "mixup", "roll")
LOWEST_CUTOFF_HZ = 3600  # an 8 kHz file
COLOUR_CURVES = 4
BETA_QUANTILES = 4096


@dataclass(frozen=True)
class Augmenter:
    """Applies those of `ORDER` that are in `names`. A clip is mixed with its neighbour."""

    names: Sequence[str]
    settings: AugmentationSettings
    spec: MapSpec

    def __call__(self, batch: Batch, seed: tf.Tensor) -> Batch:
        for position, name in enumerate(ORDER):
            if name in self.names:
                seeds = tf.unstack(tf.random.split(tf.random.fold_in(seed, position), 4))
                batch = batch | getattr(self, name)(batch, seeds)
        return batch

    def mixup(self, batch: Batch, seeds: list[tf.Tensor]) -> Batch:
        share = _beta(self.settings.mixup_alpha, batch["maps"], seeds[0])
        shares = {"maps": share, "labels": share[..., 0, 0], "domains": share[..., 0, 0]}
        return {key: _blend(batch[key], shares[key]) for key in shares}

    def roll(self, batch: Batch, seeds: list[tf.Tensor]) -> Batch:
        frames = batch["maps"].shape[1]
        shifts = tf.random.stateless_uniform(
            [batch["maps"].shape[0], 1], seeds[0], 0, frames, tf.int32
        )
        return {
            "maps": tf.gather(batch["maps"], (tf.range(frames) + shifts) % frames, batch_dims=1)
        }

    def mixmask(self, batch: Batch, seeds: list[tf.Tensor]) -> Batch:
        maps = batch["maps"]
        return {"maps": tf.where(self._bands(maps, seeds), _blend(maps, 0.5), maps)}

    def mixstyle(self, batch: Batch, seeds: list[tf.Tensor]) -> Batch:
        maps = batch["maps"]
        mean, variance = tf.nn.moments(maps, axes=[1], keepdims=True)
        deviation = tf.sqrt(variance + 1e-6)
        share = _beta(self.settings.mixstyle_alpha, maps, seeds[0])
        styled = (maps - mean) / deviation * _blend(deviation, share) + _blend(mean, share)
        chosen = _uniform(maps, seeds[2]) < self.settings.mixstyle_probability
        return {"maps": tf.where(chosen, styled, maps)}

    def specaugment(self, batch: Batch, seeds: list[tf.Tensor]) -> Batch:
        maps = batch["maps"]
        mean = tf.reduce_mean(maps, axis=[0, 1], keepdims=True)
        return {"maps": tf.where(self._bands(maps, seeds), mean, maps)}

    def vary(self, batch: Batch, seeds: list[tf.Tensor]) -> Batch:
        maps = batch["maps"]
        size, _, bands, _ = maps.shape
        if reach := round(self.settings.shift_fraction * bands):
            shifts = tf.random.stateless_uniform([size, 1], seeds[0], -reach, reach + 1, tf.int32)
            sources = tf.clip_by_value(tf.range(bands) + shifts, 0, bands - 1)
            maps = tf.einsum("bfsc,bts->bftc", maps, tf.one_hot(sources, bands))  # beats a gather
        curves = np.cos(np.pi * np.outer(np.arange(COLOUR_CURVES), np.arange(bands) / bands))
        deviation = self.settings.colour_db * math.log(10) / 10
        amounts = tf.random.stateless_normal([size, COLOUR_CURVES], seeds[1], stddev=deviation)
        coloured = maps + (amounts @ curves.astype(np.float32))[:, None, :, None]
        if self.spec.is_log_power:  # silence stays silence
            floor = self.spec.floor
            coloured = tf.where(maps > floor + 0.1, tf.maximum(coloured, floor), maps)
        return {"maps": coloured}

    def degrade(self, batch: Batch, seeds: list[tf.Tensor]) -> Batch:
        maps, spec = batch["maps"], self.spec
        # Ultrasound may come from a recorder with half the rate, but never from a telephone.
        lowest_hz = spec.rate_hz / 4 if spec.rate_hz > ULTRASONIC_ABOVE_HZ else LOWEST_CUTOFF_HZ
        highest_hz = max(spec.rate_hz / 2, lowest_hz)
        cutoff_hz = lowest_hz * (highest_hz / lowest_hz) ** _uniform(maps, seeds[0])
        filtered = _uniform(maps, seeds[1]) < self.settings.low_pass_probability
        lost = filtered & (mel_centres_hz(spec)[:, None] > cutoff_hz)
        if spec.channels == "avediff":
            is_difference = np.arange(maps.shape[3]) >= maps.shape[3] // 2
            lost |= (_uniform(maps, seeds[2]) < self.settings.mono_probability) & is_difference
        return {"maps": tf.where(lost, spec.floor, maps)}

    def _bands(self, maps: tf.Tensor, seeds: list[tf.Tensor]) -> tf.Tensor:
        """A mask for the maps, true in one band of time and one of frequency per clip."""
        in_time = self._band(maps, 1, seeds[:2])[:, :, None, None]
        return in_time | self._band(maps, 2, seeds[2:])[:, None, :, None]

    def _band(self, maps: tf.Tensor, axis: int, seeds: list[tf.Tensor]) -> tf.Tensor:
        """(batch, length), true in one stretch per clip."""
        length = maps.shape[axis]
        draws = [_uniform(maps, seed)[..., 0, 0] for seed in seeds]
        width = tf.floor(draws[0] * (int(self.settings.mask_fraction * length) + 1))
        start = tf.floor(draws[1] * (length - width + 1))
        positions = tf.range(length, dtype=tf.float32)
        return (positions >= start) & (positions < start + width)


def _uniform(maps: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    return tf.random.stateless_uniform([maps.shape[0], 1, 1, 1], seed)


def _beta(alpha: float, maps: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Beta(alpha, alpha) by its quantiles, since XLA cannot draw from it."""
    quantiles = special.betaincinv(alpha, alpha, (np.arange(BETA_QUANTILES) + 0.5) / BETA_QUANTILES)
    drawn = tf.cast(_uniform(maps, seed) * BETA_QUANTILES, tf.int32)
    return tf.gather(quantiles.astype(np.float32), drawn)


def _blend(values: tf.Tensor, share: tf.Tensor | float) -> tf.Tensor:
    return share * values + (1 - share) * tf.roll(values, 1, axis=0)
