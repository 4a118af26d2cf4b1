"""The backbone as it is usually run: in PyTorch, and in ONNX Runtime behind NumPy.

python -m benchmarks.backbone [MODEL]

Times `ascnet.embed`, and the `predict` of a pretrained MODEL if one is named, over an hour of audio
beside both. The peers compute neither band statistics nor a head.
"""

import io
import sys
from collections.abc import Callable

import numpy as np
import onnxruntime
import scipy.fft
import torch
from torch import nn

import ascnet
from ascnet.pipelines.features.weights import checkpoint_path
from ascnet.pipelines.support.cores import usable_cores
from benchmarks.harness import noise, print_ratios, race

RATE_HZ, CLIP_SAMPLES, HOUR_S = 32_000, 320_000, 3600
STRIDED, LAST_RELU = (2, 4, 7, 13), 6
Embed = Callable[[np.ndarray], np.ndarray]  # (clips, samples) -> (clips, embedding)
Tensors = dict[str, torch.Tensor]


def _convolution(state: Tensors, name: str, activation: type, stride: int = 1) -> nn.Module:
    outputs, inputs, size, _ = state[f"{name}.0.weight"].shape
    groups = outputs if "block" in name and size > 1 else 1
    convolution = nn.Conv2d(inputs * groups, outputs, size, stride, size // 2, 1, groups, False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, 1e-3), activation())


class _Gate(nn.Module):
    def __init__(self, squeezed: int, channels: int) -> None:
        super().__init__()
        pair = {"fc1": nn.Linear(channels, squeezed), "fc2": nn.Linear(squeezed, channels)}
        self.conc_se_layers = nn.ModuleList([nn.ModuleDict(pair)])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pair = self.conc_se_layers[0]
        return x * pair.fc2(pair.fc1(x.mean((2, 3))).relu()).sigmoid()[..., None, None]


class _Block(nn.Module):
    def __init__(self, state: Tensors, number: int) -> None:
        super().__init__()
        activation, stages = nn.ReLU if number <= LAST_RELU else nn.Hardswish, []
        for name in (f"features.{number}.block.{stage}" for stage in range(4)):
            if (gate := state.get(f"{name}.conc_se_layers.0.fc1.weight")) is not None:
                stages.append(_Gate(*gate.shape))
            elif (kernel := state.get(f"{name}.0.weight")) is not None:
                stride = 2 if number in STRIDED and kernel.shape[-1] > 1 else 1
                stages.append(_convolution(state, name, activation, stride))
        stages[-1][-1] = nn.Identity()
        self.block = nn.Sequential(*stages)
        same_width = stages[0][0].in_channels == stages[-1][0].out_channels
        self.residual = same_width and number not in STRIDED

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.block(x) if self.residual else self.block(x)


class Network(nn.Module):
    """(batch, 1, bands, frames) -> embedding and logits, from the checkpoint that ascnet uses."""

    def __init__(self) -> None:
        super().__init__()
        state = torch.load(checkpoint_path(), "cpu", weights_only=True)
        self.features = nn.Sequential(
            _convolution(state, "features.0", nn.Hardswish, 2),
            *(_Block(state, number) for number in range(1, 16)),
            _convolution(state, "features.16", nn.Hardswish),
        )
        hidden, logits = (nn.Linear(*state[f"classifier.{n}.weight"].shape[::-1]) for n in (2, 5))
        pooling = nn.AdaptiveAvgPool2d(1), nn.Flatten()
        self.classifier = nn.Sequential(*pooling, hidden, nn.Hardswish(), nn.Dropout(), logits)
        self.load_state_dict(state)
        self.eval()

    def forward(self, maps: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x = self.features(maps)
        return x.mean((2, 3)), self.classifier(x)


def _mel_bank() -> np.ndarray:
    mels = np.log1p(np.fft.rfftfreq(1024, 1 / RATE_HZ) / 700)
    edges = np.linspace(0, np.log1p(15_000 / 700), 130)
    return np.array([np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(128)], np.float32)


def in_pytorch() -> Embed:
    """With the makers' front end: a convolution for pre-emphasis, `torch.stft` and a dense bank."""
    network, bank = Network(), torch.from_numpy(_mel_bank())
    window, emphasis = torch.hann_window(800, periodic=False), torch.tensor([[[-0.97, 1]]])

    @torch.inference_mode()
    def embed(clips: np.ndarray) -> np.ndarray:
        x = nn.functional.conv1d(torch.from_numpy(clips)[:, None], emphasis)[:, 0]
        spectra = torch.view_as_real(torch.stft(x, 1024, 320, 800, window, return_complex=True))
        maps = ((bank @ (spectra**2).sum(-1) + 1e-5).log() + 4.5) / 5
        return network(maps[:, None])[0].numpy()

    return embed


def in_onnx_runtime(threads: int) -> Embed:
    program, options = io.BytesIO(), onnxruntime.SessionOptions()
    example, axes = (torch.zeros(1, 1, 128, 1000),), {"maps": {0: "batch", 3: "frames"}}
    torch.onnx.export(
        Network(), example, program, input_names=["maps"], dynamic_axes=axes, dynamo=False
    )
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # NumPy needs the core
    session = onnxruntime.InferenceSession(program.getvalue(), options)
    bank, window = _mel_bank(), np.hanning(800).astype(np.float32)

    def embed(clips: np.ndarray) -> np.ndarray:
        x = np.pad(clips[:, 1:] - 0.97 * clips[:, :-1], [(0, 0), (400, 400)], mode="reflect")
        frames = np.lib.stride_tricks.sliding_window_view(x, 800, axis=1)[:, ::320] * window
        power = np.abs(scipy.fft.rfft(frames, 1024, workers=threads)) ** 2
        maps = (np.log(bank @ power.swapaxes(1, 2) + 1e-5) + 4.5) / 5
        return session.run(None, {"maps": maps[:, None]})[0]

    return embed


def in_batches(embed: Embed, clips: np.ndarray) -> Callable[[], object]:
    """The work of embedding all clips, at the batch size that suits this peer best."""

    def work(size: int, count: int) -> Callable[[], object]:
        return lambda: [embed(clips[first : first + size]) for first in range(0, count, size)]

    seconds = race({str(size): work(size, 32) for size in (1, 4, 16)}, rounds=2)
    return work(int(min(seconds, key=seconds.__getitem__)), len(clips))


def main() -> None:
    hour = noise(HOUR_S, RATE_HZ, 1)[:, 0]
    clips = hour.reshape(-1, CLIP_SAMPLES)
    torch.set_num_threads(usable_cores())
    embedders = {"PyTorch": in_pytorch(), "ONNX Runtime": in_onnx_runtime(usable_cores())}
    np.testing.assert_allclose(*(embed(clips[:1]) for embed in embedders.values()), atol=1e-3)
    peers = {name: in_batches(embed, clips) for name, embed in embedders.items()}
    ours = {"embed": ascnet.embed}
    if len(sys.argv) > 1:
        ours["predict"] = ascnet.load(sys.argv[1]).predict
    for name, work in ours.items():
        seconds = race({"ascnet": lambda work=work: work(hour, RATE_HZ)} | peers, rounds=3)
        print_ratios(f"{name}, per ten seconds of an hour", seconds, per=len(clips))


if __name__ == "__main__":
    main()
