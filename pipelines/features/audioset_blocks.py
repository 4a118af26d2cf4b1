"""Which of the `audioset` feature's values are which. This needs no TensorFlow."""

import itertools

from ascnet.pipelines.features.catalogue import MapSpec

BACKBONE_BLOCKS = ("embedding", "hidden", "inner")
# Of the backbone. Peaks keep a short event that a mean over the clip would thin out.
POOLED_BLOCKS, PEAK_BLOCKS = (3, 6, 10, 12, 15), (13, 14)
STATISTICS, IMAGE_STATISTICS = 1763, 371  # that `band_statistics` takes from 64 bands, and from 16


def blocks_of(spec: MapSpec) -> dict[str, slice]:
    """Where `embedding`, `hidden`, `inner`, `statistics` and, for avediff, `stereo` lie."""
    embedding, hidden, _ = spec.widths[-1]
    sizes = {
        "embedding": embedding,
        "hidden": hidden,
        "inner": 2 * sum(spec.widths[block][-1] for block in POOLED_BLOCKS)
        + sum(spec.widths[block][0] for block in PEAK_BLOCKS),
        "statistics": STATISTICS,
    } | ({"stereo": IMAGE_STATISTICS} if spec.channels == "avediff" else {})
    ends = itertools.accumulate(sizes.values())
    return {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends)}


def value_count(spec: MapSpec) -> int:
    return max(block.stop for block in blocks_of(spec).values())


def degraded(spec: MapSpec) -> MapSpec:
    """The same values for a mono copy of the clip at 8 kHz, from which a head learns to cope."""
    return spec.model_copy(update={"degraded": True})
