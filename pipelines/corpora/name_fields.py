"""Reading a file's path as fields that may name its group: places, words, days and numbers."""

import re
from collections.abc import Sequence
from functools import lru_cache
from os.path import splitext
from time import gmtime, strftime
from typing import Literal, NamedTuple, get_args

from ascnet.pipelines.corpora.corpus import SIDE_NAMES, spelling_key

Kind = Literal["place", "word", "day", "number"]

# Words that say nothing of where a sound is from. With a number, they count files.
PIECE = "part|pt|seg|segment|chunk|slice|cut|tr|ch|channel"
FILLER = (
    "audio|sounds?|samples?|clips?|files?|data|wavs?|new|untitled|voice|memo|rec|record|recordings?"
    "|session|zoom|img|vid|take|track|mic|left|right|front|rear|lr|mono|stereo|raw|orig|original"
    f"|edit|edited|final|aug|the|of|am|pm|{PIECE}"
)
PLACE = "site|location|plot|speaker|spk|subject|participant|patient|recordist|user"
IS_FILLER = re.compile("|".join([FILLER, *SIDE_NAMES])).fullmatch
IS_PLACE_WORD = re.compile(PLACE).fullmatch
IS_PLACE = re.compile(rf"(?:{PLACE})_?(?:[a-r]|[a-z]?\d\w*)").fullmatch
IS_NUMBER = re.compile(rf"(?:(?:{FILLER})_?)?\d+|(?=.*\d)[\da-f]{{8,}}").fullmatch
IS_IDENTIFIER = re.compile(r"(?!000)[\da-f]{8,}").fullmatch  # too long for a counter
IS_PIECE = re.compile(rf"(?:{PIECE})_?\d+").fullmatch
IS_SPLIT = re.compile(r"(?:fold|split|batch)[ _-]?\d+").fullmatch
SEPARATORS = re.compile(r"[\s_.,:;()\[\]+#@$~=-]+")
# Where fields meet with no separator: `site3take1`, and `0012S34` unless it is a hash.
JOINT = re.compile(rf"\d(?=(?:{FILLER})\d)|(?<![^\W_])(?![\da-f]{{6}})\d\d+(?=[a-z])")
FINAL_COUNTER = re.compile(r"(\D+)\d+")
COPY_MARK = re.compile(r"^copy of |(?:[ _-]+\(?copy\b(?: ?\(?\d+)?\)?)+$")
UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
CLOCK = re.compile(r"(?<!\d)[0-2]\d(?:[.:][0-5]\d){2}(?!\d)")
UNIX_TIME = re.compile(r"(?<![^\W_])(1[3-9]\d{8})(?:\d{3})?(?![^\W_])")
RECORDIST = re.compile(r"(?<![^\W_])(\d+)__(.{2,}?)__")  # as Freesound names its downloads
YEAR, MONTH, DAY = r"(?:19|20)\d\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
TIME = r"[0-2]\d[-_.:h]?[0-5]\d(?:[-_.:m]?[0-5]\d)?[sz]?"
STAMP = re.compile(
    rf"(?<!\d)(?P<day>{YEAR}([-_.]?){MONTH}\2{DAY}|{DAY}([-_.]){DAY}\3{YEAR}"
    rf"|\d\d{MONTH}{DAY}(?=[-_t]\d{{6}}(?!\d)))(?:(?: at |[-_ t$]?){TIME})?(?![^\W_])"
)


class Field(NamedTuple):
    """A part of a name. A place says that it is one (`site3`); a word may be one (`lisbon`)."""

    kind: Kind
    text: str


def path_fields(folder: str, base: str, labels: tuple[str, ...]) -> list[Field]:
    """The fields of a file's folders and name, the likeliest group first, without its labels."""
    class_words = _class_words(labels)
    return _in_order(_folder_fields(folder, class_words), _name_fields(base, class_words))


def _in_order(folders: Sequence[Field], name: list[Field]) -> list[Field]:
    """A path's fields from left to right, but with named places first and days after words."""
    if any(field.kind == "day" for field in name):
        # Dated and numbered folders over dated files are years, months and cards.
        folders = [field for field in folders if field.kind in ("place", "word")]
    elif any(field.kind == "day" for field in folders):
        return sorted([*folders, *name], key=lambda field: get_args(Kind).index(field.kind))
    return sorted([*folders, *name], key=lambda field: field.kind != "place")


@lru_cache(4096)
def _class_words(labels: tuple[str, ...]) -> frozenset[str]:
    words = SEPARATORS.split(spelling_key(" ".join(labels)))
    return frozenset(word for word in words if len(word) > 1 and not word.isdecimal())


@lru_cache(4096)
def _folder_fields(path: str, class_words: frozenset[str]) -> tuple[Field, ...]:
    """A field for each folder, except those of a class or a split."""
    fields = []
    for folder in spelling_key(path).split("/"):
        stamp, own = STAMP.fullmatch(folder), _fields(folder, class_words)
        is_class = not class_words.isdisjoint(SEPARATORS.split(folder))
        if stamp:
            fields.append(Field("day", stamp["day"]))
        elif len(own) > 1 or any(field.kind != "number" for field in own):
            fields.append(Field(own[0].kind, "_".join(field.text for field in own)))
        elif not is_class and not IS_SPLIT(folder):
            fields += own
    return tuple(field for field in fields if not IS_SPLIT(field.text))


def _name_fields(base: str, class_words: frozenset[str]) -> list[Field]:
    """The fields of a file's name. The last is the recording itself, which its pieces share."""
    stem = COPY_MARK.sub("", spelling_key(splitext(base)[0]))
    stem = UUID.sub(lambda uuid: uuid[0].replace("-", ""), stem)
    stem = UNIX_TIME.sub(lambda time: strftime("%Y%m%d_%H%M%S", gmtime(int(time[1]))), stem)
    if upload := RECORDIST.search(stem):
        return [Field("place", upload[2]), Field("number", upload[1])]
    if stamp := STAMP.search(stem):
        before = _fields(stem[: stamp.start()], class_words)
        after = [f for f in _fields(stem[stamp.end() :], class_words) if f.kind != "number"]
        return [*before, *after, Field("day", stamp["day"]), Field("number", stamp[0])]
    fields = _fields(CLOCK.sub("", stem), class_words)
    is_one_word = len(fields) == 1 and fields[0].kind == "word" and stem.endswith(fields[0].text)
    if is_one_word and (counted := FINAL_COUNTER.fullmatch(fields[0].text)):
        # Nothing follows the number in `kitchen1`, so it counts files.
        fields = [*_fields(counted[1], class_words), Field("number", counted[0])]
    return [*fields, Field("number", stem)]


def _fields(text: str, class_words: frozenset[str]) -> list[Field]:
    """The words of a text, less the class's name and filler. `take 2` and `site B` are one each."""
    words = SEPARATORS.split(JOINT.sub(r"\g<0> ", text))
    words = [word for word in words if word and word not in class_words]
    fields: list[Field] = []
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        # The number in `building_site_01` counts files; in `site_01_002` it does not.
        counts = index == len(words) - 1 and len(fields) > 1 and fields[-2].kind == "word"
        if word.isdecimal() and IS_FILLER(before):
            fields.append(Field("number", f"{before}_{word}"))
        elif IS_PLACE_WORD(before) and IS_PLACE(f"{before}_{word}") and not counts:
            fields[-1] = Field("place", f"{before}_{word}")
        elif field := _field(word):
            fields.append(field)
    return fields


@lru_cache(65536)
def _field(word: str) -> Field | None:
    if IS_FILLER(word):
        return None
    return Field("number" if IS_NUMBER(word) else "place" if IS_PLACE(word) else "word", word)
