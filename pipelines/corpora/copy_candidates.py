"""Which recordings may be copies, and at what offset, without comparing every pair.

Three peaks close in time make a landmark, whose hash holds their frequencies and the gaps
between them. Sorting brings equal hashes together, and each such meeting votes for an offset.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ascnet.pipelines.audio.fingerprint import VIEWS

# Which of four peaks in a row make a landmark. A copy may lose or gain a peak.
LANDMARKS = ((0, 1, 2), (0, 1, 3), (0, 2, 3))
REACH = 3
# Bands are 5 Hz wide at 100 Hz, where rumble crowds its peaks, and 25 Hz wide at 2.5 kHz.
BANDS_PER_ROOT_HZ, GAP_STEP_MS = 4, 12
OFFSET_GAP_MS = 5  # votes closer than this are for one offset
# Chance gives a few votes. The more peaks a recording has, the more votes its copy gets.
LEAST_VOTES, PEAKS_PER_VOTE, ENOUGH_VOTES = 2, 160, 6
MIXER = 2_654_435_761  # Knuth's multiplicative hash
CHUNK = 2**16  # work on this many at a time stays in the processor's cache


def candidates(fingerprints: Sequence[np.ndarray]) -> Iterator[tuple[int, int, int]]:
    """(shorter, longer, offset_ms), the most voted first, from fingerprints sorted by duration.

    None may be empty. The offset is the time in the longer at which the shorter starts.
    """
    views = [peaks.compress(peaks["view"] == view) for peaks in fingerprints for view in VIEWS]
    sizes = np.array([len(peaks) for peaks in fingerprints])
    owners = np.repeat(np.arange(len(fingerprints), dtype=np.int32), sizes)
    times_ms = np.concatenate([peaks["time_ms"] for peaks in views])
    landmarks = _sorted_landmarks(times_ms, np.concatenate([peaks["hz"] for peaks in views]))

    # A vote is one integer, which sorts fast. Each longer recording has a slot for its offsets.
    reaches = np.array([int(peaks["time_ms"][-1]) + OFFSET_GAP_MS for peaks in fingerprints])
    ends = np.cumsum(2 * reaches)
    zeros, total = ends - reaches, 0
    for start in range(0, len(landmarks), CHUNK):
        ones, others = _meetings(landmarks[start : start + CHUNK], owners)
        votes = owners[ones] * ends[-1] + zeros[owners[others]] + times_ms[others] - times_ms[ones]
        landmarks[total : total + len(votes)] = votes  # over those that are done with
        total += len(votes)
    votes = landmarks[:total].view(np.int64)
    votes.sort()

    starts = np.flatnonzero(np.r_[True, np.diff(votes) > OFFSET_GAP_MS, True])
    counts = np.diff(starts)
    starts, counts = starts[:-1][counts >= LEAST_VOTES], counts[counts >= LEAST_VOTES]
    medians: np.ndarray = votes[starts + counts // 2]
    shorter, place = medians // ends[-1], medians % ends[-1]
    longer = np.searchsorted(ends, place, "right")
    needed = np.minimum(LEAST_VOTES + sizes[shorter] // PEAKS_PER_VOTE, ENOUGH_VOTES)
    best = np.argsort(-counts, kind="stable")
    best = best[(counts >= needed)[best]]
    return zip(*(column[best].tolist() for column in (shorter, longer, place - zeros[longer])))


def _sorted_landmarks(times_ms: np.ndarray, hz: np.ndarray) -> np.ndarray:
    """Each landmark's hash in the upper 32 bits, and the index of its first peak in the lower.

    The few that span two recordings match nothing but by chance.
    """
    count = max(0, len(hz) - REACH)
    landmarks = np.empty((len(LANDMARKS), count), np.uint64)
    for start in range(0, count, CHUNK):
        size = min(CHUNK, count - start)
        time = times_ms[start:][: size + REACH]
        band = (BANDS_PER_ROOT_HZ * np.sqrt(hz[start:][: size + REACH])).astype(np.uint32)
        indices = np.arange(start, start + size, dtype=np.uint64)
        for row, places in zip(landmarks, LANDMARKS):
            hashes = band[:size]
            for before, after in pairwise(places):
                gaps = (time[after:][:size] - time[before:][:size]) // GAP_STEP_MS
                hashes = (hashes * MIXER ^ gaps) * MIXER ^ band[after:][:size]
            row[start:][:size] = hashes.astype(np.uint64) << 32 | indices
    landmarks.ravel().sort()
    return landmarks.ravel()


def _meetings(landmarks: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first peaks of pairs of landmarks that have one hash in two recordings.

    A landmark meets only the next recording that has its hash, so that a hash which thousands
    share costs no more than any other. Where it repeats, as in a loop, the nth meets the nth.
    """
    repeated = np.diff(landmarks >> 32) == 0
    landmarks = landmarks[np.r_[repeated, False] | np.r_[False, repeated]]
    hashes, peaks = landmarks >> 32, landmarks.astype(np.uint32).astype(np.intp)
    new_hash = np.r_[True, np.diff(hashes) != 0, True]
    new_run = new_hash | np.r_[True, np.diff(owners[peaks]) != 0, True]
    starts, runs = np.flatnonzero(new_run), np.cumsum(new_run[: len(peaks)]) - 1
    ones = np.flatnonzero(~new_hash[starts[runs + 1]])
    runs = runs[ones]
    others = np.minimum(starts[runs + 1] + ones - starts[runs], starts[runs + 2] - 1)
    return peaks[ones], peaks[others]
