"""What a photo shows, as features of MobileNetV3-Large (Howard et al., 2019) that were learned on ImageNet.

A pale wall and a dark one in haze can have the same pixels. Telling them apart takes a knowledge of scenes that
a few thousand training photos cannot give. The weights are frozen, with batch normalization folded into them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# Each block's kernel, inner width, output width, squeeze width and stride. Every stage ends at half the size.
STAGES = (
    (
        (3, 16, 16, 0, 1),
        (3, 64, 24, 0, 2),
        (3, 72, 24, 0, 1),
        (5, 72, 40, 24, 2),
        (5, 120, 40, 32, 1),
        (5, 120, 40, 32, 1),
    ),
    (
        (3, 240, 80, 0, 2),
        (3, 200, 80, 0, 1),
        (3, 184, 80, 0, 1),
        (3, 184, 80, 0, 1),
        (3, 480, 112, 120, 1),
        (3, 672, 112, 168, 1),
    ),
    ((5, 672, 160, 168, 2), (5, 960, 160, 240, 1), (5, 960, 160, 240, 1)),
)
SCENE_WIDTHS = tuple(stage[-1][2] for stage in STAGES)


class SqueezeExcite(nn.Module):
    def __init__(self, width: int, squeezed: int) -> None:
        super().__init__()
        self.reduce = nn.Conv2d(width, squeezed, 1)
        self.expand = nn.Conv2d(squeezed, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * F.hardsigmoid(self.expand(F.relu(self.reduce(x.mean((2, 3), keepdim=True)))))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, shape: tuple[int, int, int, int, int], activation: nn.Module) -> None:
        super().__init__()
        kernel, inner, outputs, squeezed, stride = shape
        self.has_skip = stride == 1 and inputs == outputs
        self.layers = nn.Sequential(
            *([nn.Conv2d(inputs, inner, 1), activation] if inner != inputs else []),
            nn.Conv2d(inner, inner, kernel, stride, kernel // 2, groups=inner),
            activation,
            *([SqueezeExcite(inner, squeezed)] if squeezed else []),
            nn.Conv2d(inner, outputs, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x)
        return x + y if self.has_skip else y


class SceneEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        width = STAGES[0][0][1]
        self.stem = nn.Conv2d(3, width, 3, 2, 1)
        self.stages = nn.ModuleList()
        for number, shapes in enumerate(STAGES):
            blocks = []
            for shape in shapes:
                activation = nn.Hardswish(inplace=True) if number else nn.ReLU(inplace=True)
                blocks.append(InvertedResidual(width, shape, activation))
                width = shape[2]
            self.stages.append(nn.Sequential(*blocks))
        self.requires_grad_(False)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Features of unit variance at an 8th, a 16th and a 32nd of the size of `image`, which is in [0, 1]."""
        red, green, blue = image.unbind(1)
        x = torch.stack([(red - 0.485) / 0.229, (green - 0.456) / 0.224, (blue - 0.406) / 0.225], 3)
        x, features = F.hardswish(self.stem(x.permute(0, 3, 1, 2))), []
        for stage in self.stages:
            x = stage(x)
            features.append(x * torch.rsqrt(x.square().mean((1, 2, 3), keepdim=True) + 1e-6))
        return features[0], features[1], features[2]
