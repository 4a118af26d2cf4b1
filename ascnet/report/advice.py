"""What would help a model most, in plain words, from its mistakes and its corpus."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ascnet.pipelines.support.errors import first_few
from ascnet.scoring.evaluation import Evaluation, Labelled
from ascnet.scoring.suspects import Suspect, mistakes

DOUBTED_BELOW, FEW_GROUPS, FEWEST_ERRORS, LARGE_SHARE = 0.05, 5, 3, 0.2


@dataclass(frozen=True)
class Advice:
    action: str
    reason: str


def advise(
    evaluation: Evaluation,
    corpus: Sequence[Labelled] = (),
    suspects: Sequence[Suspect] = (),
    curve: Mapping[str, Sequence[float]] | None = None,
) -> list[Advice]:
    """Advice for test scores, the recordings of the run, its suspects and its `learning_curve`."""
    errors = mistakes(evaluation)
    return [
        *_few_groups(corpus),
        *_labels(suspects),
        *_one_group(evaluation, errors),
        *_confused(evaluation, errors),
        *_more_data(curve),
    ]


def worst_groups(evaluation: Evaluation, count: int) -> list[tuple[str, int, int, str]]:
    """The groups with most errors: name, errors, recordings, and the commonest wrong answer."""
    sizes, errors = Counter(row.group for row in evaluation.rows), mistakes(evaluation)
    wrong = Counter(one.row.group for one in errors)
    worst = sorted(wrong, key=lambda group: (-wrong[group], sizes[group]))[:count]
    answers = [Counter(one.predicted for one in errors if one.row.group == g) for g in worst]
    return [(g, wrong[g], sizes[g], own.most_common(1)[0][0]) for g, own in zip(worst, answers)]


def _few_groups(corpus: Sequence[Labelled]) -> Iterator[Advice]:
    groups = Counter(label for label, _ in {(row.label, row.group) for row in corpus})
    if few := sorted((n, label) for label, n in groups.items() if n < FEW_GROUPS):
        yield Advice(
            f"Record {first_few([label for _, label in few], limit=3)} in more places.",
            f"With fewer than {FEW_GROUPS} groups, a model may learn the place and not the class. "
            f"Groups so far: {first_few([f'{label} {n}' for n, label in few])}.",
        )


def _labels(suspects: Sequence[Suspect]) -> Iterator[Advice]:
    if sure := sum(one.label_probability < DOUBTED_BELOW for one in suspects):
        yield Advice(
            f"Check {sure:,} label{'s' * (sure > 1)} by ear.",
            "Models that never met those recordings give their labels almost no chance. They come "
            "first on this page and in suspects.csv.",
        )


def _one_group(evaluation: Evaluation, errors: Sequence[Suspect]) -> Iterator[Advice]:
    for group, wrong, size, answer in worst_groups(evaluation, 1):
        share = wrong / len(errors)
        if wrong >= FEWEST_ERRORS and share >= max(LARGE_SHARE, 2 * size / len(evaluation.rows)):
            yield Advice(
                f"Listen to the group {group}.",
                f"It holds {wrong:,} of the {len(errors):,} errors, most often taken for {answer}. "
                "If its labels are right, record more places like it.",
            )


def _confused(evaluation: Evaluation, errors: Sequence[Suspect]) -> Iterator[Advice]:
    lacking = {row.label for row, known in zip(evaluation.rows, evaluation.known) if not known}
    known = [one for one in errors if one.row.label not in lacking]
    pairs = Counter(tuple(sorted([one.row.label, one.predicted])) for one in known)
    for (first, second), count in pairs.most_common(1):
        size = sum(row.label in (first, second) for row in evaluation.rows)
        stands_out = count >= LARGE_SHARE * min(len(known), size / 2)
        if count >= FEWEST_ERRORS and stands_out and len(evaluation.labels) > 2:
            yield Advice(
                f"Tell {first} from {second}.",
                f"One is taken for the other in {count:,} of the {len(errors):,} errors. Record "
                "more of both, or merge them with corpus.rename if the difference does not matter.",
            )


def _more_data(curve: Mapping[str, Sequence[float]] | None) -> Iterator[Advice]:
    if curve and curve["gain"][0] > 0:
        *_, half, whole = curve["accuracies"]
        yield Advice(
            "Record more of every class.",
            f"The learning curve is still rising: a quick linear probe gets {half:.1%} from half "
            f"the groups, and {whole:.1%} from all.",
        )
