"""The CUPID paper's module and training loop on ResNet-18, written in PyTorch from descriptions."""

from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.common.timing.measuring import medians, timed

PACKAGES = ("torch",)
_BATCH, _LAMBDA_1, _LAMBDA_2, _RATE = 4, 0.01, 0.009, 1e-5  # Table 11.


def _conv(inputs: int, outputs: int, size: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2)


def _conv_norm(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class _Residual(nn.Sequential):
    def forward(self, h: Tensor) -> Tensor:
        return self[0](h) + self[1](h)


def _backbone() -> nn.Module:
    """ResNet-18 up to the end of its fourth stage."""
    layers, before = [_conv_norm(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = 1 if width == before else 2
        first, second = _conv_norm(before, width, 3, stride), _conv_norm(width, width, 3, 1)
        shortcut = nn.Identity() if stride == 1 else _conv_norm(before, width, 1, stride)
        layers += [_Residual(shortcut, nn.Sequential(first, nn.ReLU(True), second)), nn.ReLU(True)]
        before = width
    return nn.Sequential(*layers)


class PlainBlocks(nn.Module):
    """9x9 convolutions in and out, around 16 plain residual blocks of width 64."""

    def __init__(self) -> None:
        super().__init__()
        blocks = [
            _Residual(nn.Identity(), nn.Sequential(_conv(64, 64, 3), nn.ReLU(), _conv(64, 64, 3)))
            for _ in range(16)
        ]
        self.trunk = nn.Sequential(_conv(512, 64, 9), nn.PReLU(), *blocks, nn.GroupNorm(1, 64))
        self.rebuild = nn.Sequential(_conv(64, 512, 9), nn.ReLU())
        self.noise = nn.Sequential(
            *(_conv(64, 64, 3), nn.PReLU(), nn.Flatten(), nn.Linear(64 * 3 * 3, 1024), nn.ReLU()),
            *(nn.Linear(1024, 256), nn.ReLU(), nn.Linear(256, 1)),
        )

    def forward(self, m: Tensor) -> tuple[Tensor, Tensor]:
        h = self.trunk(m)
        return self.rebuild(h), self.noise(h)[:, 0]


def _measure(device: str, layout: Any, steps: int) -> dict[str, Any]:
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 2))
    backbone, module = _backbone(), PlainBlocks()
    networks: list[Any] = [backbone, head, module]  # PyTorch's types leave out `memory_format`.
    for network in networks:
        network.to(device, memory_format=layout)
    for frozen in (backbone, head):
        frozen.eval().requires_grad_(False)
    adam = torch.optim.Adam(module.parameters(), _RATE, fused=True)
    x = torch.randn(_BATCH, 3, 96, 96).to(device, memory_format=layout)
    one_hot = torch.eye(2, device=device).repeat(_BATCH // 2, 1)

    def step(m: Tensor, logits: Tensor) -> float:
        rebuilt, log_variance = module(m)
        perturbed = head(rebuilt)
        epistemic = (perturbed - logits).abs().mean() - _LAMBDA_1 * (rebuilt - m).abs().mean()
        error = (perturbed.softmax(1) - one_hot).square().sum(1)
        loss = epistemic + _LAMBDA_2 * (error * torch.exp(-log_variance) + log_variance).mean() / 2
        adam.zero_grad()
        loss.backward()
        adam.step()
        return loss.item()

    cached = backbone(x)
    calls = {
        "step s": lambda: step(backbone(x), head(backbone(x))),
        "cached step s": lambda: step(cached, head(cached)),
    }
    first = timed(calls["step s"])[0]
    parameters = sum(weight.numel() for weight in module.parameters())
    return {"parameters": parameters, "start s": first, "layout": str(layout)} | medians(
        calls, steps
    )


def steps(count: int) -> dict[str, Any]:
    """Medians of `count` steps with a fused Adam, in the faster of the two memory layouts.

    The authors' step runs the backbone twice. The cached step does not run it.
    """
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layouts = torch.contiguous_format, torch.channels_last
    found = [_measure(device, layout, count) for layout in layouts]
    return min(found, key=lambda figures: figures["step s"]) | {"device": device}
