"""`ascnet tune`: a search over settings, judged on validation recordings."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ascnet.config.experiment import Experiment
from ascnet.config.layering import Layer, merged, nested, to_toml, validated
from ascnet.config.plans import MemberPlan
from ascnet.config.resolving import Request
from ascnet.inference.formats import write_table
from ascnet.pipelines.corpora.splits import tie
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import say
from ascnet.pipelines.support.storage import is_intact, read_json, remove, write_json, write_text
from ascnet.quiet import start_tensorflow
from ascnet.runs.folders import Layout, claimed
from ascnet.tasks.trials import run_trial, trial_process
from ascnet.tuning.spaces import Range, SearchSettings, Space, extremes

if TYPE_CHECKING:
    from ascnet.tuning.search import Trial

STATE, START, BEST, TABLE, WORK = "search.json", "start.json", "best.toml", "trials.csv", "training"
JOB_LAYOUT = Layout("job.json", work=STATE, ours=(STATE, START, BEST, TABLE, WORK))


def tune(
    data: str,
    systems: Sequence[str],
    layers: Sequence[Layer],
    epochs: int | None,
    out: Path,
    overwrite: bool,
) -> list["Trial"]:
    """The trials, best first. A worker of a distributed search returns none."""
    settings = validated(SearchSettings, merged(*layers).get("tune", {}), "tune.")
    request = Request(systems, layers, epochs)
    job = Job.prepare(data, request, settings)
    start_tensorflow()
    from ascnet.tuning.search import is_worker

    if is_worker():
        with tempfile.TemporaryDirectory() as scratch:
            job.search(Path(scratch), with_start=False)
        return []
    search = job.settings.model_dump(mode="json", exclude={"trials", "worker_timeout_s"})
    with claimed(out, JOB_LAYOUT, job.start.identity | {"tune": search}, overwrite):
        say(f"Searching {', '.join(job.settings.space)} in up to {settings.trials} trials.")
        ranking = sorted(job.search(out), key=lambda trial: trial.scores.get("cost", float("inf")))
        if not ranking[0].scores:
            raise InputError("Every trial failed.")
        job.write_results(ranking, out)
    return ranking


@dataclass(frozen=True)
class Job:
    data: str
    request: Request
    settings: SearchSettings
    start: Experiment

    @classmethod
    def prepare(cls, data: str, request: Request, settings: SearchSettings) -> "Job":
        start = Experiment.prepare(data, request)
        if start.settings.fold == "all":
            raise InputError("Tune on one fold: each fold's validation clips are another's tests.")
        (split,) = start.splits(start.corpus, tie(start.corpus.column("group"))).values()
        if not len(split.parts[0].validation):
            raise InputError("Tuning needs validation recordings, so classes with more groups.")
        job = cls(
            data,
            request,
            settings.model_copy(update={"space": settings.space or default_space(start.plans)}),
            start,
        )
        for key, dimension in job.settings.space.items():
            if key.split(".")[0] in ("split", "fold"):
                raise InputError(
                    f"{key} cannot be tuned: trials must share their validation clips."
                )
            for value in extremes(dimension):
                job.request_for({key: value}).resolve(start.profile)
        return job

    def request_for(self, values: dict[str, Any], epochs: int | None = None) -> Request:
        layers = [*self.request.layers, nested(values)]
        return replace(self.request, layers=layers, epoch_cap=epochs or self.request.epoch_cap)

    def search(self, folder: Path, with_start: bool = True) -> list["Trial"]:
        """The starting settings are tried too, so that the best is never worse than they are."""
        from ascnet.tuning.search import Trial, search

        epochs = max(plan.member.training.epochs for plan in self.start.plans.values())
        with trial_process() as pool:

            def evaluate(trial: Trial) -> Any:
                request, work = (
                    self.request_for(trial.values, trial.epochs),
                    folder / WORK / trial.name,
                )
                return pool.submit(
                    run_trial, self.data, request, work, trial.name, self.settings.objective
                )

            state = read_json(folder / STATE) if (folder / STATE).exists() else None
            trials = search(
                self.settings, epochs, evaluate, state, lambda new: write_json(folder / STATE, new)
            )
            if not with_start:
                return trials
            start = Trial("start", {}, None, {})
            if not is_intact(folder / START):
                write_json(folder / START, evaluate(start).result())
        remove(folder / WORK)
        return [replace(start, scores=read_json(folder / START)), *trials]

    def write_results(self, ranking: list["Trial"], out: Path) -> None:
        fold = self.start.settings.fold
        best = self.request_for(
            ranking[0].values | {"fold": fold, "tuned_on_fold": fold}, ranking[0].epochs
        )
        write_text(out / BEST, to_toml(best.resolve(self.start.profile)))
        columns = ["log_loss", "accuracy", "epochs", *self.settings.space]
        rows = [
            [
                trial.name,
                *(
                    (trial.scores | trial.values | {"epochs": trial.epochs}).get(key)
                    for key in columns
                ),
            ]
            for trial in ranking
        ]
        write_table(out / TABLE, [["trial", *columns], *rows])


def default_space(plans: dict[str, MemberPlan]) -> Space:
    space: Space = {}
    for name, plan in plans.items():
        system, size = plan.system, plan.member.training.batch_size
        own: Space = {
            "training.learning_rate": Range(min=1e-4, max=1e-2, log=True),
            "training.weight_decay": Range(min=1e-3, max=0.3, log=True),
            "training.batch_size": [max(2, size // 2), size, 2 * size],
        }
        if plan.classifier.frame_wise or system.classifier in ("compact", "texture", "resnet"):
            own["network.dropout"] = Range(min=0.1, max=0.5)
        if plan.classifier.frame_wise or system.classifier in ("cnn9", "texture"):
            own["network.dense_units"] = [256, 512, 1024]
        if plan.classifier.adversary:
            own["network.adversary_weight"] = Range(min=0.01, max=3.0, log=True)
        if "mixup" in system.augmentations:
            own["augmentation.mixup_alpha"] = Range(min=0.1, max=1.0, log=True)
        if system.generators:
            own["gan.scene_weight"] = Range(min=0.3, max=3.0, log=True)
        prefix = f"members.{name}." if len(plans) > 1 else ""
        space |= {prefix + key: dimension for key, dimension in own.items()}
    return space
