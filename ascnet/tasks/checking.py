"""`ascnet check`: what is wrong with a corpus."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ascnet.config.settings import Settings
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.audio.listening import listening
from ascnet.pipelines.corpora.corpus import Corpus, Recording
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.support.cores import in_threads
from ascnet.pipelines.support.errors import UnreadableError, first_few
from ascnet.pipelines.support.progress import progress

SILENT_PEAK = 1e-4  # -80 dBFS
FULL_SCALE, CLIPPED_SHARE = 0.99, 1e-3
FEW_RECORDINGS, FEW_GROUPS = 10, 3


@dataclass(frozen=True)
class Findings:
    overview: str
    problems: dict[str, list[str]]
    unreadable: int


@dataclass(frozen=True)
class Heard:
    recording: Recording
    content: Content
    kinds: dict[str, str]  # what should be the same in every recording
    silent: bool
    clipped_share: float


def check_corpus(data: str, settings: Settings) -> Findings:
    corpus = open_labelled(data, settings.split.group_pattern)
    heard, unreadable = [], []
    listen = partial(_listen, map_rate_hz=1000 / settings.clips.map_hop_ms)
    with progress("Checking", len(corpus.recordings)) as advance:
        for outcome in in_threads(listen, corpus.recordings):
            if isinstance(outcome, str):
                unreadable.append(outcome)
            else:
                heard.append(outcome)
            advance()
    copies, groups = defaultdict(list), defaultdict(list)
    for one in heard:
        copies[one.content.digest].append(one.recording)
        groups[one.recording.group].append(one.recording)
    duplicates = {
        first_few([f"{r.title} ({r.label})" for r in own]): own
        for own in copies.values()
        if len(own) > 1
    }
    problems = {
        "Unreadable": unreadable,
        "Silent": [one.recording.title for one in heard if one.silent],
        "Clipped": [
            f"{one.recording.title}: {one.clipped_share:.1%} of samples at full scale"
            for one in heard
            if one.clipped_share > CLIPPED_SHARE
        ],
        "Duplicates": list(duplicates),
        **dict(_mixtures(heard)),
        "Thin classes": list(_thin_classes([one.recording for one in heard])),
        "Groups on both sides of a split": list(_straddling(groups, corpus)),
        "Duplicates on both sides of a split": list(_straddling(duplicates, corpus)),
    }
    hours = sum(one.content.seconds for one in heard) / 3600
    overview = (
        f"{corpus.name}: {len(heard)} readable recordings, {hours:.2f} hours, "
        f"{len(set(corpus.column('label')))} classes, "
        + (f"{len(groups)} groups." if corpus.grouped else "no groups (each recording is its own).")
    )
    return Findings(
        overview, {title: items for title, items in problems.items() if items}, len(unreadable)
    )


def _listen(recording: Recording, map_rate_hz: float) -> Heard | str:
    peak, at_full_scale, count = 0.0, 0, 0
    try:
        with listening(recording, map_rate_hz) as listener:
            source = listener.source
            for block in listener.blocks():
                sizes = np.abs(block)
                peak, count = max(peak, sizes.max()), count + sizes.size
                at_full_scale += 0 if source.bands else int(np.count_nonzero(sizes >= FULL_SCALE))
    except UnreadableError as error:
        return recording.complaint(str(error))
    rate = f"maps of {source.bands} bands" if source.bands else f"{source.rate_hz:g} Hz"
    kinds = {"Mixed rates": rate, "Mixed channels": f"{source.channels} channels"}
    return Heard(recording, listener.content(), kinds, peak < SILENT_PEAK, at_full_scale / count)


def _mixtures(heard: Sequence[Heard]) -> Iterator[tuple[str, list[str]]]:
    for title in heard[0].kinds if heard else ():
        names = defaultdict(list)
        for one in heard:
            names[one.kinds[title]].append(one.recording.title)
        if len(names) > 1:
            yield title, [f"{kind}: {first_few(own, limit=3)}" for kind, own in names.items()]


def _thin_classes(recordings: Sequence[Recording]) -> Iterator[str]:
    groups = Counter(label for label, _ in {(r.label, r.group) for r in recordings})
    for label, count in sorted(Counter(recording.label for recording in recordings).items()):
        if count < FEW_RECORDINGS or groups[label] < FEW_GROUPS:
            yield f"{label}: {count} recordings in {groups[label]} groups"


def _straddling(sets: dict[str, list[Recording]], corpus: Corpus) -> Iterator[str]:
    for name, recordings in sets.items():
        if folds := [
            str(f) for f in corpus.folds if len({r.sides.get(f) for r in recordings} - {None}) > 1
        ]:
            yield f"{name}, in fold {first_few(folds)}"
