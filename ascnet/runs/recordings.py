"""Finding again the recordings that a run was made from, with the groups and sides it gave them."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ascnet.config.experiment import read_corpus
from ascnet.pipelines.corpora.corpus import Side
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.errors import InputError, first_few
from ascnet.runs.folders import read_record
from ascnet.runs.run import RECORD, Run


def located(sources: Sequence[str | Path]) -> list[str]:
    """For `run.json`: paths that hold from any folder. A corpus's name stays as it is."""
    paths = (Path(source).expanduser() for source in sources)
    return [os.path.abspath(p) if p.exists() else str(s) for s, p in zip(sources, paths)]


def sources_of(run: Run) -> list[str]:
    """What `--data` named. Format 1 has only the corpus's name: the path as it was typed."""
    return read_record(run.folder / RECORD).get("sources") or [run.data.corpus]


def find_recordings(run: Run, sources: Sequence[str] = ()) -> Survey:
    """A survey of the run's recordings, in the order of its rows. They may have been moved.

    Its `corpus` has the run's labels, groups and folds, and `listed` the groups that were given.
    """
    try:
        survey = read_corpus(sources or sources_of(run), run.settings, strict=False)
    except InputError as error:
        advice = f"\nTo say where the recordings of {run.folder} are now, add --data."
        raise InputError(str(error) + advice * (not sources)) from error
    places = _places(run, survey)
    sides: list[dict[int, Side]] = [{} for _ in places]
    for number, fold in run.data.folds.items():
        parts: dict[Side, list[int]] = {"train": fold.development, "test": fold.test}
        if not fold.out_of_fold:
            parts["validation"] = fold.validation
        for side, rows in parts.items():
            for row in rows:
                sides[row][number] = side
    listed = tuple(survey.corpus.recordings[place] for place in places)
    recordings = tuple(
        replace(recording, label=row.label, group=row.group, sides=own)
        for recording, row, own in zip(listed, run.data.rows, sides)
    )
    corpus = replace(
        survey.corpus,
        recordings=recordings,
        folds=tuple(run.data.folds),
        skipped=(),
        notes=tuple(run.data.corpus_notes),
    )
    return replace(
        survey,
        corpus=corpus,
        contents=tuple(survey.contents[place] for place in places),
        fingerprints=tuple(survey.fingerprints[place] for place in places),
        listed=replace(survey.listed, recordings=listed),
    )


def _places(run: Run, survey: Survey) -> list[int]:
    """Each row's index in the survey. Of recordings with the same samples, its namesake wins."""
    by_digest: dict[str, dict[str, int]] = defaultdict(dict)
    for index, (recording, content) in enumerate(zip(survey.corpus.recordings, survey.contents)):
        by_digest[content.digest][recording.title] = index
    if lost := [row.name for row in run.data.rows if row.digest not in by_digest]:
        raise InputError(
            f"{survey.corpus.name} lacks {len(lost):,} of the recordings of {run.folder}, or they "
            f"have changed: {first_few(lost)}. Name all of its data with --data, or train again."
        )
    alike = ((row.name, by_digest[row.digest]) for row in run.data.rows)
    return [found.get(name, next(iter(found.values()))) for name, found in alike]
