"""Random checkpoints in the layout of EfficientAT's, written without PyTorch.

A test that needs a backbone but no knowledge sets ASCNET_WEIGHTS to `write_checkpoint(path)`.
"""

import io
import pickle
import zipfile

import numpy as np

# MobileNetV3-Large: each block's kernel, expansion, output, and whether it has a gate.
BLOCKS = [
    (3, 16, 16, 0),
    (3, 64, 24, 0),
    (3, 72, 24, 0),
    (5, 72, 40, 1),
    *[(5, 120, 40, 1)] * 2,
    (3, 240, 80, 0),
    (3, 200, 80, 0),
    *[(3, 184, 80, 0)] * 2,
    (3, 480, 112, 1),
    (3, 672, 112, 1),
    (5, 672, 160, 1),
    *[(5, 960, 160, 1)] * 2,
]


def random_tensors(width=0.1, seed=0):
    random, tensors = np.random.default_rng(seed), {}

    def scaled(channels):
        return max(8, round(channels * width / 8) * 8)

    def kernel(*shape):
        return random.normal(0, (1.5 / np.prod(shape[1:])) ** 0.5, shape)

    def convolution(name, outputs, inputs, size=1):
        tensors[f"{name}.0.weight"] = kernel(outputs, inputs, size, size)
        for part in ("weight", "running_var"):
            tensors[f"{name}.1.{part}"] = random.uniform(0.8, 1.2, outputs)
        for part in ("bias", "running_mean"):
            tensors[f"{name}.1.{part}"] = random.normal(0, 0.1, outputs)
        tensors[f"{name}.1.num_batches_tracked"] = np.array(7)

    def linear(name, outputs, inputs):
        tensors[f"{name}.weight"] = kernel(outputs, inputs)
        tensors[f"{name}.bias"] = random.normal(0, 0.1, outputs)

    channels = scaled(16)
    convolution("features.0", channels, 1, 3)
    for number, (size, expanded, out, gated) in enumerate(BLOCKS, 1):
        stages = (f"features.{number}.block.{stage}" for stage in range(4))
        expanded, out = scaled(expanded), scaled(out)
        if expanded != channels:
            convolution(next(stages), expanded, channels)
        convolution(next(stages), expanded, 1, size)
        if gated:
            gate = f"{next(stages)}.conc_se_layers.0"
            linear(f"{gate}.fc1", 8, expanded)
            linear(f"{gate}.fc2", expanded, 8)
        convolution(next(stages), out, expanded)
        channels = out
    convolution("features.16", 6 * channels, channels)
    linear("classifier.2", scaled(1280), 6 * channels)
    linear("classifier.5", 527, scaled(1280))
    return tensors


def write_checkpoint(path, width=0.1, seed=0, device="cpu", tensors=None):
    tensors = random_tensors(width, seed) if tensors is None else tensors
    program = io.BytesIO()
    program.write(pickle.PROTO + b"\2ccollections\nOrderedDict\n)R")
    with zipfile.ZipFile(path, "w") as archive:
        for key, (name, values) in enumerate(tensors.items()):
            kind, dtype = ("Long", "<i8") if values.dtype.kind == "i" else ("Float", "<f4")
            values = np.array(values, dtype, order="C")
            archive.writestr(zipfile.ZipInfo(f"archive/data/{key}"), values.tobytes())
            strides = tuple(stride // values.itemsize for stride in values.strides)
            program.write(_pushed(name) + b"ctorch._utils\n_rebuild_tensor_v2\n((")
            program.write(_pushed("storage") + f"ctorch\n{kind}Storage\n".encode())
            program.write(_pushed(str(key), device, values.size) + b"tQ")
            program.write(_pushed(0, values.shape, strides, False, {}) + b"tRs")
        program.write(b"}" + _pushed("_metadata", {"": {"version": 1}}) + b"sb.")
        archive.writestr(zipfile.ZipInfo("archive/data.pkl"), program.getvalue())
    return path


def _pushed(*values):
    """The pickle instructions that put plain values on the stack."""
    return b"".join(pickle.dumps(value, 2)[2:-1] for value in values)
