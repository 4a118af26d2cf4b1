"""Predictions as the rows that `predict` writes: per recording, per segment or per period."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ascnet.inference.decisions import STATES, Decider
from ascnet.inference.formats import Item
from ascnet.inference.periods import Period, Periods, recorders
from ascnet.inference.predictor import Prediction
from ascnet.inference.timeline import Segment, segments
from ascnet.pipelines.audio.clock import Start, written
from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.support.progress import warn

Predictions = Iterable[tuple[Recording, Prediction]]
PERIOD_HEADERS = ("period", "seconds", "level_dbfs", "recorder")
OVERLAP = 1.01  # recorders' clocks and sample rates disagree a little


@dataclass(frozen=True)
class Items:
    decider: Decider
    hop_s: float
    smoothing: float
    starts: Mapping[Path, Start]  # of the files that have one

    def of_recordings(self, predictions: Predictions, spans: bool) -> Iterator[Item]:
        """With `spans`, each says which stretch of its file it is."""
        for recording, prediction in predictions:
            start, seconds = recording.start_s, prediction.content.seconds
            scores = prediction.probabilities.tolist()
            yield {
                "filename": recording.name,
                **({"start": start, "end": start + seconds} if spans else {}),
                "label": self.decider.answer(prediction).label,
                "probabilities": dict(zip(self.decider.card.labels, scores)),
            }

    def of_segments(self, predictions: Predictions, for_track: bool = False) -> Iterator[Item]:
        """If any file has a start, all get the clock's two keys. A track also needs `top_hz`."""
        for recording, prediction in predictions:
            began = self.starts.get(recording.path)
            for segment in self._timeline(recording, prediction):
                item = {"filename": recording.name, **vars(segment)}
                for edge in ("start", "end") if self.starts else ():
                    item[f"clock_{edge}"] = began and written(began.after(item[edge]))
                yield item | ({"top_hz": prediction.content.rate_hz / 2} if for_track else {})

    def summed(self, predictions: Predictions, period_s: int) -> list[Period]:
        """Every recording must have a start."""
        periods, names = Periods(period_s), recorders(self.starts)
        for recording, prediction in predictions:
            path, timeline = recording.path, self._timeline(recording, prediction)
            periods.add(names[path], self.starts[path].time, timeline, prediction.energies)
        found = periods.in_order()
        if overfull := [one for one in found if one.seconds > OVERLAP * period_s + 1]:
            warn(
                f"Recordings overlap in {written(overfull[0].start)}, and count twice. "
                "Give each recorder a folder of its own, and leave copies out."
            )
        return found

    def of_periods(self, periods: Sequence[Period]) -> Iterator[Item]:
        """`recorder` comes last, and only if there are several."""
        labels = [*self.decider.card.labels, *map(self.decider.written, STATES)]
        headers = [f"p({one})" if one.casefold() in PERIOD_HEADERS else one for one in labels]
        are_several = len({period.recorder for period in periods}) > 1
        for period in periods:
            seconds = period.seconds
            yield {
                "period": written(period.start),
                "seconds": round(seconds, 6),
                "level_dbfs": round(period.level_dbfs, 2),
                **{h: period.by_label[label] / seconds for h, label in zip(headers, labels)},
                **({"recorder": period.recorder} if are_several else {}),
            }

    def _timeline(self, recording: Recording, prediction: Prediction) -> list[Segment]:
        return segments(prediction, self.decider, self.hop_s, self.smoothing, recording.start_s)
