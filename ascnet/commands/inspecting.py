"""features, check, cache and systems."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ascnet.commands.options import Assignments, Data, Inputs, Plugins, exit_if_skipped


def features(
    inputs: Inputs,
    feature: Annotated[str, typer.Option(metavar="NAME", help="See `ascnet systems`.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets STEM.npy for each recording.")],
    channels: Annotated[
        Literal["mono", "leftright", "avediff"], typer.Option(help="How to mix.")
    ] = "mono",
    sample_rate: Annotated[
        int | None, typer.Option(min=1000, max=768_000, help="By default each file's own.")
    ] = None,
    plot: Annotated[bool, typer.Option("--plot", help="Also draw STEM.png.")] = False,
    assignments: Assignments = None,
    plugin: Plugins = None,
) -> None:
    """Write feature maps of shape (frames, bands, channels)."""
    from ascnet.config.layering import parse_assignments, validated
    from ascnet.pipelines.features.catalogue import FeatureSettings
    from ascnet.tasks.feature_maps import Extractor, write_features

    given = {
        k.removeprefix("features."): v for k, v in parse_assignments(assignments or ()).items()
    }
    settings = validated(FeatureSettings, given, "features.")
    extractor = Extractor(feature.lower(), channels, settings, sample_rate)
    exit_if_skipped(write_features(inputs, extractor, out, plot))


def check(data: Data, assignments: Assignments = None) -> None:
    """List what is wrong with a corpus, before hours are spent on it."""
    from ascnet.commands.summaries import print_findings
    from ascnet.config.layering import nested, parse_assignments
    from ascnet.config.resolving import Request
    from ascnet.tasks.checking import check_corpus

    findings = check_corpus(
        data, Request(layers=[nested(parse_assignments(assignments or ()))]).run_settings()
    )
    print_findings(findings)
    raise typer.Exit(bool(findings.unreadable))


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete the cached features.")] = False,
) -> None:
    """Show where the feature cache is and how large, or clear it."""
    from ascnet.pipelines.features.cache import entry_folders, features_folder
    from ascnet.pipelines.support.storage import remove, size_in_bytes

    size = sum(map(size_in_bytes, entry_folders()))
    for folder in entry_folders() if clear else ():
        remove(folder)
    print(f"{features_folder()}: {size / 1e6:,.1f} MB{' cleared' * clear}")


def systems(plugin: Plugins = None) -> None:
    """List the presets, and the parts that systems are made of."""
    from ascnet.config.parts import AUGMENTATIONS, CLASSIFIERS
    from ascnet.config.presets import PRESETS
    from ascnet.pipelines.features.catalogue import CHANNELS, FEATURES

    print("--system takes a preset, or FEATURE-CHANNELS-AUGMENTATION-CLASSIFIER.")
    for title, summaries in {
        "Presets": {name: preset.summary for name, preset in PRESETS.items()},
        "Features": {name: feature.summary for name, feature in FEATURES.items()},
        "Channels": CHANNELS,
        "Augmentations (join several with +)": AUGMENTATIONS,
        "Classifiers": {name: classifier.summary for name, classifier in CLASSIFIERS.items()},
    }.items():
        print(f"\n{title}")
        for name, summary in summaries.items():
            print(f"  {name:<20}{summary}".rstrip())
