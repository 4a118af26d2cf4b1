import librosa
import numpy as np
import pytest
import soundfile
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from ascnet import InputError, compute_features
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.features import matrix_dft
from ascnet.pipelines.features.catalogue import FeatureSettings, MapSpec, empty_bands, map_spec
from ascnet.pipelines.features.filterbanks import wavelet_layout
from ascnet.pipelines.features.hpss import median
from ascnet.pipelines.features.layers import FeatureMap
from ascnet.pipelines.features.mel_scale import mel_bank

FORTY_MS = {"sr": 48_000, "n_fft": 2048, "win_length": 1920, "hop_length": 960, "window": "hamming"}
I2R = {"sr": 44_100, "n_fft": 2048, "hop_length": 1024}


def sound(samples, channels=2, seed=0):
    random = np.random.default_rng(seed)
    swell = 1.1 + np.sin(np.arange(samples) / 3000)[:, None]
    return (
        swell * random.normal(0, 0.05, (samples, channels))
        + 0.1 * np.sin(np.arange(samples) / 7)[:, None]
    ).astype("f")


def log(values):
    return np.log(np.maximum(values, 1e-10))


def log_mel(signals, **options):
    """librosa's, as (frames, bands, channels)."""
    return log(librosa.feature.melspectrogram(y=signals.T, **options)).T[:-1]


def with_deltas(maps):
    deltas = [librosa.feature.delta(maps, order=order, axis=0, mode="nearest") for order in (1, 2)]
    return np.concatenate([maps, *deltas], axis=-1)


@pytest.mark.parametrize("samples", [480_000, 20_001, 600_000])
def test_fbank(samples):
    waveform = sound(samples)
    ours = compute_features(waveform, 48_000, feature="fbank", channels="leftright")
    assert ours.shape == (samples // 960, 128, 6)
    np.testing.assert_allclose(ours, with_deltas(log_mel(waveform, **FORTY_MS)), atol=2e-3)


def test_avediff_is_taken_on_the_waveform():
    left, right = sound(44_100).T
    ours = compute_features(sound(44_100), 44_100, feature="logmel", channels="avediff")
    np.testing.assert_allclose(
        ours, log_mel(np.c_[left + right, left - right] / 2, **I2R), atol=2e-3
    )


def test_delta_and_mel40():
    mono = sound(441_000, 1)
    ours = compute_features(mono[:, 0], 44_100, feature="delta")
    assert ours.shape == (430, 128, 3)
    np.testing.assert_allclose(ours, with_deltas(log_mel(mono, **I2R)), atol=2e-3)
    expected = log_mel(mono, n_mels=40, power=1, **FORTY_MS)
    np.testing.assert_allclose(compute_features(mono, 48_000, feature="mel40"), expected, atol=2e-3)


@pytest.mark.parametrize("samples", [9000, 250_000])
def test_hpss(samples):
    mono = sound(samples, 1)[:, 0]
    magnitude = np.abs(librosa.stft(mono, hop_length=1024))[:, :-1]
    parts = np.stack([magnitude, *librosa.decompose.hpss(magnitude)])
    expected = log(librosa.filters.mel(sr=44_100, n_fft=2048) @ parts**2).T
    np.testing.assert_allclose(compute_features(mono, 44_100, feature="hpss"), expected, atol=5e-3)


@given(st.integers(0, 7), st.integers(0, 99))
def test_the_sorting_network_finds_medians(half, seed):
    values = np.random.default_rng(seed).integers(9, size=(2 * half + 1, 20)).astype("f")
    np.testing.assert_array_equal(median(list(values)), np.median(values, axis=0))


def test_spd():
    mono = sound(441_000, 1)
    maps = log_mel(mono, **I2R)[..., 0]
    scaled = (maps - maps.min()) / np.ptp(maps)
    expected = np.stack([np.histogram(band, 64, (0, 1))[0] for band in scaled.T], 1) / 430
    ours = compute_features(mono, 44_100, feature="spd")
    assert ours.shape == (64, 128, 1)
    assert np.abs(ours[..., 0] - expected).sum() < 20 / 430  # a few values lie on a bin's edge


def test_the_wavelets_are_where_the_definition_puts_them():
    centres, widths = (48_000 * values for values in wavelet_layout())
    found = [centres[-1], widths[-1], centres[49], widths[49], centres[1] - centres[0], centres[0]]
    np.testing.assert_allclose(
        found, [23764.687, 259.469, 204.987, 2.238, 4.1006, 4.059], atol=1e-3
    )


def test_scalogram():
    waveform = sound(480_000)
    frames = librosa.util.frame(
        np.pad(waveform.T, [(0, 0), (8192, 8192)]), frame_length=24576, hop_length=8192
    )
    power = (
        np.abs(np.fft.rfft(frames * signal.get_window("hamming", 24576)[:, None], 32768, axis=1))
        ** 2
    )
    centres, widths = (values[:, None] for values in wavelet_layout())
    bump = lambda centre: np.exp(-((np.fft.rfftfreq(32768) - centre) ** 2) / (2 * widths**2))  # noqa: E731
    morlets = bump(centres) - bump(centres)[:, :1] * bump(0)
    ours = compute_features(waveform, 48_000, feature="scalogram", channels="leftright")
    assert ours.shape == (58, 290, 2)
    # The lowest few have a different norm, since their correction term is not negligible.
    np.testing.assert_allclose(ours[:, 2:], log(morlets @ power).T[:, 2:], atol=2e-3)


@pytest.mark.parametrize("length", [3000, 2901, 300])
def test_scattering(length):
    from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D

    mono = sound(length, 1)[:, 0]
    expected = ScatteringNumPy1D(J=7, shape=length, Q=8)(mono)[1:, : length // 128].T
    np.testing.assert_allclose(
        compute_features(mono, 1000, feature="scattering")[..., 0], log(expected), atol=1e-3
    )


def test_an_fft_size_is_judged_at_the_waveforms_rate():
    np.testing.assert_array_equal(
        compute_features(sound(8000), 8000, fft_size=512), compute_features(sound(8000), 8000)
    )
    with pytest.raises(InputError, match="less than the window of 2048"):
        compute_features(sound(48_000), 48_000, fft_size=512)
    with pytest.raises(InputError, match="shorter than one logmel frame"):
        compute_features(sound(100), 48_000)


def test_averaging_is_of_power():
    maps = compute_features(sound(48_000), 48_000, feature="mel40")
    averaged = compute_features(sound(48_000), 48_000, feature="mel40", average_s=0.5)
    np.testing.assert_allclose(
        averaged, np.log(np.exp(maps).reshape(2, 25, 40, 1).mean(1)), atol=1e-4
    )


def test_a_relative_map_ignores_gain():
    loud, quiet = (
        compute_features(sound(44_100) * gain, 44_100, range_db=60) for gain in (1, 0.05)
    )
    np.testing.assert_allclose(loud, quiet, atol=1e-2)
    assert loud.std() > 1


@pytest.mark.parametrize(
    "name", ["fbank", "scalogram", "logmel", "hpss", "spd", "mel40", "scattering"]
)
def test_silence_and_identical_channels_and_the_rest_of_a_batch_change_nothing(name):
    rate = 1000 if name == "scattering" else 8000
    settings = FeatureSettings(range_db=60 * (name == "logmel"))
    layer = tf.function(
        FeatureMap(map_spec(name, "avediff", settings, ClipFormat(rate, 3000, 2)).model_dump())
    )
    traced = layer.get_concrete_function(tf.TensorSpec((None, 3000, 2)))
    clips = np.stack(
        [sound(3000), np.zeros((3000, 2), "f"), sound(3000, 1).repeat(2, 1), 1e4 * sound(3000)]
    )
    together = traced(tf.constant(clips)).numpy()
    assert np.isfinite(together).all()
    np.testing.assert_allclose(together[:1], traced(tf.constant(clips[:1])), atol=1e-5)


def test_fbank_of_a_real_clip(real_data):
    waveform, rate = soundfile.read(real_data / "tau2019-sample/audio/bus-prague-1102-41514-a.wav")
    ours = compute_features(waveform, rate, feature="fbank", channels="leftright")
    np.testing.assert_allclose(ours, with_deltas(log_mel(waveform, **FORTY_MS)), atol=0.02)
    assert compute_features(waveform, rate, feature="hpss").shape == (430, 128, 3)


def test_spd_of_overflowing_samples_does_not_stop_a_batch():
    shares = compute_features(sound(44_100) * 1e30, 44_100, feature="spd")
    np.testing.assert_allclose(shares.sum(0), 1, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Empty filters")
@given(st.integers(1000, 400_000), st.integers(16, 2048), st.integers(8, 200))
def test_the_mel_bank_and_its_empty_bands_are_librosas(rate, fft_size, bands):
    expected = librosa.filters.mel(sr=rate, n_fft=fft_size, n_mels=bands).T
    np.testing.assert_allclose(mel_bank(rate, fft_size, bands), expected, rtol=1e-6, atol=1e-12)
    spec = MapSpec(transform="mel", channels="mono", rate_hz=rate, fft_size=fft_size, bands=bands)
    assert empty_bands(spec) == (expected.max(axis=0) < 1e-12).sum()


def test_settings_that_leave_bands_empty_are_refused(cli, manifest, tmp_path):
    soundfile.write(tmp_path / "noise.wav", sound(48_000, 1), 48_000)
    settings = {"features.bands": 128, "features.window_ms": 5}
    for command in (
        ["features", tmp_path / "noise.wav", "--feature", "fbank"],
        ["train", "--data", manifest, "--system", "fbank-mono-none-dcnn"],
    ):
        result = cli(*command, "--out", tmp_path / "out", settings=settings)
        assert result.status == 2
        assert "features.bands" in result.err and "features.window_ms" in result.err
        assert not list(tmp_path.glob("out/*"))


@given(st.integers(1000, 768_000), st.sampled_from(["fbank", "logmel", "mel40"]))
def test_a_features_own_settings_serve_at_any_rate(rate, name):
    spec = map_spec(name, "mono", FeatureSettings(), ClipFormat(rate, rate, 1))
    assert rate < 4000 or not empty_bands(spec)


def test_empty_bands_at_a_very_low_rate_are_named_but_allowed(cli, tmp_path):
    soundfile.write(tmp_path / "noise.wav", sound(2000, 1), 2000)
    settings = {"features.window_ms": 10}
    options = ["--feature", "fbank", "--out", tmp_path / "out"]
    result = cli("features", tmp_path / "noise.wav", *options, settings=settings)
    assert (result.status, result.err.count("features.window_ms")) == (0, 1)


def test_a_stored_spec_with_empty_bands_still_runs():
    spec = map_spec("logmel", "mono", FeatureSettings(), ClipFormat(8000, 8000, 1))
    stored = spec.model_copy(update={"bands": 512})
    maps = FeatureMap(stored.model_dump())(sound(8000, 1)[None]).numpy()
    assert np.isclose(maps[0, 0], np.log(1e-10)).sum() == empty_bands(stored) > 0


@pytest.mark.parametrize("size", sorted(matrix_dft.SIZES))
def test_the_matrix_dft_is_numpys_even_80_db_below_a_tone(size, monkeypatch):
    monkeypatch.setattr(matrix_dft, "CHUNK_VALUES", 3 * size)
    frames = np.random.default_rng(size).normal(0, 1e-4, (2, 7, size))
    frames = (frames + np.sin(2 * np.pi * 5 * np.arange(size) / size)).astype(np.float32)
    expected = np.abs(np.fft.rfft(frames.astype(float)))
    found = np.sqrt(matrix_dft.power_spectra(tf.constant(frames)))
    np.testing.assert_allclose(found, expected, atol=2e-7 * size, rtol=1e-5)
