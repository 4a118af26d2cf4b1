import itertools
import time

from ascnet.pipelines.corpora.opening import open_labelled
from ascnet.pipelines.corpora.survey import survey_corpus
from ascnet.pipelines.support import memo
from ascnet.pipelines.support.cores import in_threads


def test_results_keep_their_order_and_little_is_drawn_ahead():
    numbers = itertools.count()
    results = in_threads(lambda n: time.sleep(0.01 * (n % 3 == 0)) or n * n, numbers, 2)
    assert list(itertools.islice(results, 10)) == [n * n for n in range(10)]
    assert next(numbers) <= 15


def test_a_large_survey_is_the_same_in_processes_from_any_folder(own_manifest, monkeypatch):
    def surveyed(folder, name):
        monkeypatch.chdir(folder)
        monkeypatch.setenv("ASCNET_CACHE", str(folder / f"cache{memo.WORTH_PROCESSES}"))
        survey = survey_corpus(open_labelled(name), 50)
        return (
            survey.contents,
            [one.tobytes() for one in survey.fingerprints],
            survey.corpus.skipped,
        )

    (own_manifest.parent / "audio/low/low0/0.wav").write_text("not audio")
    expected = surveyed(own_manifest.parent, "clips.csv")
    monkeypatch.setattr(memo, "WORTH_PROCESSES", 1)
    assert surveyed(own_manifest.parent, "clips.csv") == expected
    assert surveyed(own_manifest.parent.parent, "corpus/clips.csv")[:2] == expected[:2]
