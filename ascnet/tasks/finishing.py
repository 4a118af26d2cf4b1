"""From a run's trained members to its model, metrics and report."""

from ascnet.inference.formats import write_table
from ascnet.pipelines.support.storage import replacing, write_json, write_text
from ascnet.report.page import run_report
from ascnet.runs.assembly import assemble
from ascnet.runs.results import Results
from ascnet.runs.run import METRICS, MODEL, PREDICTIONS, REPORT, Run


def finish(run: Run) -> None:
    results = Results(run)
    fold, fusion = next(iter(results.fusions[run.settings.fusion.method].items()))
    with replacing(run.folder / MODEL) as partial:
        assemble(run, None if run.settings.refit else fold, fusion).save(partial)
    metrics = results.metrics()
    write_table(run.folder / PREDICTIONS, results.final.table())
    write_text(run.folder / REPORT, run_report(run, results.final, metrics))
    write_json(run.folder / METRICS, metrics)  # last: it marks the run as finished
