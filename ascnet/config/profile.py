"""What a corpus's recordings are typically like, which is where defaults come from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from ascnet.pipelines.audio.content import Content

LONGEST_DEFAULT_CLIP_S = 10


@dataclass(frozen=True)
class Profile:
    rate_hz: float
    channels: int
    bands: int  # 0 for audio
    durations_s: tuple[float, ...]
    has_folds: bool = False  # or a split, of its own
    synthetic: bool = False

    @property
    def clip_s(self) -> float:
        """The median length, to two figures: 10.00002 s and 9.99998 s both mean 10."""
        return min(float(f"{median_low(self.durations_s):.2g}"), LONGEST_DEFAULT_CLIP_S)

    def clips(self, clip_s: float) -> int:
        return sum(max(1, round(duration / clip_s)) for duration in self.durations_s)


def profile_of(contents: Sequence[Content]) -> Profile:
    bands = Counter(content.bands for content in contents).most_common(1)[0][0]
    alike = [content for content in contents if content.bands == bands]
    return Profile(
        rate_hz=median_low(content.rate_hz for content in alike),
        channels=median_low(content.channels for content in alike),
        bands=bands,
        durations_s=tuple(content.seconds for content in alike),
    )
