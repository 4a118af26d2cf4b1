"""Fitting a member whose head is solved, and scoring clips with it."""

import time
from collections.abc import Sequence

import keras
import numpy as np
from scipy import special

from ascnet.config.experiment import Experiment
from ascnet.config.plans import MemberPlan
from ascnet.networks.building import STANDARDISE, build_network, seeded
from ascnet.pipelines.corpora.splits import Split
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.features.audioset_blocks import blocks_of, degraded
from ascnet.pipelines.features.maps import MapStore
from ascnet.pipelines.support.progress import say
from ascnet.runs.run import Run, stage_name
from ascnet.scoring.scores import Scores
from ascnet.training.dataset import Dataset
from ascnet.training.least_squares import batches
from ascnet.training.ridge import Head, solve
from ascnet.training.storing import is_stored, save_member_scores, save_network

MOST_DEGRADED_CLIPS = 2000


class SolvedMember:
    """A solution does not depend on the seed, so there is one network for each fold."""

    def __init__(self, experiment: Experiment, dataset: Dataset, run: Run, name: str) -> None:
        self.dataset, self.run, self.name, self.plan = dataset, run, name, experiment.plans[name]

    def train_fold(self, fold: int, split: Split) -> None:
        """Write the member's validation and test scores."""
        # Inner folds cost it nothing, since one solution gives the scores of held-out groups.
        train = split.development if len(split.parts) > 1 else split.parts[0].train
        scores = self._solve(fold, train, split.development, [split.validation, split.test])
        tested = self.dataset.clip_count(self.plan.spec, split.test)
        save_member_scores([scores], tested, self.run.member_folder(fold, self.name))

    def refit(self, fold: int, split: Split) -> None:
        everything = np.arange(len(self.dataset.corpus.recordings))
        self._solve(None, everything, everything, [everything])

    def _solve(
        self, fold: int | None, train: np.ndarray, known: np.ndarray, scored: list[np.ndarray]
    ) -> Scores:
        """Unless it is stored: a head for the classes of `known`, and the scores of `scored`."""
        stem = self.run.member_folder(fold, self.name) / f"seed{self.run.settings.seed}"
        if not is_stored(stem):
            started, store = time.monotonic(), self.dataset.store(self.plan.spec)
            labels = sorted(set(self.dataset.column("label", known)))
            head = solve_head(self.plan, self.dataset, train, labels)
            clips = np.concatenate([store.clips_of(side) for side in scored])
            probabilities = _probabilities(head, store, store.clips_of(train), clips)
            chosen = {
                "penalty": head.penalty,
                **head.block_weights,
                "temperature": head.temperature,
            }
            record = {"history": [], "head": chosen, "seconds": time.monotonic() - started}
            scores = self.dataset.named_scores(store, clips, labels, probabilities)
            save_network(stem, _as_network(head, self.plan, store.shape), 1, scores, record)
            say(f"{self.name}, {stage_name(fold)}: solved in {record['seconds']:.1f} s")
        return Scores.load(stem.with_suffix(".npz"))


def degraded_recordings(survey: Survey, clip_s: float) -> list[int]:
    """The recordings that also train as a degraded copy: all, or an even share of a large corpus.

    A recording's own digest decides, so adding others changes few choices and the cache holds.
    """
    labels, classes = np.unique(survey.corpus.column("label"), return_inverse=True)
    clips = np.bincount(classes, [max(1, one.seconds / clip_s) for one in survey.contents])
    shares = (MOST_DEGRADED_CLIPS / len(labels) / clips)[classes]
    draws = np.array([int(content.digest, 16) / 2**64 for content in survey.contents])
    return np.flatnonzero(draws < shares).tolist()


def solve_head(
    plan: MemberPlan, dataset: Dataset, train: np.ndarray, labels: Sequence[str]
) -> Head:
    """The head for the recordings `train`. Its rows are their clips, then any degraded copies."""
    store = dataset.store(plan.spec)
    real = store.clips_of(train)
    copied = dataset.copies.get(degraded(plan.spec), {}) if plan.is_hardened else {}
    copies = {index: copied[index] for index in train.tolist() if index in copied}
    copy_store = MapStore(list(copies.values())) if copies else None
    owners = store.entry_of_clip[real]
    if copy_store:
        owners = np.r_[owners, np.array(list(copies))[copy_store.entry_of_clip]]

    def read_rows(rows: np.ndarray) -> np.ndarray:
        maps = [store.whole(real[some]) for some in [rows[rows < len(real)]] if len(some)]
        if copy_store and rows[-1] >= len(real):
            maps.append(copy_store.whole(rows[rows >= len(real)] - len(real)))
        return np.concatenate(maps).reshape(len(rows), -1)

    return solve(
        read_rows,
        np.searchsorted(labels, dataset.column("label", owners)),
        dataset.column("group", owners),
        blocks_of(plan.spec),
        plan.member.head,
        len(labels),
        is_copy=np.arange(len(owners)) >= len(real),
    )


def _probabilities(head: Head, store: MapStore, met: np.ndarray, clips: np.ndarray) -> np.ndarray:
    """Clips in `met`, which the head was solved on, get the answers that leave their group out."""
    logits, is_met = np.zeros((len(clips), len(head.bias)), np.float32), np.isin(clips, met)
    logits[is_met] = head.held_out_logits[np.searchsorted(met, clips[is_met])]
    for rows in batches(np.flatnonzero(~is_met)):
        logits[rows] = store.whole(clips[rows]).reshape(len(rows), -1) @ head.kernel + head.bias
    return special.softmax(logits, axis=1)


def _as_network(head: Head, plan: MemberPlan, shape: tuple[int, ...]) -> keras.Model:
    """It standardises in a layer of its own, so that its embedding is of use for distances."""
    with seeded(0):
        network = build_network(plan, shape, len(head.bias))
    network.get_layer(STANDARDISE).set_weights([head.mean[:, None], 1 / head.scale[:, None]])
    bias = head.bias + head.mean.astype(float) @ head.kernel
    network.layers[-1].set_weights([head.kernel / head.scale[:, None], bias])
    return network
