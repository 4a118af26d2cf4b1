"""What a GPU would change, with the GPU mocked."""

import threading

import pytest
import tensorflow as tf

from ascnet.networks.precision import without_tf32

uses_tf32 = tf.config.experimental.tensor_float_32_execution_enabled


@pytest.mark.parametrize("before", [True, False])
def test_tf32_is_put_back_when_the_last_thread_leaves(before, request):
    request.addfinalizer(lambda: tf.config.experimental.enable_tensor_float_32_execution(True))
    tf.config.experimental.enable_tensor_float_32_execution(before)
    entered, may_leave = threading.Event(), threading.Event()

    @without_tf32()
    def later():
        entered.set()
        may_leave.wait()

    with without_tf32():
        (thread := threading.Thread(target=later, daemon=True)).start()
        entered.wait()
    assert not uses_tf32()
    may_leave.set()
    thread.join()
    assert uses_tf32() == before


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ("pass", "true"),
        ("os.environ[NAME] = 'false'", "false"),
        ("import tensorflow", "None"),
    ],
)
def test_gpu_memory_grows_unless_the_caller_chose(first, expected, spawn, monkeypatch):
    name = "TF_FORCE_GPU_ALLOW_GROWTH"
    monkeypatch.delenv(name, raising=False)
    script = f"""
import importlib.util, os, sys
from unittest import mock
class Finder:  # stands in for TensorFlow, whose import takes seconds
    def find_spec(self, name, *_):
        return importlib.util.spec_from_loader(name, self) if name == "tensorflow" else None
    def create_module(self, spec):
        return mock.MagicMock()
    def exec_module(self, module):
        pass
sys.meta_path.insert(0, Finder())
NAME = {name!r}
{first}
from ascnet.quiet import start_tensorflow
start_tensorflow()
print(os.environ.get(NAME))
"""
    out, err = spawn("-c", script).communicate()
    assert out.strip() == expected, err
