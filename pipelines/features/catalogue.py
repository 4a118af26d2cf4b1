"""What each feature is, and what that comes to in samples at a given rate."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.features.mel_scale import mel_edges_hz
from ascnet.pipelines.features.weights import Widths, load_weights
from ascnet.pipelines.support.errors import InputError, suggestion
from ascnet.pipelines.support.progress import warn
from ascnet.pipelines.support.sections import Section

CHANNELS = {"leftright": "both, as recorded", "avediff": "(L+R)/2 and (L-R)/2", "mono": "(L+R)/2"}
POWER_FLOOR = 1e-10
SCATTERING_HOP_S = 0.17
SPARSE_BELOW_HZ = 4000  # at lower rates, even the features' own settings leave mel bands empty
_warn_once = functools.cache(warn)


class FeatureSettings(Section):
    bands: int | None = Field(default=None, ge=8, le=1024)
    """Mel bands. By default the feature's own."""
    window_ms: float | None = Field(default=None, ge=1, le=5000)
    """Length of the analysis window. By default the feature's own."""
    hop_ms: float | None = Field(default=None, ge=0.5, le=5000)
    """Time between frames. By default the feature's own."""
    fft_size: int | None = Field(default=None, ge=16, le=2**20)
    """By default the least power of two that holds the window."""
    wavelet_width: float = Field(default=1.0, ge=0.25, le=10)
    """Factor on the width of the scalogram's filters."""
    average_s: float | None = Field(default=None, ge=0)
    """Average the power over this long; 0 for never. Frame-wise classifiers default to 0.5."""
    range_db: float = Field(default=0, ge=0, le=150)
    """Make the map relative to the clip's level, with a floor this far below; 0 for absolute."""
    cutoff_hz: float | None = Field(default=None, ge=1000)
    """audioset: hear nothing above this. `pretrained` sets it for a corpus of a low rate."""


class MapSpec(Section):
    """Everything that decides the values of a cached feature map."""

    transform: str
    channels: str
    rate_hz: float
    hop: int = 1
    window: int = 0
    left_pad: int = 0
    fft_size: int = 0
    taper: Literal["hann", "hamming", "symmetric_hann"] = "hann"
    bands: int = 0
    magnitude: bool = False
    wavelet_width: float = 1
    average_frames: int = 1
    range_db: float = 0
    probe: str = ""  # for a user's feature, a hash of what it makes of a fixed signal
    weights: str = ""  # the digest of the backbone's checkpoint
    widths: Widths = ()  # of the backbone's layers
    cutoff_hz: float = 0  # above which the backbone hears nothing
    degraded: bool = False  # the backbone's feature of a mono copy at a telephone's rate

    @property
    def frame_s(self) -> float:
        return self.hop * self.average_frames / self.rate_hz

    @property
    def is_log_power(self) -> bool:
        return self.transform in ("mel", "scalogram", "hpss", "scattering")

    @property
    def floor(self) -> float:
        """The value of silence in a map that `is_log_power`."""
        return -self.range_db * math.log(10) / 10 if self.range_db else math.log(POWER_FLOOR)


@dataclass(frozen=True)
class Feature:
    summary: str
    transform: str
    framing: Callable[[float], dict[str, Any]] = lambda rate_hz: {}
    bands: int = 0
    deltas: bool = False
    has_time_axis: bool = True
    function: Callable[..., Any] | None = None  # a user's
    rate_hz: int = 0  # if it takes only one
    pretrained_on: str = ""  # the outside data that it has learned from

    @property
    def has_mel_bands(self) -> bool:
        return self.transform in ("mel", "hpss")

    @property
    def short_frames(self) -> bool:
        """Whether frames last tens of ms, so that a frame-wise classifier first averages them."""
        return self.has_mel_bands or self.transform == "precomputed"

    @property
    def converts_to_litert(self) -> bool:
        return self.transform != "scattering"


def _nearest_power_of_two(value: float) -> int:
    return 2 ** round(math.log2(value))


def _forty_ms(rate_hz: float, **more: Any) -> dict[str, Any]:
    return {
        "window": round(0.04 * rate_hz),
        "hop": round(0.02 * rate_hz),
        "taper": "hamming",
        **more,
    }


def _i2r(rate_hz: float) -> dict[str, Any]:
    scale = rate_hz / 44_100
    return {"window": _nearest_power_of_two(2048 * scale), "hop": round(1024 * scale)}


def _wavelet(rate_hz: float) -> dict[str, Any]:
    hop = _nearest_power_of_two(8192 * rate_hz / 48_000)
    return {"window": 3 * hop, "hop": hop, "left_pad": hop, "taper": "hamming"}


FEATURES = {
    "fbank": Feature("IOA: 128 log-mel bands with deltas", "mel", _forty_ms, 128, deltas=True),
    "scalogram": Feature("IOA: 290 Morlet filters on long frames", "scalogram", _wavelet),
    "logmel": Feature("I2R: 128 log-mel bands", "mel", _i2r, 128),
    "delta": Feature("I2R: logmel with deltas", "mel", _i2r, 128, deltas=True),
    "hpss": Feature(
        "I2R: logmel, and that of its harmonic and percussive parts", "hpss", _i2r, 128
    ),
    "spd": Feature("I2R: each band's distribution of power", "spd", _i2r, 128, has_time_axis=False),
    "mel40": Feature(
        "challenge baseline: 40 log-mel bands", "mel", lambda hz: _forty_ms(hz, magnitude=True), 40
    ),
    "scattering": Feature(
        "second-order wavelet scattering",
        "scattering",
        lambda hz: {"hop": _nearest_power_of_two(SCATTERING_HOP_S * hz)},
    ),
    "audioset": Feature(
        "a pretrained network's embeddings, and band statistics",
        "audioset",
        lambda hz: {"hop": 320},
        has_time_axis=False,
        rate_hz=32_000,
        pretrained_on="AudioSet",
    ),
    "precomputed": Feature("your own .npy maps", "precomputed"),
}


def feature_named(name: str) -> Feature:
    if name not in FEATURES:
        raise InputError(
            f"Unknown feature {name!r}. {suggestion(name, FEATURES)} "
            "A feature of your own needs --plugin."
        )
    return FEATURES[name]


def check_request(name: str, channels: str, settings: FeatureSettings) -> None:
    """Refuse what makes no sense at any rate."""
    feature = feature_named(name)
    if channels not in CHANNELS:
        raise InputError(f"Unknown channels {channels!r}. {suggestion(channels, CHANNELS)}")
    if feature.transform == "audioset" and channels == "leftright":
        raise InputError(f"The {name} feature takes mono or avediff, not leftright.")
    applies = {
        "bands": bool(feature.bands),
        **dict.fromkeys(["window_ms", "hop_ms", "fft_size"], "window" in feature.framing(48_000)),
        "average_s": feature.has_time_axis and not feature.function,
        "range_db": feature.has_mel_bands,
        "cutoff_hz": feature.transform == "audioset",
    }
    for key, applicable in applies.items():
        if getattr(settings, key) and not applicable:
            raise InputError(f"features.{key} does not apply to the {name} feature.")


def map_spec(name: str, channels: str, settings: FeatureSettings, clip: ClipFormat) -> MapSpec:
    """What a feature comes to for clips of one format. `audioset` needs its checkpoint here."""
    check_request(name, channels, settings)
    feature, rate_hz = feature_named(name), clip.rate_hz
    if feature.rate_hz not in (0, rate_hz):
        raise InputError(f"The {name} feature needs clips.sample_rate_hz={feature.rate_hz}.")
    fields = feature.framing(rate_hz)
    if feature.transform == "audioset":
        weights = load_weights()
        fields |= {"weights": weights.digest, "widths": weights.widths}
    if "window" in fields:
        fields = _with_overrides(fields, settings, rate_hz)
    hop = fields.get("hop", 1)
    if clip.length < hop:
        raise InputError(
            f"A clip of {clip.seconds:g} s is shorter than one {name} frame. Raise clips.length_s."
        )
    average_frames = round((settings.average_s or 0) * rate_hz / hop)
    return MapSpec(
        transform=feature.transform,
        channels=channels,
        rate_hz=rate_hz,
        bands=settings.bands or feature.bands,
        wavelet_width=settings.wavelet_width,
        average_frames=min(max(average_frames, 1), clip.length // hop),
        range_db=settings.range_db,
        cutoff_hz=settings.cutoff_hz or 0,
        **fields,
    )


def check_bands(spec: MapSpec, settings: FeatureSettings) -> None:
    """Refuse settings that leave mel bands empty. A stored run that has some is not checked."""
    chosen = settings.bands or settings.window_ms or settings.fft_size
    if chosen and spec.bands and (empty := empty_bands(spec)):
        message = (
            f"At {spec.rate_hz:g} Hz, {empty} of {spec.bands} mel bands would hold no FFT bin. "
            "Lower features.bands, or raise features.window_ms or features.fft_size."
        )
        if spec.rate_hz >= SPARSE_BELOW_HZ:
            raise InputError(message)
        _warn_once(message)


def empty_bands(spec: MapSpec) -> int:
    """How many mel bands lie wholly between two FFT bins."""
    bins_hz = np.fft.rfftfreq(spec.fft_size, 1 / spec.rate_hz)
    edges = mel_edges_hz(spec.rate_hz, spec.bands)
    # Rounding may put an edge just past the bin that it lies on.
    firsts, ends = bins_hz.searchsorted(
        [edges[:-2] * (1 + 1e-12), edges[2:] * (1 - 1e-12)], "right"
    )
    return int((firsts == ends).sum())


def _with_overrides(
    framing: dict[str, Any], settings: FeatureSettings, hz: float
) -> dict[str, Any]:
    window = round(settings.window_ms * hz / 1000) if settings.window_ms else framing["window"]
    hop = max(1, round(settings.hop_ms * hz / 1000)) if settings.hop_ms else framing["hop"]
    fft_size = settings.fft_size or 2 ** math.ceil(math.log2(window))
    if fft_size < window:
        raise InputError(f"features.fft_size, {fft_size}, is less than the window of {window}.")
    centred = {"left_pad": (window + 1) // 2}
    return centred | framing | {"window": window, "hop": hop, "fft_size": fft_size}
