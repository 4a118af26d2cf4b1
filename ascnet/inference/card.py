"""What a model knows about itself. It travels inside `model.keras` and both kinds of export."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.support.errors import InputError
from ascnet.version import FORMAT_VERSION

CARD_FILE = "ascnet.json"
BANDWIDTH_SLACK = 0.75
# Hiss varies by up to 0.4 dB, and even heavy rain by more.
DEAD_DBFS, FAINT_DBFS, STEADY_DB = -90.0, -55.0, 0.5


@dataclass(frozen=True)
class Card:
    labels: list[str]
    sample_rate: float
    clip_samples: int
    channels: int
    bands: int = 0
    systems: list[str] = field(default_factory=list)
    licence: str = ""
    synthetic: bool = False
    needs_stereo: bool = False
    needs_bandwidth_hz: float = 0
    split: dict[str, Any] = field(default_factory=dict)
    corpus: dict[str, Any] = field(default_factory=dict)  # how classes were renamed or left out
    trained_on: list[str] = field(default_factory=list)  # digests of the recordings' content
    # A clip is silence if its `level_dbfs` is below the first, or below the second while its
    # `variation_db` is below the third.
    dead_dbfs: float = DEAD_DBFS
    faint_dbfs: float = FAINT_DBFS
    steady_db: float = STEADY_DB
    least_familiarity: float | None = None  # a clip below it is unknown
    shortest_s: float = 0  # and so is a shorter recording
    format_version: int = FORMAT_VERSION

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Card:
        check_format(fields, "This model")
        return cls(**fields)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def clip(self) -> ClipFormat:
        return ClipFormat(self.sample_rate, self.clip_samples, self.channels, self.bands)

    def input_warnings(self, content: Content) -> list[str]:
        """What the model relies on and a recording lacks, each with the way out."""
        warnings = []
        if self.needs_stereo and not content.stereo:
            warnings.append(
                "it is mono, and the model relies on the difference between two channels. "
                "Train the auto preset, or this one with --set clips.mono=true"
            )
        if content.bandwidth_hz < BANDWIDTH_SLACK * self.needs_bandwidth_hz:
            warnings.append(
                f"it lacks the upper bands, to {self.needs_bandwidth_hz / 1000:.0f} kHz, that the "
                "model relies on. Train the auto preset, or this one with a lower "
                "clips.sample_rate_hz"
            )
        return warnings


def check_format(record: dict[str, Any], what: str) -> None:
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{what} has format {record['format_version']}, and this ascnet reads up to "
            f"{FORMAT_VERSION}. Upgrade ascnet."
        )
