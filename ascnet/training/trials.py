"""Running a tuning job's trials in a child process.

TensorFlow never frees all that tracing a network took, so the child is replaced now and then.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path

from ascnet.config.experiment import Experiment
from ascnet.config.registry import LOADED_PLUGINS, load_plugin
from ascnet.config.request import Request
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.native_output import OWN_PROCESS
from ascnet.pipelines.support.progress import say, silenced
from ascnet.pipelines.support.storage import remove, write_json
from ascnet.quiet import start_tensorflow
from ascnet.runs.records import record_of
from ascnet.runs.run import RECORD, Run
from ascnet.version import FORMAT_VERSION

TRIALS_PER_PROCESS = 5


@contextmanager
def trial_process() -> Iterator[ProcessPoolExecutor]:
    pool = ProcessPoolExecutor(
        1, initializer=_start, initargs=(LOADED_PLUGINS,), max_tasks_per_child=TRIALS_PER_PROCESS
    )
    try:
        yield pool
    except BrokenProcessPool as error:
        raise InputError("A trial's process died, perhaps for lack of memory.") from error
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for child in multiprocessing.active_children():
            child.kill()


def run_trial(
    survey: Survey, request: Request, folder: Path, name: str, objective: str
) -> dict[str, float]:
    """The validation scores of these settings, or none if they cannot train."""
    from ascnet.runs.metrics import RunMetrics
    from ascnet.training.members import extract_features, train_members

    try:
        with silenced():
            experiment = Experiment.plan(survey, request).without_tests()
            write_json(folder / RECORD, {"format_version": FORMAT_VERSION, **record_of(experiment)})
            train_members(*extract_features(experiment), run := Run(folder))
        figures = RunMetrics(run).fused(run.settings.fusion.method, "validation").headline()
        scores = {key: figures[key] for key in ("log_loss", "accuracy")}
        scores["cost"] = scores["log_loss"] if objective == "log_loss" else 1 - scores["accuracy"]
        outcome = "validation log loss {log_loss:.3f}, accuracy {accuracy:.1%}".format(**scores)
    except InputError as error:
        scores, outcome = {}, f"failed: {error}"
    remove(folder)
    say(f"Trial {name}: {outcome}")
    return scores


def _start(plugins: list[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ.pop("TF_CONFIG", None)  # machines share a search by trials, not within one
    OWN_PROCESS.set()
    start_tensorflow()
    for plugin in plugins:
        load_plugin(plugin)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
