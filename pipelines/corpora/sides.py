"""The words that people use for the sides of a split, in cells and in the names of folders."""

import re
from collections.abc import Iterable

from ascnet.pipelines.corpora.corpus import SIDE_NAMES, Side

# Words that say what a folder holds without naming a class.
FILLERS = frozenset(
    "audio audios clips data dataset files raw recordings samples set sound sounds split wav "  # noqa: SIM905
    "wavs".split()
)
FOLD = re.compile(r"(?:fold|split|cv)[ _-]?(\d{1,9})", re.IGNORECASE)


def sides_of(kinds: Iterable[str]) -> dict[str, Side]:
    """The side that each kind of part takes, which depends on the others.

    `dev` trains beside `eval`, validates between `train` and `test`, and tests beside `train`.
    """
    present = [kind for kind in dict.fromkeys(SIDE_NAMES.values()) if kind in set(kinds)]
    sides: dict[str, Side] = dict.fromkeys(present, "validation")
    if present[0] in ("train", "dev"):
        sides[present[0]] = "train"
    if len(present) > 1 or present[0] in ("eval", "test"):
        sides[present[-1]] = "test"
    return sides


def side_in(name: str) -> tuple[str, str]:
    """The kind of part that a name speaks of, or "", and the words that say anything else.

    "Bus Sound Training" gives ("train", "Bus"), and "train_horn_test" gives ("test", "train horn").
    """
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    found = [at for at, word in enumerate(words) if word.casefold() in SIDE_NAMES]
    # `train` is also a scene, so any other word for a side outranks it.
    at = max(found, key=lambda at: (words[at].casefold() != "train", at), default=None)
    kind = "" if at is None else SIDE_NAMES[words.pop(at).casefold()]
    return kind, " ".join(word for word in words if word.casefold() not in FILLERS)
