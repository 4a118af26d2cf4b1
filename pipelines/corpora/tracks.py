"""Label tracks: Audacity's, Raven's, and any table of times that is named after its recording."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from ascnet.pipelines.corpora.corpus import NO_CLASS, Corpus
from ascnet.pipelines.corpora.files import Search, only_match
from ascnet.pipelines.corpora.manifests import listed_once, recordings_of
from ascnet.pipelines.corpora.tables import Row
from ascnet.pipelines.corpora.times import span_of
from ascnet.pipelines.support.errors import InputError, first_few

# What programs and people add to a recording's name: `.Table.1.selections`, `_labels`.
NAME_ENDING = re.compile(r"\.[^.]*$|[ _-]+(label|annotation|selection)s?$", re.IGNORECASE)


def is_track(rows: Sequence[Row]) -> bool:
    return "filename" not in rows[0].cells or _is_raven(rows[0])


def read_tracks(tracks: Mapping[Path, Sequence[Row]], source: Path) -> Corpus:
    """The labelled stretches of some tracks. `source` is their folder, or the only track.

    A recording is looked for beside its track, then under the folder, its parent and the working
    folder.
    """
    folder = (source if source.is_dir() else source.parent).resolve()
    search, paths, rows, points = Search(), {}, [], 0
    for track, own in tracks.items():
        names: dict[str, str] = {}
        for row in _selections(own, track):
            start, end = span_of(row)
            if start == end:
                points += 1
                continue
            listed = row.cells.get("begin_path") or row.cells.get("filename", "")
            if listed not in names:
                path = _recording_of(track.parent.resolve() / track.name, listed, folder, search)
                names[listed] = Path(os.path.relpath(path, folder)).as_posix()
                paths[names[listed]] = path
            rows.append(replace(row, cells=row.cells | {"filename": names[listed]}))
    if not rows:
        raise InputError(f"{source} has only labels at points. Label stretches, with an end.")
    recordings = listed_once(recordings_of(rows, paths))
    notes = (f"Left out {points:,} labels that mark a point, not a stretch.",) if points else ()
    return Corpus(str(source), recordings, (), any(r.group for r in recordings), notes=notes)


def _is_raven(row: Row) -> bool:
    return {"selection", "start"} <= row.cells.keys()


def _selections(rows: Sequence[Row], track: Path) -> Iterator[Row]:
    """Each selection once, with NO_CLASS for a label that is empty or `unknown`."""
    if not rows[0].cells.keys() & {"end", "duration"}:
        raise InputError(f"{track} has no 'filename' column, and no end as a label track has.")
    if empty := [r.origin for r in rows if not r.cells["start"] or span_of(r)[1] is None]:
        raise InputError(f"The start or the end is empty in {first_few(empty)}.")
    if _is_raven(rows[0]):  # it lists a selection once for each view and channel
        rows = list(
            {(r.cells["selection"], span_of(r), r.cells.get("label")): r for r in rows}.values()
        )
        _refuse_running_times(rows, track)
    # Only `predict` labels every moment from the start. Elsewhere `silence` is someone's class.
    spans = [span_of(row) for row in rows]
    from_predict = [start for start, _ in spans] == [0, *(end for _, end in spans[:-1])]
    for row in rows:
        if row.cells.get("label", "?").casefold() in ("", "unknown"):
            row.cells["label"] = NO_CLASS
        yield replace(row, columns=replace(row.columns, from_predict=from_predict))


def _refuse_running_times(rows: Sequence[Row], track: Path) -> None:
    """Over several files, Raven's clock runs on from one to the next."""
    starts = defaultdict(list)
    for row in rows:
        starts[row.cells.get("filename")].append(span_of(row)[0])
    in_order = sorted(starts.values(), key=min)
    runs_on = all(max(one) < min(later) for one, later in itertools.pairwise(in_order))
    if len(starts) > 1 and runs_on and "file_offset" not in rows[0].cells:
        raise InputError(
            f"{track} covers several files, and its times may run on from one to the next. "
            "In Raven, add the measurement File Offset (s) and save the table again."
        )


def _recording_of(track: Path, listed: str, folder: Path, search: Search) -> Path:
    """The file that a row lists or, if it lists none, the one that the track is named after."""
    if listed and os.path.isfile(track.parent / listed):
        return Path(os.path.normpath(track.parent / listed))
    if listed:  # perhaps on another machine
        *folders, name = PureWindowsPath(listed).parts or [listed]
        wanted = [(*(folders or track.parent.parts), name)]
    else:
        wanted = [(*track.parent.parts, stem) for stem in _stems(track.stem)]
    beside = search.index(track.parent, depth=0)
    for index in itertools.chain([beside], search.around(folder, Path.cwd())):
        for parts in wanted:
            if matches := index.matches(parts):
                advice = "Put the track beside its recording, and name it like NAME.wav.txt."
                return only_match(matches, f"The recording of {track}", advice)
    if listed:
        return track.parent / name  # the survey names it as missing
    raise InputError(
        f"{track} has no 'filename' column, and no recording called {track.stem} lies under "
        f"{folder.parent}. Name a label track after its recording, and put it beside it."
    )


def _stems(stem: str) -> Iterator[str]:
    yield stem
    while (shorter := NAME_ENDING.sub("", stem)) not in (stem, ""):
        yield (stem := shorter)
