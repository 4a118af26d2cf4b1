"""`ascnet distil`: one small network, taught by a finished run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ascnet.commands import options
from ascnet.commands.train import print_result, train
from ascnet.config.experiment import Experiment, resolve
from ascnet.config.layering import Layer, nested, parse_assignments
from ascnet.config.presets import Preset
from ascnet.config.profile import Profile
from ascnet.config.request import Request
from ascnet.config.student import student
from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.corpora.opening import open_inputs
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.corpora.unlabelled import Unlabelled, survey_unlabelled
from ascnet.pipelines.support.errors import InputError
from ascnet.runs.recordings import find_recordings, located, sources_of
from ascnet.runs.records import record_of
from ascnet.runs.run import Run
from ascnet.runs.teacher import Teacher

# A student has these of its teacher's settings, or its test recordings would not be the same.
INHERITED: Any = {
    **dict.fromkeys(["fold", "refit", "tuned_on_fold", "tuned_on_recordings", "corpus"], True),
    "split": {"seed", "folds", "group_pattern", "groups_from_names"},
    "clips": {"length_s", "map_hop_ms"},
}


def command(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The teacher: any finished run.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="A new run folder.")],
    unlabelled: Annotated[
        list[str] | None,
        typer.Option(
            "--unlabelled",
            "--unlabeled",
            metavar="INPUT",
            help="More audio to learn on. Repeatable.",
        ),
    ] = None,
    data: options.MovedData = None,
    fold: Annotated[
        str | None, typer.Option(metavar="N|all", help="By default the teacher's folds.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The student's seed.")] = None,
    epochs: options.Epochs = None,
    assignments: options.Assignments = None,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
) -> None:
    flags = {key: value for key, value in (("fold", fold), ("seed", seed)) if value is not None}
    layers = [nested(parse_assignments(assignments or ())), flags]
    teacher, out = Run(run.expanduser()), out.expanduser()
    teacher.check_finished()
    if out.resolve() == teacher.folder.resolve():
        raise InputError(f"--out must be a new folder, not {run}.")
    request = _request(teacher, layers, epochs)
    with options.resumable():
        survey = find_recordings(teacher, data or ())
        experiment = Experiment.of(survey, request, resolve(survey, request))
        _check_teachable(experiment, teacher)
        taught_by = Teacher(
            teacher, _unlabelled(unlabelled, survey, teacher) if unlabelled else None
        )
        experiment = _with_unlabelled_noted(experiment, taught_by)
        record = record_of(experiment)
        record["sources"] = located(data or sources_of(teacher))
        record["data"] |= taught_by.identity()
        result = train(experiment, record, out, overwrite, teacher=taught_by)
    print_result(result)


def _request(teacher: Run, layers: list[Layer], epochs: int | None) -> Request:
    clip = ClipFormat(**teacher.data.clip)
    inherited = teacher.settings.model_dump(mode="json", include=INHERITED)
    inherited["clips"]["mono"] = clip.channels == 1
    preset = Preset("", partial(_student_of, clip))
    return Request(["student"], layers, epochs, inherited, {"student": preset})


def _student_of(clip: ClipFormat, profile: Profile, clip_s: float) -> Layer:
    """It has its teacher's channels and rate, but no more than the recordings have."""
    preset = student(replace(profile, channels=min(profile.channels, clip.channels)), clip_s, True)
    rate_hz = None if clip.bands else int(min(profile.rate_hz, clip.rate_hz))
    return preset | {"clips": {"sample_rate_hz": rate_hz}}


def _check_teachable(student: Experiment, teacher: Run) -> None:
    ours, theirs = student.settings, teacher.settings
    for key in ("corpus", "tuned_on_fold", "tuned_on_recordings"):
        if getattr(ours, key) != getattr(theirs, key):
            raise InputError(f"A student keeps its teacher's {key}. Train another teacher.")
    clip, limit = student.clip, ClipFormat(**teacher.data.clip)
    more = clip.rate_hz > limit.rate_hz or clip.channels > limit.channels
    if more or ours.clips.length_s != theirs.clips.length_s:
        raise InputError(
            "A student's clips are as long as its teacher's, with no higher rate and no more "
            f"channels: {limit.seconds:g} s, {limit.rate_hz:g} Hz and {limit.channels}."
        )
    if ours.refit and not theirs.refit:
        raise InputError(f"{teacher.folder} has no refit to teach one. Train it with --refit.")
    for plan in student.plans.values():
        if (
            plan.classifier.solved
            or plan.classifier.adversary
            or plan.system.augmentations_with("generator")
        ):
            raise InputError(
                f"{plan.system} cannot be taught: it is solved, or has a GAN or an adversary."
            )


def _unlabelled(inputs: Sequence[str], survey: Survey, teacher: Run) -> Unlabelled:
    split, map_rate_hz = teacher.settings.split, 1000 / teacher.settings.clips.map_hop_ms
    from_names = split.groups_from_names is not False
    return survey_unlabelled(
        open_inputs(inputs), survey, map_rate_hz, split.group_pattern, from_names
    )


def _with_unlabelled_noted(student: Experiment, teacher: Teacher) -> Experiment:
    if not teacher.unlabelled:
        return student
    own = teacher.unlabelled.survey.corpus
    notes = [f"It also learns on {len(own.recordings):,} unlabelled recordings."]
    for fold, split in student.splits.items():
        if left_out := len(own.recordings) - len(teacher.allowed(split.test)):
            notes.append(
                f"Fold {fold} leaves out {left_out:,} of them, which share a group, a file or "
                "their sound with its test recordings."
            )
    corpus = replace(student.survey.corpus.noting(*notes), skipped=own.skipped)
    return replace(student, survey=replace(student.survey, corpus=corpus))
