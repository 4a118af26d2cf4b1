import csv
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ascnet.pipelines.audio.decoding import open_source
from ascnet.pipelines.audio.fingerprint import DTYPE, Fingerprinter
from ascnet.pipelines.corpora.copies import find_copies
from ascnet.pipelines.corpora.demo import RATE_HZ, SCENES, _colour_db, _render
from tests import audio_files

RATE = 16_000


def fingerprint(samples, rate=RATE, block=2**20):
    samples = np.asarray(samples, np.float32).reshape(len(samples), -1)
    fingerprinter = Fingerprinter(rate)
    for start in range(0, len(samples), block):
        fingerprinter.update(samples[start : start + block])
    return fingerprinter.finish()


def read(path):
    with open_source(path) as source:
        return np.concatenate(list(source.blocks())), source.rate_hz


def copies_among(sounds, rate=RATE):
    return find_copies([fingerprint(sound, rate) for sound in sounds])


def noise(seed, seconds=4.0, rate=RATE):
    """Steady noise of a colour of its own."""
    random, size = np.random.default_rng(seed), round(seconds * rate)
    colour = np.interp(np.linspace(0, 23, size // 2 + 1), range(24), random.normal(size=24))
    samples = np.fft.irfft(np.fft.rfft(random.normal(size=size)) * np.exp(colour), size)
    return 0.05 * samples / samples.std()


def knock(seed, seconds=4.0):
    """One short event in digital silence."""
    event = 4 * noise(seed, 0.3) * np.exp(-np.arange(round(0.3 * RATE)) / (0.08 * RATE))
    return np.pad(event, (RATE, round(seconds * RATE) - RATE - len(event)))


def lossy(name, codec):
    def change(samples, folder):
        audio_files.encode(folder / name, np.c_[samples, samples].astype(np.float32), RATE, codec)
        return read(folder / name)

    return change


def mixes_down_to(samples, _):
    side = np.roll(samples, 123)
    return np.c_[samples + side, samples - side], RATE


def all_at_once(samples, folder):
    soundfile.write(folder / "all.mp3", np.clip(12 * samples[4321:-777], -1, 1) / 2, RATE)
    return soxr.resample(read(folder / "all.mp3")[0], RATE, 44_100), 44_100


CHANGES = {
    "mp3": lossy("copy.mp3", "libmp3lame"),
    "m4a": lossy("copy.m4a", "aac"),
    "clipped": lambda samples, _: (np.clip(12 * samples, -1, 1), RATE),
    "clipped flat": lambda samples, _: (np.clip(1000 * samples, -1, 1), RATE),
    "quieter": lambda samples, _: (np.round(samples / 30 * 2**15) / 2**15, RATE),
    "8 kHz": lambda samples, _: (soxr.resample(samples, RATE, 8000), 8000),
    "22.05 kHz": lambda samples, _: (soxr.resample(samples, RATE, 22_050), 22_050),
    "dual mono": lambda samples, _: (np.c_[samples, samples], RATE),
    "stereo": mixes_down_to,
    "trimmed": lambda samples, _: (samples[1301:-5003], RATE),
    "excerpt": lambda samples, _: (samples[12_345:][:RATE], RATE),
    "all at once": all_at_once,
}


# A knock has few peaks to lose, and about one in ten is missed after all the changes at once.
@pytest.mark.parametrize(
    ("sound", "change"),
    [(noise, change) for change in CHANGES]
    + [(knock, change) for change in CHANGES if change != "all at once"],
)
def test_each_copy_is_paired_with_its_original_alone(sound, change, tmp_path):
    originals = [sound(seed) for seed in range(8)]
    copies = [fingerprint(*CHANGES[change](original, tmp_path)) for original in originals]
    found = find_copies([*map(fingerprint, originals), *copies])
    assert found == [(index, index + 8) for index in range(8)]


def test_excerpts_are_found_anywhere_in_a_long_recording():
    whole = noise(0, 120)
    starts = np.arange(40) * (3 * RATE - 37) + RATE // 2  # some span two segments
    found = copies_among([whole, *(whole[start:][:RATE] for start in starts)])
    assert found == [(0, index) for index in range(1, 41)]


def test_stretches_are_copies_only_where_they_overlap():
    whole = noise(0, 20)
    assert copies_among(np.split(whole, 20)) == []
    assert copies_among([whole[: 4 * RATE], whole[2 * RATE : 6 * RATE]]) == [(0, 1)]


@pytest.mark.parametrize("rate", [1000, 4000, 11_025, 768_000])
def test_any_rate_will_do(rate):
    first, other = noise(0, 2, rate), noise(1, 2, rate)
    assert copies_among([first, other, first[rate // 7 :] / 3], rate) == [(0, 2)]


def test_ultrasound_is_recognised():
    rate, sounds = 256_000, []
    for seed in range(3):
        spectrum = np.fft.rfft(noise(seed, 1, rate))
        spectrum[:20_000] = spectrum[90_000:] = 0
        sounds.append(np.fft.irfft(spectrum))
    assert copies_among([*sounds, sounds[1][12_345:] / 2], rate) == [(1, 3)]


@pytest.mark.parametrize("offset", [0, 0.3])
@pytest.mark.parametrize("steps", [0, 1])
def test_silence_has_no_fingerprint(offset, steps):
    dither = np.random.default_rng(0).integers(-1, 2, 3 * RATE) / 2**15
    assert len(fingerprint(offset + steps * dither)) == 0


def test_nothing_to_compare():
    short = [fingerprint(noise(0)[:size]) for size in (1, 100, 1700, 1700)]
    assert find_copies([]) == find_copies([Fingerprinter(RATE).finish(), *short]) == []


def test_takes_of_a_tone_are_not_copies(tone):
    takes = [tone(label, seed) for seed, label in enumerate(["high", "low", "middle"] * 40)]
    assert copies_among(takes) == []


TIMES = np.arange(3 * RATE) / RATE
STEADY = {
    "tone": np.sin(2 * np.pi * 441 * TIMES),
    "round tone": np.sin(2 * np.pi * 1000 * TIMES),
    "hum": sum(np.sin(2 * np.pi * 50 * n * TIMES) / n for n in range(1, 12)),
    "beats": np.sin(2 * np.pi * 300 * TIMES) + np.sin(2 * np.pi * 307 * TIMES),
    "beeps": np.sin(2 * np.pi * 880 * TIMES) * (TIMES % 0.5 < 0.25),
    "ticks": np.resize(np.pad(20 * noise(99, 0.03), (0, 4000)), len(TIMES)),
}


@pytest.mark.parametrize("background", [1, 0.3, 0.05])
@pytest.mark.parametrize("sound", STEADY)
def test_the_same_steady_sound_over_other_noise_is_no_copy(sound, background):
    takes = [0.3 * STEADY[sound] + background * noise(seed, 3) for seed in range(8)]
    assert copies_among([*takes, takes[2][999:] / 2]) == [(2, 8)]


def test_takes_of_a_demo_scene_are_not_copies():
    random = np.random.default_rng(0)
    colour_db = _colour_db(random, 2.5)
    takes = [_render(scene, colour_db, random) for scene in SCENES.values() for _ in range(5)]
    assert copies_among(takes, RATE_HZ) == []


@pytest.mark.parametrize("background", [1, 0.05])
def test_a_shared_jingle_makes_no_copy(background):
    jingle, takes = 4 * noise(99, 1), [background * noise(seed) for seed in range(14)]
    for index, take in enumerate(takes):
        take[index // 2 * RATE // 2 :][:RATE] += jingle  # from the very start to the very end
    assert copies_among([*takes, takes[5] / 2]) == [(5, 14)]


def test_a_jingle_that_opens_and_closes_each_recording_makes_no_copy():
    jingle = noise(99, 1.5)
    assert copies_among([np.r_[jingle, noise(seed, 3), jingle] for seed in range(6)]) == []


def test_a_loop_is_matched_over_its_whole_length():
    loops = [np.tile(noise(seed, 0.5), 20) for seed in range(2)]
    assert copies_among([*loops, loops[1][3000:]]) == [(1, 2)]


def test_thousands_of_copies_need_few_pairs():
    versions = [fingerprint(noise(seed, 2)[7 * cut :]) for cut in range(10) for seed in range(2)]
    pairs = np.array(find_copies(versions * 100))
    assert len(pairs) == 1998
    _, sets = connected_components(coo_array((np.ones(1998), pairs.T), (2000, 2000)))
    assert sets.tolist() == [0, 1] * 1000


def test_blocks_make_no_difference():
    stereo = np.c_[noise(0, 27), noise(1, 27)]
    whole = fingerprint(stereo)
    assert whole.dtype == DTYPE and 1000 < whole.nbytes / 2.7 < 6000
    for block in (999, 14 * RATE, 14 * RATE + 1):
        assert fingerprint(stereo, block=block).tobytes() == whole.tobytes()


def test_memory_does_not_grow_with_the_recording():
    block, peaks = noise(0, 30).astype(np.float32)[:, None], []
    fingerprint(block)  # for its imports
    for repeats in (1, 10):
        tracemalloc.start()
        fingerprinter = Fingerprinter(RATE)
        for _ in range(repeats):
            fingerprinter.update(block)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_real_recordings_and_their_copies(real_data, tmp_path):
    if not (real_data / "esc10.csv").exists():
        pytest.skip("ESC-10 is not among the real data")
    with (real_data / "esc10.csv").open() as file:
        rows = list({row["group"]: row for row in csv.DictReader(file)}.values())[::8]
    originals, copies = [], []
    for index, row in enumerate(rows):
        samples, rate = read(real_data / row["filename"])
        originals.append(fingerprint(samples, rate))
        change = CHANGES[("mp3", "clipped", "8 kHz", "all at once")[index % 4]]
        padded = np.pad(soxr.resample(samples[:, 0], rate, RATE), (5000, 0))
        copies.append(fingerprint(*change(padded, tmp_path)))
    assert find_copies(originals + copies) == [(i, i + len(rows)) for i in range(len(rows))]
