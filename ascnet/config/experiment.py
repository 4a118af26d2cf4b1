"""What is settled about a run before TensorFlow starts, so that mistakes are refused at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ascnet.config.giveaways import Giveaway, find_giveaways
from ascnet.config.plans import MemberPlan, check_split, clip_format, plan_member
from ascnet.config.presets import PRESETS
from ascnet.config.pretrained import why_not_pretrained
from ascnet.config.profile import Profile, profile_of
from ascnet.config.request import Request
from ascnet.config.settings import Settings
from ascnet.config.tuned import check_tuned
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.corpora.groups import with_groups
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.corpora.splits import Split, split_fold, with_folds
from ascnet.pipelines.corpora.survey import Survey, survey_corpus
from ascnet.pipelines.features.catalogue import check_bands
from ascnet.pipelines.support.errors import InputError

Sources = str | Path | Sequence[str | Path]


def read_corpus(data: Sources, asked: Settings, strict: bool = True) -> Survey:
    """Open what `--data` names, and read each recording once. See `open_labelled` for `strict`."""
    corpus = open_labelled(data, asked.split.group_pattern, asked.corpus, strict)
    return survey_corpus(corpus, 1000 / asked.clips.map_hop_ms)


def with_groups_and_folds(survey: Survey, asked: Settings) -> Survey:
    corpus = with_groups(survey, asked.split.groups_from_names is not False)
    return replace(survey, corpus=with_folds(corpus, asked.split.folds, asked.split.seed))


@dataclass(frozen=True)
class Experiment:
    """A corpus with the settings, the members and the splits that a request comes to."""

    survey: Survey  # with groups and folds
    request: Request
    settings: Settings
    profile: Profile
    clip: ClipFormat
    plans: dict[str, MemberPlan]
    splits: dict[int, Split]  # of each fold that is tested

    @classmethod
    def plan(cls, survey: Survey, request: Request) -> Experiment:
        """Raises `InputError` if the request makes no sense for this corpus."""
        request, notes = _with_auto_chosen(survey, request)
        settings = resolve(survey, request)
        if giveaways := _giveaways(survey, settings):
            remedies = {"clips": {one.key: one.value for one in giveaways}}
            request = replace(request, defaults=request.defaults | remedies)
            if not notes:
                request, notes = _with_auto_chosen(survey, request)
            settings = resolve(survey, request)
            if left := _giveaways(survey, settings):
                raise InputError(
                    f"The score would be false: {left[0].reason}, so a model could tell the class "
                    f"by that alone. Set {left[0].remedy}, or record all classes alike."
                )
            notes += [f"Set {one.remedy}, since {one.reason}." for one in giveaways]
        survey = replace(survey, corpus=survey.corpus.noting(*notes))
        experiment = cls.of(survey, request, settings)
        for plan in experiment.plans.values():
            check_bands(plan.spec, plan.member.features)
        check_tuned(settings, request, survey, experiment.splits)
        return experiment

    @classmethod
    def of(cls, survey: Survey, request: Request, settings: Settings) -> Experiment:
        """With settings that are already resolved."""
        corpus, how = survey.corpus, settings.split
        profile = _profile(survey, settings)
        clip = clip_format(settings, profile)
        plans = {name: plan_member(one, profile, clip) for name, one in settings.members.items()}
        splits = {}
        for fold in corpus.chosen_folds(settings.fold):
            splits[fold] = split_fold(
                corpus, fold, how.validation_fraction, how.inner_folds, how.seed
            )
            check_split(corpus, splits[fold], fold, plans, settings.refit)
        return cls(survey, request, settings, profile, clip, plans, splits)

    def without(self, failures: Mapping[int, str]) -> Experiment:
        """Leave out, and name, the recordings at these indices."""
        splits = {fold: split.without(sorted(failures)) for fold, split in self.splits.items()}
        return replace(self, survey=self.survey.without(failures), splits=splits)

    def without_tests(self) -> Experiment:
        """For tuning: the first fold alone, with nothing tested or refitted."""
        fold, split = next(iter(self.splits.items()))
        splits = {fold: replace(split, test=split.test[:0])}
        return replace(
            self, settings=self.settings.model_copy(update={"refit": False}), splits=splits
        )


def resolve(survey: Survey, request: Request) -> Settings:
    """The request's settings for this corpus, with the fold named."""
    asked = request.run_settings()
    settings = request.resolve(_profile(survey, asked))
    fold: Any = (
        settings.fold if settings.fold == "all" else survey.corpus.chosen_folds(asked.fold)[0]
    )
    return settings.model_copy(update={"fold": fold})


def _with_auto_chosen(survey: Survey, request: Request) -> tuple[Request, list[str]]:
    """The request with `auto` standing for a preset, and a note if that is not `pretrained`."""
    if "auto" not in request.names:
        return request, []
    profile = _profile(survey, request.run_settings())
    reason = why_not_pretrained(profile, [request.defaults, *request.layers])
    chosen = replace(request, presets={"auto": PRESETS["scratch" if reason else "pretrained"]})
    return chosen, [f"The default system is scratch here, since {reason}."] if reason else []


def _untested(survey: Survey, settings: Settings) -> list[int]:
    """Even the rate and the clip length are chosen without the test recordings."""
    corpus, everything = survey.corpus, np.arange(len(survey.contents))
    tested = corpus.side(corpus.chosen_folds(settings.fold)[0], "test")
    return np.setdiff1d(everything, tested).tolist() or everything.tolist()


def _profile(survey: Survey, settings: Settings) -> Profile:
    profile = profile_of([survey.contents[index] for index in _untested(survey, settings)])
    return replace(profile, has_folds=bool(survey.listed.folds), synthetic=survey.corpus.synthetic)


def _giveaways(survey: Survey, settings: Settings) -> list[Giveaway]:
    untested, labels = _untested(survey, settings), survey.corpus.column("label")
    contents = [survey.contents[index] for index in untested]
    clip = clip_format(settings, profile_of(contents))
    return list(find_giveaways(contents, [labels[index] for index in untested], clip))
