"""The augmentations' settings, without importing TensorFlow."""

from pydantic import Field

from ascnet.pipelines.support.sections import Section

ULTRASONIC_ABOVE_HZ = 96_000  # nobody records faster than this unless the sound is up there


class AugmentationSettings(Section):
    mixup_alpha: float = Field(default=0.2, gt=0)
    """Mixup's share is drawn from Beta(alpha, alpha)."""
    mask_fraction: float = Field(default=0.1, ge=0, le=1)
    """The widest band of mixmask and specaugment, as a share of its axis."""
    mixstyle_alpha: float = Field(default=0.3, gt=0)
    """Mixstyle's share is drawn from Beta(alpha, alpha)."""
    mixstyle_probability: float = Field(default=0.5, ge=0, le=1)
    """The share of clips that mixstyle changes."""
    shift_fraction: float = Field(default=0.03, ge=0, le=0.5)
    """vary: the largest shift, as a share of the bands."""
    colour_db: float = Field(default=2.0, ge=0, le=30)
    """vary: the deviation of each of four smooth curves over the bands."""
    low_pass_probability: float = Field(default=0.3, ge=0, le=1)
    """degrade: the share of clips that lose their upper bands."""
    mono_probability: float = Field(default=0.35, ge=0, le=1)
    """degrade: the share of clips that lose their difference channel."""
