"""Finding groups in what file names share: a site, a recordist, a source, a recorder's day.

A name is read as fields from coarse to fine, and its group is the first field that other names
share. A field too wide to split on gives way to the next, and so does a number that only counts.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from os.path import commonprefix, splitext
from time import gmtime, strftime
from typing import Literal, NamedTuple, get_args

from ascnet.pipelines.corpora.corpus import SIDE_NAMES, spelling_key
from ascnet.pipelines.support.errors import first_few

Kind = Literal["place", "word", "day", "number"]

FEW = 0.1  # a share of the names that is too small to show a pattern
MOST_OF_A_CLASS = 0.75
MANY_WORDS = 5  # fewer may be conditions (`near`, `far`) or variants of a sound, not places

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


@dataclass(frozen=True)
class FoundGroups:
    """A group for each recording ("" for none), and a sentence that tells the user of them."""

    groups: list[str]
    description: str


class Field(NamedTuple):
    """A part of a name. A place says that it is one (`site3`); a word may be one (`lisbon`)."""

    kind: Kind
    text: str


@dataclass(slots=True)
class File:
    """A file and the fields that may yet be its group, the likeliest first."""

    name: str
    label: str  # "" if its rows have several
    folder: str
    fields: list[Field]
    passed: str = ""  # the first field found too wide: before a day, that is the recorder

    @property
    def group(self) -> str:
        kind, text = self.fields[0]
        return f"{self.passed} {text}" if kind == "day" and self.passed else text

    @property
    def mark(self) -> Hashable:
        """Equal for files that share a group. Counters start again in each class and folder."""
        kind, text = self.fields[0]
        if kind != "number" or IS_IDENTIFIER(text):
            return self.group
        return self.label, self.folder, "" if self.passed.isdecimal() else self.passed, text


def find_groups(names: Sequence[str], labels: Sequence[str]) -> FoundGroups:
    """The groups that names show, whatever their order.

    Args:
        names: each recording's path, with `/`. Rows that point into one file repeat its path.
        labels: each recording's class.
    """
    files = _read_files(names, labels)
    class_sizes = Counter(file.label for file in files)
    unsettled = files
    while unsettled:
        _drop_fold_numbers(unsettled)
        _pass_over_counters(unsettled)
        _pass_over_conditions(unsettled)
        unsettled = _too_wide(unsettled, class_sizes)
        for file in unsettled:
            wide = file.fields.pop(0)
            file.passed = file.passed or wide.text
        unsettled = [file for file in unsettled if file.fields]
    grouped = _with_shared_field([file for file in files if file.fields])
    group_of = {file.name: file.group for file in grouped}
    groups = [group_of.get(name, "") for name in names]
    return FoundGroups(groups, _describe(grouped, groups, labels) if grouped else "")


def _read_files(names: Sequence[str], labels: Sequence[str]) -> list[File]:
    labels_of: dict[str, tuple[str, ...]] = {}
    for name, label in set(zip(names, labels)):
        labels_of[name] = (*labels_of.get(name, ()), label)
    root = commonprefix(list(labels_of)).rfind("/") + 1  # noqa: RUF071
    files = []
    for name, own in labels_of.items():
        folder, _, base = name[root:].rpartition("/")
        class_words = _class_words(own)
        fields = _in_order(_folder_fields(folder, class_words), _name_fields(base, class_words))
        files.append(File(name, own[0] if len(own) == 1 else "", folder, fields))
    return files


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


def _drop_fold_numbers(files: list[File]) -> None:
    """Drop a leading digit that only sorts the shared sources after it, as in `1-100032-A`."""
    files = [
        file
        for file in files
        if len(file.fields) > 2
        and len(file.fields[0].text) == 1
        and file.fields[0].kind == file.fields[1].kind == "number"
    ]
    sizes = Counter(file.fields[1] for file in files)
    shared = [file for file in files if sizes[file.fields[1]] > 1]
    cut = _cut((file.fields[1], file.fields[0]) for file in shared)
    crossing = sum(file.fields[1] in cut for file in shared)
    if len(shared) > FEW * len(files) and crossing < FEW * len(shared):
        for file in files:
            del file.fields[0]


def _pass_over_counters(files: list[File]) -> None:
    """Put a word or a day ahead of a serial number, unless it cuts through the number's files."""
    sizes = Counter(file.fields[0] for file in files if file.fields[0].kind == "word")
    are_serials = sum(size for size in sizes.values() if size > 1) < FEW * sizes.total()
    rivals = [
        (file, next((f for f in file.fields[1:] if f.kind != "number" and f.text[1:]), None))
        for file in files
        if (first := file.fields[0]).kind == "number"
        or (first.kind == "word" and are_serials and not first.text.isalpha())
    ]
    named = [(file, rival) for file, rival in rivals if rival]
    if not named:
        return
    cut = _cut((file.mark, rival) for file, rival in rivals)
    whole = [(file, rival) for file, rival in named if file.mark not in cut]
    words = {rival for _, rival in named if rival.kind == "place" or rival.text.isalpha()}
    from_one = {rival for file, rival in named if re.fullmatch(r"\D*0*[01]", file.fields[0].text)}
    restarts = len(words & from_one) >= max(MANY_WORDS, (1 - FEW) * len(words))
    for file, rival in named if restarts else whole if 2 * len(whole) > len(named) else ():
        file.fields.remove(rival)
        file.fields.insert(0, rival)


def _pass_over_conditions(files: list[File]) -> None:
    """Drop a field of a few words that cuts through many after it, as in `night_lisbon_3`."""
    files = [file for file in files if file.fields[0].kind == "word"]
    if len({file.fields[0] for file in files}) >= MANY_WORDS:
        return
    named = [
        f for f in files if f.fields[1:] and f.fields[1].text.isalpha() and f.fields[1].text[1:]
    ]
    # Places and people occur in several classes. Words that describe a sound seldom do.
    crossing = _cut((file.fields[1], file.fields[0]) for file in named)
    crossing &= _cut((file.fields[1], file.label) for file in named)
    if len(crossing) >= MANY_WORDS and 2 * sum(f.fields[1] in crossing for f in named) > len(files):
        for file in named:
            del file.fields[0]


def _cut(pairs: Iterable[tuple[Hashable, Hashable]]) -> set[Hashable]:
    """The first members that occur with more than one second member."""
    seen: dict[Hashable, Hashable] = {}
    return {key for key, value in pairs if seen.setdefault(key, value) != value}


def _too_wide(files: list[File], class_sizes: Counter[str]) -> list[File]:
    """Files whose first field holds most of its classes, or is one of two that hold the corpus."""
    groups = [file.group for file in files]
    sizes, filling = Counter(groups), Counter[str]()
    for (group, label), size in Counter(zip(groups, (file.label for file in files))).items():
        if size > MOST_OF_A_CLASS * class_sizes[label]:
            filling[group] += size
    plain = {group for file, group in zip(files, groups) if _is_plain(file.fields)}
    total = class_sizes.total()
    only_two = sum(size for _, size in sizes.most_common(2)) > (1 - FEW) * total
    in_several_classes = _cut(zip(groups, (file.label for file in files))) if only_two else set()

    def is_too_wide(file: File, group: str) -> bool:
        one_of_two = only_two and sizes[group] > FEW * total
        if group in plain:
            # Plain evidence is given up only for a lesser group, or if there is no other like it.
            has_finer = any(field.kind != "number" for field in file.fields[1:])
            return one_of_two and group in in_several_classes and (has_finer or len(plain) == 1)
        return 2 * filling[group] > sizes[group] or (one_of_two and file.fields[0].kind != "day")

    return [file for file, group in zip(files, groups) if is_too_wide(file, group)]


def _is_plain(fields: list[Field]) -> bool:
    """Whether the first field is a named place, or a recording in pieces (`REC003_part2`)."""
    kind, text = fields[0]
    if kind == "number" and not text.isdecimal() and len(fields) > 1:
        return bool(IS_PIECE(fields[1].text))
    return kind == "place"


def _with_shared_field(files: list[File]) -> list[File]:
    """Files that share their group, and with them the rest of a kind that is often shared."""
    sizes = Counter(file.mark for file in files)
    is_shared = [sizes[file.mark] > 1 for file in files]
    kinds = Counter(file.fields[0].kind for file in files)
    shared = Counter(file.fields[0].kind for file, share in zip(files, is_shared) if share)
    usual = {kind for kind in kinds if shared[kind] > 2 * FEW * kinds[kind]}
    # Among random names, a word of a letter or two is shared by chance.
    return [
        file
        for file, share in zip(files, is_shared)
        if (kind := file.fields[0].kind) in usual or (share and (kind != "word" or file.group[2:]))
    ]


def _describe(files: list[File], groups: list[str], labels: Sequence[str]) -> str:
    sizes = Counter(file.group for file in files)
    example = min(files, key=lambda file: (-sizes[file.group], file.name))
    base = example.name.rpartition("/")[2]
    shown = base if example.fields[0].text in spelling_key(base) else example.name
    found = f"{len(sizes):,} groups" if len(sizes) > 1 else "1 group"
    covered = len(groups) - groups.count("")
    where = "the file names"
    if covered < len(groups):
        where = f"the names of {covered:,} of {len(groups):,} recordings"
    sentence = f"Found {found} in {where}: '{example.group}' in {shown}"
    testable = _cut(zip(labels, groups)) | {c for c, group in zip(labels, groups) if not group}
    if alone := sorted(set(labels) - testable):
        sentence += f"; a class that lies in one group cannot be tested ({first_few(alone)})"
    classes_of = defaultdict(set)
    for file in files:
        if file.fields[0].kind == "day" and file.passed:
            classes_of[file.passed].add(file.label)
    own = {label for found in classes_of.values() if len(found) == 1 for label in found} - {""}
    if own and len(set(labels)) > 1:
        sentence += (
            f"; a class with a recorder to itself ({first_few(sorted(own))}) may be told by the "
            "recorder or its place, rather than by its sound"
        )
    return f"{sentence}."
