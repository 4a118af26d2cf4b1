"""`suspects.csv`: a run's recordings whose label is probably wrong."""

from ascnet.pipelines.support.spreadsheets import write_table
from ascnet.runs.metrics import RunMetrics
from ascnet.runs.run import SUSPECTS
from ascnet.scoring.suspects import Suspect, find_suspects, suspects_table


def write_suspects(scored: RunMetrics) -> list[Suspect]:
    """Judge each recording by all its validation and test scores, if the run has any."""
    run = scored.run
    held_out = [scored.fused(run.settings.fusion.method, "validation"), scored.final]
    suspects = find_suspects(held_out, run.data.rows)
    if any(evaluation.rows for evaluation in held_out):
        write_table(run.folder / SUSPECTS, suspects_table(suspects))
    return suspects
