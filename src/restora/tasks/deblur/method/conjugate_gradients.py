"""Preconditioned conjugate gradients on the channels of an image, which share each round's operations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import torch
from torch import Tensor

from restora.heartbeat import heartbeat

# A linear map of images, (B, C, H, W), that hold the given slice of the channels.
ChannelMap = Callable[[Tensor, slice], Tensor]


@dataclass(frozen=True)
class Effort:
    """A budget of iterations: at least `least`, and then until `tolerance` is reached, but at most `most`.

    Each check of the tolerance makes the host wait for the device. With `least` at `most` there is none.
    """

    least: int
    most: int
    tolerance: float = 0.0


@dataclass(frozen=True)
class System:
    """The map ``adjoint(weight * forward(x)) + penalty(x)``, and an approximate inverse of it."""

    forward: Callable[[Tensor], Tensor]
    adjoint: Callable[[Tensor], Tensor]
    weight: Tensor
    penalty: ChannelMap
    inverse: ChannelMap


@torch.no_grad()
def solve_system(system: System, rhs: Tensor, parts: Sequence[tuple[slice, Effort]]) -> tuple[Tensor, Tensor]:
    """The x that `system` maps to `rhs`, (B, C, H, W), and ``forward(x)``.

    `parts` are one or two runs of channels that cover them all in order, each with its own effort.
    """
    solution, image = torch.zeros_like(rhs), torch.zeros_like(rhs)
    solver = _ConjugateGradients(system, rhs, solution, image)
    for done in count(1):
        heartbeat()
        solver.update_solution()
        if not (parts := [(part, effort) for part, effort in parts if done < effort.most]):
            break
        solver.keep(parts[0][0].start, parts[-1][0].stop)
        solver.update_direction()
        parts = [(part, effort) for part, effort in parts if not solver.has_converged(part, effort, done)]
        if not parts:
            break
        solver.keep(parts[0][0].start, parts[-1][0].stop)
    return solution, image


class _ConjugateGradients:
    """The state of the channels that are still being solved. It adds to `solution` and `image` in place."""

    def __init__(self, system: System, rhs: Tensor, solution: Tensor, image: Tensor) -> None:
        self.system, self.channels = system, slice(0, rhs.shape[1])
        self.residual, self.solution, self.image = rhs, solution, image
        self.direction = system.inverse(rhs, self.channels)
        self.error = self.first_error = _total(rhs * self.direction)

    def update_solution(self) -> None:
        """Step to the minimum of the cost along the search direction."""
        blurred = self.system.forward(self.direction)
        self.weighted = self.system.weight * blurred
        self.penalised = self.system.penalty(self.direction, self.channels)
        self.step_size = self.error / _total(
            (blurred * self.weighted).addcmul_(self.direction, self.penalised)
        )
        self.solution.addcmul_(self.step_size, self.direction)
        self.image.addcmul_(self.step_size, blurred)

    def update_direction(self) -> None:
        """Update the residual, and choose the next conjugate direction."""
        response = self.penalised.add_(self.system.adjoint(self.weighted))
        self.residual = self.residual.addcmul(self.step_size, response, value=-1)
        filtered = self.system.inverse(self.residual, self.channels)
        previous, self.error = self.error, _total(self.residual * filtered)
        self.direction = filtered.addcmul_(self.error / previous, self.direction)

    def has_converged(self, part: slice, effort: Effort, done: int) -> bool:
        if done < effort.least:
            return False
        now, first = (self._of(x, part).sum(1) for x in (self.error, self.first_error))
        return bool((now < effort.tolerance * first).all())

    def keep(self, start: int, stop: int) -> None:
        """Drop all other channels."""
        if (kept := slice(start, stop)) != self.channels:
            state = {name: self._of(x, kept) for name, x in vars(self).items() if isinstance(x, Tensor)}
            vars(self).update(state, channels=kept)

    def _of(self, state: Tensor, part: slice) -> Tensor:
        return state.narrow(1, part.start - self.channels.start, part.stop - part.start)


def _total(products: Tensor) -> Tensor:
    return products.sum((2, 3), keepdim=True).add_(1e-20)  # A flat photo has no residual at all.
