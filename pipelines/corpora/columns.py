"""What each column of a table means, from its header and its first cells."""

import re
from collections.abc import Sequence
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
OTHER_MEASURES = re.compile(r"date|year|clock|utc|gmt|tz|zone|dc_|freq|hz|lat|lon")
TIME = re.compile(r"\d[\d.,:]*")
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
    scores = _probability_columns(names, values)
    from_predict = bool(scores) or names[:5] == ["filename", "start", "end", "label", "confidence"]
    for at in scores:
        names[at] = f"p_{names[at].removeprefix('p_')}"

    def only(name: str, *ranks: Sequence[int]) -> dict[str, int]:
        best = next(filter(None, ranks), [])
        if len(best) > 1:
            twice = [headers[at] for at in best]
            raise InputError(
                f"{table}: columns {twice} could each be {name!r}. Rename all but one."
            )
        return {name: best[0]} if best else {}

    def called(*wanted: str) -> list[int]:
        return [at for at, name in enumerate(names) if name in wanted]

    placed: dict[str, int] = {}
    for name, synonyms in SYNONYMS.items():
        placed |= only(name, called(name), called(*synonyms.split()))
    roles = [_time_role(name) for name in names]
    for role in dict.fromkeys(TIME_ROLES.values()):
        found = [at for at, time in enumerate(roles) if time and time[0] == role]
        # `from` and `to` may be stations, and `start` alone is sure to be meant as a time.
        timed = [at for at in found if any(TIME.match(value) for value in values[at])]
        in_seconds = [at for at in timed if (roles[at] or ("", 0))[1] == 1]
        exact = called(role) if role in ("start", "end") else []
        placed |= only(role, exact, in_seconds, timed[: 1 if role == "duration" else None])
    placed = _with_times_settled(placed, headers, table)

    others = {name: at for at, name in enumerate(names) if name and at not in placed.values()}
    for name, stand_ins in STAND_INS.items():
        if name not in placed:
            placed |= only(name, *map(called, stand_ins.split()))
    if "filename" not in placed:
        files = [at for at, cells in enumerate(values) if cells and all(map(is_recording, cells))]
        placed |= only("filename", [at for at in files if at not in placed.values()])
    if "start" not in placed or not placed.keys() & {"end", "duration"}:
        for name, at in others.items():
            _refuse_if_a_time(name, headers[at], values[at], table)
    units = {name: time[1] for name, at in placed.items() if (time := roles[at])}
    return Columns(others | placed, units, from_predict)


def _time_role(name: str) -> tuple[str, float] | None:
    """What a header such as `Begin Time (s)` or `end_ms` gives, and its unit in seconds."""
    if match := TIME_HEADER.fullmatch(name.replace("_", "")):
        for unit, seconds in UNITS_S.items():
            if re.fullmatch(unit, match[2]):
                return TIME_ROLES[match[1]], seconds
    return None


def _with_times_settled(placed: dict[str, int], headers: Sequence[str], table: str) -> dict:
    """`offset` as a start or an end, and `duration` only where it gives the end."""
    placed = dict(placed)
    if "file_offset" in placed and "start" not in placed:
        placed["offset"] = placed.pop("file_offset")
    if (offset := placed.pop("offset", None)) is not None:
        if not placed.keys() & {"start", "end", "duration"}:
            raise InputError(
                f"{table}: column {headers[offset]!r} could be where a stretch starts or where it "
                "ends. Call it start or end."
            )
        placed.setdefault("end" if "start" in placed else "start", offset)
    if "start" not in placed and {"end", "duration"} <= placed.keys():
        raise InputError(f"{table} has an end and a duration, but no start column. Add one.")
    if "start" not in placed or "end" in placed:
        placed.pop("duration", None)
    return placed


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


def _probability_columns(names: Sequence[str], values: Sequence[Sequence[str]]) -> list[int]:
    """The classes' columns, if the table is one that `predict` wrote."""
    if names[:2] != ["filename", "label"] and names[:4] != ["filename", "start", "end", "label"]:
        return []
    columns, total = [], 0.0
    for at in range(names.index("label") + 1, len(names)):
        cells = [cell.replace(",", ".") for cell in values[at]]
        if cells and all(re.fullmatch(r"[01](\.\d+)?|\d(\.\d+)?[eE]-\d+", cell) for cell in cells):
            columns.append(at)
            total += sum(map(float, cells)) / len(cells)
    is_fractional = any(len(cell) > 1 for at in columns for cell in values[at])
    are_classes = len(columns) > 1 and not all(_time_role(names[at]) for at in columns)
    return columns if is_fractional and are_classes and abs(total - 1) < 0.02 else []
