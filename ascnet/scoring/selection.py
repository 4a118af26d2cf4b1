"""Which clips a person should label next. `vectors` are embeddings of length 1, a row per clip."""

import warnings

import numpy as np

MOST_CLUSTERED = 10_000
CANDIDATES_PER_PLACE = 2


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def nearest(vectors: np.ndarray, example: np.ndarray, count: int) -> np.ndarray:
    """The rows with the highest cosine to `example`, the nearest first."""
    return np.argsort(-vectors @ example, kind="stable")[:count]


def varied(vectors: np.ndarray, count: int) -> np.ndarray:
    """The most typical row of each of `count` clusters, the largest cluster first.

    Rows that are identical are offered once, so there may be fewer.
    """
    if not 0 < count < len(vectors):
        return np.arange(min(count, len(vectors)))
    from sklearn.cluster import KMeans

    rows = np.sort(np.random.default_rng(0).permutation(len(vectors))[: max(MOST_CLUSTERED, count)])
    with warnings.catch_warnings(action="ignore"):  # of fewer distinct rows than clusters
        found = KMeans(count, n_init=3, random_state=0).fit(vectors[rows])
    distances = np.linalg.norm(vectors[rows] - found.cluster_centers_[found.labels_], axis=1)
    by_distance = np.argsort(distances, kind="stable")
    _, firsts, sizes = np.unique(found.labels_[by_distance], return_index=True, return_counts=True)
    return rows[by_distance[firsts[np.argsort(-sizes, kind="stable")]]]


def doubtful(
    vectors: np.ndarray, probabilities: np.ndarray, is_unknown: np.ndarray, count: int
) -> np.ndarray:
    """Unknown rows, then those with the smallest margin between their two likeliest classes.

    Each kind gets half the places if it can fill them. Both are varied, or an hour of one
    puzzling sound would take every place.
    """
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    unknown, known = np.flatnonzero(is_unknown), np.flatnonzero(~is_unknown)
    unknown = unknown[varied(vectors[unknown], max(count - count // 2, count - len(known)))]
    places = count - len(unknown)
    known = known[np.argsort((first - second)[known], kind="stable")]
    candidates = known[: CANDIDATES_PER_PLACE * places]
    # The least sure of all is offered whatever it is like.
    others = 1 + np.sort(varied(vectors[candidates[1:]], max(places - 1, 0)))
    return np.r_[unknown, candidates[:1], candidates[others]]
