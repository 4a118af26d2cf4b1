"""One description of a run: frozen, validated, with units in the names."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ascnet.config.head import HeadSettings
from ascnet.pipelines.augmentation_settings import AugmentationSettings
from ascnet.pipelines.corpora.settings import CorpusSettings
from ascnet.pipelines.features.catalogue import FeatureSettings
from ascnet.pipelines.support import limits
from ascnet.pipelines.support.sections import Section

FusionMethod = Literal["average", "weighted", "focal", "best"]
MemberId = Annotated[str, Field(pattern=r"^\w[\w+-]{0,119}$")]  # it names a folder
Seed = Annotated[int, Field(ge=0, lt=2**30)]


def _regular_expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return pattern


class ClipSettings(Section):
    sample_rate_hz: int | None = Field(
        default=None, ge=limits.SAMPLE_RATES_HZ[0], le=limits.SAMPLE_RATES_HZ[-1]
    )
    """By default the preset's, or else the corpus's median."""
    length_s: float | None = Field(default=None, gt=0, le=limits.CLIP_SECONDS)
    """By default the recordings' median length, up to 10 s."""
    mono: bool = False
    """Make every member mono, to run a stereo preset on mono recordings."""
    map_hop_ms: float = Field(default=20, gt=0)
    """Time between the frames of precomputed maps."""


class SplitSettings(Section):
    seed: Seed = 0
    """The split's own seed, so that runs with other seeds can be compared and fused."""
    folds: int = Field(default=5, ge=2, le=100)
    """How many folds to make for data that has none."""
    validation_fraction: float = Field(default=0.15, gt=0, le=0.5)
    """The share of each class's training recordings held out for stopping and fusion."""
    inner_folds: int = Field(default=0, ge=0, le=20)
    """With 2 or more, take held-out scores out of fold, then train on every training clip."""
    group_pattern: Annotated[str, AfterValidator(_regular_expression)] = ""
    """A regular expression; what it (or its first bracket) matches in a file name is the group."""
    groups_from_names: bool | None = None
    """With `false`, do not look for groups in the names of files that were given none."""


class FusionSettings(Section):
    method: FusionMethod = "average"
    """`best` keeps only the member that is best on validation."""
    objective: Literal["log_loss", "accuracy"] = "log_loss"
    """What the weighted vote is searched for."""
    members: tuple[str, ...] = ()
    """The members to fuse. By default all."""
    also_score: tuple[FusionMethod, ...] = ()
    """Other methods to report beside the one that the model uses."""
    shrinkage: float = Field(default=0, ge=0)
    """Pulls focal towards equal weights and no offsets, as hard as this many held-out groups."""
    calibrate: bool = True
    """Fit a temperature on held-out scores."""


class NetworkSettings(Section):
    dropout: float = Field(default=0.3, ge=0, le=0.9)
    """In the DCNN family and in our own classifiers."""
    dense_units: int = Field(default=1024, ge=1, le=2**14)
    """Of the dense layers of the DCNN family, cnn9 and texture."""
    recurrent_units: int = Field(default=128, ge=1, le=2**12)
    """Of the hybrids' recurrent layers."""
    filters: int = Field(default=32, ge=1, le=512)
    """Of the first block of compact, or of student, which takes fewer if it must to fit 128 kB."""
    slim: bool | None = None
    """Narrow compact's second block and pool earlier, for little over half the multiply-adds."""
    domain: str = "city"
    """The manifest column that the adversary predicts."""
    adversary_weight: float = Field(default=0.1, ge=0)
    """The factor on the reversed gradient, reached after a ramp from 0."""
    pretrained_from: str = "timm/resnet18.a1_in1k"
    """A Hugging Face name, or a folder with model.safetensors, of a ResNet-18 or ResNet-34."""
    stages: int = Field(default=3, ge=1, le=4)
    """How many of the ResNet's stages to keep."""


class TrainingSettings(Section):
    epochs: int = Field(default=200, ge=1)
    """The most epochs to train for."""
    inner_epoch_share: float | None = Field(default=None, gt=0, le=1)
    """With `cosine`, inner folds' networks train for this share of the epochs, except in `tune`."""
    batch_size: int = Field(default=16, ge=2)
    """Over all devices."""
    learning_rate: float = Field(default=1e-3, gt=0)
    """Adam's first, or highest, rate."""
    weight_decay: float = Field(default=0, ge=0)
    """Decoupled, as in AdamW."""
    schedule: Literal["plateau", "constant", "cosine"] = "plateau"
    """`plateau` halves the rate after 2 epochs without gain. `cosine` keeps the last epoch."""
    patience: int = Field(default=5, ge=0)
    """Stop after this many epochs without gain on validation; 0 for never. Not with `cosine`."""
    crop_s: float = Field(default=0, ge=0)
    """Train on random crops this long, and score a clip by its crops' mean; 0 for whole clips."""
    crops_per_clip: int = Field(default=0, ge=0)
    """In an epoch; 0 for as many as fit in a clip."""
    shuffle_frames: bool = False
    """Make batches of single frames from many clips. For dcnn and city_adversary."""
    balance_classes: bool = True
    """Draw every class equally often."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is bfloat16 where the hardware has instructions for it."""


class GanSettings(Section):
    rounds: int = Field(default=2, ge=1, le=50)
    """Of the accept-or-reject scheme. Each pair of rounds swaps one pair of halves."""
    epochs: int = Field(default=50, ge=1)
    """Of the GAN in each round."""
    judge_epochs: int = Field(default=10, ge=1)
    """Of the classifiers A and B, whose scores decide a round."""
    samples_per_clip: float = Field(default=0.5, gt=0, le=20)
    """How many samples a round offers for each clip of its half."""
    noise_size: int = Field(default=100, ge=1, le=4096)
    """Of the generator's input."""
    learning_rate: float = Field(default=5e-4, gt=0)
    """The discriminator's. The generator and encoder take a twenty-fifth of it."""
    input_noise: float = Field(default=0.4, ge=0, le=1)
    """Added to what the discriminator sees, so that it cannot learn real maps by heart."""
    sampling_spread: float = Field(default=1.15, gt=0, le=3)
    """Of the noise when sampling. Above 1, since the scene loss narrows each class."""
    scene_weight: float = Field(default=1, ge=0)
    """Gamma 1."""
    kl_weight: float = Field(default=1, ge=0)
    """Gamma 2."""
    reconstruction_weight: float = Field(default=1, ge=0)
    """Gamma 3."""


class Member(Section):
    system: str
    features: FeatureSettings = FeatureSettings()
    augmentation: AugmentationSettings = AugmentationSettings()
    gan: GanSettings = GanSettings()
    head: HeadSettings = HeadSettings()
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()


class Settings(Section):
    fold: int | Literal["all"] | None = None
    """The fold to test on. By default the first; `pretrained` tests all that it makes itself."""
    tuned_on_fold: int | None = None
    """Written by `tune`, so that no other fold is scored with settings chosen on its clips."""
    tuned_on_recordings: str | None = None
    """Written by `tune`: digests of some of its recordings, which no split may then test on."""
    seed: Seed = 0
    """Of the first network of each member."""
    seeds: int = Field(default=1, ge=1, le=100)
    """How many networks each member trains and averages."""
    refit: bool = False
    """After scoring, train the model that ships on all labelled clips."""
    corpus: CorpusSettings = CorpusSettings()
    clips: ClipSettings = ClipSettings()
    split: SplitSettings = SplitSettings()
    fusion: FusionSettings = FusionSettings()
    members: dict[MemberId, Member] = Field(default_factory=dict)


MEMBER_SECTIONS = tuple(name for name in Member.model_fields if name != "system")
