"""`ascnet fuse`: a new run from the members of finished ones, without training."""

import shutil
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ascnet.commands import options
from ascnet.config.layering import Layer, differences, parse_assignments, to_toml, validated
from ascnet.config.request import unused_name
from ascnet.config.settings import FusionMethod, Settings
from ascnet.pipelines.support.errors import InputError
from ascnet.pipelines.support.storage import digest_of, write_json, write_text
from ascnet.quiet import start_tensorflow
from ascnet.report.summary import print_run
from ascnet.runs.data import DataRecord
from ascnet.runs.folders import claimed
from ascnet.runs.memory import FINGERPRINTS, Memory
from ascnet.runs.recordings import sources_of
from ascnet.runs.run import DATA, RUN_LAYOUT, SETTINGS, Run

MUST_MATCH: Any = {
    "clips": {"sample_rate_hz", "length_s", "map_hop_ms"},
    "fold": True,
    "refit": True,
}


def command(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Finished runs on one split.")
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="A new run folder.")],
    fusion: Annotated[FusionMethod, typer.Option(help="How members are combined.")] = "average",
    assignments: options.Assignments = None,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
) -> None:
    given = parse_assignments(assignments or ())
    settings = {key.removeprefix("fusion."): value for key, value in given.items()}
    print_run(fuse(runs, {"method": fusion} | settings, out, overwrite))


def fuse(folders: Sequence[Path], fusion: Layer, out: Path, overwrite: bool = False) -> Run:
    runs = [Run(folder) for folder in folders]
    for run in runs:
        run.check_finished()
        if not run.data.is_tested:
            raise InputError(
                f"{run.folder} has no test recordings, so a fusion could not be scored."
            )
        if out.resolve() == run.folder.resolve():
            raise InputError(f"--out must be a new folder, not {run.folder}.")
    # Out-of-fold scores cover every clip, so a run with a validation set decides the clips used.
    base = min(runs, key=lambda run: sum(len(fold.validation) for fold in run.data.folds.values()))
    sources: dict[str, tuple[Run, str]] = {}
    for run in runs:
        _check_compatible(base, run)
        for name in run.settings.members:
            sources[unused_name(name, sources)] = run, name
    members = {new: run.settings.members[old] for new, (run, old) in sources.items()}
    settings = validated(
        Settings, base.settings.model_dump() | {"members": members, "fusion": fusion}
    )
    record = {
        "settings": settings.model_dump(mode="json"),
        "data": {"runs": digest_of([run.metrics for run in runs])},
        "sources": sources_of(base),
    }
    with claimed(out, RUN_LAYOUT, record, overwrite) as work:
        fused = Run(work)
        write_text(work / SETTINGS, to_toml(settings))
        write_json(work / DATA, _merged_data(base, sources).model_dump(mode="json"))
        if (base.folder / FINGERPRINTS).exists():
            paths = (run.folder / FINGERPRINTS for run in [base, *runs])
            Memory.joined(Memory.load(p) for p in paths if p.exists()).save(work / FINGERPRINTS)
        for new, (run, old) in sources.items():
            _copy_member(run, old, fused, new)
        start_tensorflow()
        from ascnet.report.results import write_results

        write_results(fused)
    return Run(out)


def _copy_member(run: Run, name: str, fused: Run, new_name: str) -> None:
    """Its networks and scores, and the record of any GAN rounds without their samples."""
    copy = partial(shutil.copytree, ignore=shutil.ignore_patterns("*.maps"), dirs_exist_ok=True)
    for fold in run.folds_and_refit:
        copy(run.member_folder(fold, name), fused.member_folder(fold, new_name))
        if fold is not None and run.gan_folder(fold).exists():
            copy(run.gan_folder(fold), fused.gan_folder(fold))


def _merged_data(base: Run, sources: dict[str, tuple[Run, str]]) -> DataRecord:
    channels = max(run.data.clip["channels"] for run, _ in sources.values())
    front_ends = {new: run.data.front_ends[old] for new, (run, old) in sources.items()}
    teachers = {
        n: r.data.teachers[old] for n, (r, old) in sources.items() if old in r.data.teachers
    }
    clip = base.data.clip | {"channels": channels}
    return base.data.model_copy(
        update={"clip": clip, "front_ends": front_ends, "teachers": teachers}
    )


def _check_compatible(base: Run, run: Run) -> None:
    both = f"{base.folder} and {run.folder}"
    if changes := differences(
        *(one.settings.model_dump(include=MUST_MATCH) for one in (base, run))
    ):
        raise InputError(f"{both} cannot make one model: {changes}. Retrain one to match.")
    for fold, record in run.data.folds.items():
        ours, theirs = (
            {side: _recordings(one, fold, side) for side in ("development", "validation", "test")}
            for one in (base, run)
        )
        if record.out_of_fold:
            theirs["validation"] &= ours["validation"]
        for one, other in ((ours, theirs), (theirs, ours)):
            trained = one["development"] - one["validation"]
            leaked = (trained & other["validation"]) + (one["development"] & other["test"])
            if leaked:
                raise InputError(
                    f"{both} were split differently: {len(leaked)} recordings that one trained on "
                    "are held out by the other. Train both with the same data and split settings."
                )
        if ours != theirs:
            raise InputError(f"{both} were not trained and tested on the same labelled recordings.")


def _recordings(run: Run, fold: int, side: str) -> Counter:
    rows = (run.data.rows[index] for index in getattr(run.data.folds[fold], side))
    return Counter((row.digest, row.label) for row in rows)
