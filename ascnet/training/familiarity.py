"""Fitting what tells a known sound from an unknown one, on training recordings alone."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ascnet.config.experiment import Experiment
from ascnet.inference.card import DEAD_DBFS, FAINT_DBFS
from ascnet.inference.familiarity import FILE, Fitted, Reference, placed, summarise, whitened
from ascnet.pipelines.audio.content import Content
from ascnet.pipelines.corpora.splits import grouped_folds
from ascnet.pipelines.features.audioset_blocks import blocks_of, degraded
from ascnet.pipelines.features.catalogue import MapSpec
from ascnet.pipelines.features.maps import MapStore
from ascnet.runs.run import Run
from ascnet.training.dataset import Dataset

REFUSED = 0.04  # of held-out clips; the final reference has met more groups, and refuses fewer
BLOCK_WEIGHTS = {"embedding": 0.25, "hidden": 0.5, "inner": 0.25}
INNER_FOLDS = 8
MOST_CLIPS, FEWEST_CLIPS_A_CLASS, VALUES_PER_PASS = 2000, 6, 2**22
AXES = 32
# Of the variance within classes: an axis with much less is left as it is. Statistics of bands have
# few axes, and those are the ones on which foreign sounds differ too.
SHRINKAGE, STATISTICS_SHRINKAGE = 0.02, 0.3
VARIANCE_FLOOR, STATISTICS_FLOOR = 2, 0.1  # of its block's mean variance
QUIET_PERCENTILE, BELOW_PEAK_DB = 2, 15  # steady noise peaks about 13 dB above its level
SCRAP = 1 / 8  # of a clip


def fit_familiarity(experiment: Experiment, dataset: Dataset, run: Run, name: str) -> None:
    """Write a member's reference and thresholds, for the model that the run will hold."""
    fold, split = next(iter(experiment.splits.items()))
    contents, spec = experiment.survey.contents, experiment.plans[name].spec
    train = np.arange(len(contents)) if run.settings.refit else split.development
    fitted = fit_with_threshold(dataset, spec, *sampled_summaries(dataset, spec, train))
    fitted.thresholds.update(_by_content([contents[i] for i in train], dataset.clip.seconds))
    fitted.save(run.member_folder(None if run.settings.refit else fold, name) / FILE)


def fit_with_threshold(
    dataset: Dataset, spec: MapSpec, summaries: np.ndarray, owners: np.ndarray, is_copy: np.ndarray
) -> Fitted:
    """From what `sampled_summaries` gives. There is no threshold if no group can be held out."""
    labels, groups = (
        np.unique(dataset.column(column, owners), return_inverse=True)[1]
        for column in ("label", "group")
    )
    fit = functools.partial(
        fit_reference,
        blocks=[(slice(None), 1)],
        shrinkage=STATISTICS_SHRINKAGE,
        floor=STATISTICS_FLOOR,
    )
    if spec.transform == "audioset":
        blocks = [(blocks_of(spec)[name], weight) for name, weight in BLOCK_WEIGHTS.items()]
        fit = functools.partial(fit_reference, blocks=blocks)
    held_out, thresholds = held_out_familiarity(summaries, labels, groups, fit), {}
    if (judged := np.isfinite(held_out) & ~is_copy).sum() > 1:
        thresholds["least_familiarity"] = threshold(held_out[judged], len(set(groups[judged])))
    return Fitted(fit(summaries, labels), thresholds)


def fit_reference(
    summaries: np.ndarray,
    labels: np.ndarray,
    blocks: Sequence[tuple[slice, float]],
    shrinkage: float = SHRINKAGE,
    floor: float = VARIANCE_FLOOR,
) -> Reference:
    """From (clips, values) and class numbers. Each block of values has a weight."""
    mean, variance = summaries.mean(axis=0), summaries.var(axis=0, dtype=np.float64)
    scale = np.zeros_like(mean)
    for block, weight in blocks:
        own = variance[block]
        scale[block] = np.sqrt(weight / len(own) / (own + floor * own.mean() + 1e-20))
    points = placed(summaries, mean, scale)
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(points[np.argsort(labels)], np.cumsum(counts) - counts)
    centres = sums / counts[:, None].astype(np.float32)
    spread = (points - centres[labels]) / math.sqrt(len(points))
    # A randomised SVD, since only the main axes are wanted.
    probes = np.random.default_rng(0).normal(size=(len(spread), AXES)).astype(np.float32)
    basis = np.linalg.qr(spread.T @ (spread @ (spread.T @ probes)))[0]
    _, deviations, turn = np.linalg.svd(spread @ basis, full_matrices=False)
    rest = shrinkage * np.square(spread).sum() + 1e-12
    axes = basis @ turn.T * np.sqrt(1 - np.sqrt(rest / (deviations**2 + rest)))
    return Reference(mean, scale, axes, whitened(centres, axes))


def held_out_familiarity(
    summaries: np.ndarray, labels: np.ndarray, groups: np.ndarray, fit: Callable[..., Reference]
) -> np.ndarray:
    """Each clip's, by a reference that lacks its group. NaN where its class would go too."""
    folds, found = (
        grouped_folds(labels.tolist(), groups, INNER_FOLDS, 0),
        np.full(len(labels), np.nan),
    )
    for fold in set(folds) - {-1}:
        out = folds == fold
        found[out] = fit(summaries[~out], labels[~out]).familiarity(summaries[out])
    return found


def threshold(held_out: np.ndarray, groups: int) -> float:
    """The familiarity that a clip of a new group falls below with the chance REFUSED.

    A new group is the lowest of n + 1 with a chance of 1 / (n + 1). Where that is too high, the
    threshold goes on below the lowest, as if the lower half fell off exponentially. The fewer the
    groups, the less sure that slope is, and the further it goes.
    """
    shortfall = -math.log(REFUSED * (groups + 1))
    if shortfall <= 0:
        return float(np.quantile(held_out, REFUSED, method="weibull"))
    depth = 2 * (np.median(held_out) - held_out).clip(0).mean()
    return float(held_out.min() - shortfall * depth * (1 + 4 / groups))


def _by_content(contents: Sequence[Content], clip_s: float) -> dict[str, float]:
    """Nothing as quiet or as short as the corpus's own recordings is turned away for that."""
    peaks = [content.peak for content in contents if content.highest > content.lowest] or [1]
    quiet_dbfs = 20 * math.log10(np.percentile(peaks, QUIET_PERCENTILE)) - BELOW_PEAK_DB
    lowered = min(0, quiet_dbfs - FAINT_DBFS)
    seconds = np.percentile([content.seconds for content in contents], QUIET_PERCENTILE)
    return {
        "faint_dbfs": FAINT_DBFS + lowered,
        "dead_dbfs": DEAD_DBFS + lowered,
        "shortest_s": min(SCRAP * clip_s, float(seconds) / 2),
    }


def sampled_summaries(
    dataset: Dataset, spec: MapSpec, train: np.ndarray, most_clips: int = MOST_CLIPS
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of an even sample of each class's clips, and of their degraded copies if there are any.

    Returns (rows, values), each row's recording, and whether it is a copy.
    """
    store = dataset.store(spec)
    clips = store.clips_of(train)
    labels = np.array(dataset.column("label", store.entry_of_clip[clips]))
    most = max(FEWEST_CLIPS_A_CLASS, most_clips // len(set(labels)))
    order = np.argsort(labels, kind="stable")
    by_class = np.split(clips[order], np.unique(labels[order], return_index=True)[1][1:])
    clips = np.concatenate(
        [own[np.linspace(0, len(own) - 1, min(most, len(own))).astype(int)] for own in by_class]
    )
    owners = store.entry_of_clip[clips]
    rows = _summarised(store, clips, spec)
    copies = dataset.copies.get(degraded(spec), {})
    if (copied := np.isin(owners, list(copies))).any():
        sources, places = np.unique(owners[copied], return_inverse=True)
        copy_store = MapStore([copies[index] for index in sources])
        numbers = (clips - np.searchsorted(store.entry_of_clip, owners))[copied]
        firsts = np.searchsorted(copy_store.entry_of_clip, places)
        rows = np.r_[rows, _summarised(copy_store, firsts + numbers, spec)]
    return rows, np.r_[owners, owners[copied]], np.arange(len(rows)) >= len(clips)


def _summarised(store: MapStore, clips: np.ndarray, spec: MapSpec) -> np.ndarray:
    passes = min(len(clips), math.ceil(len(clips) * math.prod(store.shape) / VALUES_PER_PASS))
    return np.concatenate(
        [np.asarray(summarise(store.whole(some), spec)) for some in np.array_split(clips, passes)]
    )
