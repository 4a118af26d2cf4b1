"""What the report draws from a run's cached features: a map of clips, and a learning curve."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ascnet.pipelines.audio.clips import ClipFormat
from ascnet.pipelines.corpora.splits import grouped_folds, link
from ascnet.pipelines.corpora.survey import Survey
from ascnet.pipelines.features import cache
from ascnet.runs.run import Run
from ascnet.scoring import metrics
from ascnet.scoring.selection import unit

MOST_POINTS, FEWEST_POINTS, MOST_MULTIPLY_ADDS, BATCH_CLIPS = 120, 8, 2e10, 16
MOST_PROBED, PROBE_FOLDS, PROBE_PENALTY = 1000, 4, 0.3
SHARES = (0.25, 0.5, 1)


@dataclass(frozen=True)
class CachedMaps:
    """A member's feature maps, as training left them in the cache."""

    run: Run
    survey: Survey
    member: str

    def middle_clip(self, index: int) -> np.ndarray | None:
        """(frames, bands, channels) of a recording, or None if the cache has been cleared."""
        spec, clip = self.run.data.front_ends[self.member].spec, ClipFormat(**self.run.data.clip)
        name = cache.entry_name(self.survey.contents[index])
        if not (entry := cache.read_entry(cache.entry_folder(spec, clip) / name)):
            return None
        clips, frames = entry.shape[:2]
        return cache.decode(entry.stored(clips // 2 * frames, frames))


def map_points(
    maps: CachedMaps, multiply_adds: int, first: Sequence[int]
) -> dict[int, tuple[float, float]]:
    """A place from 0 to 1 for some recordings, by index: `first`, then each class in turn.

    It is t-SNE of the member's embeddings. A costly network gets fewer points, or none.
    """
    count = int(min(MOST_POINTS, MOST_MULTIPLY_ADDS // max(multiply_adds, 1)))
    wanted = dict.fromkeys([*first[: count // 4], *_class_by_class(maps.survey).tolist()])
    clips = {i: clip for i in list(wanted)[:count] if (clip := maps.middle_clip(i)) is not None}
    if len(clips) < FEWEST_POINTS:
        return {}
    vectors = unit(_embeddings(maps, list(clips.values())))
    if not np.isfinite(vectors).all() or not np.ptp(vectors, axis=0).any():
        return {}
    from sklearn.manifold import TSNE

    perplexity = min(20, len(clips) / 4)
    tsne = TSNE(perplexity=perplexity, max_iter=350, method="exact", random_state=0)
    places = tsne.fit_transform(vectors)
    places = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    return dict(zip(clips, map(tuple, places.tolist())))


def learning_curve(maps: CachedMaps) -> dict[str, list[float]] | None:
    """How a linear probe on the features' means and deviations gains from more groups.

    Returns its held-out `accuracies` with each of `shares` of the training groups, and the 95 %
    interval of the last `gain`. A large corpus gets none, since a sample says little about it.
    """
    corpus, rows = maps.survey.corpus, []
    if len(corpus.recordings) > MOST_PROBED:
        return None
    for index in range(len(corpus.recordings)):
        if (clip := maps.middle_clip(index)) is None:
            return None
        rows.append(np.r_[clip.mean(axis=0).ravel(), clip.std(axis=0).ravel()])
    return probe(np.array(rows), corpus.column("label"), corpus.column("group"))


def probe(
    values: np.ndarray, labels: Sequence[str], groups: Sequence[str]
) -> dict[str, list[float]] | None:
    """`learning_curve` for (rows, values), by ridge regression and grouped cross-validation."""
    numbers, truth = link(groups), np.unique(labels, return_inverse=True)[1]
    folds = grouped_folds(labels, numbers, PROBE_FOLDS, seed=0)
    if not (tested := folds >= 0).any():
        return None
    values = unit((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-4))
    kernel, targets = (values @ values.T).astype(float), np.eye(truth.max() + 1)[truth]
    draws = np.random.default_rng(0).permutation(len(numbers))[numbers]  # one for each group
    right = np.zeros((len(SHARES), len(truth)))
    for fold in np.unique(folds[tested]):
        places = np.ones(len(truth))  # of a row's group among its class's, from 0 to below 1
        for number in np.unique(truth):
            own = (truth == number) & (folds != fold)
            ranks = np.unique(draws[own], return_inverse=True)[1]
            places[own] = ranks / (ranks.max() + 1)
        for row, share in zip(right, SHARES):
            train, test = places < share, folds == fold
            penalties = PROBE_PENALTY / (train.sum() * metrics.class_weights(truth[train]))
            solved = np.linalg.solve(kernel[train][:, train] + np.diag(penalties), targets[train])
            row[test] = (kernel[test][:, train] @ solved).argmax(axis=1) == truth[test]
    right, truth = right[:, tested], truth[tested]
    return {
        "shares": list(SHARES),
        "accuracies": (right @ metrics.class_weights(truth)).tolist(),
        "gain": metrics.interval(right[-1] - right[-2], truth, np.array(groups)[tested].tolist()),
    }


def _class_by_class(survey: Survey) -> np.ndarray:
    """Every index in a random order, in which the classes take turns."""
    order = np.random.default_rng(0).permutation(len(survey.contents))
    labels, turns = np.array(survey.corpus.column("label"))[order], np.zeros(len(order))
    for label in np.unique(labels):
        turns[labels == label] = np.arange(np.count_nonzero(labels == label))
    return order[np.argsort(turns, kind="stable")]


def _embeddings(maps: CachedMaps, clips: Sequence[np.ndarray]) -> np.ndarray:
    import keras
    import tensorflow as tf

    from ascnet.inference.keras_files import load_keras
    from ascnet.inference.model import in_tensorflow
    from ascnet.networks.building import clip_outputs
    from ascnet.pipelines.features.layers import Deltas

    run = maps.run
    network = load_keras(run.networks(next(iter(run.data.folds)), maps.member)[0])
    given = keras.Input(clips[0].shape)
    features = Deltas()(given) if run.data.front_ends[maps.member].deltas else given
    embedder = tf.function(  # for any batch size, or XLA would take seconds to compile some layers
        keras.Model(given, {"embedding": clip_outputs(network, features)["embedding"]}),
        input_signature=[tf.TensorSpec(given.shape)],
        autograph=False,
    )
    outputs = map(in_tensorflow(embedder), itertools.batched(clips, BATCH_CLIPS, strict=False))
    return np.concatenate([one["embedding"] for one in outputs], dtype=np.float32)
