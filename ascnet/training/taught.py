"""Training a member on a teacher's answers. Each fold is taught by that fold's model."""

import math
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from ascnet.config.experiment import Experiment
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.batches import Batches
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import PARTIAL_PREFIX
from ascnet.runs.run import Run, stage_name
from ascnet.runs.teacher import Teacher
from ascnet.training.dataset import Dataset
from ascnet.training.steps import StudentStep
from ascnet.training.trained import NetworkPlan, TrainedMember
from ascnet.training.trainer import Trainer
from ascnet.training.transfer import Origin, TransferSet, make_transfer_set

PASSES = 8  # over a transfer set, in a whole training
FEWEST_MIXTURES, MOST_MIXTURES = 256, 50_000
MOST_UNLABELLED_SHARE = 0.5  # of the draws, since it may hold none of some classes


class TaughtMember(TrainedMember):
    step_class = StudentStep

    def __init__(
        self, experiment: Experiment, dataset: Dataset, run: Run, name: str, teacher: Teacher
    ) -> None:
        super().__init__(experiment, dataset, run, name)
        self._experiment, self._teacher = experiment, teacher
        self._made: dict[int | None, tuple[TransferSet, tempfile.TemporaryDirectory]] = {}

    def close(self) -> None:
        for _, folder in self._made.values():
            folder.cleanup()
        self._made.clear()

    def _batches(self, trainer: Trainer, network: NetworkPlan) -> Batches:
        """As many steps as the real clips would get, but on mixtures."""
        count, real = len(self.dataset.corpus.recordings), super()._batches(trainer, network)
        held_out = np.r_[self._tested(network.fold), network.validation]
        allowed = np.r_[network.train, count + self._teacher.allowed(held_out)]
        examples = self._transfer_set(network.fold).examples(allowed)
        if not examples:
            raise InputError(f"{network.title}: too few clips are left to train on.")
        return trainer.batches(examples, network.seed, real.examples)

    def _tested(self, fold: int | None) -> np.ndarray:
        return np.empty(0, int) if fold is None else self._experiment.splits[fold].test

    def _transfer_set(self, fold: int | None) -> TransferSet:
        """One at a time is kept, on the run's disk. `claimed` removes what a killed run leaves."""
        if fold not in self._made:
            self.close()
            origins, training = self._origins(fold), self.plan.member.training
            clips = sum(origin.clips for origin in origins if origin.recording.label)
            draws = training.epochs * (training.crops_per_clip or 1)
            count = max(clips * max(draws / PASSES, 1), FEWEST_MIXTURES)
            folder = tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=self.run.folder)
            transfer_set = make_transfer_set(
                origins,
                # With nothing to test on, a run keeps only its refit.
                self._teacher.model(fold if len(self._tested(fold)) else None),
                self.plan.spec,
                self.dataset.clip,
                min(math.ceil(count), MOST_MIXTURES),
                self.run.settings.seed,
                Path(folder.name),
                f"Asking the teacher, {stage_name(fold)}",
            )
            self._made[fold] = transfer_set, folder
        return self._made[fold][0]

    def _origins(self, fold: int | None) -> list[Origin]:
        """Each class has an equal share of the labelled draws."""
        survey, count = self._experiment.survey, len(self.dataset.corpus.recordings)
        train = np.arange(count) if fold is None else self._experiment.splits[fold].development
        rows = [
            (survey.corpus.recordings[i], self._clips(survey.contents[i]), i)
            for i in train.tolist()
        ]
        sizes: Counter[str] = Counter()
        for recording, clips, _ in rows:
            sizes[recording.label] += clips
        origins = [Origin(r, n, n / sizes[r.label] / len(sizes), i) for r, n, i in rows]
        if self._teacher.unlabelled and len(allowed := self._teacher.allowed(self._tested(fold))):
            own = self._teacher.unlabelled.survey
            rows = [
                (own.corpus.recordings[i], self._clips(own.contents[i]), i)
                for i in allowed.tolist()
            ]
            total = sum(clips for _, clips, _ in rows)
            weight = min(total / sizes.total(), MOST_UNLABELLED_SHARE / (1 - MOST_UNLABELLED_SHARE))
            origins += [Origin(r, n, weight * n / total, count + i) for r, n, i in rows]
        return origins

    def _clips(self, content: Content) -> int:
        return max(1, round(content.seconds / self.dataset.clip.seconds))
