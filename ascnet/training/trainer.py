"""One member's architecture: built and traced once, then trained for each seed and split."""

import math
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from ascnet.config.plans import MemberPlan
from ascnet.networks.building import STANDARDISE, build_network, clip_outputs, seeded
from ascnet.networks.precision import without_tf32
from ascnet.pipelines.augmentation import ORDER, Augmenter
from ascnet.pipelines.batches import Batches, Examples
from ascnet.pipelines.features.layers import Deltas
from ascnet.pipelines.features.maps import MapStore
from ascnet.scoring.metrics import class_weights, log_loss
from ascnet.training.cluster import current_cluster
from ascnet.training.dataset import Dataset
from ascnet.training.loop import Loop, assign, diverged
from ascnet.training.schedules import History, Schedule
from ascnet.training.steps import ClassifierStep

STATISTICS_CLIPS, STATISTICS_VALUES = 2048, 2**26
CURVE_CLIPS = 64
VALUES_PER_PASS = 2**19


class Trainer:
    """Trains and scores one member's network. `network` holds the latest result, in float32."""

    def __init__(
        self,
        plan: MemberPlan,
        dataset: Dataset,
        classes: int,
        step: type[ClassifierStep] = ClassifierStep,
    ) -> None:
        self._step_class = step
        self.plan, self._classes, self._cluster = plan, classes, current_cluster()
        domains = set(dataset.corpus.column(plan.domain)) - {""}
        self._domains = len(domains) if plan.classifier.adversary else 0
        frames, bands, channels = map_shape = dataset.map_shape(plan.spec)
        crop_frames = plan.crop_frames(frames, dataset.clip.seconds)
        self._shape = (crop_frames, bands, channels * (3 if plan.deltas else 1))
        with seeded(0):
            self.network = build_network(plan, self._shape, classes)
        with self._cluster.strategy.scope():
            self.loop = Loop(self._new_step(seed=0))
        self._starts = {0: _values(self.loop.model)}  # by seed, since building a network is slow
        maps = keras.Input(map_shape)
        outputs = clip_outputs(self.network, Deltas()(maps) if plan.deltas else maps)
        self._score = tf.function(
            keras.Model(maps, outputs["probabilities"]),
            input_signature=[tf.TensorSpec((None, *map_shape))],
            autograph=False,
        )

    def batches(self, examples: Examples, seed: int, steps_like: Examples | None = None) -> Batches:
        """An epoch has enough steps to cover `steps_like`, by default the examples themselves."""
        training, frames = self.plan.member.training, self._shape[0]
        per_clip = training.crops_per_clip or examples.store.shape[0] // frames
        crops = len(steps_like or examples) * per_clip
        size = self._cluster.batch_size(min(training.batch_size, crops))
        names = tuple(name for name in self.plan.system.augmentations if name in ORDER)
        return Batches(
            examples,
            self._classes,
            size=size,
            frames=frames,
            steps_per_epoch=math.ceil(crops / size),
            seed=seed,
            domains=self._domains,
            balanced=training.balance_classes,
            deltas=self.plan.deltas,
            augmenter=Augmenter(names, self.plan.member.augmentation, self.plan.spec)
            if names
            else None,
        )

    def fit(
        self,
        batches: Batches,
        schedule: Schedule,
        validation: Examples | None,
        checkpoint: Path,
        title: str,
    ) -> History:
        """Train from new weights, or go on from `checkpoint`. Returns a record of each epoch."""
        model, seed = self.loop.model, batches.seed
        if seed not in self._starts:
            self._starts = {seed: _values(self._new_step(seed))}
        assign(model.variables, self._starts[seed])
        statistics = band_statistics(batches.examples, self.plan.deltas)
        model.network.get_layer(STANDARDISE).set_weights(statistics)
        if validation and not schedule.follows_validation:
            validation = validation.at_most(CURVE_CLIPS)

        def validate() -> dict[str, float]:
            assert validation
            self.network.set_weights(model.network.get_weights())
            scores, truth = self.score(validation.store, validation.clips), validation.labels
            weights = class_weights(truth)
            return {
                "validation_loss": log_loss(scores, truth, weights),
                "validation_accuracy": float(weights @ (scores.argmax(1) == truth)),
            }

        history, (best,) = self.loop.run(
            batches, schedule, checkpoint, title, validate if validation else None
        )
        model.set_weights(best)
        self.network.set_weights(model.network.get_weights())
        return history

    @without_tf32()
    def score(self, store: MapStore, clips: np.ndarray) -> np.ndarray:
        """The probabilities of these clips of the store, (clips, classes)."""
        parts = [self._score(store.whole(some)).numpy() for some in _in_passes(store, clips)]
        scores = np.concatenate([np.empty((0, self._classes), np.float32), *parts])
        if not np.isfinite(scores).all():
            raise diverged(str(self.plan.system), "its scores are not numbers")
        return scores

    def _new_step(self, seed: int) -> ClassifierStep:
        member, precision = self.plan.member, self.plan.member.training.precision
        with seeded(seed):
            network = build_network(self.plan, self._shape, self._classes, precision)
            return self._step_class(network, member, self._domains)


def _values(model: keras.Model) -> list[np.ndarray]:
    return [variable.numpy() for variable in model.variables]


def band_statistics(examples: Examples, deltas: bool = False) -> list[np.ndarray]:
    """Mean and deviation per band and channel. A band that never varies keeps its scale."""
    count, total, squares = 0, np.zeros(1), np.zeros(1)
    enough = min(STATISTICS_CLIPS, math.ceil(STATISTICS_VALUES / math.prod(examples.store.shape)))
    for clips in _in_passes(examples.store, examples.at_most(enough).clips):
        maps = examples.store.whole(clips)
        maps = np.asarray(Deltas().call(maps) if deltas else maps, np.float64)
        count += maps.shape[0] * maps.shape[1]
        total, squares = total + maps.sum((0, 1)), squares + np.einsum("nfbc,nfbc->bc", maps, maps)
    mean = total / count
    deviation = np.sqrt(np.maximum(squares / count - mean**2, 0))
    scale = np.abs(mean).max(axis=1, keepdims=True)
    return [mean, np.where(deviation > 1e-5 * scale + 1e-30, deviation, 1)]


def _in_passes(store: MapStore, clips: np.ndarray) -> list[np.ndarray]:
    """No clip is left in a pass of its own, at which oneDNN can be very slow."""
    count = min(math.ceil(len(clips) * math.prod(store.shape) / VALUES_PER_PASS), len(clips) // 2)
    return np.array_split(clips, max(count, 1)) if len(clips) else []
