"""IOA's scheme (Figure 2): samples are kept only if they help a classifier in unseen places."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ascnet.config.plans import MemberPlan
from ascnet.config.settings import GanSettings, Member, TrainingSettings
from ascnet.gans.networks import GanShape
from ascnet.pipelines.corpora.splits import grouped_folds, link
from ascnet.pipelines.features import cache
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import say
from ascnet.pipelines.support.storage import digest_of, is_intact, read_json, replacing, write_json
from ascnet.scoring.metrics import accuracy
from ascnet.training.cluster import current_cluster
from ascnet.training.dataset import Dataset, Samples
from ascnet.training.gan_sampling import generate
from ascnet.training.schedules import Schedule
from ascnet.training.trainer import Trainer

# The fields that stored runs named their rounds' folders by. This list must never change.
ROUND_KEY_FIELDS = (
    *("transform", "channels", "rate_hz", "hop", "window", "left_pad", "fft_size", "taper"),
    *("bands", "magnitude", "wavelet_width", "average_frames", "range_db", "probe", "rounds"),
    *("epochs", "judge_epochs", "samples_per_clip", "noise_size", "learning_rate", "input_noise"),
    *("sampling_spread", "scene_weight", "kl_weight", "reconstruction_weight"),
)


def accepted_samples(
    dataset: Dataset,
    plan: MemberPlan,
    train: np.ndarray,
    labels: Sequence[str],
    seed: int,
    root: Path,
    trainers: Callable[[MemberPlan, int], Trainer],
) -> list[Samples]:
    """Run the scheme on the recordings `train`, and return the samples that it accepts.

    Finished rounds are kept in `root`, where members with the same feature and GAN share them.
    """
    accepted, system, settings = [], plan.system, plan.member.gan
    for kind in system.augmentations_with("generator"):
        name = f"{system.feature}-{system.channels}-{kind}"
        # A default of 1 and a stored 1.0 give different keys, and stored runs have both.
        spellings = (settings, GanSettings(**settings.stable_dump()))
        folders = [root / f"{name}-{_key(plan.spec, one, seed, train)}" for one in spellings]
        folder = next(filter(Path.exists, folders), folders[-1])
        judge = judge_of(dataset, plan)
        for number in range(settings.rounds):
            own, other = halves(dataset, train, seed + number // 2)[:: -1 if number % 2 else 1]
            one = Round(dataset, trainers, judge, kind, labels, seed + number, folder, number + 1)
            if samples := one.accepted(own, other):
                accepted.append(samples)
    return accepted


def _key(spec: MapSpec, settings: GanSettings, seed: int, train: np.ndarray) -> str:
    described = [one.stable_dump(ROUND_KEY_FIELDS) for one in (spec, settings)]
    return digest_of([*described, seed, train.tolist()])[:8]


def halves(dataset: Dataset, train: np.ndarray, seed: int) -> list[np.ndarray]:
    """Two halves with no city in common; or no group, where there are not two cities."""
    units = link(dataset.column("city", train), dataset.column("group", train))
    if len(set(units)) < 2:
        units = link(dataset.corpus.column("group"))[train]
    if len(set(units)) < 2:
        raise InputError("The GAN scheme needs training recordings from two groups or more.")
    sides = grouped_folds(dataset.column("label", train), units, 2, seed)
    for unit in np.unique(units[sides < 0]):
        sides[units == unit] = np.sum(sides == 1) < np.sum(sides == 0)
    return [train[sides == side] for side in (0, 1)]


def judge_of(dataset: Dataset, plan: MemberPlan) -> MemberPlan:
    """The classifier that decides the rounds: the DCNN for long frames, else the FCNN."""
    frame_wise = GanShape.for_maps(plan.spec, dataset.map_shape(plan.spec)).frame_wise
    training = TrainingSettings(
        epochs=plan.member.gan.judge_epochs,
        schedule="cosine",
        shuffle_frames=frame_wise,
        batch_size=256 if frame_wise else 16,
    )
    system = replace(plan.system, augmentations=(), classifier="dcnn" if frame_wise else "fcnn")
    return MemberPlan(Member(system=str(system), training=training, gan=plan.member.gan), plan.spec)


@dataclass(frozen=True)
class Round:
    dataset: Dataset
    trainers: Callable[[MemberPlan, int], Trainer]
    judge: MemberPlan
    kind: str
    labels: Sequence[str]
    seed: int
    folder: Path
    number: int

    @property
    def title(self) -> str:
        return f"{self.folder.name.rpartition('-')[0]}, round {self.number}"

    def path(self, suffix: str) -> Path:
        return self.folder / f"round{self.number}{suffix}"

    def accepted(self, own: np.ndarray, other: np.ndarray) -> Samples | None:
        record = read_json(self.path(".json")) if is_intact(self.path(".json")) else None
        if not record or (record["accepted"] and not cache.read_entry(self.path(".maps"))):
            record = self._decide(own, other)
        entry = cache.read_entry(self.path(".maps")) if record["accepted"] else None
        return Samples(entry, record["labels"]) if entry else None

    def _decide(self, own: np.ndarray, other: np.ndarray) -> dict:
        started, samples = time.monotonic(), self._samples(own)
        scores = [self._score("A", own, other, []), self._score("B", own, other, [samples])]
        without, with_samples = current_cluster().agree(scores)
        record = {
            "title": self.title,
            "without_samples": without,
            "with_samples": with_samples,
            "accepted": with_samples > without,
            "seconds": time.monotonic() - started,
            "labels": samples.labels,
        }
        write_json(self.path(".json"), record)
        for leftover in self.folder.glob(f"round{self.number}-checkpoint*"):
            leftover.unlink()
        if not record["accepted"]:
            self.path(".maps").unlink()
        say(
            f"{self.title}: {without:.1%} without the {len(samples.labels)} samples, "
            f"{with_samples:.1%} with: {'accepted' if record['accepted'] else 'rejected'}"
        )
        return record

    def _samples(self, own: np.ndarray) -> Samples:
        judge, examples = self.judge, self.dataset.examples(self.judge, own, self.labels)
        stored, classes = generate(
            self.kind,
            examples,
            judge.spec,
            len(self.labels),
            judge.member.gan,
            self.seed,
            self.path("-checkpoint.npz"),
            self.title,
        )
        real = examples.store.whole(examples.clips[examples.labels == classes[-1]][:1])
        with replacing(self.path("-example.npz")) as partial:  # for the report
            np.savez(partial, real=real[0, ..., 0], generated=cache.decode(stored[-1, ..., 0]))
        entry = cache.write_entry(self.path(".maps"), stored)
        return Samples(entry, [self.labels[number] for number in classes])

    def _score(
        self, name: str, own: np.ndarray, other: np.ndarray, samples: list[Samples]
    ) -> float:
        """A and B have the same seed and number of steps, or B would win by training longer."""
        dataset, trainer = self.dataset, self.trainers(self.judge, len(self.labels))
        real, held_out = (dataset.examples(self.judge, half, self.labels) for half in (own, other))
        examples = dataset.examples(self.judge, own, self.labels, samples)
        trainer.fit(
            trainer.batches(examples, self.seed, steps_like=real),
            Schedule(self.judge.member.training),
            None,
            self.path(f"-checkpoint-{name}.npz"),
            f"{self.title}, classifier {name}",
        )
        return accuracy(trainer.score(held_out.store, held_out.clips), held_out.labels)
