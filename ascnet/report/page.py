"""`report.html`: one page that needs no other file, no script and no network."""

from collections import Counter
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ascnet.config.layering import to_toml
from ascnet.pipelines.support.storage import is_intact, read_json
from ascnet.report import plots
from ascnet.runs.run import Run
from ascnet.scoring.evaluation import Evaluation
from ascnet.scoring.metrics import reliability

MOST_MISTAKES, MOST_MATRIX_CLASSES, MOST_CONFUSIONS = 12, 50, 25


def run_report(run: Run, evaluation: Evaluation, metrics: dict[str, Any]) -> str:
    curves = {}
    for name in run.settings.members:
        paths = (
            path
            for fold in run.data.folds
            for path in sorted(run.member_folder(fold, name).glob("seed*.json"))
        )
        if histories := list(filter(None, (read_json(path)["history"] for path in paths))):
            curves[name] = plots.as_data_url(plots.learning_curves(histories))
    rounds = [
        _gan_round(fold, path)
        for fold in run.data.folds
        for path in sorted(run.gan_folder(fold).glob("*/round*.json"))
    ]
    return _render(
        evaluation,
        metrics,
        data=run.data,
        settings=to_toml(run.settings),
        curves=curves,
        rounds=rounds,
    )


def evaluation_report(evaluation: Evaluation, metrics: dict[str, Any]) -> str:
    return _render(evaluation, metrics)


def _gan_round(fold: int, path: Path) -> dict[str, Any]:
    record, example = read_json(path) | {"fold": fold}, path.with_name(f"{path.stem}-example.npz")
    if is_intact(example):
        with np.load(example) as maps:
            record["picture"] = plots.as_data_url(plots.real_and_generated(**maps))
    return record


def _render(evaluation: Evaluation, metrics: dict[str, Any], **more: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ascnet.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": lambda share: f"{100 * share:.1f}",
        "loss": lambda value: "" if value is None else f"{value:.3f}",
        "millions": lambda count: f"{count / 1e6:,.2f} M",
    }
    labels, guesses = evaluation.labels, evaluation.probabilities.argmax(1)
    confidence = evaluation.probabilities.max(1)
    pairs = Counter(
        (labels[truth], labels[guess]) for truth, guess in zip(evaluation.truth, guesses)
    )
    worst = [i for i in np.argsort(-confidence, kind="stable") if not evaluation.correct[i]][
        :MOST_MISTAKES
    ]
    return templates.get_template("report.html").render(
        m=metrics,
        title=Path(metrics["corpus"]).name or metrics["corpus"],
        labels=labels,
        pairs=pairs,
        has_matrix=len(labels) <= MOST_MATRIX_CLASSES,
        confusions=[(*pair, n) for pair, n in pairs.most_common() if pair[0] != pair[1]][
            :MOST_CONFUSIONS
        ],
        mistakes=[(evaluation.rows[i], labels[guesses[i]], confidence[i]) for i in worst],
        reliability=plots.as_data_url(
            plots.reliability(reliability(evaluation.probabilities, evaluation.truth))
        ),
        **more,
    )
