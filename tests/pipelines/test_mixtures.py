import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from ascnet.pipelines import mixtures
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.mixtures import mixture

CLIP = ClipFormat(8000, 8000, 1)
SEEDS = st.integers(0, 2**30)


def sine(hz):
    return np.sin(2 * np.pi * hz * np.arange(8000) / 8000, dtype=np.float32)[:, None]


@pytest.fixture
def only(monkeypatch):
    def switch_on(change):
        for name in ("PLAIN", "MIXED", "SPED", "LOOPED", "EQUALISED", "SWELLED"):
            monkeypatch.setattr(mixtures, name, name == change)

    return switch_on


@given(SEEDS, st.integers(2, 3000), st.sampled_from([1, 2]), st.sampled_from([0, 5]), st.booleans())
def test_a_mixture_is_a_finite_clip_that_its_seed_decides(seed, length, channels, bands, silent):
    clip = ClipFormat(8000, length, channels, bands)
    first, second = np.random.default_rng(seed).random((2, *clip.shape), np.float32)
    one, again = (
        mixture(first, second * (not silent), clip, np.random.default_rng(seed)) for _ in "12"
    )
    assert (one.shape, one.dtype, np.isfinite(one).all()) == (clip.shape, np.float32, True)
    assert np.array_equal(one, again)
    assert not bands or 0 <= one.min() <= one.max() <= 1 + 1e-6


def test_the_second_sound_lies_under_the_first_whatever_its_own_level(only):
    only("MIXED")
    random = np.random.default_rng(0)
    mixed = [mixture(sine(500), 100 * sine(2000), CLIP, random)[:, 0] for _ in range(200)]
    first, second = np.abs(np.fft.rfft(mixed)[:, [500, 2000]]).T / 4000
    assert first == pytest.approx(1, abs=1e-3)
    assert np.percentile(20 * np.log10(second), [0, 50, 100]) == pytest.approx(
        [-25, -12.5, 0], abs=2
    )


def test_pitch_varies_by_the_stated_octaves(only):
    only("SPED")
    random = np.random.default_rng(0)
    sped = [mixture(sine(500), sine(500), CLIP, random)[:, 0] for _ in range(300)]
    octaves = np.log2(np.abs(np.fft.rfft(sped)).argmax(1) / 500)
    assert (octaves.mean(), octaves.std()) == pytest.approx((0, 0.35), abs=0.05)


@given(SEEDS)
def test_the_equaliser_is_stable_and_leaves_the_ends_of_the_spectrum_alone(seed):
    sections = mixtures._peaking_filters(np.random.default_rng(seed))
    assert np.abs(signal.sos2zpk(sections)[1]).max() < 1
    assert np.abs(signal.sosfreqz(sections, [0, np.pi])[1]) == pytest.approx(1, abs=0.01)
