"""Renaming, merging and leaving out classes."""

from dataclasses import replace

from ascnet.pipelines.corpora.corpus import Corpus, spelling_key
from ascnet.pipelines.corpora.settings import CorpusSettings
from ascnet.pipelines.support.errors import InputError, first_few, suggestion


def with_chosen_classes(corpus: Corpus, settings: CorpusSettings, strict: bool) -> Corpus:
    """The corpus after `rename` and `leave_out`. Unless `strict`, they may name other classes."""
    if not (settings.rename or settings.leave_out):
        return corpus
    classes = {spelling_key(label): label for label in sorted(set(corpus.column("label")))}
    renames = {spelling_key(old): new.strip() for old, new in (settings.rename or {}).items()}
    unwanted = {spelling_key(name) for name in settings.leave_out or ()}
    spellings = {key: label for key, label in classes.items() if key not in renames}
    for new in renames.values():
        spellings.setdefault(spelling_key(new), new)
    if strict:
        _require_known("rename", set(renames), classes)
        _require_known("leave_out", unwanted, classes | spellings)

    names = {}
    for key, label in classes.items():
        new_key = spelling_key(renames.get(key, key))
        if not unwanted & {key, new_key}:
            names[label] = spellings[new_key]
    kept = tuple(
        replace(r, label=names[r.label], renamed_from=r.label)
        for r in corpus.recordings
        if r.label in names
    )
    if not kept:
        raise InputError(f"corpus.leave_out leaves no class of {corpus.name}.")
    if left_out := [label for label in classes.values() if label not in names]:
        count = len(corpus.recordings) - len(kept)
        corpus = corpus.noting(f"Left out {first_few(left_out)}: {count:,} recordings.")
    return replace(corpus, recordings=kept)


def _require_known(setting: str, keys: set[str], classes: dict[str, str]) -> None:
    for key in sorted(keys - classes.keys()):
        hint = suggestion(key, classes)
        raise InputError(f"corpus.{setting} names {key!r}, which is no class here. {hint}")
