"""Using the machine's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

MOST_PROCESSES = 16


def usable_cores() -> int:
    """The cores this process may run on, which under taskset is fewer than the machine has."""
    return os.process_cpu_count() or 1


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """`map`, in order. Unlike an executor's, it draws only a few items ahead of its results."""
    threads = threads or usable_cores()
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_processes[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map`, in order, for many small jobs that threads would spend waiting for the GIL.

    Unlike `multiprocessing`, joblib does not run the caller's script again in each worker.
    """
    from joblib import Parallel, delayed

    count, folder = min(usable_cores(), MOST_PROCESSES), os.getcwd()
    # A worker is reused only with the same options, so relative paths keep their meaning.
    options = {"initializer": os.chdir, "initargs": (folder,), "idle_worker_timeout": 5}
    return Parallel(count, return_as="generator", **options)(map(delayed(work), items))
