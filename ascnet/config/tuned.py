"""Keeping the recordings that settings were tuned on out of those settings' test."""

from ascnet.config.request import Request
from ascnet.config.settings import Settings
from ascnet.pipelines.corpora.splits import Split
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.errors import InputError

SAMPLE_SIZE, DIGITS = 200, 10
WAY_OUT = "For other data, delete the tuned_on lines from the settings file."


def tuning_sample(survey: Survey, split: Split) -> str:
    """Short digests of some of the recordings that a search learns from."""
    contents = (survey.contents[index] for index in split.development)
    return " ".join(sorted({c.digest[:DIGITS] for c in contents if not c.is_flat})[:SAMPLE_SIZE])


def check_tuned(
    settings: Settings, request: Request, survey: Survey, splits: dict[int, Split]
) -> None:
    """Raise `InputError` if tuned settings would be tested on recordings that chose them."""
    if (fold := settings.tuned_on_fold) is None:
        return
    if list(splits) != [fold]:
        raise InputError(
            f"These settings were tuned on the training side of fold {fold}, which holds the "
            f"other folds' test recordings. Test on that fold. {WAY_OUT}"
        )
    tuned = next(layer for layer in request.layers if "tuned_on_fold" in layer).get("split", {})
    keys = ("seed", "folds", "group_pattern")
    changed = any(tuned[key] != getattr(settings.split, key) for key in keys if key in tuned)
    if settings.tuned_on_recordings is not None:
        tested = {survey.contents[index].digest[:DIGITS] for index in splits[fold].test}
        changed |= not tested.isdisjoint(settings.tuned_on_recordings.split())
    elif not survey.listed.folds:  # from release 0.1, which made folds of the given groups alone
        given = {recording.group or recording.name for recording in survey.listed.recordings}
        changed |= len(set(survey.corpus.column("group"))) < len(given)
    if changed:
        raise InputError(
            f"These settings were tuned on another split of this data, so fold {fold} now tests "
            f"recordings that helped to choose them. Use the job's split, or tune again. {WAY_OUT}"
        )
