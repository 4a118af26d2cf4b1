"""What the settings come to for one corpus, and the combinations that make no sense."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ascnet.config.profile import Profile
from ascnet.config.registry import CLASSIFIERS, Classifier, System
from ascnet.config.settings import Member, Settings
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.corpora.columns import column_name
from ascnet.pipelines.corpora.corpus import Corpus
from ascnet.pipelines.corpora.splits import Split
from ascnet.pipelines.features.catalogue import FEATURES, MapSpec, map_spec
from ascnet.pipelines.support.errors import InputError


@dataclass(frozen=True)
class MemberPlan:
    """A member's settings, and the feature map that they come to for one corpus."""

    member: Member
    spec: MapSpec

    @property
    def system(self) -> System:
        return System.parse(self.member.system)

    @property
    def classifier(self) -> Classifier:
        return CLASSIFIERS[self.system.classifier]

    @property
    def deltas(self) -> bool:
        return FEATURES[self.system.feature].deltas

    @property
    def is_hardened(self) -> bool:
        return bool(self.system.augmentations_with("hardens"))

    @property
    def domain(self) -> str:
        return column_name(self.member.network.domain)

    def crop_frames(self, frames: int, clip_s: float) -> int:
        """How many of a clip's `frames` the network sees at once."""
        training = self.member.training
        if training.shuffle_frames:
            return 1
        if not training.crop_s or not FEATURES[self.system.feature].has_time_axis:
            return frames
        return min(frames, max(1, round(frames * training.crop_s / clip_s)))


def clip_format(settings: Settings, profile: Profile) -> ClipFormat:
    rate_hz = profile.rate_hz if profile.bands else settings.clips.sample_rate_hz or profile.rate_hz
    length = max(1, round((settings.clips.length_s or profile.clip_s) * rate_hz))
    if profile.bands:
        return ClipFormat(rate_hz, length, profile.channels, profile.bands)
    stereo = any(System.parse(m.system).channels != "mono" for m in settings.members.values())
    return ClipFormat(rate_hz, length, 2 if stereo else 1)


def plan_member(member: Member, profile: Profile, clip: ClipFormat) -> MemberPlan:
    system = System.parse(member.system)
    if reason := _objection(member, system, profile):
        raise InputError(f"{system}: {reason}.")
    return MemberPlan(member, map_spec(system.feature, system.channels, member.features, clip))


def _objection(member: Member, system: System, profile: Profile) -> str | None:
    feature, classifier = FEATURES[system.feature], CLASSIFIERS[system.classifier]
    having = system.augmentations_with
    if profile.bands and system.feature != "precomputed":
        return f"the data is .npy maps, not audio; use precomputed-mono-none-{system.classifier}"
    if not profile.bands and system.feature == "precomputed":
        return "the data is audio, not .npy maps; choose a feature such as logmel"
    if profile.bands and system.channels == "avediff":
        return "avediff is taken on the waveform; use mono, which takes maps as they are"
    if system.channels != "mono" and profile.channels == 1:
        return "the recordings are mono; name a mono system, or add --set clips.mono=true"
    if classifier.solved:
        if not feature.pretrained_on or len(system.augmentations) > len(having("hardens")):
            return "a solved head takes the audioset feature, and no augmentation but degrade"
        return None
    if not feature.has_time_axis and (classifier.frame_wise or having("needs_time_axis")):
        return f"{system.feature} has no time axis, which this classifier or augmentation needs"
    if (unfit := having("needs_mel_bands")) and not feature.has_mel_bands:
        return f"{unfit[0]} needs mel bands"
    if member.training.shuffle_frames and not classifier.frames_independent:
        return "training.shuffle_frames is only for classifiers that see one frame at a time"
    if member.training.shuffle_frames and (unfit := having("needs_whole_clips")):
        return f"{unfit[0]} needs whole clips; set training.shuffle_frames=false"
    return None


def check_split(
    corpus: Corpus, split: Split, fold: int, plans: dict[str, MemberPlan], refit: bool
) -> None:
    """Raise `InputError` unless the split can train the members, and test them or refit."""
    labels = np.array(corpus.column("label"))
    if not len(split.test) and not (refit and len(corpus.folds) == 1):
        raise InputError(
            "\n".join([*corpus.notes, ""])
            + f"Nothing can be held out for testing in fold {fold} of {corpus.name}. A class needs "
            "recordings from two groups, or on the test side of its split. Add recordings from "
            "other places, check the groups, or add --refit to train without a score."
        )
    train = split.parts[0].train
    if len(split.withheld) > len(split.development):
        raise InputError(
            "\n".join([*corpus.notes, ""])
            + f"Most of fold {fold}'s training recordings share a group or their sound with its "
            "held-out ones, so this split cannot give an honest score. `ascnet check` lists them. "
            "Remove the split, and ascnet makes one."
        )
    if len(known := sorted(set(labels[train].tolist()))) < 2:
        cause = " once those of the test groups are set aside" if len(split.withheld) else ""
        raise InputError(f"Training needs two classes or more; fold {fold} has {known}{cause}.")
    for plan in plans.values():
        if plan.classifier.adversary:
            _check_domain(plan, labels[train], np.array(corpus.column(plan.domain))[train])


def _check_domain(plan: MemberPlan, labels: np.ndarray, domains: np.ndarray) -> None:
    labels_of = defaultdict(set)
    for label, domain in zip(labels, domains):
        if domain:
            labels_of[domain].add(label)
    if plan.domain == "label" or (labels_of and all(len(s) == 1 for s in labels_of.values())):
        raise InputError(
            f"{plan.system}: the {plan.domain} determines the label, so hiding it would hide the "
            "label too. Name another column with --set network.domain=COLUMN."
        )
    if len(labels_of) < 2:
        raise InputError(
            f"{plan.system}: the adversary needs two or more values of {plan.domain!r} in "
            f"training, and there are {len(labels_of)}. Name a manifest column that has them "
            "with --set network.domain=COLUMN."
        )
