"""Finding groups in what file names share: a site, a recordist, a source, a recorder's day.

A name is read as fields from coarse to fine, and its group is the first field that other names
share. A field too wide to split on gives way to the next, and so does a number that only counts.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from os.path import commonprefix

from ascnet.pipelines.corpora.corpus import spelling_key
from ascnet.pipelines.corpora.name_fields import (
    IS_IDENTIFIER,
    IS_PIECE,
    Field,
    path_fields,
)
from ascnet.pipelines.support.errors import first_few

FEW = 0.1  # a share of the names that is too small to show a pattern
MOST_OF_A_CLASS = 0.75
MANY_WORDS = 5  # fewer may be conditions (`near`, `far`) or variants of a sound, not places


@dataclass(frozen=True)
class FoundGroups:
    """A group for each recording ("" for none), and a sentence that tells the user of them."""

    groups: list[str]
    description: str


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
        fields = path_fields(folder, base, own)
        files.append(File(name, own[0] if len(own) == 1 else "", folder, fields))
    return files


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
