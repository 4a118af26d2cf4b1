"""`ascnet check`: what is wrong with a corpus."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import typer

from ascnet.commands import options
from ascnet.config.experiment import read_corpus
from ascnet.config.giveaways import find_giveaways
from ascnet.config.layering import nested, parse_assignments
from ascnet.config.profile import profile_of
from ascnet.config.request import Request
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.audio.content import SILENT_PEAK, Content
from ascnet.pipelines.corpora.corpus import Corpus, Recording
from ascnet.pipelines.corpora.groups import copy_sets, with_groups
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.errors import first_few
from ascnet.report.summary import describe_corpus

CLIPPED_SHARE = 1e-3
FEW_RECORDINGS, FEW_GROUPS = 10, 3
MOST_FINDINGS = 100


def command(data: options.Data, assignments: options.Assignments = None) -> None:
    asked = Request(layers=[nested(parse_assignments(assignments or ()))]).run_settings()
    survey = read_corpus(data, asked)
    copies = copy_sets(survey)
    corpus = with_groups(survey, asked.split.groups_from_names is not False, copies)
    survey = replace(survey, corpus=corpus)
    print(describe_corpus(survey))
    problems = {title: items for title, items in _problems(survey, copies).items() if items}
    for title, items in problems.items():
        print(f"\n{title} ({len(items)})", first_few(items, "\n  ", MOST_FINDINGS), sep="\n  ")
    if not problems:
        print("\nNo problems found.")
    raise typer.Exit(bool(corpus.skipped))


def _problems(survey: Survey, copies: list[int]) -> dict[str, list[str]]:
    corpus, pairs = survey.corpus, list(zip(survey.corpus.recordings, survey.contents))
    classes = set(corpus.column("label"))
    duplicates = {
        first_few([f"{r.title} ({r.label})" for r in own]): own
        for own in _by(corpus, map(str, copies)).values()
        if len(own) > 1
    }
    return {
        "Only one class, where training needs two": [*classes] if len(classes) == 1 else [],
        "Unreadable": list(corpus.skipped),
        "Read in part, or changed": [r.complaint(note) for r, c in pairs for note in c.notes],
        "Silent": [r.title for r, content in pairs if content.peak < SILENT_PEAK],
        "Clipped": [
            f"{r.title}: {content.full_scale_share:.1%} of samples at full scale"
            for r, content in pairs
            # A float file can go above full scale and lose nothing.
            if content.full_scale_share > CLIPPED_SHARE and content.peak <= 1
        ],
        "Duplicates": list(duplicates),
        "Mixed rates": _mixture(
            survey, lambda c: f"maps of {c.bands} bands" if c.bands else f"{c.rate_hz:g} Hz"
        ),
        "Mixed channels": _mixture(survey, lambda content: f"{content.channels} channels"),
        "Formats that give a class away": _giveaways(survey),
        "Thin classes": list(_thin_classes(corpus.recordings)),
        "Groups on both sides of a split": _straddling(_by(corpus, corpus.column("group")), corpus),
        "Duplicates on both sides of a split": _straddling(duplicates, corpus),
    }


def _by(corpus: Corpus, keys: Iterable[str]) -> dict[str, list[Recording]]:
    sets = defaultdict(list)
    for recording, key in zip(corpus.recordings, keys):
        sets[key].append(recording)
    return sets


def _giveaways(survey: Survey) -> list[str]:
    profile = profile_of(survey.contents)
    clip = ClipFormat(profile.rate_hz, round(profile.clip_s * profile.rate_hz), 2, profile.bands)
    found = find_giveaways(survey.contents, survey.corpus.column("label"), clip)
    return [f"{one.reason}; where it matters, `train` sets {one.remedy}" for one in found]


def _mixture(survey: Survey, kind_of: Callable[[Content], str]) -> list[str]:
    kinds = _by(survey.corpus, map(kind_of, survey.contents))
    lines = [f"{k}: {first_few([r.title for r in own], limit=3)}" for k, own in kinds.items()]
    return lines if len(lines) > 1 else []


def _thin_classes(recordings: Sequence[Recording]) -> Iterator[str]:
    groups = Counter(label for label, _ in {(r.label, r.group) for r in recordings})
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
