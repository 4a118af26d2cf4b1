"""Accuracy of `pretrained` from a few clips a class: python -m benchmarks.few_clips DATA [COUNT]...

Each fold's head is solved on clips drawn from its training side, and scored on its test side.
"""

import sys
from pathlib import Path

import numpy as np

from ascnet.quiet import start_tensorflow
from benchmarks.harness import open_dataset

DRAWS = 10


def main(data: Path, counts: list[int]) -> None:
    start_tensorflow()
    from ascnet.scoring.metrics import accuracy
    from ascnet.scoring.scores import per_recording
    from ascnet.training.solved import solve_head

    dataset, plan, _, labels = open_dataset(data, "pretrained", {"fold": 1})
    corpus, store = dataset.corpus, dataset.store(plan.spec)
    truth = np.searchsorted(labels, corpus.column("label"))
    groups = np.array(corpus.column("group"))
    for count in counts:
        random, found = np.random.default_rng(0), np.zeros((DRAWS, len(corpus.folds)))
        for draw, column in np.ndindex(found.shape):
            test = corpus.side(corpus.folds[column], "test")
            pool = random.permutation(np.flatnonzero(~np.isin(groups, groups[test])))
            train = np.sort(np.concatenate([pool[truth[pool] == c][:count] for c in set(truth)]))
            head, clips = solve_head(plan, dataset, train, labels), store.clips_of(test)
            logits = store.whole(clips).reshape(len(clips), -1) @ head.kernel + head.bias
            scores = per_recording(logits, store.entry_of_clip[clips])
            found[draw, column] = accuracy(scores, truth[test])
        by_fold = ", ".join(f"{share:.1%}" for share in found.mean(0))
        print(
            f"{count} a class: {found.mean():.2%}, sd {100 * found.mean(1).std():.1f} ({by_fold})"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(word) for word in sys.argv[2:]] or [1, 5])
