"""A recording's fingerprint: the peaks of its spectrogram, which a copy of it shares.

Peaks are taken from two views of the sound. The waveform's own peaks survive lossy coding and
resampling. Those of its sign survive clipping, which moves no zero crossing.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ascnet.pipelines.audio.fingerprint_peaks import FRAME, HOP, RATE_HZ, spectral_peaks, with_edges

VERSION = 2  # raise it with any change that moves the peaks
WAVEFORM, SIGN = VIEWS = (0, 1)
# The level is that of the whole sound at the peak's time, in dBFS.
DTYPE = np.dtype([("time_ms", "<u4"), ("hz", "<u2"), ("level_db", "i1"), ("view", "u1")])

SEGMENT_S, MARGIN_S = 12, 1  # a margin holds all that a peak depends on
SILENCE_DB = -80
ULTRASONIC_RATE_HZ, ENVELOPE_GAIN = 100_000, 0.01
HOP_WEIGHTS = (0.05, 0.25, 0.4, 0.25, 0.05)  # of each hop in a frame's power, roughly
ECHO_HOPS, ECHO_DB = 5, 15  # lossy codecs smear a sudden sound over the softer frames beside it
RIVALS, RIVAL_MS = 28, 400  # which leaves about 35 peaks a second in each view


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
    around_db = sliding_window_view(with_edges(levels_db, ECHO_HOPS), 2 * ECHO_HOPS + 1)
    audible = levels_db > np.maximum(around_db.max(1) - ECHO_DB, SILENCE_DB)
    if rate > ULTRASONIC_RATE_HZ:  # the envelope brings a trace of ultrasound into the band
        samples = samples + ENVELOPE_GAIN * np.abs(samples)
    found = []
    for view, signal in ((WAVEFORM, samples), (SIGN, signs)):
        times_ms, hz, strengths = spectral_peaks(signal, rate)
        hops = (times_ms * (RATE_HZ / HOP / 1000)).astype(int)
        kept = np.flatnonzero(audible[hops])
        kept = kept[_strongest(times_ms[kept], strengths[kept])]
        peaks = np.empty(len(kept), DTYPE)
        peaks["time_ms"], peaks["hz"] = times_ms[kept].round(), hz[kept].round()
        peaks["level_db"], peaks["view"] = levels_db[hops[kept]].clip(max=127).round(), view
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


def _strongest(times_ms: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """The indices of the peaks that have few stronger rivals near them in time."""
    # Most peaks already lose within their own slot of time, which is quicker to see.
    slots = (times_ms / RIVAL_MS).astype(np.int32)
    ranked = np.argsort(1000.0 * slots - strengths)
    ranks = np.arange(len(ranked)) - np.searchsorted(slots[ranked], slots[ranked])
    best = ranked[ranks < RIVALS]
    times_ms, strengths = times_ms[best], strengths[best]
    near = np.searchsorted(slots[best], slots[best] - 1)[:, None] + np.arange(3 * RIVALS)
    rivals = strengths.take(near, mode="clip") > strengths[:, None]
    rivals &= np.abs(times_ms.take(near, mode="clip") - times_ms[:, None]) < RIVAL_MS
    return best[np.count_nonzero(rivals & (near < len(best)), axis=1) < RIVALS]
