"""A classifier whose answer, by construction, is the same at any angle and under any spin."""

import torch
from torch import Tensor, nn

from restora.model_store import Interface
from restora.tasks.classify.method.novelty import Novelty
from restora.tasks.classify.method.polar import harmonics, ring_grid

ORDERS = 7  # Harmonics 1 to 7 are used.
MIXES = 10
TRIPLES = 48
HIDDEN = 384
NOISE = 2e-5  # The power below which a harmonic is taken for noise, and left out.


class Invariants(nn.Module):
    """Learned mixtures of rings, which commute with rotation, and then products in which a spin cancels.

    Pairs within one harmonic are unchanged by any blur that does not wipe that harmonic out. Triples
    tie the first three harmonics together, and are unchanged by blurs under 120 degrees.
    """

    def __init__(self, side: int, channels: int) -> None:
        super().__init__()
        rings = min(side // 2, 20)
        self.grid: Tensor
        self.register_buffer("grid", ring_grid((torch.arange(rings) + 0.5) / rings * 0.97, 48))
        self.orders, self.noise = ORDERS, NOISE
        self.mix = nn.Parameter(torch.randn(ORDERS, channels * rings, 2 * MIXES) / (channels * rings) ** 0.5)
        self.triple = nn.Parameter(torch.randn(3, channels * rings, 2 * TRIPLES) / (channels * rings) ** 0.5)
        self.count = channels * rings + ORDERS * MIXES**2 + 4 * TRIPLES

    def forward(self, images: Tensor) -> Tensor:
        """(B, count), from (B, C, side, side)."""
        spectrum = harmonics(images, self.grid.expand(len(images), -1, -1, -1), self.orders + 1).flatten(1, 2)
        waves = spectrum[:, :, 1:].permute(2, 0, 1)
        power = (waves.real.square() + waves.imag.square()).mean(2, keepdim=True)
        waves = waves * torch.rsqrt(power + self.noise)
        mixed = waves @ torch.view_as_complex(self.mix.unflatten(2, (-1, 2)))
        # The sum of a Hermitian matrix's real and imaginary parts determines the whole matrix.
        a, b = mixed.real, mixed.imag
        pairs = (a + b).unsqueeze(3) * a.unsqueeze(2) + (b - a).unsqueeze(3) * b.unsqueeze(2)
        weights = torch.view_as_complex(self.triple.unflatten(2, (-1, 2)))
        first, second, third = (waves[:3] @ weights).unbind(0)
        other = first.roll(1, 1)
        triples = torch.view_as_real(
            torch.cat([first * other * second.conj(), other * second.roll(2, 1) * third.conj()], 1)
        )
        products = torch.cat([pairs.transpose(0, 1).flatten(1), triples.flatten(1)], 1)
        return torch.cat(
            [4 * spectrum[:, :, 0].real, products * (products.square() + 0.25).rsqrt().sqrt()], 1
        )


class InvariantNetwork(nn.Module):
    def __init__(self, labels: list[str], side: int, channels: int) -> None:
        super().__init__()
        self.labels, self.side, self.channels = labels, side, channels
        self.invariants = Invariants(side, channels)
        self.head = nn.Sequential(
            nn.BatchNorm1d(self.invariants.count),
            nn.Linear(self.invariants.count, HIDDEN),
            nn.BatchNorm1d(HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, HIDDEN),
            nn.BatchNorm1d(HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, len(labels)),
        )
        self.temperature: Tensor
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, images: Tensor) -> Tensor:
        """Logits, (B, labels), from (B, channels, side, side) in [0, 1]."""
        return self.head(self.invariants(images)) / self.temperature


class OpenSetNetwork(InvariantNetwork):
    """A classifier that can also say that a frame is none of its classes."""

    interface = Interface(version=2)  # Version 1 has no `novelty`.

    def __init__(self, labels: list[str], side: int, channels: int) -> None:
        super().__init__(labels, side, channels)
        self.means = channels * len(self.invariants.grid)
        self.of_profile, self.of_hidden = Novelty(len(labels), self.means), Novelty(len(labels), HIDDEN)

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The rings' means, which no spin or exposure changes, and the last hidden layer."""
        hidden = self.invariants(images)
        profile = hidden[:, : self.means]
        for index, layer in enumerate(self.head):  # TorchScript cannot call a slice of layers.
            if index < len(self.head) - 1:
                hidden = layer(hidden)
        return profile / (profile.mean(1, keepdim=True) + 0.2), hidden

    @torch.jit.export
    def novelty(self, images: Tensor, classes: Tensor) -> Tensor:
        """How unlike its class of `classes`, (B,), each image is. Past 1, it is not of that class."""
        profile, hidden = self.features(images)
        return torch.maximum(self.of_profile(profile, classes), self.of_hidden(hidden, classes))
