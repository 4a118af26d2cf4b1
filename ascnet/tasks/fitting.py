"""`ascnet.fit`: from a corpus to a finished run."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ascnet.config.experiment import Experiment
from ascnet.config.layering import nested, read_toml
from ascnet.config.resolving import Request
from ascnet.quiet import start_tensorflow
from ascnet.runs.run import Run


def fit(
    data: str | os.PathLike = "demo",
    *,
    system: str | Sequence[str] = (),
    out: str | os.PathLike | None = None,
    fold: int | str | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    epochs: int | None = None,
    refit: bool | None = None,
    fusion: str | None = None,
    config: str | os.PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    tensorboard: bool = False,
) -> Run:
    """Train, fuse, score and save, as `ascnet train` does, going on with unfinished work in `out`.

    `settings` is `--set`, as in `{"training.learning_rate": 1e-4}`. Input that cannot be used
    raises `ascnet.InputError`.
    """
    flags = {"fold": fold, "seed": seed, "seeds": seeds, "refit": refit, "fusion.method": fusion}
    given = {key: value for key, value in flags.items() if value is not None}
    layers = [read_toml(Path(config)) if config else {}, nested(settings or {}), nested(given)]
    request = Request([system] if isinstance(system, str) else system, layers, epochs)
    experiment = Experiment.prepare(data if isinstance(data, str) else Path(data), request)
    start_tensorflow()
    from ascnet.tasks.conducting import conduct

    folder = Path(out).expanduser() if out else experiment.default_folder
    return conduct(experiment, folder, overwrite=overwrite, tensorboard=tensorboard)
