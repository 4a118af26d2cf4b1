"""From a run's trained members to its model, metrics, predictions and report."""

from ascnet.pipelines.support.spreadsheets import write_table
from ascnet.pipelines.support.storage import replacing, write_json, write_text
from ascnet.runs.assembly import assemble
from ascnet.runs.metrics import RunMetrics
from ascnet.runs.run import METRICS, MODEL, PREDICTIONS, REPORT, Run


def write_results(run: Run) -> None:
    scored = RunMetrics(run)
    fold, fusion = next(iter(scored.fusions[run.settings.fusion.method].items()))
    with replacing(run.folder / MODEL) as partial:
        assemble(run, None if run.settings.refit else fold, fusion).save(partial)
    metrics = scored.as_dict()
    if run.data.is_tested:
        from ascnet.report.page import run_report

        write_table(run.folder / PREDICTIONS, scored.final.table())
        write_text(run.folder / REPORT, run_report(run, scored.final, metrics))
    write_json(run.folder / METRICS, metrics)  # last: it marks the run as finished
