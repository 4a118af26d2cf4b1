"""The `pretrained` preset, and whether `auto` stands for it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ascnet.config.profile import Profile
from ascnet.config.scratch import ULTRASONIC_ABOVE_HZ
from ascnet.pipelines.features.catalogue import FEATURES
from ascnet.pipelines.features.weights import NoWeightsError, load_weights

RATE_HZ = FEATURES["audioset"].rate_hz
LOWEST_RATE_HZ, SHORTEST_CLIP_S = 8000, 0.1
PASSBAND = 0.92  # of the band that a rate allows: a resampler or a recorder fades out above this
MEMBER = "head"
# Settings that mean something only to a network that is trained.
TRAINING_SECTIONS = ("features", "augmentation", "gan", "network", "training")


def pretrained(profile: Profile, clip_s: float) -> dict[str, Any]:
    """A head solved on a frozen backbone. It calibrates itself, and costs little to repeat."""
    channels = "avediff" if profile.channels > 1 else "mono"
    member: dict[str, Any] = {"system": f"audioset-{channels}-degrade-ridge"}
    if profile.rate_hz < RATE_HZ:
        # Or a known sound from a better recorder would be strange to it, for its upper bands alone.
        member["features"] = {"cutoff_hz": max(PASSBAND * profile.rate_hz / 2, 1000)}
    return {
        **({} if profile.has_folds else {"fold": "all", "refit": True}),
        "clips": {"sample_rate_hz": RATE_HZ},
        "split": {"inner_folds": 2},  # so that every training recording gets a held-out score
        "fusion": {"calibrate": False},
        "members": {MEMBER: member},
    }


def why_not_pretrained(profile: Profile, layers: Sequence[Mapping[str, Any]]) -> str:
    """Why `auto` must be `scratch` for this corpus and these settings; empty if it need not be."""
    if profile.synthetic:
        return "the data is synthetic"
    if profile.bands:
        return "the data is feature maps"
    if not LOWEST_RATE_HZ <= profile.rate_hz <= ULTRASONIC_ABOVE_HZ:
        return f"recordings at {profile.rate_hz:g} Hz are not ordinary audio"
    if profile.clip_s < SHORTEST_CLIP_S:
        return "the recordings are too short for the pretrained network"
    for layer in layers:
        if layer.get("clips", {}).get("sample_rate_hz", RATE_HZ) not in (None, RATE_HZ):
            return f"the pretrained network needs {RATE_HZ} Hz"
        members = [f"members.{name}" for name in layer.get("members", {}) if name != MEMBER]
        if given := [name for name in TRAINING_SECTIONS if name in layer] + members:
            return f"settings in [{given[0]}] are for networks that are trained"
    try:
        load_weights()
    except NoWeightsError:
        return "the pretrained weights could not be downloaded (ASCNET_WEIGHTS can name a copy)"
    return ""
