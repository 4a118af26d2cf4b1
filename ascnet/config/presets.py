"""Named lists of members, with the figures that their reports published."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ascnet.config.pretrained import pretrained
from ascnet.config.profile import Profile
from ascnet.config.scratch import scratch
from ascnet.config.settings import Settings
from ascnet.config.student import student

# Accuracy in per cent on TAU 2019 fold 1, as IOA published it, in the report's order.
IOA_TABLE_3 = {
    "fbank-leftright-none-fcnn": 76.92,
    "fbank-leftright-acgan-fcnn": 77.56,
    "fbank-avediff-none-fcnn": 79.95,
    "fbank-avediff-acgan-fcnn": 80.10,
    "scalogram-leftright-none-dcnn": 77.03,
    "scalogram-leftright-acgan-dcnn": 80.98,
    "scalogram-avediff-none-dcnn": 82.28,
    "scalogram-avediff-acgan-dcnn": 84.06,
    "scalogram-avediff-cvae-dcnn": 84.28,
}
IOA_TABLE_4 = {
    "fbank-leftright-acgan-fcnn": 77.56,
    "fbank-avediff-acgan-fcnn": 80.10,
    "scalogram-avediff-acgan-dcnn": 84.06,
    "scalogram-avediff-acgan-dcnn_dct": 83.58,
    "scalogram-avediff-acgan-inceplstm": 83.80,
    "scalogram-avediff-acgan-incepgru_v1": 83.87,
    "scalogram-avediff-acgan-city_adversary": 84.16,
    "scalogram-avediff-acgan-city_adversary_dct": 84.23,
    "scalogram-avediff-cvae-dcnn": 84.28,
    "scalogram-avediff-cvae-city_adversary": 82.94,
}
I2R_SYSTEMS = (
    "hpss-mono-none-cnn9",
    "hpss-mono-mixup-cnn9",
    "delta-mono-none-cnn9",
    "spd-mono-none-cnn9",
)
BASELINE = "mel40-mono-none-baseline"
PUBLISHED_SYSTEMS = IOA_TABLE_3 | IOA_TABLE_4 | {BASELINE: 62.5}
# Rows of Table 4, fusion, published accuracy. B and C differ only in their weights.
IOA_TABLE_5 = {
    "a": ((1, 2, 3, 4, 5, 6, 7), "average", 85.07),
    "b": ((1, 2, 3, 4, 7, 8), "weighted", 85.11),
    "d": ((1, 2, 3, 4, 5, 6, 7, 9), "average", 85.28),
}


@dataclass(frozen=True)
class Preset:
    summary: str
    settings: Callable[[Profile, float], dict[str, Any]]  # given the corpus and the clip length


def _fixed(summary: str, systems: Iterable[str], rate_hz: int, seeds: int, **fusion: Any) -> Preset:
    settings = {
        "clips": {"sample_rate_hz": rate_hz},
        "seeds": seeds,
        "fusion": fusion,
        "members": {system: {"system": system} for system in systems},
    }
    return Preset(summary, lambda profile, clip_s: settings)


def _table_4_rows(rows: Iterable[int]) -> list[str]:
    return [list(IOA_TABLE_4)[row - 1] for row in rows]


def _table_5(summary: str, letter: str, **fusion: Any) -> Preset:
    rows, method, _ = IOA_TABLE_5[letter]
    return _fixed(
        f"IOA Table 5, {summary}", _table_4_rows(rows), 48_000, 3, method=method, **fusion
    )


def published_fusion(settings: Settings) -> float | None:
    ours = [member.system for member in settings.members.values()], settings.fusion.method
    rows = IOA_TABLE_5.values()
    return next(
        (percent for own, method, percent in rows if ours == (_table_4_rows(own), method)), None
    )


PRESETS = {
    # `Experiment.plan` puts one of the next two in its place.
    "auto": Preset("the default: pretrained for ordinary audio, else scratch", scratch),
    "pretrained": Preset("a head solved on a small network that knows AudioSet", pretrained),
    "scratch": Preset("two small networks, with no download and no outside data", scratch),
    "student": Preset("the small network that `distil` teaches, without a teacher", student),
    "baseline": _fixed("the challenge's baseline", [BASELINE], 48_000, 1),
    "ioa-table3": _fixed("IOA Table 3; keeps the best", IOA_TABLE_3, 48_000, 3, method="best"),
    "ioa-table4": _fixed("IOA Table 4; keeps the best", IOA_TABLE_4, 48_000, 3, method="best"),
    "ioa-a": _table_5("system A: the average of 7", "a"),
    "ioa-b": _table_5("system B: a weighted vote of 6", "b"),
    "ioa-c": _table_5("system C: B, weighted for accuracy", "b", objective="accuracy"),
    "ioa-d": _table_5("system D, the winner: the average of 8", "d"),
    "i2r": _fixed(
        "I2R: four cnn9s, three of them fused by FoCal",
        I2R_SYSTEMS,
        44_100,
        1,
        method="focal",
        members=I2R_SYSTEMS[1:],
        also_score=["weighted"],
    ),
}
