"""Where each recording's label track goes, so that `train` finds the recording again."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ascnet.pipelines.corpora.corpus import Recording


def track_paths(
    recordings: Sequence[Recording], inputs: Sequence[str], folder: Path, suffix: str
) -> dict[Path, Path]:
    """By recording's path: STEM + `suffix` in the same subfolder of `folder` as of the inputs.

    Files that share a stem keep their own suffix too, as in `dawn.wav.txt`.
    """
    paths = {recording.path: Path(os.path.abspath(recording.path)) for recording in recordings}
    given = [os.path.abspath(one) for one in inputs if os.path.isdir(one)]
    root = os.path.commonpath([*given, *(path.parent for path in paths.values())])
    stems = Counter(str(path.with_suffix("")).casefold() for path in set(paths.values()))
    tracks = {}
    for listed, path in paths.items():
        name = path.name if stems[str(path.with_suffix("")).casefold()] > 1 else path.stem
        tracks[listed] = folder / path.parent.relative_to(root) / (name + suffix)
    return tracks
