"""The scores that `train`, `fuse` and `evaluate` print."""

import shlex
import statistics
from typing import Any

from ascnet.pipelines.support.errors import first_few
from ascnet.runs.run import MODEL, REPORT, Run


def print_run(run: Run) -> None:
    metrics, folder = run.metrics, shlex.quote(str(run.folder))
    rows = [score_row(name, system) for name, system in metrics["systems"].items()]
    if len(rows) > 1:
        for method, fusion in metrics["fusions"].items():
            published = metrics["published_percent"] if method == metrics["fusion"] else None
            rows.append(score_row(f"fusion: {method}", fusion | {"published_percent": published}))
    if len(rows) > 1 or any(rows[0][3:]):
        print_table(["", "accuracy", "log loss", "by seed", "published"], rows)
    if len(metrics["by_fold"]) > 1:
        print(
            "\nBy fold:",
            ", ".join(f"{n}: {f['accuracy']:.1%}" for n, f in metrics["by_fold"].items()),
        )
    print_score(metrics)
    if not run.data.grouped:
        print(
            "No groups were given, so each recording is its own. If several come from one place "
            "or source, this score is too high: put them in a subfolder, or add a group column."
        )
    print(f"\n{run.folder / MODEL} is {metrics['model']}.\nNext:")
    print(f"  open {shlex.quote(str(run.folder / REPORT))}")
    print(f"  ascnet predict {folder} {'MAPS' if run.data.clip['bands'] else 'RECORDINGS'}")
    print(f"  ascnet export {folder} --out model.tflite")


def print_score(metrics: dict[str, Any]) -> None:
    low, high = metrics["accuracy_interval"]
    loss = "" if metrics["log_loss"] is None else f", log loss {metrics['log_loss']:.3f},"
    print(
        f"\nAccuracy {metrics['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}){loss} on "
        f"{metrics['recordings']} {'synthetic ' * metrics['synthetic']}test recordings."
    )
    if unknown := metrics["unknown_classes"]:
        print(f"Not in training, so counted as errors: {first_few(unknown)}.")


def score_row(name: str, figures: dict[str, Any]) -> list[str]:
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


def print_table(header: list[str], rows: list[list[str]]) -> None:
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
