"""What all of a run's trainings draw on: the corpus, its cached maps, and the devices."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ascnet.config.plans import MemberPlan
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.batches import Examples
from ascnet.pipelines.corpora.corpus import Corpus
from ascnet.pipelines.corpora.splits import tie
from ascnet.pipelines.features.cache import Entry
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.maps import MapStore
from ascnet.training.cluster import Cluster
from ascnet.training.learner import Learner


@dataclass(frozen=True)
class Samples:
    """Generated maps, and the label of each."""

    entry: Entry
    labels: list[str]


@dataclass
class Workshop:
    corpus: Corpus
    clip: ClipFormat
    entries: dict[MapSpec, list[Entry]]
    cluster: Cluster
    _stores: dict[MapSpec, MapStore] = field(default_factory=dict)
    _learners: dict[tuple, Learner] = field(default_factory=dict)

    @cached_property
    def contents(self) -> list[Content]:
        return [entry.content for entry in next(iter(self.entries.values())) if entry.content]

    @cached_property
    def ties(self) -> np.ndarray:
        """Recordings of one group, or with the same audio, share a number."""
        return tie(self.corpus.column("group"), [content.digest for content in self.contents])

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

    def learner(self, plan: MemberPlan, classes: int) -> Learner:
        """Kept until `forget_learners`, since tracing a network takes seconds."""
        if (plan, classes) not in self._learners:
            domains = len(set(self.corpus.column(plan.domain)) - {""}) * plan.classifier.adversary
            shape = self.entries[plan.spec][0].shape[1:]
            learner = Learner(plan, shape, self.clip.seconds, classes, domains, self.cluster)
            self._learners[plan, classes] = learner
        return self._learners[plan, classes]

    def forget_learners(self) -> None:
        self._learners.clear()


def _numbered(values: Sequence[str], known: Sequence[str]) -> np.ndarray:
    numbers = {value: number for number, value in enumerate(known)}
    return np.array([numbers.get(value, -1) for value in values], np.int64)
