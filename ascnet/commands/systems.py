"""`ascnet systems`."""

from collections.abc import Mapping

from ascnet.commands import options
from ascnet.config.presets import PRESETS
from ascnet.config.registry import AUGMENTATIONS, CLASSIFIERS
from ascnet.pipelines.features.catalogue import CHANNELS, FEATURES


def command(plugin: options.Plugins = None) -> None:
    print("--system takes a preset, or FEATURE-CHANNELS-AUGMENTATION-CLASSIFIER.")
    listing: dict[str, Mapping] = {
        "Presets": PRESETS,
        "Features": FEATURES,
        "Channels": CHANNELS,
        "Augmentations (join several with +)": AUGMENTATIONS,
        "Classifiers": CLASSIFIERS,
    }
    for title, parts in listing.items():
        print(f"\n{title}")
        for name in parts:
            print(f"  {name:<20}{getattr(parts[name], 'summary', parts[name])}".rstrip())
