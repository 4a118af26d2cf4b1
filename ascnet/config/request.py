"""From a request to a run's settings: defaults, then the preset, then the file, then the flags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ascnet.config.layering import Layer, merged, validated
from ascnet.config.presets import PRESETS, Preset
from ascnet.config.profile import Profile
from ascnet.config.registry import CLASSIFIERS, System
from ascnet.config.settings import MEMBER_SECTIONS, Member, Settings
from ascnet.pipelines.features.catalogue import FEATURES
from ascnet.pipelines.support.errors import InputError, suggestion

LONG_FRAME_S = 0.5


@dataclass(frozen=True)
class Request:
    """What the user asked for. All that can be checked without the data is checked at once."""

    systems: Sequence[str] = ()
    layers: Sequence[Layer] = ()
    epoch_cap: int | None = None
    defaults: Layer = field(default_factory=dict)  # over the presets, but under the user's layers
    presets: Mapping[str, Preset] = field(default_factory=dict)  # in place of those in `PRESETS`

    def __post_init__(self) -> None:
        for name in self.systems:
            if name.lower() not in PRESETS:
                if name.count("-") < 2:
                    raise InputError(
                        f"Unknown preset {name!r}. {suggestion(name.lower(), PRESETS)}"
                    )
                System.parse(name)
        if self.epoch_cap is not None and self.epoch_cap < 1:
            raise InputError("epochs must be at least 1.")
        for layer in self.layers:
            validated(Member, {"system": "", **_shared(layer)})
            if not isinstance(members := layer.get("members", {}), dict):
                raise InputError("Give each member a table of its own, such as [members.first].")
            for name, own in members.items():
                own = {"system": "", **own} if isinstance(own, dict) else own
                if system := validated(Member, own, f"members.{name}.").system:
                    System.parse(system)
        if self.run_settings().split.inner_folds == 1:
            raise InputError("split.inner_folds must be 2 or more, or 0 for one validation set.")

    @property
    def names(self) -> list[str]:
        """The presets and systems asked for. A file that lists its members needs none."""
        own = self._own_members().values()
        lists_members = bool(own) and all("system" in member for member in own)
        return [name.lower() for name in self.systems] or ([] if lists_members else ["auto"])

    def run_settings(self) -> Settings:
        """The user's settings outside the members, which are needed to open the corpus."""
        return validated(Settings, merged(self.defaults, *map(_run_level, self.layers)))

    def resolve(self, profile: Profile) -> Settings:
        """Every setting of the run and of each member, for a corpus with this profile."""
        clip_s = self.run_settings().clips.length_s or profile.clip_s
        bases = self._bases(profile, clip_s)
        from_data = {
            "length_s": clip_s,
            "sample_rate_hz": None if profile.bands else profile.rate_hz,
        }
        layers = [{"clips": from_data}, *reversed(bases), self.defaults, *self.layers]
        settings = validated(Settings, merged(*map(_run_level, layers)))
        stacks: dict[str, list[Layer]] = {}
        for base in bases:
            for name, own in base["members"].items():
                stacks[unused_name(name, stacks)] = [_shared(base), own]
        for name, own in self._own_members().items():
            if name not in stacks and "system" not in own:
                raise InputError(f"There is no member {name!r}. {suggestion(name, stacks)}")
            stacks.setdefault(name, [])
        for name, stack in stacks.items():
            for layer in self.layers:
                stack += [_shared(layer), layer.get("members", {}).get(name, {})]
        members = {name: self._member(merged(*stack), settings) for name, stack in stacks.items()}
        for name in settings.fusion.members:
            if name not in members:
                raise InputError(f"fusion.members: no member {name!r}. {suggestion(name, members)}")
        return validated(Settings, settings.model_dump() | {"members": members})

    def _own_members(self) -> Layer:
        return merged(*(layer.get("members", {}) for layer in self.layers))

    def _bases(self, profile: Profile, clip_s: float) -> list[Layer]:
        """A layer for each preset or system named."""
        bases = []
        for name in self.names:
            if preset := (PRESETS | dict(self.presets)).get(name):
                bases.append(preset.settings(profile, clip_s))
            else:
                system = str(System.parse(name))
                bases.append({"members": {system: {"system": system}}})
        rates = {base["clips"]["sample_rate_hz"] for base in bases if "clips" in base}
        if len(rates) > 1 and not self.run_settings().clips.sample_rate_hz:
            raise InputError(
                f"A model has one sample rate, and these presets use {sorted(rates)} Hz. "
                "Choose one with --set clips.sample_rate_hz=..."
            )
        return bases

    def _member(self, given: Layer, settings: Settings) -> Member:
        system = System.parse(given["system"])
        if settings.clips.mono:
            system = replace(system, channels="mono")
        member = merged(_defaults(system, given), given, {"system": str(system)})
        resolved = validated(Member, member)
        if cap := self.epoch_cap:
            caps = {
                "training": {"epochs": min(resolved.training.epochs, cap)},
                "gan": {
                    key: min(getattr(resolved.gan, key), cap) for key in ("epochs", "judge_epochs")
                },
            }
            return validated(Member, merged(member, caps))
        return resolved


def unused_name(name: str, taken: dict) -> str:
    """One system may be a member twice."""
    candidates = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _defaults(system: System, given: Layer) -> Layer:
    classifier = CLASSIFIERS[system.classifier]
    defaults = classifier.defaults
    if classifier.frame_wise and FEATURES[system.feature].short_frames:
        defaults = merged(defaults, {"features": {"average_s": LONG_FRAME_S}})
    training = given.get("training", {})
    could_shuffle = not (system.augmentations_with("needs_whole_clips") or training.get("crop_s"))
    if classifier.frames_independent and training.get("shuffle_frames", could_shuffle):
        defaults = merged(defaults, {"training": {"shuffle_frames": True, "batch_size": 256}})
    return defaults


def _shared(layer: Layer) -> Layer:
    """The sections that a layer sets for every member."""
    return {key: value for key, value in layer.items() if key in MEMBER_SECTIONS}


def _run_level(layer: Layer) -> Layer:
    return {
        key: value
        for key, value in layer.items()
        if key not in (*MEMBER_SECTIONS, "members", "tune")
    }
