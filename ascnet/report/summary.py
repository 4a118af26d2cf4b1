"""The corpora and scores that the commands print."""

import shlex
import statistics
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.errors import first_few
from ascnet.runs.run import MODEL, REPORT, Run

MOST_CLASSES = 60


def describe_corpus(survey: Survey) -> str:
    """Its size, its classes with their recordings and groups, and the notes on how it was read."""
    corpus, hours = survey.corpus, sum(content.seconds for content in survey.contents) / 3600
    counts = Counter(corpus.column("label"))
    groups = Counter(label for label, _ in {(r.label, r.group) for r in corpus.recordings})
    width = max(map(len, counts))
    classes = [
        f"{label:<{width}}  {count:>6,} recordings in {groups[label]:,} groups"
        for label, count in sorted(counts.items())
    ]
    size = (
        f"{corpus.name}{' (synthetic)' * corpus.synthetic}: {counts.total():,} recordings, "
        f"{hours:.2f} hours, {len(counts)} classes, {len(set(corpus.column('group'))):,} groups."
    )
    return "\n".join([size, "  " + first_few(classes, "\n  ", MOST_CLASSES), *corpus.notes])


def print_run(run: Run) -> None:
    metrics, folder = run.metrics, shlex.quote(str(run.folder))
    if run.data.is_tested:
        _print_comparison(metrics)
    for line in describe_student(metrics, run.data.clip):
        print(line)
    print(
        f"Classes: {first_few(sorted({row.label for row in run.data.rows}), limit=MOST_CLASSES)}."
    )
    if outside := metrics.get("outside_data"):
        print(f"It builds on networks pretrained on outside data: {', '.join(outside)}.")
    for note in run.data.corpus_notes:
        print(note)
    print(f"\n{run.folder / MODEL} is {metrics['model']}.\nNext:")
    if run.data.is_tested:
        print(f"  open {shlex.quote(str(run.folder / REPORT))}")
    print(f"  ascnet predict {folder} {'MAPS' if run.data.clip['bands'] else 'RECORDINGS'}")
    print(f"  ascnet export {folder} --out model.tflite{' --quantise' * ('quantised' in metrics)}")


def describe_student(metrics: dict[str, Any], clip: dict[str, Any]) -> Iterator[str]:
    """Its teacher's score, its size against the limits, and its score in 8 bits."""
    for teacher in metrics.get("teachers", {}).values():
        score = "" if teacher["accuracy"] is None else f", scores {teacher['accuracy']:.1%} there"
        yield f"Its teacher, {first_few(teacher['systems'], limit=3)}{score}."
    if quantised := metrics.get("quantised"):
        size, work = (
            sum(one[key] for one in metrics["systems"].values())
            for key in ("parameters", "multiply_adds")
        )
        millions = work / ClipFormat(**clip).seconds / 1e6
        yield f"It has {size:,} parameters, and makes {millions:.1f} M multiply-adds a second."
        yield describe_quantised(quantised)


def describe_quantised(score: dict[str, Any]) -> str:
    loss = 100 * (score["float32_accuracy"] - score["accuracy"])
    return (
        f"In 8 bits, accuracy is {score['accuracy']:.1%} against {score['float32_accuracy']:.1%}, "
        f"a {'gain' if loss < 0 else 'loss'} of {abs(loss):.1f} points: the class changes for "
        f"{score['changed']} of {score['recordings']} test recordings."
    )


def _print_comparison(metrics: dict[str, Any]) -> None:
    rows = [score_row(name, system) for name, system in metrics["systems"].items()]
    if len(rows) > 1:
        for method, fusion in metrics["fusions"].items():
            published = metrics["published_percent"] if method == metrics["fusion"] else None
            rows.append(score_row(f"fusion: {method}", fusion | {"published_percent": published}))
    if len(rows) > 1 or any(rows[0][3:]):
        print_table(["", "accuracy", "log loss", "by seed", "published"], rows)
    if len(metrics["by_fold"]) > 1:
        print(
            f"\nScored on all {len(metrics['by_fold'])} folds:",
            ", ".join(f"{n}: {f['accuracy']:.1%}" for n, f in metrics["by_fold"].items()),
        )
    print_score(metrics)


def print_score(metrics: dict[str, Any]) -> None:
    low, high = metrics["accuracy_interval"]
    loss = "" if metrics["log_loss"] is None else f", log loss {metrics['log_loss']:.3f},"
    count = metrics["recordings"]
    right = round(sum(one["accuracy"] * one["recordings"] for one in metrics["by_class"].values()))
    differs = f"{right / count:.1%}" != f"{metrics['accuracy']:.1%}"
    print(
        f"\n{'Mean class accuracy' if differs else 'Accuracy'} {metrics['accuracy']:.1%} "
        f"(95% interval {low:.1%} to {high:.1%}){loss} on "
        f"{count} {'synthetic ' * metrics['synthetic']}test recordings."
    )
    if differs:
        print(f"Counting recordings, not classes: {right} of {count} right ({right / count:.1%}).")
    if unknown := metrics["unknown_classes"]:
        print(f"Not in training, so counted as errors: {first_few(unknown)}.")


def print_evaluation(metrics: dict[str, Any]) -> None:
    """What `evaluate` found: one model class by class, or several side by side."""
    if models := metrics.get("models"):
        header = ["", "accuracy", "log loss", "against the first, 95% interval"]
        first, *others = models.values()
        leads = ["", *(_lead(one, first) for one in others)]
        rows = [
            [*score_row(name, one)[:3], lead, *_shares(one, "known_refused", "foreign_refused")]
            for (name, one), lead in zip(models.items(), leads)
        ]
        print_table([*header, "refused", "foreign refused"], rows)
        print(
            f"\nOn the same {metrics['recordings']} recordings, of classes that all of them have."
        )
    else:
        if metrics["recordings"]:
            rows = [score_row(name, figures) for name, figures in metrics["by_class"].items()]
            print_table(["class", "accuracy", "log loss"], rows)
            print_score(metrics)
        print(*describe_refusals(metrics), sep="\n")
    for caveat in metrics["not_checked"]:
        print(caveat)


def _lead(one: dict[str, Any], first: dict[str, Any]) -> str:
    low, high = (100 * end for end in one["lead_interval"])
    verdict = "better" if low > 0 else "worse" if high < 0 else "within noise"
    return (
        f"{100 * (one['accuracy'] - first['accuracy']):+.1f} ({low:+.1f} to {high:+.1f}) {verdict}"
    )


def _shares(figures: dict[str, Any], *names: str) -> list[str]:
    return ["" if figures[name] is None else f"{figures[name]:.1%}" for name in names]


def describe_refusals(metrics: dict[str, Any]) -> list[str]:
    """How often `predict` would answer unknown or silence, wrongly and rightly."""
    lines = []
    if (share := metrics.get("known_refused")) is not None:
        lines.append(
            f"It refuses {share:.1%} of the recordings of its own classes, as unknown or silence."
        )
    if (share := metrics.get("foreign_refused")) is not None:
        lines.append(
            f"It rightly refuses {share:.1%} of the {metrics['foreign_recordings']:,} recordings "
            f"of classes that it lacks: {first_few(list(metrics['foreign_classes']))}."
        )
    return lines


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
