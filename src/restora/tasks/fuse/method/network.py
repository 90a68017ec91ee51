"""The focus network: fully convolutional scores for one frame. A softmax over the stack makes them weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from restora.compute.layers import Residual
from restora.model_store import Interface
from restora.tasks.fuse.method.cues import FEATURES, FIRST_FEATURES
from restora.tasks.fuse.method.pyramid import STRIDE
from restora.tasks.fuse.method.scores import OUTPUTS

WIDTHS = (32, 32, 48, 64)  # At levels 2 to 5 of the pyramid.


class Level(nn.Module):
    def __init__(self, width: int, finer: int) -> None:
        super().__init__()
        self.read = nn.Conv2d(FEATURES, width, 1)
        self.reduce = nn.Conv2d(finer, width, 2, stride=2)
        self.encode = Residual(width)
        self.decode = nn.Conv2d(width, width, 3, padding=1)
        self.expand = nn.Conv2d(width, finer, 1)


class FocusNetwork(nn.Module):
    """A U-Net at a quarter of the frame's size.

    Its coarse levels see about 300 pixels across, which lets it tell a near object's spilled blur from the
    scene behind.
    """

    interface = Interface(version=2, stride=STRIDE, halo=4 * STRIDE, precision="bfloat16")

    def __init__(self, widths: tuple[int, ...] = WIDTHS) -> None:
        super().__init__()
        self.stem = nn.Conv2d(FIRST_FEATURES, widths[0], 4, stride=2, padding=1)
        self.read = nn.Conv2d(FEATURES, widths[0], 1)
        self.encode = nn.Conv2d(widths[0], widths[0], 3, padding=1)
        self.levels = nn.ModuleList(
            Level(widths[index], widths[index - 1]) for index in range(1, len(widths))
        )
        self.finish = nn.Conv2d(widths[0], widths[0], 3, padding=1)
        self.mix = nn.Conv2d(widths[0], widths[0], 3, padding=1)
        self.tail = nn.Conv2d(widths[0], OUTPUTS, 1)
        for parameter in self.tail.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: list[Tensor]) -> Tensor:
        """(B, OUTPUTS, H / 4, W / 4), for `scores_of`, from `features_of` each level from 1 on."""
        x = self.stem(features[0]).add_(self.read(features[1]))
        skips = [self.encode(F.relu(x)).add_(x)]
        for index, level in enumerate(self.levels):
            x = level.reduce(F.relu(skips[-1])) + level.read(features[index + 2])  # type: ignore[operator]
            skips.append(level.encode(x))  # type: ignore[operator]
        x = skips.pop()
        for depth in range(len(skips) - 1, -1, -1):
            for at, rising in enumerate(self.levels):  # TorchScript can neither reverse nor index these.
                if at == depth:
                    x = rising.expand(x + rising.decode(F.relu(x)))  # type: ignore[operator]
            x = torch.ops.aten.upsample_bilinear2d(x, [2 * x.shape[2], 2 * x.shape[3]], False).add_(
                skips.pop()
            )
        x = self.finish(F.relu(x)).add_(x)
        return self.tail(self.mix(F.relu(x)).relu_() + x)
