"""Training a member's networks for each fold and seed, skipping those that are finished."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ascnet.config.experiment import Experiment
from ascnet.pipelines.batches import Batches, Examples
from ascnet.pipelines.corpora.splits import Split
from ascnet.pipelines.support.progress import say
from ascnet.pipelines.support.storage import read_json
from ascnet.runs.run import Run, stage_name
from ascnet.scoring.metrics import accuracy
from ascnet.scoring.scores import Scores, joined
from ascnet.training.dataset import Dataset, Samples
from ascnet.training.gan_scheme import accepted_samples
from ascnet.training.schedules import History, Schedule
from ascnet.training.steps import ClassifierStep
from ascnet.training.storing import is_stored, save_member_scores, save_network
from ascnet.training.trainer import Trainer

NOTHING = np.empty(0, int)


@dataclass(frozen=True)
class NetworkPlan:
    """One network to train, and the recordings to score with it. Its files start with `stem`."""

    stem: Path
    title: str
    fold: int | None  # None for the refit
    seed: int
    labels: Sequence[str]
    schedule: Schedule
    train: np.ndarray
    samples: Sequence[Samples]
    validation: np.ndarray = field(default_factory=NOTHING.copy)
    test: np.ndarray = field(default_factory=NOTHING.copy)
    ships: bool = True  # whether it is saved; an inner fold's network only gives scores
    is_brief: bool = False  # its scores serve only fusion and calibration, not a score or tuning

    def path(self, suffix: str) -> Path:
        return self.stem.with_name(self.stem.name + suffix)


class TrainedMember:
    step_class = ClassifierStep

    def __init__(self, experiment: Experiment, dataset: Dataset, run: Run, name: str) -> None:
        self.dataset, self.run, self.name = dataset, run, name
        self.plan = experiment.plans[name]
        # Tracing a network takes seconds, so all folds and seeds share one trainer.
        self._trainers = functools.cache(
            lambda plan, classes: Trainer(plan, dataset, classes, self.step_class)
        )

    def train_fold(self, fold: int, split: Split) -> None:
        """Write the member's validation and test scores, each the mean over its seeds."""
        folder, by_seed = self.run.member_folder(fold, self.name), []
        samples = self._generate(fold, split)
        for seed in self.run.seeds:
            networks = self._held_out_networks(fold, split, samples, seed)
            scores = [self._train(network) for network in networks]
            if len(networks) > 1 and len(split.test):
                final = self._retrained(networks, folder, fold, split.development)
                scores.append(self._train(replace(final, test=split.test)))
            by_seed.append(joined(scores))
        save_member_scores(by_seed, self.dataset.clip_count(self.plan.spec, split.test), folder)

    def refit(self, fold: int, split: Split) -> None:
        """Train on every labelled clip, stopping where `fold` did."""
        labels, samples = self.dataset.corpus.column("label"), self._generate(fold, split)
        folder = self.run.member_folder(None, self.name)
        for seed in self.run.seeds:
            networks = self._held_out_networks(fold, split, samples, seed)
            final = self._retrained(networks, folder, None, np.arange(len(labels)))
            self._train(replace(final, labels=sorted(set(labels))))

    def _generate(self, fold: int, split: Split) -> list[list[Samples]]:
        """Each part's accepted GAN samples. GANs train unless the run already has their rounds."""
        labels, seed, root = self._labels(split), self.run.settings.seed, self.run.gan_folder(fold)
        return [
            accepted_samples(self.dataset, self.plan, one.train, labels, seed, root, self._trainers)
            for one in split.parts
        ]

    def _held_out_networks(
        self, fold: int, split: Split, samples: list[list[Samples]], seed: int
    ) -> list[NetworkPlan]:
        """A network for each part of the split. If there is only one, it is also tested."""
        networks, is_only = [], len(split.parts) == 1
        for number, (part, own) in enumerate(zip(split.parts, samples), 1):
            inner = "" if is_only else f"-inner{number}"
            networks.append(
                NetworkPlan(
                    self.run.member_folder(fold, self.name) / f"seed{seed}{inner}",
                    self._title(f"fold {fold}" + inner.replace("-inner", ", inner fold "), seed),
                    fold,
                    seed,
                    self._labels(split),
                    Schedule(self.plan.member.training),
                    part.train,
                    own,
                    part.validation,
                    split.test if is_only else NOTHING,
                    ships=is_only,
                    is_brief=not is_only and len(split.test) > 0,
                )
            )
        return networks

    def _retrained(
        self, earlier: list[NetworkPlan], folder: Path, fold: int | None, train: np.ndarray
    ) -> NetworkPlan:
        """A network with nothing held out, which takes its stopping point from earlier ones."""
        first = earlier[0]
        schedules = [e.schedule.replaying(read_json(e.path(".json"))["history"]) for e in earlier]
        median = sorted(schedules, key=lambda schedule: schedule.epochs)[len(schedules) // 2]
        stem, title = folder / f"seed{first.seed}", self._title(stage_name(fold), first.seed)
        return NetworkPlan(
            stem, title, fold, first.seed, first.labels, median, train, first.samples
        )

    def _labels(self, split: Split) -> list[str]:
        return sorted(set(self.dataset.column("label", split.development)))

    def _title(self, stage: str, seed: int) -> str:
        return f"{self.name}, {stage}" + (f", seed {seed}" if len(self.run.seeds) > 1 else "")

    def _train(self, network: NetworkPlan) -> Scores:
        """Train the network unless it is finished. Returns its validation and test scores."""
        if not is_stored(network.stem, network.ships):
            trainer, labels = self._trainers(self.plan, len(network.labels)), network.labels
            validation = self.dataset.examples(self.plan, network.validation, labels)
            checkpoint = network.path("-checkpoint.npz")
            batches = self._batches(trainer, network)
            schedule = network.schedule
            if network.is_brief:
                schedule = schedule.shortened(batches.steps_per_epoch)
            history = trainer.fit(batches, schedule, validation, checkpoint, network.title)
            self._store(network, trainer, history, validation)
            checkpoint.unlink(missing_ok=True)
        return Scores.load(network.path(".npz"))

    def _batches(self, trainer: Trainer, network: NetworkPlan) -> Batches:
        examples = self.dataset.examples(self.plan, network.train, network.labels, network.samples)
        return trainer.batches(examples, network.seed)

    def _store(
        self, network: NetworkPlan, trainer: Trainer, history: History, validation: Examples
    ) -> None:
        store = validation.store
        clips = np.concatenate([validation.clips, store.clips_of(network.test)])
        probabilities = trainer.score(store, clips)
        record = {"history": history, "kept_epoch": network.schedule.best_epoch(history)}
        scores = self.dataset.named_scores(store, clips, network.labels, probabilities)
        save_network(network.stem, trainer.network, store.shape[0], scores, record, network.ships)
        summary = f"{len(history)} epochs in {sum(epoch['seconds'] for epoch in history):.0f} s"
        if validation:
            share = accuracy(probabilities[: len(validation)], validation.labels)
            summary += f", {share:.1%} of held-out clips right"
        say(f"{network.title}: {summary}")
