"""The times in a table's rows, and whether they fit their files."""

from collections.abc import Sequence

from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.support.errors import InputError, first_few

# People round an end up. It may lie this far past the file's, and a quarter of the stretch.
OVERHANG_S = 1.0


def check_times(recordings: Sequence[Recording], file_seconds: Sequence[float]) -> None:
    """Raise InputError if a stretch lies outside its file.

    `file_seconds` has the length of each recording's whole file.
    """
    misfits = [(r, length) for r, length in zip(recordings, file_seconds) if not _fits(r, length)]
    if not misfits:
        return
    if all(r.end_s and abs(r.end_s - r.start_s - length) < 0.1 for r, length in misfits):
        advice = (
            "Each is as long as its file, so these look like times in the source that the file "
            "was cut from. Delete the start and end columns to use the whole files."
        )
    else:
        advice = "Times count seconds from the start of the file, not milliseconds or samples."
    listed = [r.complaint(f"the file lasts {length:g} s") for r, length in misfits]
    rows = first_few(listed, "\n  ", limit=5)
    raise InputError(f"These times do not fit their files:\n  {rows}\n{advice}")


def _fits(recording: Recording, file_s: float) -> bool:
    if recording.start_s and recording.start_s >= file_s:
        return False
    if recording.end_s is None:
        return True
    return recording.end_s - file_s <= min(OVERHANG_S, (recording.end_s - recording.start_s) / 4)
