"""Acoustic scene classification: from labelled recordings to an honest score and a model."""

import importlib
import os
from typing import TYPE_CHECKING, Any

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")  # or large tensors are mapped every step

# `pipelines` and `tuning` are links here. Git on Windows writes them as text files.
if os.path.isfile(os.path.join(__path__[0], "pipelines")):
    __path__.append(os.path.dirname(__path__[0]))

if TYPE_CHECKING:
    from ascnet.commands.embed import embed
    from ascnet.commands.features import compute_features
    from ascnet.commands.train import fit
    from ascnet.config.registry import register_classifier, register_feature
    from ascnet.estimator import SceneClassifier
    from ascnet.inference.model import Model, load
    from ascnet.pipelines.support.errors import InputError
    from ascnet.runs.run import Run

__all__ = [
    "InputError",
    "Model",
    "Run",
    "SceneClassifier",
    "compute_features",
    "embed",
    "fit",
    "load",
    "register_classifier",
    "register_feature",
]

# Imported on first use, so that `ascnet --help` is instant.
_HOMES = {
    "InputError": "pipelines.support.errors",
    "Model": "inference.model",
    "Run": "runs.run",
    "SceneClassifier": "estimator",
    "embed": "commands.embed",
    "compute_features": "commands.features",
    "fit": "commands.train",
    "load": "inference.model",
    "register_classifier": "config.registry",
    "register_feature": "config.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ascnet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ascnet.{_HOMES[name]}"), name)
