"""A small network at half size, which sharpens an enlarged result and keeps what is true of a Wiener step."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from restora.compute.layers import Residual
from restora.model_store import Interface

FEATURES, WIDTH = 10, 32


class DetailNetwork(nn.Module):
    interface = Interface(halo=4, precision="bfloat16")

    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Conv2d(FEATURES, WIDTH, 3, padding=1)
        self.mix = Residual(WIDTH)
        self.tail = nn.Conv2d(WIDTH, 2 * 4, 3, padding=1)
        for parameter in self.tail.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        """The change in luma, (B, 1, 2 h, 2 w), from `fine_detail.features_of` and in the units of its step."""
        x = features.to(self.read.weight.dtype).contiguous(memory_format=torch.channels_last)
        gate, rest = self.tail(F.relu(self.mix(self.read(x)))).contiguous().float().chunk(2, 1)
        return F.pixel_shuffle(torch.addcmul(0.3 * rest, 0.3 + gate, features[:, :4]), 2)
