"""A corpus's cached feature maps, as labelled examples to train on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ascnet.config.plans import MemberPlan
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.batches import Examples
from ascnet.pipelines.corpora.corpus import Corpus
from ascnet.pipelines.features.cache import Entry
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.maps import MapStore
from ascnet.scoring.scores import Scores


@dataclass(frozen=True)
class Samples:
    """Generated maps, and the label of each."""

    entry: Entry
    labels: list[str]


@dataclass
class Dataset:
    """A corpus, and each feature's cache entry for each of its recordings."""

    corpus: Corpus
    clip: ClipFormat
    entries: dict[MapSpec, list[Entry]]
    digests: Sequence[str] = ()  # of each recording's samples
    copies: dict[MapSpec, dict[int, Entry]] = field(default_factory=dict)  # degraded, by recording
    _stores: dict[MapSpec, MapStore] = field(default_factory=dict)

    def map_shape(self, spec: MapSpec) -> tuple[int, ...]:
        """(frames, bands, channels) of one clip."""
        return self.entries[spec][0].shape[1:]

    def clip_count(self, spec: MapSpec, recordings: np.ndarray) -> int:
        return sum(self.entries[spec][index].shape[0] for index in recordings)

    def named_scores(
        self, store: MapStore, clips: np.ndarray, labels: Sequence[str], probabilities: np.ndarray
    ) -> Scores:
        """The (clips, classes) probabilities of these clips of a store, with their names."""
        owners = store.entry_of_clip[clips]
        return Scores(
            recordings=np.array(self.column("title", owners), str),
            digests=np.array([self.digests[owner] for owner in owners], str),
            clips=clips - np.searchsorted(store.entry_of_clip, owners),
            labels=np.array(labels),
            probabilities=probabilities,
        )

    def column(self, name: str, recordings: np.ndarray) -> list[str]:
        values = self.corpus.column(name)
        return [values[index] for index in recordings]

    def store(self, spec: MapSpec) -> MapStore:
        if spec not in self._stores:
            self._stores = {spec: MapStore(self.entries[spec])}  # one at a time, to bound memory
        return self._stores[spec]

    def examples(
        self,
        plan: MemberPlan,
        recordings: np.ndarray,
        labels: Sequence[str],
        samples: Sequence[Samples] = (),
    ) -> Examples:
        """The recordings' clips, then the generated ones, which have no domain."""
        store = self.store(plan.spec)
        clips, real = store.clips_of(recordings), len(store)
        owners = store.entry_of_clip[clips]
        names = self.column("label", owners) + [label for some in samples for label in some.labels]
        domains = self.column(plan.domain, owners) if plan.classifier.adversary else []
        if samples:
            store = MapStore([*store.entries, *(some.entry for some in samples)])
        return Examples(
            store,
            clips=np.concatenate([clips, np.arange(real, len(store))]),
            labels=_numbered(names, labels),
            domains=_numbered(
                domains + [""] * (len(names) - len(domains)), sorted(set(domains) - {""})
            ),
        )


def _numbered(values: Sequence[str], known: Sequence[str]) -> np.ndarray:
    numbers = {value: number for number, value in enumerate(known)}
    return np.array([numbers.get(value, -1) for value in values], np.int64)
