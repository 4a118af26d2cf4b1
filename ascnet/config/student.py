"""The `student` preset: one network within the limits of the DCASE challenge's scene task."""

import math
from typing import Any

from ascnet.config.profile import Profile
from ascnet.config.scratch import HIGHEST_RATE_HZ, INNER_EPOCH_SHARE, SMALL_CORPUS_CLIPS
from ascnet.pipelines.augmentation_settings import ULTRASONIC_ABOVE_HZ

MEMBER = "student"
MOST_BYTES, MOST_MULTIPLY_ADDS_A_SECOND = 128_000, 30_000_000
BANDS, FILTERS = 64, 16
MOST_VALUES_A_SECOND = 32_000  # of a map, before the network must be narrower
# What it trains on in all, as seconds and as clips; and the epochs that this is held between.
MOST_SECONDS, MOST_CLIPS, FEWEST_EPOCHS, MOST_EPOCHS = 480_000, 96_000, 20, 300


def student(profile: Profile, clip_s: float, has_teacher: bool = False) -> dict[str, Any]:
    """A teacher's clips are altered before it labels them, so they need no `vary`."""
    clips, changes = profile.clips(clip_s), ["mixup", "roll"]
    passes = min(MOST_SECONDS / clip_s, MOST_CLIPS) / clips
    epochs = min(max(math.ceil(passes), FEWEST_EPOCHS), MOST_EPOCHS)
    preset: dict[str, Any] = {
        "split": {"inner_folds": 2 if clips < SMALL_CORPUS_CLIPS else 0},
        "training": {
            "epochs": epochs,
            "crops_per_clip": max(1, round(passes / epochs)),  # a small corpus needs as many steps
            "inner_epoch_share": INNER_EPOCH_SHARE,
        },
    }
    if profile.bands:
        front, values = "precomputed-mono", profile.rate_hz * profile.bands * profile.channels
    else:
        front = f"logmel-{'avediff' if profile.channels > 1 else 'mono'}"
        changes += ["degrade"] if has_teacher else ["vary", "degrade"]
        hop_ms = max(min(20, 1000 * clip_s / 64), 1)
        values = 1000 / hop_ms * BANDS * min(profile.channels, 2)
        preset["features"] = {"bands": BANDS, "hop_ms": hop_ms, "window_ms": 32, "range_db": 60}
        if profile.rate_hz <= ULTRASONIC_ABOVE_HZ:
            preset["clips"] = {"sample_rate_hz": min(int(profile.rate_hz), HIGHEST_RATE_HZ)}
    preset["network"] = {"filters": max(1, int(FILTERS * min(1, MOST_VALUES_A_SECOND / values)))}
    preset["members"] = {MEMBER: {"system": f"{front}-{'+'.join(changes) or 'none'}-student"}}
    return preset
