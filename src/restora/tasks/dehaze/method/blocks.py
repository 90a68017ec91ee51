"""The layers of the dehazing network."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from restora.compute.layers import Residual


class ConvLSTM(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Conv2d(2 * width, 4 * width, 1)
        self.spread = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        input_gate, forget_gate, output_gate, candidate = self.gates(
            torch.cat([x, self.spread(hidden)], 1)
        ).chunk(4, 1)
        cell = torch.sigmoid(forget_gate + 1) * cell + torch.sigmoid(input_gate) * torch.tanh(candidate)
        return torch.sigmoid(output_gate) * torch.tanh(cell), cell


class Down(nn.Module):
    def __init__(self, inputs: int, width: int, context: int, stride: int) -> None:
        super().__init__()
        self.reduce = nn.Conv2d(inputs, width, stride, stride=stride)
        self.condition = nn.Linear(context, width)
        self.floors = nn.Conv2d(3, width, 1)
        self.block = Residual(width)

    def forward(self, x: Tensor, floors: Tensor, context: Tensor, extra: Tensor) -> Tensor:
        x = (
            self.reduce(x)
            + self.floors(floors.contiguous(memory_format=torch.channels_last))
            + self.condition(context)[:, :, None, None]
        )
        return self.block.forward(x + extra)


class Up(nn.Module):
    def __init__(self, inputs: int, width: int, context: int) -> None:
        super().__init__()
        self.expand = nn.Conv2d(inputs, width, 1)
        self.condition = nn.Linear(context, width)
        self.blend = nn.Conv2d(width, width, 3, padding=1)
        self.block = Residual(width)
        zeroed(self.block.second)

    def forward(self, x: Tensor, skip: Tensor, context: Tensor) -> Tensor:
        x = _double_features(self.expand(x))
        x = x + self.blend(F.leaky_relu(x + skip + self.condition(context)[:, :, None, None], 0.1))
        return self.block.forward(x)


class Attention(nn.Module):
    """Lets a blank area take its haze from the parts of the scene that are like it, however far they are."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = 2
        self.position = nn.Conv2d(width, width, 3, padding=1)
        self.project = nn.Conv2d(width, 3 * width, 1)
        self.merge = zeroed(nn.Conv2d(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        count, width, rows, columns = x.shape
        y = x + self.position(x)
        y = self.project(y * torch.rsqrt(y.square().mean(1, keepdim=True) + 1e-4))
        tokens = y.permute(0, 2, 3, 1).reshape(count, rows * columns, 3, self.heads, -1)
        query, key, value = tokens.permute(2, 0, 3, 1, 4).unbind(0)
        y = torch.softmax((query * query.shape[3] ** -0.5) @ key.transpose(2, 3), 3) @ value
        merged: Tensor = self.merge(
            y.transpose(1, 2).reshape(count, rows, columns, width).permute(0, 3, 1, 2)
        )
        return x + merged


class Refine(nn.Module):
    """Corrects the transmission at twice the decoder's resolution, where thin things and skylines show."""

    def __init__(self, inputs: int, cues: int) -> None:
        super().__init__()
        # It works on 2 x 2 cells, which costs less than convolutions at the finer size.
        self.read = nn.Conv2d(cues, 48, 2, stride=2)
        self.guide = nn.Conv2d(inputs, 48, 1)
        self.blend = nn.Conv2d(48, 32, 3, padding=1)
        self.write = zeroed(nn.Conv2d(32, 3 * 4, 1))

    def forward(self, x: Tensor, cues: Tensor) -> Tensor:
        x = F.leaky_relu(self.blend(F.relu(self.read(cues) + self.guide(x))), 0.1)
        return F.pixel_shuffle(self.write(x), 2)


def zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    """A layer that adds nothing at first, so that a network can grow from the weights of a smaller one."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def enlarge(x: Tensor, factor: int) -> Tensor:
    """Enlarge square maps bilinearly."""
    weights = bilinear_weights(x, factor)
    return weights @ (x @ weights.T)


def bilinear_weights(x: Tensor, factor: int) -> Tensor:
    """The matrix, (factor * side, side), that enlarges the square maps `x` along one axis.

    `F.interpolate` would do the same, but when torch 2.13 scripts it, 2.11 cannot load it, and the gradient
    that `torch.compile` makes for it fails in this network.
    """
    side = x.shape[2]
    centres = ((torch.arange(factor * side, device=x.device) + 0.5) / factor - 0.5).clamp(0, side - 1)
    return (1 - (centres[:, None] - torch.arange(side, device=x.device)).abs()).clamp(min=0).to(x.dtype)


def _double_features(x: Tensor) -> Tensor:
    """`enlarge(x, 2)`, for a tensor whose channels come last in memory."""
    count, width, side, _ = x.shape
    weights = bilinear_weights(x, 2)
    tall = weights @ x.permute(0, 2, 3, 1).reshape(count, side, side * width)
    return (weights @ tall.reshape(count, 2 * side, side, width)).permute(0, 3, 1, 2)
