"""Finding the recordings that are copies of one another, from their fingerprints."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ascnet.pipelines.audio.fingerprint import WAVEFORM
from ascnet.pipelines.corpora.copy_candidates import candidates

TRIES = 5  # failures after which a recording's weaker candidates are passed over
SAME_HZ, SAME_MS = 6, 5  # how far a peak may move in a copy
AUDIBLE_DB = 45  # a copy may have lost what lies further below its loudest moment
# A shorter overlap may be a jingle that ends one recording and begins the other.
LEAST_OVERLAP_SHARE, AMPLE_OVERLAP_MS = 0.4, 10_000
LEAST_SHARE, LUCKY_PEAKS = 0.35, 4
PARTS, PART_PEAKS, LEAST_PART_SHARE = 4, 12, 0.15


def find_copies(fingerprints: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Pairs of indices into `fingerprints`, the lower first, enough to connect each set of copies.

    Two recordings are copies if they hold the same sound throughout the time that they overlap.
    """
    from scipy.cluster.hierarchy import DisjointSet

    order = [index for index, peaks in enumerate(fingerprints) if len(peaks)]
    if not order:
        return []
    order.sort(key=lambda index: fingerprints[index]["time_ms"][-1])
    ordered = [fingerprints[index] for index in order]
    sets, pairs = DisjointSet(range(len(order))), []
    failures: Counter[int] = Counter()
    for shorter, longer, offset_ms in candidates(ordered):
        if failures[shorter] >= TRIES or sets.connected(shorter, longer):
            continue
        if _same_sound(ordered[shorter], ordered[longer], offset_ms):
            sets.merge(shorter, longer)
            pairs.append((order[shorter], order[longer]))
        else:
            failures[shorter] += 1
    return sorted((min(pair), max(pair)) for pair in pairs)


def _same_sound(first: np.ndarray, second: np.ndarray, offset_ms: int) -> bool:
    """Whether two fingerprints agree when the first starts `offset_ms` into the second."""
    start_ms = max(int(first["time_ms"][0]) + offset_ms, int(second["time_ms"][0])) - SAME_MS
    end_ms = min(int(first["time_ms"][-1]) + offset_ms, int(second["time_ms"][-1])) + SAME_MS
    one = _between(first, start_ms - offset_ms, end_ms - offset_ms)
    other = _between(second, start_ms, end_ms)
    overlap = max(len(one) / len(first), len(other) / len(second))
    if overlap < LEAST_OVERLAP_SHARE and end_ms - start_ms < AMPLE_OVERLAP_MS:
        return False
    # One way round is enough: the better copy has peaks that the worse has lost.
    return _is_within(one, other, offset_ms) or _is_within(other, one, -offset_ms)


def _between(peaks: np.ndarray, start_ms: int, end_ms: int) -> np.ndarray:
    """The peaks of a stretch. Unlike `np.searchsorted`, bisection copies no long recording."""
    times_ms = peaks["time_ms"]
    return peaks[bisect_left(times_ms, start_ms) : bisect_right(times_ms, end_ms)]


def _is_within(copy: np.ndarray, original: np.ndarray, offset_ms: int) -> bool:
    """Whether the audible peaks of the copy's waveform are among the original's, in either view.

    A clipped waveform is like the original's sign. Signs alone prove nothing, for they drop the
    faint noise that tells two takes of a hum apart.
    """
    levels_db = copy["level_db"].astype(int)
    asked = (copy["view"] == WAVEFORM) & (levels_db >= levels_db.max(initial=-128) - AUDIBLE_DB)
    found = _found(copy["time_ms"][asked].astype(int) + offset_ms, copy["hz"][asked], original)
    if np.count_nonzero(found) < LEAST_SHARE * len(found) + LUCKY_PEAKS:
        return False
    # A stock sound matches for only part of the time, or only in the loud moments.
    parts = min(PARTS, max(1, len(found) // PART_PEAKS))
    by_level = found[np.argsort(levels_db[asked], kind="stable")]
    return all(
        np.count_nonzero(part) >= LEAST_PART_SHARE * len(part)
        for ordering in (found, by_level)
        for part in np.array_split(ordering, parts)
    )


def _found(times_ms: np.ndarray, hz: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """For each time and frequency, whether one of `peaks` lies there."""
    starts, ends = peaks["time_ms"].searchsorted([times_ms - SAME_MS, times_ms + SAME_MS + 1])
    near = starts + np.arange((ends - starts).max(initial=0))[:, None]
    apart_hz = peaks["hz"].take(near, mode="clip").astype(int) - hz
    return ((near < ends) & (np.abs(apart_hz) <= SAME_HZ)).any(0)
