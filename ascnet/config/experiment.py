"""What is settled about a run before TensorFlow starts, so that mistakes are refused at once."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ascnet.config.plans import MemberPlan, check_split, clip_format, plan_member
from ascnet.config.profile import Profile, profile_of
from ascnet.config.resolving import Request
from ascnet.config.settings import Settings
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.corpora.corpus import Corpus
from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.corpora.splits import Split, split_fold, tie, with_folds
from ascnet.pipelines.corpora.survey import survey
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import digest_of


@dataclass(frozen=True)
class Experiment:
    corpus: Corpus
    settings: Settings
    profile: Profile
    clip: ClipFormat
    plans: dict[str, MemberPlan]

    @classmethod
    def prepare(cls, data: str | Path, request: Request) -> "Experiment":
        asked = request.run_settings()
        corpus, headers = survey(open_labelled(data, asked.split.group_pattern))
        corpus = with_folds(corpus, asked.split.folds, asked.split.seed)
        folds = corpus.chosen_folds(asked.fold)
        # Even the rate and the clip length are chosen without the test recordings.
        untested = np.setdiff1d(
            np.arange(len(headers)), corpus.side(folds[0], "test")
        ).tolist() or [0]
        recordings, headers = (
            [corpus.recordings[i] for i in untested],
            [headers[i] for i in untested],
        )
        profile = profile_of(recordings, headers, 1000 / asked.clips.map_hop_ms)
        settings = request.resolve(profile)
        settings = settings.model_copy(update={"fold": "all" if asked.fold == "all" else folds[0]})
        clip = clip_format(settings, profile)
        plans = {
            name: plan_member(member, profile, clip) for name, member in settings.members.items()
        }
        if settings.tuned_on_fold is not None and folds != (settings.tuned_on_fold,):
            raise InputError(
                f"These settings were tuned on the training side of fold {settings.tuned_on_fold}, "
                "which holds the other folds' test recordings. Test on that fold; or, for other "
                "data, delete tuned_on_fold from the settings file."
            )
        experiment = cls(corpus, settings, profile, clip, plans)
        experiment.splits(corpus, tie(corpus.column("group"), corpus.column("digest")))
        return experiment

    def splits(self, corpus: Corpus, ties: np.ndarray) -> dict[int, Split]:
        how, splits = self.settings.split, {}
        for fold in corpus.chosen_folds(self.settings.fold):
            splits[fold] = split_fold(
                corpus,
                ties,
                fold,
                fraction=how.validation_fraction,
                inner_folds=how.inner_folds,
                seed=how.seed,
            )
            check_split(corpus, splits[fold], fold, self.plans)
        return splits

    @property
    def identity(self) -> dict[str, Any]:
        """Two runs with the same identity do the same work."""
        recordings = self.corpus.recordings
        domains = {"city", "device", *(plan.domain for plan in self.plans.values())}
        data = {
            "recordings": len(recordings),
            "audio": digest_of(self.corpus.column("digest")),
            "labels": digest_of(self.corpus.column("label")),
            "groups": digest_of([self.corpus.column(name) for name in ("group", *sorted(domains))]),
            "folds": digest_of([dict(recording.sides) for recording in recordings]),
        }
        return {"settings": self.settings.model_dump(mode="json"), "data": data}

    @property
    def default_folder(self) -> Path:
        """The same command finds its folder again, and another command never does."""
        name = re.sub(r"[^\w-]+", "_", Path(self.corpus.name).stem) or "run"
        return Path("runs") / f"{name}-{digest_of(self.identity)[:6]}"
