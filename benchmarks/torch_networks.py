"""The reports' networks in PyTorch, and a process that times their training step on request."""

from collections.abc import Callable
from multiprocessing.connection import Connection

import torch
from torch import nn


def _block(inputs: int, outputs: int, kernel: int | tuple, **options: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, kernel, bias=False, **options),
        nn.BatchNorm2d(outputs),
        nn.ReLU(True),
    ]


class Dcnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for index, width in enumerate((2, 4, 8, 16)):
            layers += [
                *_block(width, 2 * width, (1, 3)),
                nn.MaxPool2d((1, 2), padding=(0, int(index == 0))),
            ]
            layers += [nn.Dropout(0.3)] * (index % 2)
        self.convolutions = nn.Sequential(*layers)
        layers = []
        for index, width in enumerate((1092, 1024, 1024)):
            layers += [nn.Linear(width, 1024, bias=False), nn.BatchNorm1d(1024), nn.ReLU(True)]
            layers += [nn.Dropout(0.3)] * (index < 2)
        self.dense = nn.Sequential(*layers, nn.Linear(1024, 10))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        parts = [x.permute(0, 2, 3, 1).flatten(2) for x in (maps, self.convolutions(maps))]
        logits = self.dense(torch.cat(parts, 2).flatten(0, 1))
        return logits.unflatten(0, (len(maps), -1)).log_softmax(2).mean(1)


def fcnn() -> nn.Module:
    def same(inputs: int, outputs: int) -> list[nn.Module]:
        return _block(inputs, outputs, 3, padding=1)

    layers = [*_block(6, 84, 5, stride=2, padding=2), *same(84, 84), nn.MaxPool2d(2)]
    layers += [*same(84, 168), *same(168, 168), nn.MaxPool2d(2)]
    for width in (168, 336, 336):
        layers += [*same(width, 336), nn.Dropout(0.3)]
    layers += [*same(336, 336), nn.MaxPool2d(2)]
    layers += [*_block(336, 768, 3), nn.Dropout(0.5), *_block(768, 768, 3), nn.Dropout(0.5)]
    return nn.Sequential(*layers, *_block(768, 10, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def cnn9() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, width in ((3, 32), (32, 64), (64, 128), (128, 256)):
        for own in (inputs, width):
            layers += [
                nn.BatchNorm2d(own),
                nn.ReLU(True),
                nn.Conv2d(own, width, 3, padding=1, bias=False),
            ]
        layers.append(nn.MaxPool2d(3))
    dense = [nn.Flatten(), nn.Linear(256, 1024), nn.ReLU(True), nn.Linear(1024, 10)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), *dense)


def training_step(name: str, shape: tuple[int, ...], bfloat16: bool) -> Callable[[], None]:
    network = {"dcnn": Dcnn, "fcnn": fcnn, "cnn9": cnn9}[name]().to(
        memory_format=torch.channels_last
    )
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    maps, labels = torch.randn(shape).permute(0, 3, 1, 2), torch.randint(10, shape[:1])

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, bfloat16):
            loss = nn.functional.cross_entropy(network(maps), labels)
        loss.backward()
        optimiser.step()

    return step


def serve(pipe: Connection, name: str, shape: tuple[int, ...]) -> None:
    steps = {bfloat16: training_step(name, shape, bfloat16) for bfloat16 in (False, True)}
    while True:
        pipe.send(steps[pipe.recv()]())
