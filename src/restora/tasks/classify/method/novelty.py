"""Telling when a frame is none of a classifier's classes."""

import torch
from torch import Tensor, nn

RANK = 24  # The number of directions in which each class may vary freely.


class Novelty(nn.Module):
    """How far features lie from a class, as the Mahalanobis distance under probabilistic PCA.

    A classifier's own scores cannot tell: they only share the frame out among the classes.
    """

    def __init__(self, classes: int, features: int) -> None:
        super().__init__()
        self.scales: Tensor
        self.means: Tensor
        self.axes: Tensor
        self.shrinkage: Tensor
        self.limits: Tensor
        self.register_buffer("scales", torch.ones(features))
        self.register_buffer("means", torch.zeros(classes, features))
        self.register_buffer("axes", torch.zeros(classes, RANK, features))
        self.register_buffer("shrinkage", torch.zeros(classes, RANK))
        self.register_buffer("limits", torch.ones(classes))

    def forward(self, features: Tensor, classes: Tensor) -> Tensor:
        """(B,), from (B, features) and (B,). Past 1, a frame is too far from its class."""
        offsets = features * self.scales - self.means[classes]
        along = (self.axes[classes] @ offsets.unsqueeze(2)).squeeze(2)
        squares = offsets.square().sum(1) - (along.square() * self.shrinkage[classes]).sum(1)
        return squares.clamp(min=0).sqrt() / self.limits[classes]

    def fit(self, by_class: list[Tensor]) -> None:
        """Learn each class from its features, (N, features). The `limits` are left to be calibrated."""
        variances = torch.stack([features.var(0) for features in by_class]).mean(0)
        self.scales.copy_((variances + 0.1 * variances.mean() + 1e-9).rsqrt())
        for index, features in enumerate(by_class):
            self.means[index] = (scaled := features * self.scales).mean(0)
            values, vectors = torch.linalg.eigh(scaled.T.cov())
            self.axes[index] = vectors[:, -RANK:].T
            self.shrinkage[index] = 1 - (
                (values[:-RANK].mean() + 0.02) / values[-RANK:].clamp(min=1e-9)
            ).clamp(max=1)
        self.limits.fill_(1)
