"""A recording's fingerprint: the peaks of its spectrogram, which a copy of it shares.

Peaks are taken from two views of the sound. The waveform's own peaks survive lossy coding and
resampling. Those of its sign survive clipping, which moves no zero crossing.
"""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

VERSION = 1  # raise it with any change that moves the peaks
WAVEFORM, SIGN = VIEWS = (0, 1)
# The level is that of the whole sound at the peak's time, in dBFS.
DTYPE = np.dtype([("time_ms", "<u4"), ("hz", "<u2"), ("level_db", "i1"), ("view", "u1")])

SEGMENT_S, MARGIN_S = 12, 1  # a margin holds all that a peak depends on
RATE_HZ, FRAME, HOP = 8000, 512, 100
BINS = 224  # up to 3.5 kHz, which a copy at 8 kHz still holds
WINDOW = np.hanning(FRAME).astype(np.float32)
HOP_WEIGHTS = (0.05, 0.25, 0.4, 0.25, 0.05)  # of each hop in a frame's power, roughly
SILENCE_DB = -80
ULTRASONIC_RATE_HZ, ENVELOPE_GAIN = 100_000, 0.01
CONTEXT_FRAMES = 33
PROMINENCE = 2.3  # over a bin's usual power; two steady tones that beat reach 2
FAINTEST_SHARE = 1e-6  # of a frame's mean power
RIVALS, RIVAL_MS = 16, 250  # which leaves about 32 peaks a second in each view


class Fingerprinter:
    """Fingerprints a recording as it is read. How it is cut into blocks makes no difference."""

    def __init__(self, rate_hz: float) -> None:
        self._rate = round(rate_hz)
        self._mono = np.empty((SEGMENT_S + 2 * MARGIN_S) * self._rate, np.float32)
        self._filled = 0
        self._segments: list[np.ndarray] = []

    def update(self, block: np.ndarray) -> None:
        """Take the next float32 block of (samples, channels)."""
        while len(block):
            room = self._mono[self._filled :]
            piece, block = block[: len(room)], block[len(room) :]
            mono = room[: len(piece)]
            mono[:] = piece[:, 0]
            for channel in piece.T[1:]:
                mono += channel
            mono /= piece.shape[1]
            self._filled += len(piece)
            if self._filled == len(self._mono):
                self._keep_peaks(until_s=MARGIN_S + SEGMENT_S)
                self._filled = 2 * MARGIN_S * self._rate
                self._mono[: self._filled] = self._mono[-self._filled :]

    def finish(self) -> np.ndarray:
        """The peaks, as a 1-D array of `DTYPE` in order of time. Silence has none."""
        self._keep_peaks(until_s=np.inf)
        return np.concatenate(self._segments)

    def _keep_peaks(self, until_s: float) -> None:
        """Keep a segment's peaks, but for those in a margin that its neighbour covers."""
        peaks = _segment_peaks(self._mono[: self._filled], self._rate)
        from_s = MARGIN_S if self._segments else 0
        peaks = peaks[(peaks["time_ms"] >= 1000 * from_s) & (peaks["time_ms"] < 1000 * until_s)]
        peaks["time_ms"] += 1000 * SEGMENT_S * len(self._segments)
        self._segments.append(peaks)


def _segment_peaks(samples: np.ndarray, rate: int) -> np.ndarray:
    if len(samples) * RATE_HZ < (FRAME + 3 * HOP) * rate:
        return np.empty(0, DTYPE)
    levels_db, signs = _levels_db(samples, rate), np.sign(samples)
    if rate > ULTRASONIC_RATE_HZ:  # the envelope brings a trace of ultrasound into the band
        samples = samples + ENVELOPE_GAIN * np.abs(samples)
    found = []
    for view, signal in ((WAVEFORM, samples), (SIGN, signs)):
        frames, bins, strengths = _maxima(_spectrogram(signal, rate))
        hops = frames + FRAME / 2 / HOP
        times_ms, level_db = hops * (1000 * HOP / RATE_HZ), levels_db[hops.astype(int)]
        kept = np.flatnonzero(level_db > SILENCE_DB)
        kept = kept[np.argsort(times_ms[kept])]
        kept = kept[_rivals(times_ms[kept], strengths[kept]) < RIVALS]
        peaks = np.empty(len(kept), DTYPE)
        peaks["time_ms"] = times_ms[kept].round()
        peaks["hz"] = (bins[kept] * (RATE_HZ / FRAME)).round()
        peaks["level_db"] = level_db[kept].clip(max=127).round()
        peaks["view"] = view
        found.append(peaks)
    peaks = np.concatenate(found)
    return peaks[np.argsort(peaks["time_ms"], kind="stable")]


def _levels_db(samples: np.ndarray, rate: int) -> np.ndarray:
    """The level of a frame centred on each hop, over all frequencies but DC."""
    starts = np.arange(len(samples) * RATE_HZ // (HOP * rate)) * HOP * rate // RATE_HZ
    hops = sliding_window_view(samples, HOP * rate // RATE_HZ)[starts]
    hops -= hops.mean(1, keepdims=True)
    power = np.convolve(np.vecdot(hops, hops) / hops.shape[1], HOP_WEIGHTS, "same")
    return 10 * np.log10(power + 1e-20)


def _spectrogram(signal: np.ndarray, rate: int) -> np.ndarray:
    """(frames, bins) of power over the frame's mean, so that soft moments count like loud ones."""
    from scipy import fft  # faster than NumPy's on float32, but slow to import

    frames = sliding_window_view(soxr.resample(signal, rate, RATE_HZ, "MQ"), FRAME)[::HOP]
    power = np.abs(fft.rfft(frames * WINDOW)[:, :BINS]) ** 2 + 1e-12
    return power / (power[:, 2:].mean(1, keepdims=True) + 1e-8)  # DC fills the first two bins


def _maxima(power: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fractional frame and bin, and the strength, of each maximum that is no steady tone."""
    from scipy.ndimage import uniform_filter1d

    usual = uniform_filter1d(power, CONTEXT_FRAMES, axis=0) + FAINTEST_SHARE
    highest = np.maximum(np.maximum(power[:-2], power[2:]), power[1:-1])
    highest = np.maximum(np.maximum(highest[:, :-2], highest[:, 2:]), highest[:, 1:-1])
    stands_out = power > PROMINENCE * usual
    stands_out[1:-1, 1:-1] &= power[1:-1, 1:-1] == highest
    stands_out[[0, -1]] = stands_out[:, [0, -1]] = False
    cells = np.flatnonzero(stands_out)
    top, later, earlier, above, below = np.log(power.take(cells + np.c_[[0, BINS, -BINS, 1, -1]]))
    frame_shift, frame_gain = _vertex(earlier, top, later)
    bin_shift, bin_gain = _vertex(below, top, above)
    # Halfway between the loudest peaks, which last best, and the most prominent, which vary most.
    strengths = top + frame_gain + bin_gain - np.log(usual.take(cells)) / 2
    return cells // BINS + frame_shift, cells % BINS + bin_shift, strengths


def _vertex(left: np.ndarray, top: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far beside and above `top` the parabola through three points peaks."""
    slope = (right - left) / 2
    shift = slope / ((top - left) + (top - right) + 1e-6)
    return shift, slope * shift / 2


def _rivals(times_ms: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """How many stronger peaks lie near each one in time."""
    if not len(times_ms):
        return np.empty(0, int)
    starts, ends = np.searchsorted(times_ms, [times_ms - RIVAL_MS, times_ms + RIVAL_MS])
    counts = (ends - starts).astype(np.int16)
    width = counts.max()
    near = sliding_window_view(np.pad(strengths, (0, width)), width)[starts]
    stronger = (near > strengths[:, None]) & (np.arange(width, dtype=np.int16) < counts[:, None])
    return stronger.sum(1, np.int16)
