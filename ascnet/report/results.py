"""From a run's trained members to its model, metrics, predictions and report."""

from ascnet.inference.export import is_calibrated
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.support.spreadsheets import write_table
from ascnet.pipelines.support.storage import replacing, write_json, write_text
from ascnet.runs.metrics import RunMetrics
from ascnet.runs.quantised import quantised_score
from ascnet.runs.run import METRICS, MODEL, PREDICTIONS, REPORT, Run
from ascnet.runs.suspects import write_suspects


def write_results(run: Run, survey: Survey | None = None) -> None:
    """With the `survey` that the run was trained on, its report can play the recordings."""
    scored = RunMetrics(run)
    with replacing(run.folder / MODEL) as partial:
        scored.graph(None if run.settings.refit else next(iter(run.data.folds))).save(partial)
    metrics, suspects = scored.as_dict(), write_suspects(scored)
    if run.data.is_tested:
        from ascnet.report.page import run_report

        if survey and is_calibrated(one.system for one in run.settings.members.values()):
            metrics["quantised"] = quantised_score(scored, survey)
        write_table(run.folder / PREDICTIONS, scored.final.table())
        write_text(run.folder / REPORT, run_report(run, scored.final, metrics, suspects, survey))
    write_json(run.folder / METRICS, metrics)  # last: it marks the run as finished
