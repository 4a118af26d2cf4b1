"""Scaling integer samples to a full scale of 1."""

import numpy as np

from ascnet.pipelines.support.errors import UnreadableError

QUIETEST_BITS = 16  # a peak this many bits below full scale is at -96 dB


def to_float(samples: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Contiguous float32. Integers span `bits`, by default all those of their type."""
    floats = np.ascontiguousarray(samples, np.float32)
    if samples.dtype.kind == "f":
        return floats
    floats *= 2.0 ** (1 - (bits or 8 * samples.itemsize))
    return floats - 1 if samples.dtype.kind == "u" else floats


def bits_spanned(samples: np.ndarray) -> int:
    """The depth of a waveform in integers, whose type may be wider than its values.

    NumPy makes int64 of a list, and sums or casts make int32 of int16. Readers such as soundfile
    and SciPy fill int32 from the top instead, so that a 16- or 24-bit file has a low byte of zero.
    """
    own = 8 * samples.itemsize
    if own <= 16 or not samples.any():
        return own
    peak = max(int(samples.max()), -int(samples.min()))
    if samples.dtype.kind == "u":
        if peak >= 2 ** (own - 1):
            return own
    elif peak <= 2**31 and not np.bitwise_or.reduce(samples, axis=None) & 0xFF:
        return 32
    elif peak <= 2**15:
        return 16
    elif own == 32 or 2**23 < peak <= 2**31:
        return 32
    elif peak > 2 ** (63 - QUIETEST_BITS):
        return 64
    raise UnreadableError(
        f"its {samples.dtype} values reach {peak}, which does not tell their full scale. "
        "Divide them by it (2**23 for 24 bits), and give the floats"
    )
