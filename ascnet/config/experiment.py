"""What is settled about a run before TensorFlow starts, so that mistakes are refused at once."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ascnet.config.plans import MemberPlan, check_split, clip_format, plan_member
from ascnet.config.profile import Profile, profile_of
from ascnet.config.request import Request
from ascnet.config.settings import Settings
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.corpora.splits import Split, merge_groups, split_fold, with_folds
from ascnet.pipelines.corpora.survey import Survey, survey_corpus
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import digest_of


def read_corpus(data: str | Path, asked: Settings) -> Survey:
    """Open a corpus, read its recordings, and give each its group and its fold."""
    corpus = open_labelled(data, asked.split.group_pattern)
    survey = survey_corpus(corpus, 1000 / asked.clips.map_hop_ms)
    corpus = merge_groups(survey.corpus, [content.digest for content in survey.contents])
    return replace(survey, corpus=with_folds(corpus, asked.split.folds, asked.split.seed))


@dataclass(frozen=True)
class Experiment:
    """A corpus with the settings, the clip format and the members that a request comes to."""

    survey: Survey
    settings: Settings
    profile: Profile
    clip: ClipFormat
    plans: dict[str, MemberPlan]
    splits: dict[int, Split]  # of each fold that is tested

    @classmethod
    def plan(cls, survey: Survey, request: Request) -> "Experiment":
        """Raises `InputError` if the request makes no sense for this corpus."""
        asked, corpus = request.run_settings(), survey.corpus
        folds = corpus.chosen_folds(asked.fold)
        # Even the rate and the clip length are chosen without the test recordings.
        untested = np.setdiff1d(np.arange(len(survey.contents)), corpus.side(folds[0], "test"))
        profile = profile_of([survey.contents[index] for index in untested] or survey.contents)
        settings = request.resolve(profile)
        settings = settings.model_copy(update={"fold": "all" if asked.fold == "all" else folds[0]})
        clip = clip_format(settings, profile)
        plans = {name: plan_member(one, profile, clip) for name, one in settings.members.items()}
        if settings.tuned_on_fold is not None and folds != (settings.tuned_on_fold,):
            raise InputError(
                f"These settings were tuned on the training side of fold {settings.tuned_on_fold}, "
                "which holds the other folds' test recordings. Test on that fold; or, for other "
                "data, delete tuned_on_fold from the settings file."
            )
        options = {"inner_folds": settings.split.inner_folds, "seed": settings.split.seed}
        fraction = settings.split.validation_fraction
        splits = {fold: split_fold(corpus, fold, fraction=fraction, **options) for fold in folds}
        for fold, split in splits.items():
            check_split(corpus, split, fold, plans)
        return cls(survey, settings, profile, clip, plans, splits)

    def without(self, failures: Mapping[int, str]) -> "Experiment":
        """Leave out, and name, the recordings at these indices."""
        splits = {fold: split.without(sorted(failures)) for fold, split in self.splits.items()}
        return replace(self, survey=self.survey.without(failures), splits=splits)

    def without_tests(self) -> "Experiment":
        """For tuning: nothing is tested or refitted."""
        splits = {fold: replace(split, test=split.test[:0]) for fold, split in self.splits.items()}
        return replace(
            self, settings=self.settings.model_copy(update={"refit": False}), splits=splits
        )

    @property
    def identity(self) -> dict[str, Any]:
        """Two runs with the same identity do the same work."""
        data = self.survey.identity({"city", "device", *(p.domain for p in self.plans.values())})
        data["folds"] = digest_of([dict(r.sides) for r in self.survey.corpus.recordings])
        return {"settings": self.settings.model_dump(mode="json"), "data": data}

    @property
    def default_folder(self) -> Path:
        """The same command finds its folder again, and another command never does."""
        name = re.sub(r"[^\w-]+", "_", Path(self.survey.corpus.name).stem) or "run"
        return Path("runs") / f"{name}-{digest_of(self.identity)[:6]}"
