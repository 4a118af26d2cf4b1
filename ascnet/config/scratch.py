"""The `scratch` preset, which learns from the corpus alone and fits itself to its size."""

import math
from typing import Any

from ascnet.config.profile import Profile
from ascnet.pipelines.augmentation_settings import ULTRASONIC_ABOVE_HZ

HIGHEST_RATE_HZ = 32_000
SMALL_CORPUS_CLIPS = 4000
# Per classifier: epochs on a small corpus, the crops that is held to, and the fewest epochs.
BUDGETS = {"texture": (150, 50_000, 20), "compact": (135, 48_000, 20)}
INNER_EPOCH_SHARE = 0.2  # enough to weigh the members and to calibrate them


def scratch(profile: Profile, clip_s: float) -> dict[str, Any]:
    """Two unlike members: band statistics over long windows, and a CNN on short ones."""
    clips = profile.clips(clip_s)
    preset: dict[str, Any] = {
        "split": {"inner_folds": 2 if clips < SMALL_CORPUS_CLIPS else 0},
        "fusion": {"method": "focal", "shrinkage": 100},
        "augmentation": {"mixup_alpha": 0.3},
        "training": {"crops_per_clip": 1, "inner_epoch_share": INNER_EPOCH_SHARE},
    }
    if profile.bands:
        # A map's bands need not be frequencies nor its values levels, so they are left alone.
        front = "precomputed-mono-mixup"
    else:
        front = f"logmel-{'avediff' if profile.channels > 1 else 'mono'}-mixup+vary+degrade"
        hop_ms = max(min(20, 1000 * clip_s / 64), 1)
        preset["features"] = {"bands": 64, "hop_ms": hop_ms, "window_ms": 32, "range_db": 60}
        if profile.rate_hz <= ULTRASONIC_ABOVE_HZ:
            preset["clips"] = {"sample_rate_hz": min(int(profile.rate_hz), HIGHEST_RATE_HZ)}
    preset["members"] = {
        name: {"system": f"{front}-{name}", "training": {"epochs": _epochs(name, clips)}}
        for name in BUDGETS
    }
    preset["members"]["compact"]["network"] = {"slim": True}
    return preset


def _epochs(classifier: str, clips: int) -> int:
    most, crops, fewest = BUDGETS[classifier]
    return max(min(most, math.ceil(crops / clips)), fewest)
