"""Finding the recordings that are copies of one another, from their fingerprints."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ascnet.pipelines.audio.fingerprint import SILENCE_DB, VIEWS
from ascnet.pipelines.corpora.copy_candidates import candidates

TRIES = 5  # failures after which a recording's weaker candidates are passed over
SAME_HZ, SAME_MS = 6, 5  # how far a peak may move in a copy
AUDIBLE_DB = 45  # a copy may have lost what lies further below its loudest moment
SILENCE_MARGIN_DB = 3
# A shorter overlap may be a jingle that ends one recording and begins the other.
LEAST_OVERLAP_SHARE, AMPLE_OVERLAP_MS = 0.4, 10_000
# The shares of peaks that must be found, beyond a few that chance may supply.
LEAST_SHARE, SUPPORT_SHARE, LUCKY_PEAKS = 0.35, 0.1, 4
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
    if not (len(one) and len(other)):
        return False
    overlap = max(len(one) / len(first), len(other) / len(second))
    if overlap < LEAST_OVERLAP_SHARE and end_ms - start_ms < AMPLE_OVERLAP_MS:
        return False
    # One way round is enough: the better copy has peaks that the worse has lost.
    return _is_within(one, other, offset_ms) or _is_within(other, one, -offset_ms)


def _between(peaks: np.ndarray, start_ms: int, end_ms: int) -> np.ndarray:
    """The peaks of a stretch. Unlike `np.searchsorted`, bisection copies no long recording."""
    times_ms = peaks["time_ms"]
    return peaks[bisect_left(times_ms, start_ms) : bisect_right(times_ms, end_ms)]


def _is_within(peaks: np.ndarray, others: np.ndarray, offset_ms: int) -> bool:
    """Whether the audible ones of `peaks`, in one view or the other, are among `others`."""
    levels_db = peaks["level_db"].astype(int)
    # What would be silence at the others' level cannot be found there.
    range_db = min(AUDIBLE_DB, int(others["level_db"].max()) - SILENCE_DB - SILENCE_MARGIN_DB)
    audible = levels_db >= levels_db.max() - range_db
    found = _found(peaks["time_ms"].astype(int) + offset_ms, peaks["hz"], others)
    waveform, sign = (audible & (peaks["view"] == view) for view in VIEWS)
    # Signs drop the faint noise that tells two takes of a hum apart, so they need some support.
    return _enough(found[waveform], SUPPORT_SHARE) and any(
        _throughout(found[view], levels_db[view]) for view in (waveform, sign)
    )


def _enough(found: np.ndarray, share: float) -> bool:
    return bool(np.count_nonzero(found) >= share * len(found) + LUCKY_PEAKS)


def _throughout(found: np.ndarray, levels_db: np.ndarray) -> bool:
    """Whether peaks are found early and late, soft and loud, which a stock sound does not do."""
    parts = min(PARTS, max(1, len(found) // PART_PEAKS))
    return _enough(found, LEAST_SHARE) and all(
        np.count_nonzero(part) >= LEAST_PART_SHARE * len(part)
        for ordering in (found, found[np.argsort(levels_db, kind="stable")])
        for part in np.array_split(ordering, parts)
    )


def _found(times_ms: np.ndarray, hz: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """For each time and frequency, whether one of `peaks` lies there."""
    starts, ends = peaks["time_ms"].searchsorted([times_ms - SAME_MS, times_ms + SAME_MS + 1])
    counts = ends - starts
    asked = np.repeat(np.arange(len(hz)), counts)
    near = np.arange(len(asked)) + (ends - np.cumsum(counts))[asked]
    same = np.abs(peaks["hz"][near].astype(int) - hz[asked]) <= SAME_HZ
    return np.bincount(asked[same], minlength=len(hz)) > 0
