"""Unlabelled recordings beside a corpus, and which of them may be trained on in each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ascnet.pipelines.corpora.corpus import Corpus, Recording
from ascnet.pipelines.corpora.groups import with_groups
from ascnet.pipelines.corpora.opening import with_pattern_groups
from ascnet.pipelines.corpora.splits import link
from ascnet.pipelines.corpora.survey import Survey, survey_corpus


@dataclass(frozen=True)
class Unlabelled:
    survey: Survey
    own_groups: np.ndarray  # by number, for each unlabelled recording
    corpus_groups: np.ndarray  # and for each labelled one

    def apart_from(self, held_out: np.ndarray) -> np.ndarray:
        """The indices of those that share no group, file or sound with these labelled ones."""
        return np.flatnonzero(~np.isin(self.own_groups, self.corpus_groups[held_out]))


def survey_unlabelled(
    recordings: Sequence[Recording],
    labelled: Survey,
    map_rate_hz: float,
    group_pattern: str,
    from_names: bool,
) -> Unlabelled:
    """Group both kinds together, as one corpus would be. Any labels that these have are ignored.

    `labelled.listed` must hold the same recordings as `labelled.corpus`, with their given groups.
    """
    corpus = Corpus("the unlabelled audio", tuple(replace(r, label="") for r in recordings))
    if group_pattern:
        corpus = with_pattern_groups(corpus, group_pattern, strict=False)
    own = survey_corpus(corpus, map_rate_hz)
    bands = labelled.contents[0].bands
    kind = f"a map of {bands} bands" if bands else "audio"
    own = own.without(
        {i: f"it is not {kind}" for i, c in enumerate(own.contents) if c.bands != bands}
    )
    # Whole paths, since the two kinds were named from different folders.
    everything = tuple(
        replace(r, name=r.path.resolve().as_posix())
        for r in (*labelled.listed.recordings, *own.corpus.recordings)
    )
    both = replace(
        own,
        corpus=replace(labelled.listed, recordings=everything),
        contents=labelled.contents + own.contents,
        fingerprints=labelled.fingerprints + own.fingerprints,
        file_hashes={**labelled.file_hashes, **own.file_hashes},
    )
    count, hashes = len(labelled.contents), [both.file_hashes[r.path] for r in everything]
    groups = link(
        with_groups(both, from_names).column("group"),
        labelled.corpus.column("group") + [""] * len(own.contents),
        _file_keys(hashes, count),
        _folder_keys(everything, labelled.corpus.column("group")),
    )
    return Unlabelled(own, groups[count:], groups[:count])


def _file_keys(hashes: list[str], labelled: int) -> list[str]:
    """Another stretch of a labelled file is from the same place."""
    unlabelled = set(hashes[labelled:])
    return [one if one in unlabelled else "" for one in hashes]


def _folder_keys(recordings: Sequence[Recording], groups: list[str]) -> list[str]:
    """So is whatever lies in a folder whose labelled recordings are all of one group."""
    folders = [recording.name.rpartition("/")[0] for recording in recordings]
    held: dict[str, set[str]] = {}
    for folder, group in zip(folders, groups):
        held.setdefault(folder, set()).add(group)
    return [folder if len(held.get(folder, ())) == 1 else "" for folder in folders]
