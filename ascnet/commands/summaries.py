"""What the commands print when they finish."""

import shlex
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ascnet.pipelines.support.errors import first_few
from ascnet.runs.run import MODEL, REPORT, Run

if TYPE_CHECKING:
    from ascnet.tasks.checking import Findings
    from ascnet.tuning.search import Trial

MOST_ROWS, MOST_FINDINGS = 20, 100
SMALL_CORPUS_RECORDINGS = 2000


def print_run(run: Run) -> None:
    metrics, folder = run.metrics, shlex.quote(str(run.folder))
    rows = [_row(name, system) for name, system in metrics["systems"].items()]
    if len(rows) > 1:
        for method, fusion in metrics["fusions"].items():
            published = metrics["published_percent"] if method == metrics["fusion"] else None
            rows.append(_row(f"fusion: {method}", fusion | {"published_percent": published}))
    if len(rows) > 1 or any(rows[0][3:]):
        _print_table(["", "accuracy", "log loss", "by seed", "published"], rows)
    if len(metrics["by_fold"]) > 1:
        print(
            "\nBy fold:",
            ", ".join(f"{n}: {f['accuracy']:.1%}" for n, f in metrics["by_fold"].items()),
        )
    _print_score(metrics)
    if not run.data.grouped:
        print(
            "No groups were given, so each recording is its own. If several come from one place "
            "or source, this score is too high: put them in a subfolder, or add a group column."
        )
    print(f"\n{run.folder / MODEL} is {metrics['model']}.\nNext:")
    print(f"  open {shlex.quote(str(run.folder / REPORT))}")
    print(f"  ascnet predict {folder} {'MAPS' if run.data.clip['bands'] else 'RECORDINGS'}")
    print(f"  ascnet export {folder} --out model.tflite")
    uses_pretrained = any(s["system"].endswith("-resnet") for s in metrics["systems"].values())
    if len(run.data.rows) < SMALL_CORPUS_RECORDINGS and not uses_pretrained:
        print("On a corpus this small, --system pretrained is worth comparing.")


def print_evaluation(metrics: dict[str, Any], out: Path | None) -> None:
    _print_table(
        ["class", "accuracy", "log loss"], [_row(*item)[:3] for item in metrics["by_class"].items()]
    )
    _print_score(metrics)
    if out:
        print(f"The report is {out / REPORT}.")


def print_ranking(ranking: Sequence["Trial"], data: str, out: Path) -> None:
    keys = list(dict.fromkeys(key for trial in ranking for key in trial.values))
    rows = [
        [trial.name, *(_short(trial.scores.get(m, "failed")) for m in ("log_loss", "accuracy"))]
        + [_short(trial.values.get(key, "")) for key in keys]
        for trial in ranking[:MOST_ROWS]
    ]
    _print_table(["trial", "log loss", "accuracy", *keys], rows)
    print("\nThese are validation scores, and the best of many is flattered. For a test score:")
    print(
        f"  ascnet train --data {shlex.quote(data)} --config {shlex.quote(str(out / 'best.toml'))}"
    )


def print_findings(findings: "Findings") -> None:
    print(findings.overview)
    for title, items in findings.problems.items():
        print(f"\n{title} ({len(items)})", first_few(items, "\n  ", MOST_FINDINGS), sep="\n  ")
    if not findings.problems:
        print("\nNo problems found.")


def _print_score(metrics: dict[str, Any]) -> None:
    low, high = metrics["accuracy_interval"]
    loss = "" if metrics["log_loss"] is None else f", log loss {metrics['log_loss']:.3f},"
    print(
        f"\nAccuracy {metrics['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}){loss} on "
        f"{metrics['recordings']} {'synthetic ' * metrics['synthetic']}test recordings."
    )
    if unknown := metrics["unknown_classes"]:
        print(f"Not in training, so counted as errors: {first_few(unknown)}.")


def _row(name: str, figures: dict[str, Any]) -> list[str]:
    seeds, published = figures.get("seed_accuracies", []), figures.get("published_percent")
    return [
        name,
        f"{figures['accuracy']:.1%}",
        "" if figures["log_loss"] is None else f"{figures['log_loss']:.3f}",
        f"{statistics.mean(seeds):.1%} sd {100 * statistics.stdev(seeds):.1f}"
        if len(seeds) > 1
        else "",
        f"{published:.2f}%" if published else "",
    ]


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _print_table(header: list[str], rows: list[list[str]]) -> None:
    """Columns with nothing in them are left out."""
    columns = [column for column in zip(header, *rows) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    print()
    for first, *rest in zip(*columns):
        print(
            first.ljust(widths[0]),
            *(cell.rjust(width) for cell, width in zip(rest, widths[1:])),
            sep="  ",
        )
