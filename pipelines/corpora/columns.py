"""What each column of a table means, from its header and its first cells."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ascnet.pipelines.corpora.files import is_recording
from ascnet.pipelines.support.errors import InputError

# Other headers for each standard column. A column with the standard name outranks these.
SYNONYMS = {
    "filename": "file_name file path filepath file_path",
    "label": "scene_label scene class category",
    "group": "identifier",
    "device": "source_label",
    "city": "",
    "fold": "",
    "split": "",
}
# Headers that stand in, the first before the second, where a table has none of those.
STAND_INS = {
    "filename": "filename_audio fname slice_file_name audio_filename audio_filepath audio_file "
    "audio_path begin_file begin_path",
    "label": "labels class_name class_label scenelabel event_label annotation species common_name "
    "tag tags target class_id classid",
    "group": "group_id src_file fsid source_file source_id source_recording",
}
TIME_ROLES = {
    **dict.fromkeys(["start", "begin", "onset", "from", "tmin", "xmin"], "start"),
    **dict.fromkeys(["end", "stop", "to", "tmax", "xmax"], "end"),
    **dict.fromkeys(["duration", "dur", "length", "delta"], "duration"),
    "offset": "offset",  # an end after an onset, and otherwise a start
    "fileoffset": "file_offset",  # Raven's start within a file, where its times run across files
}
UNITS_S = {"|s|secs?|seconds?|h*mmss": 1, "ms|msecs?|millis(econds?)?": 0.001, "min(ute)?s?": 60}
TIME_HEADER = re.compile(
    rf"(?:t|time|segment|event|clip)?({'|'.join(TIME_ROLES)})(?:time)?(?:in)?(.*)"
)
TIME_WORDS = re.compile(
    r"(^|_)(start|begin|onset|offset|(end|stop)(?=_|$|sample|frame))|^(time|pos|position)(_m?s)?$"
)
OTHER_MEASURES = re.compile(r"(^|_)(date|year|clock|utc|gmt|tz|(time)?zone|dc|freq|hz|lat|lon)")
TIME = re.compile(r"\.?\d[\d.,:]*(?:[eE][-+]?\d+)?")
DATE = re.compile(r"\d+([-/.])\d+\1\d+")
PROBABILITY = re.compile(r"[01]([.,]\d+)?|\d([.,]\d+)?[eE]-\d+")
STANDARD = {other: name for name, rest in SYNONYMS.items() for other in (name, *rest.split())}


@dataclass(frozen=True)
class Columns:
    """Where each named column is. One that stands in for another is there under both names."""

    positions: dict[str, int]
    units_s: dict[str, float] = field(default_factory=dict)  # of start, end and duration
    from_predict: bool = False


def column_name(header: str) -> str:
    """The name under which a recording has this column."""
    return STANDARD.get(plain(header), plain(header))


def plain(header: str) -> str:
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def known_names(headers: Sequence[str]) -> set[str]:
    """The standard columns and times that a row would name, if it were the header."""
    names = set(map(plain, headers))
    found = {STANDARD[name] for name in names if name in STANDARD}
    found |= {name for name, others in STAND_INS.items() if names & set(others.split())}
    return found | {time[0] for name in names if (time := _time_role(name))}


def read_columns(headers: Sequence[str], sample: Sequence[Sequence[str]], table: str) -> Columns:
    """Name the columns of `table`. `sample` holds some of its rows, as wide as `headers`."""
    names = [plain(header) for header in headers]
    values = [[row[at] for row in sample if row[at]] for at in range(len(names))]
    scores = _probability_columns(names, sample)
    for at in scores:
        names[at] = f"p_{names[at].removeprefix('p_')}"
    header = _Header(headers, names, values, table)

    placed: dict[str, int] = {}
    for name, synonyms in SYNONYMS.items():
        placed |= header.only(name, header.called(name), header.called(*synonyms.split()))
    times = _time_columns(header)
    placed |= times
    others = {name: at for at, name in enumerate(names) if name and at not in placed.values()}
    for name, stand_ins in STAND_INS.items():
        if name not in placed:
            placed |= header.only(name, *map(header.called, stand_ins.split()))
    if "filename" not in placed:
        files = [at for at in range(len(names)) if _mostly(is_recording, values[at])]
        placed |= header.only("filename", [at for at in files if at not in placed.values()])
    if "start" not in times or len(times) == 1:
        for name, at in others.items():
            _refuse_if_a_time(name, headers[at], values[at], table)

    units = {name: time[1] for name, at in times.items() if (time := _time_role(names[at]))}
    is_timeline = {"start", "end", "confidence"} <= set(names) and "predicted" not in names
    is_timeline = is_timeline and _mostly(PROBABILITY.fullmatch, values[others["confidence"]])
    return Columns(others | placed, units, from_predict=bool(scores) or is_timeline)


@dataclass(frozen=True)
class _Header:
    typed: Sequence[str]
    names: Sequence[str]
    values: Sequence[Sequence[str]]  # some of each column's filled cells
    table: str

    def called(self, *wanted: str) -> list[int]:
        return [at for at, name in enumerate(self.names) if name in wanted]

    def only(self, name: str, *ranks: Sequence[int]) -> dict[str, int]:
        """`name` with the column of the first rank that has any. Two of one rank are an error."""
        best = next(filter(None, ranks), [])
        if len(best) > 1:
            twice = [self.typed[at] for at in best]
            raise InputError(
                f"{self.table}: columns {twice} could each be {name!r}. Rename all but one."
            )
        return {name: best[0]} if best else {}


def _time_role(name: str) -> tuple[str, float] | None:
    """What a header such as `Begin Time (s)` or `end_ms` gives, and its unit in seconds."""
    if match := TIME_HEADER.fullmatch(name.replace("_", "")):
        for unit, seconds in UNITS_S.items():
            if re.fullmatch(unit, match[2]):
                return TIME_ROLES[match[1]], seconds
    return None


def _time_columns(header: _Header) -> dict[str, int]:
    """Where the start is, and the end or else the duration."""
    # `from` and `to` may be stations or dates, so the cells must look like times too.
    times = {
        at: time
        for at, name in enumerate(header.names)
        if (time := _time_role(name))
        and any(TIME.match(cell) and not DATE.match(cell) for cell in header.values[at])
    }

    def find(role: str) -> dict[str, int]:
        found = [at for at, time in times.items() if time[0] == role]
        exact = header.called(role) if role in ("start", "end") else []
        return header.only(role, exact, [at for at in found if times[at][1] == 1], found)

    placed = find("start") | find("end")
    has_duration = any(role == "duration" for role, _ in times.values())
    for at in (find("offset") or ({} if "start" in placed else find("file_offset"))).values():
        if not placed and not has_duration:
            raise InputError(
                f"{header.table}: column {header.typed[at]!r} could be where a stretch starts or "
                "where it ends. Call it start or end."
            )
        placed.setdefault("end" if "start" in placed else "start", at)
    if "start" not in placed:
        if placed and has_duration:
            raise InputError(f"{header.table} has an end and a duration, but no start. Add one.")
        return placed
    in_file = {name: at for name, at in find("file_offset").items() if at not in placed.values()}
    return placed | in_file | ({} if "end" in placed else find("duration"))


def _refuse_if_a_time(name: str, header: str, cells: Sequence[str], table: str) -> None:
    # A `time` with colons is a time of day.
    number = r"\d{1,8}([.,]\d+)?" if name == "time" else TIME
    is_time = TIME_WORDS.search(name) and not OTHER_MEASURES.search(name)
    if (
        is_time
        and not name.startswith("p_")
        and cells
        and all(re.fullmatch(number, c) for c in cells)
    ):
        raise InputError(
            f"{table}: column {header!r} seems to say which part of a file to use, but not how. "
            "Give start and end in seconds, or rename it if the whole files are meant."
        )


def _probability_columns(names: Sequence[str], sample: Sequence[Sequence[str]]) -> list[int]:
    """The classes' columns, if the table is one that `predict` wrote: its rows add up to one."""
    own = {names.index(name) for name in ("label", "start", "end", "fold") if name in names}
    columns = {
        at: [float(c.replace(",", ".")) if PROBABILITY.fullmatch(c) else 0 for c in cells]
        for at, cells in enumerate(zip(*sample))
        if at not in own and _mostly(PROBABILITY.fullmatch, [cell for cell in cells if cell])
    }
    rows = [row for row in zip(*columns.values()) if any(row)]
    is_fractional = any(0 < number < 1 for row in rows for number in row)
    add_up = 2 * sum(abs(sum(row) - 1) < 0.02 for row in rows) > len(rows)
    are_times = all(_time_role(names[at]) for at in columns)
    return list(columns) if is_fractional and add_up and not are_times else []


def _mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)
