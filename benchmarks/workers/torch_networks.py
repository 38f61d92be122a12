"""The peers' networks: timm's, and the paper's CIFAR ResNet-20, which timm lacks."""

import torch
from torch import nn
from torch.nn import functional


def _conv(before, width, stride=1):
    return [nn.Conv2d(before, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)]


class Block(nn.Module):
    def __init__(self, before, width):
        super().__init__()
        self.added = width - before
        self.branch = nn.Sequential(
            *_conv(before, width, width // before), nn.ReLU(True), *_conv(width, width)
        )

    def forward(self, x):
        shortcut = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, self.added)) if self.added else x
        return (self.branch(x) + shortcut).relu_()


def network(name, classes):
    if name != "resnet20":
        import timm

        return timm.create_model(name, num_classes=classes)
    widths = [16] * 4 + [32] * 3 + [64] * 3
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes)
    return nn.Sequential(*_conv(3, 16), nn.ReLU(True), *map(Block, widths, widths[1:]), *head)


def autocast():
    """bfloat16, on the processors where it is faster. Its cache would outlive a step's weights."""
    return torch.autocast("cpu", torch.bfloat16, torch.cpu._is_avx512_bf16_supported(), cache_enabled=False)
