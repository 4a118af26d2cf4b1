"""Errors that a user can put right. The command line shows them without a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """The data, settings or files given cannot be used; the message says why."""


class UnreadableError(InputError):
    """One recording cannot be used. A batch names it and goes on."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest choice, or all of them."""
    known = list(choices)
    nearest = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(known)}."


def first_few(items: Sequence[str], separator: str = ", ", limit: int = 8) -> str:
    rest = [f"and {len(items) - limit} more"] if len(items) > limit else []
    return separator.join([*items[:limit], *rest])
