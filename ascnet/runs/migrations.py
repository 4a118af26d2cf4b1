"""What a record of format 1 left out, worked out by the rules of the release that wrote it."""

import os
from dataclasses import replace

from ascnet.config.settings import Settings
from ascnet.pipelines.corpora.splits import grouped_folds, in_folds, link, merge_groups
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.storage import digest_of
from ascnet.runs.folders import Record


def with_groups_and_folds(record: Record, survey: Survey, settings: Settings) -> Record:
    """Format 1 kept together only given groups and identical audio, and stored no folds."""
    listed, data, folds = survey.listed, dict(record["data"]), None
    if not listed.folds:
        groups = [r.group or os.path.normpath(r.name) for r in listed.recordings]
        units = link(groups, survey.listed_digests())
        parts = grouped_folds(
            listed.column("label"), units, settings.split.folds, settings.split.seed
        )
        dealt = in_folds(listed, (parts + 1).tolist())
        # Its digest was of the folds that it made. Today's is of the given ones: here, none.
        if data.get("folds") == digest_of([dict(r.sides) for r in dealt.recordings]):
            data["folds"] = digest_of([{}] * len(groups))
        fold_of = dict(zip(listed.column("title"), (parts + 1).tolist()))
        folds = [fold_of[title] for title in survey.corpus.column("title")]
    named = (
        replace(r, group=r.group or os.path.normpath(r.name)) for r in survey.corpus.recordings
    )
    corpus = replace(survey.corpus, recordings=tuple(named))
    corpus = merge_groups(corpus, [content.digest for content in survey.contents])
    return record | {"data": data, "groups": corpus.column("group"), "folds": folds, "notes": []}
