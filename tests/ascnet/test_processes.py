"""Interruptions and clusters, in processes of their own on loopback."""

import json
import signal
import socket

import ascnet

DCNN = "logmel-mono-none-dcnn"
# Trains, then prints a checksum of each replica's copy of the weights.
TRAIN_AND_SUM = """
import sys, ascnet.quiet
ascnet.quiet.start_tensorflow()
import tensorflow as tf
if sys.argv[1] == "split":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from ascnet.cli import main
from ascnet.training.loop import Loop
run = Loop.run
def run_and_sum(loop, *arguments, **options):
    result = run(loop, *arguments, **options)
    for copies in zip(*(weight.value.values for weight in loop.model.weights)):
        print("sum", sum(float(abs(copy.numpy()).sum()) for copy in copies))
    return result
Loop.run = run_and_sum
main(sys.argv[2:])
"""
# A shell starts background jobs with SIGINT ignored, and their children inherit that.
TRAIN_AS_IN_A_TERMINAL = """
import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("ascnet.train", run_name="__main__")
"""
WITH_GAN = {"gan.epochs": 1, "gan.rounds": 1, "gan.judge_epochs": 1}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def finished(process):
    out, err = process.communicate(timeout=400)
    assert process.returncode == 0, err
    return out


def sums(process):
    return [line for line in finished(process).splitlines() if line.startswith("sum")]


def test_ctrl_c_ends_cleanly_and_says_how_to_go_on(manifest, quick, spawn, tmp_path):
    options = ["--data", manifest, "--system", DCNN, "--seeds", 100, "--out", tmp_path]
    process = spawn("-c", TRAIN_AS_IN_A_TERMINAL, *options, settings=quick)
    said = ""
    while "seed 0:" not in said and process.poll() is None:
        said += process.stderr.readline()
    process.send_signal(signal.SIGINT)
    said += process.stderr.read()
    assert process.wait() == 130
    assert "Run the same command again" in said
    assert not any(noise in said for noise in ("Traceback", "WARNING", ".cc:"))


def test_two_workers_train_one_model(manifest, quick, spawn, tmp_path):
    cluster, workers = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}, []
    for index in range(2):
        options = [
            "--data",
            manifest,
            "--system",
            "logmel-mono-cvae-dcnn",
            "--out",
            tmp_path / str(index),
        ]
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        workers.append(
            spawn(
                "-c",
                TRAIN_AND_SUM,
                "whole",
                "train",
                *options,
                settings=quick | WITH_GAN,
                TF_CONFIG=config,
            )
        )
    first, second = map(sums, workers)
    assert (first, len(first)) == (second, 4)
    assert [path.name for path in tmp_path.iterdir()] == ["0"]
    assert ascnet.Run(tmp_path / "0").metrics["accuracy"] > 0.9


def test_replicas_take_the_mean_of_what_each_updates_by_itself(spawn):
    script = """
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import keras
from ascnet.training.cluster import current_cluster
with current_cluster().strategy.scope():
    variable = keras.Variable([0.0, 0.0], trainable=False)
for copy, values in zip(variable.value.values, ([1, 2], [3, 8]), strict=True):
    copy.assign(values)
current_cluster().average([variable])
print([copy.numpy().tolist() for copy in variable.value.values])"""
    assert finished(spawn("-c", script)).strip() == str([[2.0, 5.0]] * 2)


def test_two_devices_train_one_model(manifest, quick, spawn, tmp_path):
    options = ["--data", manifest, "--system", "logmel-mono-none-city_adversary", "--out", tmp_path]
    found = sums(spawn("-c", TRAIN_AND_SUM, "split", "train", *options, settings=quick))
    assert (found[::2], len(found)) == (found[1::2], 2)
    assert ascnet.Run(tmp_path).metrics["accuracy"] > 0.9
