"""The public corpora that can be asked for by name."""

import csv
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ascnet.pipelines.corpora.corpus import Corpus, sides_by_fold
from ascnet.pipelines.corpora.dcase import read_dcase
from ascnet.pipelines.corpora.downloads import Archive, fetch
from ascnet.pipelines.corpora.files import paths_under
from ascnet.pipelines.corpora.manifests import listed_name, recordings_of
from ascnet.pipelines.corpora.tables import read_table
from ascnet.pipelines.support.errors import InputError

TAU_PREFIX = "TAU-urban-acoustic-scenes-2019-"
TAU_LICENCE = (
    "TAU Urban Acoustic Scenes 2019 (Heittola, Mesaros and Virtanen, Tampere University): "
    "experimental, non-commercial use only, also of results."
)
# GitHub makes this archive on request, so it has no fixed size or checksum.
ESC_ARCHIVE = Archive(
    "https://github.com/karoldvl/ESC-50/archive/master.zip", "ESC-50-master.zip", 650_000_000
)
ESC_LICENCE = "ESC-50 (K. J. Piczak): CC BY-NC 3.0; its ESC-10 subset is CC BY 3.0."


@dataclass(frozen=True)
class Published:
    archives: tuple[Archive, ...]
    folder: str  # what the archives unpack into
    licence: str
    read: Callable[[Path], Corpus]

    def open(self, name: str) -> Corpus:
        corpus = self.read(fetch(self.archives, self.licence) / self.folder)
        return replace(corpus, name=name, licence=self.licence)


def _tau(subset: str, record: int) -> Published:
    with Path(__file__).with_name("tau2019.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["set"] == subset]
    archives = []
    for row in rows:
        name = f"{TAU_PREFIX}{subset}.{row['part']}.zip"
        url = f"https://zenodo.org/record/{record}/files/{name}"
        archives.append(Archive(url, name, int(row["bytes"]), row["md5"]))
    return Published(tuple(archives), TAU_PREFIX + subset, TAU_LICENCE, read_dcase)


def _read_esc(root: Path, *, only_ten: bool) -> Corpus:
    rows = read_table(root / "meta" / "esc50.csv")
    rows = [row for row in rows if not only_ten or row.cells["esc10"].casefold() == "true"]
    sides = sides_by_fold({int(row.cells["fold"]) for row in rows})
    paths = paths_under(root / "audio", map(listed_name, rows))
    recordings = tuple(
        replace(r, sides=sides[int(row.cells["fold"])], columns={})
        for r, row in zip(recordings_of(rows, paths), rows)
    )
    if absent := [recording.name for recording in recordings if not recording.path.is_file()]:
        raise InputError(f"{root} lacks {len(absent)} of the clips it lists, such as {absent[0]}.")
    return Corpus(str(root), recordings, tuple(sides), grouped=True)


def _esc(*, only_ten: bool) -> Published:
    return Published(
        (ESC_ARCHIVE,), "ESC-50-master", ESC_LICENCE, partial(_read_esc, only_ten=only_ten)
    )


PUBLISHED = {
    "tau2019": _tau("development", 2589280),
    "tau2019-leaderboard": _tau("leaderboard", 2672993),
    "tau2019-evaluation": _tau("evaluation", 3063822),
    "esc10": _esc(only_ten=True),
    "esc50": _esc(only_ten=False),
}
