"""The `audioset` feature: a clip's embeddings and band statistics, from one mel spectrogram."""

import functools
import math

import keras
import numpy as np
import tensorflow as tf

from ascnet.pipelines.features.accelerating import accelerated
from ascnet.pipelines.features.audioset_blocks import BACKBONE_BLOCKS, value_count
from ascnet.pipelines.features.backbone import BANDS
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.chunks import clip_by_clip, compiled, is_portable
from ascnet.pipelines.features.filterbanks import apply_bank, kaldi_mel_bank, kaldi_mel_edges
from ascnet.pipelines.features.spectra import Transform, from_spectra, mixed
from ascnet.pipelines.features.statistics import TIME_SCALES, band_statistics

# The front end that the backbone was trained with.
RATE_HZ, WINDOW, HOP, FFT_SIZE, EMPHASIS = 32_000, 800, 320, 1024, 0.97
EDGES_HZ = kaldi_mel_edges(BANDS, 15_000)
FLOOR, CENTRE, SPREAD = 1e-5, -4.5, 5
LONGEST_FRAMES = 1000  # the ten seconds of an AudioSet clip

LEVEL = 0.3  # the mean power that every clip's low bands are brought to
SILENT_LEVEL = 1e-9  # a clip below this is not raised all the way
LEAST_LOW_SHARE = 1e-3  # of all bands' mean power, for a clip that has nothing in its low bands
LEVEL_BANDS = int((EDGES_HZ[2:] < 3500).sum())  # so that a low-pass leaves the level alone
STATISTICS_BANDS, IMAGE_BANDS = 64, 16
NARROWEST_IMAGE = 1e-3  # side over middle; all that is narrower counts as mono
TELEPHONE_HZ, FADE_FROM = 4000, 0.925  # a low-pass fades out from this share of its cutoff


def mel_power(waveforms: tf.Tensor, channels: str) -> tf.Tensor:
    """(batch, samples, channels) at 32 kHz -> (batch, channels, frames, 128)."""
    return clip_by_clip(_mel_power_of_clip(channels), waveforms)


@functools.cache
def _mel_power_of_clip(channels: str) -> Transform:
    @compiled
    def emphasised(waveform: tf.Tensor) -> tf.Tensor:
        """(samples, channels) -> (channels, samples), mirrored for half a window at each end."""
        signals = tf.stack(mixed(waveform, channels))
        signals = signals[:, 1:] - EMPHASIS * signals[:, :-1]
        positions = np.pad(np.arange(signals.shape[1], dtype="i4"), WINDOW // 2, mode="reflect")
        left, right = (
            tf.gather(signals, end, axis=1)
            for end in (positions[: WINDOW // 2], positions[-WINDOW // 2 :])
        )
        return tf.concat([left, signals, right], axis=1)

    def power(waveform: tf.Tensor) -> tf.Tensor:
        signals, frames = emphasised(waveform), 1 + (waveform.shape[0] - 1) // HOP
        if signals.shape[0] == 1 or is_portable():
            return tf.squeeze(_mel_spectra()(signals[..., None]), 3)[:, :frames]
        # A mono recording's second channel is all zeros, and so is its power.
        count = 1 + tf.cast(tf.reduce_max(tf.abs(signals[1])) != 0, tf.int32)
        spectra = _mel_spectra()(tf.reshape(signals[:count], [-1, signals.shape[1], 1]))
        both = tf.pad(tf.squeeze(spectra, 3)[:, :frames], [[0, 2 - count], [0, 0], [0, 0]])
        return tf.ensure_shape(both, [2, frames, BANDS])

    return power


@functools.cache
def _mel_spectra() -> Transform:
    spec = MapSpec(
        transform="mel",
        channels="mono",
        rate_hz=RATE_HZ,
        window=WINDOW,
        hop=HOP,
        fft_size=FFT_SIZE,
        taper="symmetric_hann",
    )
    bank = kaldi_mel_bank(RATE_HZ, FFT_SIZE, EDGES_HZ)
    return from_spectra(spec, lambda power: apply_bank(power, bank))


def backbone_map(power: tf.Tensor) -> tf.Tensor:
    """Mel power as the backbone takes it."""
    return (tf.math.log(power + FLOOR) - CENTRE) / SPREAD


def audioset(waveforms: tf.Tensor, spec: MapSpec, backbone: keras.Model) -> tf.Tensor:
    """(batch, samples, channels) -> (batch, 1, values, 1), in the order of `blocks_of`.

    Every clip is brought to one level first. One over ten seconds gets the mean of equal windows.
    """
    channels = 2 if spec.channels == "avediff" else 1
    power = mel_power(waveforms, "mono" if spec.degraded else spec.channels)
    spectrum = tf.reduce_mean(power, axis=2, keepdims=True)[:, :1]
    level = tf.reduce_mean(spectrum[..., :LEVEL_BANDS], axis=3, keepdims=True)
    level = tf.maximum(level, LEAST_LOW_SHARE * tf.reduce_mean(spectrum, axis=3, keepdims=True))
    gain = LEVEL / tf.maximum(level, SILENT_LEVEL)
    power *= gain * _low_pass(spec)
    if power.shape[1] < channels:  # mono has no side
        power = tf.concat([power, tf.zeros_like(power)], axis=1)

    count = math.ceil(power.shape[2] / LONGEST_FRAMES)
    frames = power.shape[2] // count
    windows = tf.reshape(power[:, :, : count * frames], [-1, channels, count, frames * BANDS])
    windows = tf.reshape(tf.transpose(windows, [0, 2, 1, 3]), [-1, channels, frames, BANDS])
    values = accelerated(functools.partial(_values, backbone), backbone, windows, "audioset")
    return tf.reduce_mean(tf.reshape(values, [-1, count, value_count(spec), 1]), 1, keepdims=True)


def _low_pass(spec: MapSpec) -> np.ndarray:
    """Each band's gain."""
    cutoff_hz = min(spec.cutoff_hz or RATE_HZ, TELEPHONE_HZ if spec.degraded else RATE_HZ)
    return np.interp(EDGES_HZ[1:-1], [FADE_FROM * cutoff_hz, cutoff_hz], [1, 0]).astype(np.float32)


def _values(backbone: keras.Model, power: tf.Tensor) -> tf.Tensor:
    """(windows, channels, frames, bands) -> (windows, values)."""
    middle, *sides = tf.unstack(power, axis=1)
    outputs = backbone(backbone_map(middle)[..., None])
    middle, *sides = map(_in_pairs, [middle, *sides])
    ratios = [_coarse(side, IMAGE_BANDS) / (_coarse(middle, IMAGE_BANDS) + FLOOR) for side in sides]
    maps = [_coarse(middle, STATISTICS_BANDS) + FLOOR, *(r + NARROWEST_IMAGE for r in ratios)]
    statistics = [band_statistics(tf.math.log(one)) for one in maps]
    return tf.concat([*(outputs[name] for name in BACKBONE_BLOCKS), *statistics], axis=1)


def _in_pairs(power: tf.Tensor) -> tf.Tensor:
    """(windows, frames, bands) -> (windows, pairs, 1, bands): the mean of each two frames."""
    # With the bands as channels, pooling is ten times as fast.
    means = tf.nn.avg_pool2d(tf.expand_dims(power, 2), (2, 1), (2, 1), "SAME")
    if means.shape[1] > 2:  # the click of a clip's cut ends would be the extreme of a quiet band
        means = means[:, 1:-1]
    # A short clip is repeated, so that it has as many statistics as any other.
    return tf.concat([means] * math.ceil(2**TIME_SCALES / means.shape[1]), axis=1)


def _coarse(pairs: tf.Tensor, bands: int) -> tf.Tensor:
    """(windows, pairs, bands, 1): the mean power in fewer bands."""
    cells = tf.reshape(pairs, [-1, pairs.shape[1], bands, BANDS // bands])
    return tf.reduce_mean(cells, axis=3, keepdims=True)
