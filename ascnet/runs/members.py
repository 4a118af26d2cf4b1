"""Training one member on one fold, for every seed, skipping what is already finished."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ascnet.config.plans import MemberPlan
from ascnet.gans.scheme import accepted_samples
from ascnet.networks.building import multiply_adds
from ascnet.pipelines.batches import Examples
from ascnet.pipelines.corpora.splits import Split
from ascnet.pipelines.support.progress import say
from ascnet.pipelines.support.storage import is_intact, read_json, replacing, write_json
from ascnet.runs.run import Run
from ascnet.scoring.metrics import accuracy
from ascnet.scoring.scores import Scores, joined
from ascnet.training.learner import Learner
from ascnet.training.schedules import History, Schedule
from ascnet.training.workshop import Samples, Workshop

NOTHING = np.empty(0, int)


@dataclass(frozen=True)
class Job:
    """One network to train. Its files are named after `stem`."""

    stem: Path
    title: str
    seed: int
    labels: Sequence[str]
    schedule: Schedule
    train: np.ndarray
    samples: Sequence[Samples]
    validation: np.ndarray
    test: np.ndarray
    ships: bool = True

    def path(self, suffix: str) -> Path:
        return self.stem.with_name(self.stem.name + suffix)

    @property
    def is_finished(self) -> bool:
        suffixes = (".json", ".npz", *[".keras"] * self.ships)
        return all(is_intact(self.path(suffix)) for suffix in suffixes)


@dataclass(frozen=True)
class MemberTraining:
    workshop: Workshop
    run: Run
    name: str
    plan: MemberPlan

    def train_fold(self, fold: int, split: Split, held_out_only: bool = False) -> None:
        """Leaves the member's validation and test scores, each the mean over its seeds."""
        folder, by_seed = self.run.member_folder(fold, self.name), []
        for seed in self.run.seeds:
            jobs = self._held_out_jobs(fold, split, seed)
            if held_out_only:
                jobs = [replace(job, test=NOTHING, ships=False) for job in jobs]
            scores = [self._complete(job) for job in jobs]
            if len(jobs) > 1 and not held_out_only:
                last = self._repeated(jobs, folder, f"fold {fold}", split.development)
                scores.append(self._complete(replace(last, test=split.test)))
            by_seed.append(joined(scores))
        mean = np.mean([scores.probabilities for scores in by_seed], axis=0)
        averaged = replace(by_seed[0], probabilities=mean)
        is_test = np.isin(averaged.digests, [self.workshop.contents[i].digest for i in split.test])
        averaged.where(~is_test).save(folder / "validation.npz")
        averaged.where(is_test).save(folder / "test.npz")

    def refit(self, fold: int, split: Split) -> None:
        """Train on every labelled clip, stopping where `fold` did."""
        everything = np.arange(len(self.workshop.corpus.recordings))
        for seed in self.run.seeds:
            jobs = self._held_out_jobs(fold, split, seed)
            job = self._repeated(jobs, self.run.member_folder(None, self.name), "refit", everything)
            self._complete(replace(job, labels=sorted(set(self.workshop.corpus.column("label")))))

    def _held_out_jobs(self, fold: int, split: Split, seed: int) -> list[Job]:
        labels = sorted(set(self.workshop.column("label", split.development)))
        jobs, is_only = [], len(split.parts) == 1
        for number, part in enumerate(split.parts, 1):
            folder = self.run.gan_folder(fold)
            samples = accepted_samples(
                self.workshop, self.plan, part.train, labels, self.run.settings.seed, folder
            )
            inner = "" if is_only else f"-inner{number}"
            jobs.append(
                Job(
                    self.run.member_folder(fold, self.name) / f"seed{seed}{inner}",
                    self._title(f"fold {fold}" + inner.replace("-inner", ", inner fold "), seed),
                    seed,
                    labels,
                    Schedule(self.plan.member.training),
                    part.train,
                    samples,
                    part.validation,
                    split.test if is_only else NOTHING,
                    ships=is_only,
                )
            )
        return jobs

    def _repeated(self, earlier: list[Job], folder: Path, stage: str, train: np.ndarray) -> Job:
        """A job with nothing held out, which takes its stopping point from earlier ones."""
        first = earlier[0]
        schedules = [
            job.schedule.replaying(read_json(job.path(".json"))["history"]) for job in earlier
        ]
        return replace(
            first,
            stem=folder / f"seed{first.seed}",
            title=self._title(stage, first.seed),
            schedule=sorted(schedules, key=lambda schedule: schedule.epochs)[len(schedules) // 2],
            train=train,
            validation=NOTHING,
            test=NOTHING,
            ships=True,
        )

    def _title(self, stage: str, seed: int) -> str:
        return f"{self.name}, {stage}" + (f", seed {seed}" if len(self.run.seeds) > 1 else "")

    def _complete(self, job: Job) -> Scores:
        """The job's validation and test scores, training it first if need be."""
        if not job.is_finished:
            learner = self.workshop.learner(self.plan, len(job.labels))
            examples = self.workshop.examples(self.plan, job.train, job.labels, job.samples)
            validation = self.workshop.examples(self.plan, job.validation, job.labels)
            checkpoint = job.path("-checkpoint.npz")
            batches = learner.batches(examples, job.seed)
            history = learner.fit(batches, job.schedule, validation, checkpoint, job.title)
            self._store(job, learner, history, validation)
            checkpoint.unlink(missing_ok=True)
        return Scores.load(job.path(".npz"))

    def _store(self, job: Job, learner: Learner, history: History, validation: Examples) -> None:
        store, contents = validation.store, self.workshop.contents
        clips = np.concatenate([validation.clips, store.clips_of(job.test)])
        owners, probabilities = store.entry_of_clip[clips], learner.score(store, clips)
        Scores(
            recordings=np.array(self.workshop.column("title", owners), str),
            digests=np.array([contents[owner].digest for owner in owners], str),
            clips=clips - np.searchsorted(store.entry_of_clip, owners),
            labels=np.array(job.labels),
            probabilities=probabilities,
        ).save(job.path(".npz"))
        if job.ships:
            with replacing(job.path(".keras")) as partial:
                learner.network.save(partial)
        record = {
            "history": history,
            "kept_epoch": job.schedule.best_epoch(history),
            "parameters": learner.network.count_params(),
            "multiply_adds": multiply_adds(learner.network, store.shape[0]),
        }
        write_json(job.path(".json"), record)
        summary = f"{len(history)} epochs in {sum(epoch['seconds'] for epoch in history):.0f} s"
        if validation:
            share = accuracy(probabilities[: len(validation)], validation.labels)
            summary += f", {share:.1%} of held-out clips right"
        say(f"{job.title}: {summary}")
