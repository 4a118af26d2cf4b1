"""The features as they are usually computed, in float32 and with filters built once."""

from collections.abc import Callable

import librosa
import numpy as np

Feature = Callable[[np.ndarray], np.ndarray]


def _log(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, 1e-10))


def _power(spectra: np.ndarray) -> np.ndarray:
    return np.abs(spectra) ** 2


def _with_deltas(maps: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [maps, *(librosa.feature.delta(maps, order=n, mode="nearest") for n in (1, 2))]
    )


def fbank() -> Feature:
    bank = librosa.filters.mel(sr=48_000, n_fft=2048, n_mels=128)
    stft = {"n_fft": 2048, "hop_length": 960, "win_length": 1920, "window": "hamming"}
    return lambda waveform: _with_deltas(_log(bank @ _power(librosa.stft(waveform.T, **stft))))


def fbank_by_audioflux() -> Feature:
    import audioflux
    from audioflux import type as kinds

    transform = audioflux.BFT(
        128,
        radix2_exp=11,
        samplate=48_000,
        slide_length=960,
        window_type=kinds.WindowType.HAMM,
        scale_type=kinds.SpectralFilterBankScaleType.MEL,
        data_type=kinds.SpectralDataType.POWER,
    )
    return lambda waveform: _with_deltas(_log(transform.bft(np.ascontiguousarray(waveform.T), 1)))


def scalogram() -> Feature:
    from ascnet.pipelines.features.filterbanks import morlet_bank

    bank = np.ascontiguousarray(morlet_bank(32768, 1.0).T)
    stft = {
        "n_fft": 32768,
        "hop_length": 8192,
        "win_length": 24576,
        "window": "hamming",
        "center": False,
    }

    def compute(waveform: np.ndarray) -> np.ndarray:
        padded = np.pad(waveform.T, [(0, 0), (12288, 12288)])
        return _log(bank @ _power(librosa.stft(padded, **stft)))

    return compute


def hpss() -> Feature:
    bank = librosa.filters.mel(sr=44_100, n_fft=2048, n_mels=128)

    def compute(waveform: np.ndarray) -> np.ndarray:
        magnitude = np.abs(librosa.stft(waveform[:, 0], hop_length=1024))
        return _log(bank @ np.stack([magnitude, *librosa.decompose.hpss(magnitude)]) ** 2)

    return compute


def spd() -> Feature:
    bank = librosa.filters.mel(sr=44_100, n_fft=2048, n_mels=128)

    def compute(waveform: np.ndarray) -> np.ndarray:
        maps = _log(bank @ _power(librosa.stft(waveform[:, 0], hop_length=1024)))
        bins = np.minimum((maps - maps.min()) / np.ptp(maps) * 64, 63).astype(int)
        cells = bins * 128 + np.arange(128)[:, None]
        return np.bincount(cells.ravel(), minlength=64 * 128).reshape(64, 128) / maps.shape[1]

    return compute


def scattering(samples: int) -> Feature:
    from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D

    transform = ScatteringNumPy1D(J=13, shape=samples, Q=8)
    return lambda waveform: _log(transform(waveform[:, 0]))
