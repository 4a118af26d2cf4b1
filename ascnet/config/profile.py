"""What a corpus's recordings are typically like, which is where defaults come from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.corpora.survey import Header

LONGEST_DEFAULT_CLIP_S = 10


@dataclass(frozen=True)
class Profile:
    rate_hz: float
    channels: int
    bands: int  # 0 for audio
    durations_s: tuple[float, ...]

    @property
    def clip_s(self) -> float:
        """The median length, to two figures: 10.00002 s and 9.99998 s both mean 10."""
        return min(float(f"{median_low(self.durations_s):.2g}"), LONGEST_DEFAULT_CLIP_S)

    def clips(self, clip_s: float) -> int:
        return sum(max(1, round(duration / clip_s)) for duration in self.durations_s)


def profile_of(
    recordings: Sequence[Recording], headers: Sequence[Header], map_rate_hz: float
) -> Profile:
    bands = Counter(header.bands for header in headers).most_common(1)[0][0]
    alike = [(r, header) for r, header in zip(recordings, headers) if header.bands == bands]
    durations = []
    for recording, header in alike:
        file_s = header.length / (map_rate_hz if bands else header.rate_hz)
        durations.append((recording.end_s or file_s) - recording.start_s)
    return Profile(
        rate_hz=map_rate_hz if bands else median_low(header.rate_hz for _, header in alike),
        channels=median_low(header.channels for _, header in alike),
        bands=bands,
        durations_s=tuple(d if d > 0 else LONGEST_DEFAULT_CLIP_S for d in durations),
    )
