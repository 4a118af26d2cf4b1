import itertools
import time

from ascnet.pipelines.support.cores import in_threads


def test_results_keep_their_order_and_little_is_drawn_ahead():
    numbers = itertools.count()
    results = in_threads(lambda n: time.sleep(0.01 * (n % 3 == 0)) or n * n, numbers, 2)
    assert list(itertools.islice(results, 10)) == [n * n for n in range(10)]
    assert next(numbers) <= 15
