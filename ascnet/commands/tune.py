"""`ascnet tune`: a search over settings, judged on validation recordings."""

import math
import shlex
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ascnet.commands import options
from ascnet.config.experiment import Experiment, read_corpus, resolve
from ascnet.config.layering import merged, nested, parse_assignments, read_toml, to_toml, validated
from ascnet.config.request import Request
from ascnet.config.spaces import default_space
from ascnet.config.tuned import tuning_sample
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.progress import say
from ascnet.pipelines.support.spreadsheets import write_table
from ascnet.pipelines.support.storage import is_intact, read_json, remove, write_json, write_text
from ascnet.quiet import start_tensorflow
from ascnet.report.summary import print_table
from ascnet.runs.folders import Layout, claimed
from ascnet.runs.records import find_or_plan
from ascnet.training.chief import check_address
from ascnet.training.trials import run_trial, trial_process
from ascnet.tuning.spaces import SearchSettings, extremes

if TYPE_CHECKING:
    from ascnet.tuning.search import Trial

MOST_ROWS = 20
STATE, START, BEST, TABLE, WORK = "search.json", "start.json", "best.toml", "trials.csv", "training"
JOB_LAYOUT = Layout(
    "job.json",
    results=r"search\.json|start\.json|best\.toml|trials\.csv",
    bookkeeping=r"training/(\d+|start)/.*",
)


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The job's folder.")],
    data: options.DataOrDemo = None,
    system: options.Systems = None,
    config: options.Config = None,
    trials: Annotated[int | None, typer.Option(min=1, help="How many settings to try.")] = None,
    search: Annotated[
        Literal["random", "bayesian", "hyperband"] | None, typer.Option(help="By default random.")
    ] = None,
    epochs: options.Epochs = None,
    assignments: options.Assignments = None,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
) -> None:
    flags = {"tune.trials": trials, "tune.search": search}
    given = parse_assignments(assignments or ()) | {k: v for k, v in flags.items() if v}
    layers = [read_toml(config) if config else {}, nested(given)]
    # One fold, even where a preset would test them all.
    request = Request(system or (), layers, epochs, defaults={"fold": None})
    data = data or ["demo"]
    with options.resumable():
        ranking = tune(data, request, out, overwrite)
    if ranking:
        _print_ranking(ranking, data, out)


def tune(data: list[str], request: Request, out: Path, overwrite: bool) -> list[Trial]:
    """The trials, best first. A worker of a distributed search returns none."""
    search = validated(SearchSettings, merged(*request.layers).get("tune", {}), "tune.")
    check_address()
    survey = read_corpus(data, request.run_settings())
    start, record, _ = find_or_plan(survey, request, out, JOB_LAYOUT, overwrite)
    job = TuningJob.plan(start, search)
    start_tensorflow()
    from ascnet.tuning.search import is_worker

    if is_worker():
        with tempfile.TemporaryDirectory() as scratch:
            job.run_trials(Path(scratch), with_start=False)
        return []
    record |= {"tune": job.search.model_dump(mode="json")}
    with claimed(out, JOB_LAYOUT, record, overwrite) as work:
        say(f"Searching {', '.join(job.search.space)} in up to {search.trials} trials.")
        ranking = sorted(job.run_trials(work), key=job.rank)
        # A job of format 1 writes the same files as it always did.
        job.write_results(ranking, work, with_sample="request" in record)
    return ranking


@dataclass(frozen=True)
class TuningJob:
    start: Experiment
    request: Request
    search: SearchSettings

    @classmethod
    def plan(cls, start: Experiment, search: SearchSettings) -> TuningJob:
        """Raises `InputError` if the search cannot work."""
        if start.settings.fold == "all":
            raise InputError("Tune on one fold: each fold's validation clips are another's tests.")
        if not len(next(iter(start.splits.values())).validation):
            raise InputError("Tuning needs validation recordings, so classes with more groups.")
        space = search.space or default_space(start.plans)
        request = start.request
        if resolve(start.survey, request) != start.settings:  # begun under other defaults
            stored = start.settings.model_dump(exclude_none=True)
            request = Request(layers=[stored], defaults=request.defaults)
        job = cls(start, request, search.model_copy(update={"space": space}))
        for key, dimension in space.items():
            if key.split(".")[0] in ("split", "fold", "corpus"):
                raise InputError(
                    f"{key} cannot be tuned: trials must share their validation clips."
                )
            for value in extremes(dimension):
                job.request_for({key: value}).resolve(start.profile)
        return job

    @property
    def epochs(self) -> int:
        """Of a fully trained trial. A solved head cannot be cut short."""
        plans = self.start.plans.values()
        return max(1 if plan.classifier.solved else plan.member.training.epochs for plan in plans)

    def request_for(self, values: dict[str, Any], epochs: int | None = None) -> Request:
        """With `epochs`, for a trial that Hyperband may have cut short."""
        cap = epochs if epochs and epochs < self.epochs else self.request.epoch_cap
        return replace(self.request, layers=[*self.request.layers, nested(values)], epoch_cap=cap)

    def rank(self, trial: Trial) -> tuple[float, float]:
        """Longer trials come first, since a short one can lead by learning fast and no further."""
        if not trial.scores:
            return math.inf, math.inf
        return self.epochs - (trial.epochs or self.epochs), trial.scores["cost"]

    def run_trials(self, folder: Path, with_start: bool = True) -> list[Trial]:
        """The starting settings are tried too, so that the best is never worse than they are."""
        from ascnet.tuning.search import Trial, search

        with trial_process() as pool:

            def evaluate(trial: Trial) -> Any:
                request = self.request_for(trial.values, trial.epochs)
                work, objective = folder / WORK / trial.name, self.search.objective
                return pool.submit(
                    run_trial, self.start.survey, request, work, trial.name, objective
                )

            state = read_json(folder / STATE) if (folder / STATE).exists() else None
            trials = search(
                self.search, self.epochs, evaluate, state, partial(write_json, folder / STATE)
            )
            if not with_start:
                return trials
            start = Trial("start", {}, None, {})
            if not is_intact(folder / START):
                write_json(folder / START, evaluate(start).result())
        remove(folder / WORK)
        return [replace(start, scores=read_json(folder / START)), *trials]

    def write_results(self, ranking: list[Trial], out: Path, with_sample: bool) -> None:
        best = ranking[0]
        if not best.scores or (best.epochs or self.epochs) < self.epochs:
            raise InputError("Every trial that was to be trained fully has failed.")
        ((fold, split),) = self.start.splits.items()
        sample = tuning_sample(self.start.survey, split) if with_sample else None
        guard = {"fold": fold, "tuned_on_fold": fold, "tuned_on_recordings": sample}
        request = self.request_for(best.values | guard)
        write_text(out / BEST, to_toml(request.resolve(self.start.profile)))
        columns = ["log_loss", "accuracy", "epochs", *self.search.space]
        cells = (trial.scores | trial.values | {"epochs": trial.epochs} for trial in ranking)
        rows = [[trial.name, *map(own.get, columns)] for trial, own in zip(ranking, cells)]
        write_table(out / TABLE, [["trial", *columns], *rows])


def _print_ranking(ranking: list[Trial], data: list[str], out: Path) -> None:
    def short(value: Any) -> str:
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    shown = [({"epochs": t.epochs} if t.epochs else {}) | t.values for t in ranking]
    keys = list(dict.fromkeys(key for values in shown for key in values))
    rows = [
        [trial.name, *(short(trial.scores.get(m, "failed")) for m in ("log_loss", "accuracy"))]
        + [short(values.get(key, "")) for key in keys]
        for trial, values in zip(ranking[:MOST_ROWS], shown)
    ]
    print_table(["trial", "log loss", "accuracy", *keys], rows)
    print("\nThese are validation scores, and the best of many is flattered. For a test score:")
    sources = [word for source in data for word in ("--data", source)]
    print(" ", shlex.join(["ascnet", "train", *sources, "--config", str(out / BEST)]))
