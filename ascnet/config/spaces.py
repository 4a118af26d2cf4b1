"""What `tune` searches unless it is told otherwise."""

from ascnet.config.plans import MemberPlan
from ascnet.config.registry import AUGMENTATIONS
from ascnet.tuning.spaces import Range, Space


def default_space(plans: dict[str, MemberPlan]) -> Space:
    """The optimiser's settings, and those that each member's parts list in the registry."""
    space: Space = {}
    for name, plan in plans.items():
        size = plan.member.training.batch_size
        own: Space = {
            "training.learning_rate": Range(min=1e-4, max=1e-2, log=True),
            "training.weight_decay": Range(min=1e-3, max=0.3, log=True),
            "training.batch_size": [max(2, size // 2), size, 2 * size],
        }
        own = ({} if plan.classifier.solved else own) | plan.classifier.space
        for augmentation, traits in AUGMENTATIONS.items():
            own |= traits.space if augmentation in plan.system.augmentations else {}
        prefix = f"members.{name}." if len(plans) > 1 else ""
        space |= {prefix + key: dimension for key, dimension in own.items()}
    return space
