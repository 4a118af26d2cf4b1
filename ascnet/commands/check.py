"""`ascnet check`: what is wrong with a corpus."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import typer

from ascnet.commands import options
from ascnet.config.layering import nested, parse_assignments
from ascnet.config.request import Request
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.corpora.corpus import Corpus, Recording
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.corpora.survey import Survey, survey_corpus
from ascnet.pipelines.support.errors import first_few

SILENT_PEAK = 1e-4  # -80 dBFS
CLIPPED_SHARE = 1e-3
FEW_RECORDINGS, FEW_GROUPS = 10, 3
MOST_FINDINGS = 100


def command(data: options.Data, assignments: options.Assignments = None) -> None:
    settings = Request(layers=[nested(parse_assignments(assignments or ()))]).run_settings()
    corpus = open_labelled(data, settings.split.group_pattern)
    survey = survey_corpus(corpus, 1000 / settings.clips.map_hop_ms)
    corpus, hours = survey.corpus, sum(content.seconds for content in survey.contents) / 3600
    groups = len(set(corpus.column("group")))
    print(
        f"{corpus.name}: {len(corpus.recordings)} readable recordings, {hours:.2f} hours, "
        f"{len(set(corpus.column('label')))} classes, "
        + (f"{groups} groups." if corpus.grouped else "no groups (each recording is its own).")
    )
    problems = {title: items for title, items in _problems(survey).items() if items}
    for title, items in problems.items():
        print(f"\n{title} ({len(items)})", first_few(items, "\n  ", MOST_FINDINGS), sep="\n  ")
    if not problems:
        print("\nNo problems found.")
    raise typer.Exit(bool(corpus.skipped))


def _problems(survey: Survey) -> dict[str, list[str]]:
    corpus, pairs = survey.corpus, list(zip(survey.corpus.recordings, survey.contents))
    copies = _by(corpus, (content.digest for content in survey.contents))
    duplicates = {
        first_few([f"{r.title} ({r.label})" for r in own]): own
        for own in copies.values()
        if len(own) > 1
    }
    return {
        "Unreadable": list(corpus.skipped),
        "Silent": [r.title for r, content in pairs if content.peak < SILENT_PEAK],
        "Clipped": [
            f"{r.title}: {content.full_scale_share:.1%} of samples at full scale"
            for r, content in pairs
            if content.full_scale_share > CLIPPED_SHARE
        ],
        "Duplicates": list(duplicates),
        "Mixed rates": _mixture(
            survey, lambda c: f"maps of {c.bands} bands" if c.bands else f"{c.rate_hz:g} Hz"
        ),
        "Mixed channels": _mixture(survey, lambda content: f"{content.channels} channels"),
        "Thin classes": list(_thin_classes(corpus.recordings)),
        "Groups on both sides of a split": _straddling(_by(corpus, corpus.column("group")), corpus),
        "Duplicates on both sides of a split": _straddling(duplicates, corpus),
    }


def _by(corpus: Corpus, keys: Iterable[str]) -> dict[str, list[Recording]]:
    sets = defaultdict(list)
    for recording, key in zip(corpus.recordings, keys):
        sets[key or recording.name].append(recording)
    return sets


def _mixture(survey: Survey, kind_of: Callable[[Content], str]) -> list[str]:
    kinds = _by(survey.corpus, map(kind_of, survey.contents))
    lines = [f"{k}: {first_few([r.title for r in own], limit=3)}" for k, own in kinds.items()]
    return lines if len(lines) > 1 else []


def _thin_classes(recordings: Sequence[Recording]) -> Iterator[str]:
    groups = Counter(label for label, _ in {(r.label, r.group or r.name) for r in recordings})
    for label, count in sorted(Counter(recording.label for recording in recordings).items()):
        if count < FEW_RECORDINGS or groups[label] < FEW_GROUPS:
            yield f"{label}: {count} recordings in {groups[label]} groups"


def _straddling(sets: dict[str, list[Recording]], corpus: Corpus) -> list[str]:
    """The sets that some fold puts on more than one side."""
    folds = {
        name: [str(f) for f in corpus.folds if len({r.sides.get(f) for r in own} - {None}) > 1]
        for name, own in sets.items()
    }
    return [f"{name}, in fold {first_few(own)}" for name, own in folds.items() if own]
