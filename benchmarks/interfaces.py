"""Every command and Python call, on small and large input: python -m benchmarks.interfaces [OTHER]

Commands are timed from process start. OTHER is a checkout of another release, which takes turns
at each one. Each release has its own folder, cache and default system.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir, nullcontext, suppress
from pathlib import Path

import soundfile

from benchmarks.harness import ascnet, noise, write_corpus

SINGLE_FILES = {
    "1 s, 16 kHz mono.wav": (1, 16_000, 1),
    "60 s, 96 kHz stereo.wav": (60, 96_000, 2),
    "60 s, 44.1 kHz stereo.mp3": (60, 44_100, 2),
}
SECOND, *MINUTES = (f"../{name}" for name in SINGLE_FILES)
CLIPS, MIXED, MANY = "../corpus", "../200 Ogg files of 1 to 21 s", "../2,000 files of 1 s"
HOUR = "../an hour at 16 kHz.wav"
MODELS = ("run", "saved_model", "model.tflite")
# The same networks in any release.
SAME = [f"--system=logmel-avediff-none-{name}" for name in ("texture", "compact")]

LEARNING = [
    *[["train", "--data", CLIPS, "--epochs", 1, "--out", "run"]] * 2,  # then it is finished
    ["train", "--data", CLIPS, *SAME, "--epochs", 1, "--out", "same"],
    ["fuse", "same", "--fusion", "weighted", "--out", "fused"],
    ["tune", "--data", CLIPS, "--epochs", 1, "--trials", 2, "--out", "job"],
    ["train", "--data", CLIPS, "--system", "scalogram-avediff-cvae-dcnn", "--epochs", 5],
    *(
        [command, "--data", data, *more]
        for data in (MIXED, MANY)
        for command, *more in (["check"], ["train", "--epochs", 1])
    ),
    ["distil", "run", "--fold", 1, "--set", "refit=false", "--epochs", 10, "--out", "student"],
]
EXPORTING = [
    *(["export", "run", "--out", name] for name in MODELS[1:]),
    ["export", "run", "--format", "mediapipe", "--out", "mediapipe.tflite"],
    ["export", "same", "--out", "same.tflite"],
    ["export", "student", "--quantise", "--out", "student.tflite"],
]
USING = [
    *(
        ["predict", model, *given]
        for model in (*MODELS, "same.tflite", "student.tflite")
        for given in ([SECOND], [MIXED], [MANY], [HOUR, "--timeline"])
    ),
    *(["predict", "model.tflite", name] for name in MINUTES),
    *(["listen", "model.tflite", "<", name] for name in (SECOND, HOUR)),
    ["evaluate", "run", "--data", MIXED, "--out", "evaluation"],
    *(["features", name, "--feature", "fbank", "--out", "maps"] for name in (SECOND, MIXED, MANY)),
    *(["embed", name, "--out", "embeddings.npz"] for name in (SECOND, MIXED, HOUR)),
    *(["review", name, "--model", "run", "--out", "review.html"] for name in (MIXED, HOUR)),
    *([command] for command in ("--help", "systems", "cache")),
]


def write_inputs() -> None:
    for name, (seconds, rate, channels) in SINGLE_FILES.items():
        soundfile.write(name, noise(seconds, rate, channels), rate)
    for name, count, rate, longer_s, suffix in (
        (MIXED, 200, 44_100, 0.1, "ogg"),
        (MANY, 2000, 16_000, 0, "wav"),
    ):
        for index in range(count):
            path = Path(Path(name).name, f"class{index % 4}", f"{index}.{suffix}")
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, noise(1 + index * longer_s, rate, 1, index), rate)
    with soundfile.SoundFile(Path(HOUR).name, "w", 16_000, 1) as file:
        for minute in range(60):
            file.write(noise(60, 16_000, 1, minute))
    write_corpus(Path(), 200)


def environment(release: str, checkout: Path) -> dict[str, str]:
    """Make the release's folder, with a link through which Python finds its package."""
    folder = Path(release).absolute()
    (folder / "package").mkdir(parents=True)
    (folder / "package" / "ascnet").symlink_to(checkout / "ascnet")
    paths = [folder / "package", Path(__file__).parent.parent]
    return {"ASCNET_CACHE": f"{folder}/cache", "PYTHONPATH": os.pathsep.join(map(str, paths))}


def time_command(words: list, releases: dict[str, dict[str, str]]) -> None:
    found = []
    for release, variables in releases.items():
        lacking = suppress(subprocess.CalledProcessError) if found else nullcontext()
        with chdir(release), lacking:
            seconds, peak = ascnet(*words, **variables)
            found.append(f"{release} {seconds:.2f} s, {peak:.0f} MB")
    print(f"{' '.join(map(str, words)).replace('../', '')}: {'; '.join(found)}", flush=True)


def time_python(releases: dict[str, dict[str, str]]) -> None:
    command = [sys.executable, "-m", "benchmarks.python_calls", *MODELS, "same.tflite"]
    found = {
        release: json.loads(
            subprocess.check_output(command, cwd=release, env=os.environ | variables)
        )
        for release, variables in releases.items()
    }
    for call in found["ours"]:
        times = (f"{name} {1000 * own[call]:.1f} ms" for name, own in found.items() if call in own)
        print(f"{call}: {'; '.join(times)}")


if __name__ == "__main__":
    checkouts = dict(zip(("ours", "other"), [Path(__file__).parent.parent, *sys.argv[1:]]))
    checkouts = {name: Path(path).resolve() for name, path in checkouts.items()}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_inputs()
        releases = {name: environment(name, path) for name, path in checkouts.items()}
        for words in (*LEARNING, *EXPORTING, *USING):
            time_command(words, releases)
        time_python(releases)
