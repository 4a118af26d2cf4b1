"""Classes that a recording's rate, channels or length would give away, whatever its sound."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mean, median_low

from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.errors import first_few

FEWEST_RECORDINGS = 3  # in a class, to show a pattern
# How much more often a trait must occur in some classes than in the rest. Lengths differ between
# kinds of sound by nature, so only a nearly clean divide counts for them.
FORMAT_GAP, LENGTH_GAP = 0.5, 0.85
SHORT_SHARE = 0.9  # of a clip; a shorter recording is repeated to fill it, and that can be heard
PASSBAND = 0.9  # of a file's rate: resampling leaves its own mark above this


@dataclass(frozen=True)
class Giveaway:
    """`clips.KEY = value` makes the classes alike in this respect."""

    reason: str
    key: str
    value: bool | int | float

    @property
    def remedy(self) -> str:
        return f"clips.{self.key}={str(self.value).lower()}"


def find_giveaways(
    contents: Sequence[Content], labels: Sequence[str], clip: ClipFormat
) -> Iterator[Giveaway]:
    """What, other than their sound, a model with this clip format could tell classes by."""
    by_class = defaultdict(list)
    for content, label in zip(contents, labels):
        by_class[label].append(content)
    classes = {label: own for label, own in by_class.items() if len(own) >= FEWEST_RECORDINGS}

    def marked(trait: dict[str, list[bool]], gap: float) -> list[str]:
        shares = sorted((mean(own), label) for label, own in trait.items())
        for cut in range(1, len(shares)):
            if shares[cut][0] - mean(share for share, _ in shares[:cut]) >= gap:
                return sorted(label for _, label in shares[cut:])
        return []

    short_s = SHORT_SHARE * clip.seconds
    if odd := marked({k: [c.seconds < short_s for c in v] for k, v in classes.items()}, LENGTH_GAP):
        seconds = min(median_low(content.seconds for content in classes[label]) for label in odd)
        reason = f"only {first_few(odd)} has recordings shorter than a clip"
        yield Giveaway(reason, "length_s", float(f"{seconds:.2g}"))
    if clip.bands:
        return
    is_mono = {k: [not (c.stereo or c.is_flat) for c in v] for k, v in classes.items()}
    if clip.channels > 1 and (odd := marked(is_mono, FORMAT_GAP)):
        yield Giveaway(
            f"the recordings of {first_few(odd)} are mono, unlike the rest", "mono", True
        )
    for rate_hz in sorted({content.rate_hz for content in contents}):
        safe_hz = max(int(PASSBAND * rate_hz), limits.SAMPLE_RATES_HZ[0])
        is_slow = {k: [c.rate_hz <= rate_hz for c in v] for k, v in classes.items()}
        if clip.rate_hz > safe_hz and (odd := marked(is_slow, FORMAT_GAP)):
            reason = f"the recordings of {first_few(odd)} are at {rate_hz:g} Hz, below the rest"
            yield Giveaway(reason, "sample_rate_hz", safe_hz)
            break
