"""The blur of a hand, of a moving subject and of a lens.

A motion is offsets in pixels, (B, INSTANTS, 2, NODES, NODES): the x and y of the path at each node of a
grid that spans the frame.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from recipes.blind.draws import Draws
from restora.tasks.deblur.method.blind.kernel_fit import transfer

INSTANTS = 64
NODES = 9
DISC_REACH = 18
TICKS = 256


def draw_motion(draw: Draws) -> Tensor:
    """A path that turns, grows and changes across the frame, as roll and parallax make it do."""
    kind = draw.uniform()
    length = torch.where(
        kind < 0.25,
        draw.log_uniform(2, 10),
        torch.where(kind < 0.82, draw.uniform(8, 30), draw.uniform(28, 56)),
    )
    times = _times(draw)
    main, second = _path(times, draw), _path(times, draw)
    second = torch.where(draw.chance(0.5), main, second)
    at = torch.linspace(-1, 1, NODES, device=draw.device)
    arm = torch.complex(*torch.meshgrid(at, at, indexing="xy"))
    roll = torch.complex(draw.normal(), draw.normal()) * arm * draw.log_uniform(0.02, 0.3)
    depth = draw.field(1, 3, NODES) * draw.log_uniform(0.02, 0.25) * draw.chance(0.5)
    offsets = length * (main + draw.chance(0.65) * (second * roll + main * depth))
    return torch.stack([offsets.real, offsets.imag], 2)


def draw_discs(radius: Tensor, draw: Draws) -> Tensor:
    """Defocus kernels, (B, side, side): from a disc with a bright rim to a small lens's soft spot."""
    at = torch.arange(-DISC_REACH, DISC_REACH + 1.0, device=draw.device)
    x, y, squash = at, at[:, None], draw.chance(0.4) * 0.1 * draw.normal(2)
    wide, skew = squash.split(1, 1)
    distance = torch.hypot(x * (1 + wide) + y * skew, y * (1 - wide) + x * skew)
    rim = 1 + draw.chance(0.6) * draw.uniform() ** 2 * 1.6 * radius
    profile = 1 + draw.chance(0.5) * draw.uniform(-0.6, 1) * (distance / (radius + 0.5)).clamp(max=1).square()
    edge = ((radius - distance) / rim + 0.5).clamp(0, 1)
    discs = (torch.where(rim > 1, edge.square() * (3 - 2 * edge), edge) * profile)[:, 0]
    return discs / discs.sum((1, 2), keepdim=True)


def convolved(images: Tensor, kernels: Tensor) -> Tensor:
    """Each picture with its own kernel, wrapping round the edges."""
    size = images.shape[2], images.shape[3]
    return torch.fft.irfft2(torch.fft.rfft2(images) * transfer(kernels, *size), size).clamp(min=0)


def exposed(back: Tensor, back_motion: Tensor, front: Tensor, front_motion: Tensor, side: int) -> Tensor:
    """The mean over the exposure of the middle `side` pixels of two layers.

    `front` holds premultiplied colour and cover, for the first few pictures of the batch only.
    """
    scale = 2 / (back.shape[2] - 1)
    at = (torch.arange(NODES, device=back.device) / (NODES - 1) - 0.5) * (side - 1)
    nodes = torch.stack(torch.meshgrid(at, at, indexing="xy"))

    def view(layer: Tensor, offsets: Tensor) -> Tensor:
        grid = F.interpolate((nodes + offsets) * scale, (side, side), mode="bilinear", align_corners=True)
        return F.grid_sample(layer, grid.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=True)

    total = back.new_zeros(len(back), 3, side, side)
    for instant in range(INSTANTS):
        total += over(view(front, front_motion[:, instant]), view(back, back_motion[:, instant]))
    return total / INSTANTS


def over(front: Tensor, back: Tensor) -> Tensor:
    """Lay `front` over the first pictures of `back`, in place."""
    back[: len(front)].mul_((1 - front[:, 3:]).clamp_(min=0)).add_(front[:, :3])
    return back


def _times(draw: Draws) -> Tensor:
    """Ticks of a path, (B, INSTANTS). A flickering lamp, or a mean of frames, leaves separate copies."""
    times = ((torch.arange(INSTANTS, device=draw.device) + 0.5) / INSTANTS).view(1, -1, 1, 1)
    copies, duty = draw.uniform(5, 14).floor(), torch.where(draw.chance(0.15), draw.uniform(0.2, 1), 1)
    times = ((times * copies).floor() + 0.5 + duty * ((times * copies).frac() - 0.5)) / copies
    return (times * TICKS).long().clamp(0, TICKS - 1)


def _path(times: Tensor, draw: Draws) -> Tensor:
    """Complex offsets, (B, INSTANTS, 1, 1), about their mean and as spread as a straight streak of 1."""
    ticks = torch.linspace(0, torch.pi, TICKS, device=draw.device)
    cycles = torch.arange(1, 7, device=draw.device).view(-1, 1, 1)

    def wave() -> Tensor:
        swings = draw.normal(6) / cycles ** draw.uniform(0.6, 2)
        return (swings * torch.cos(cycles * ticks + draw.uniform(0, 2 * torch.pi, 6))).sum(1, keepdim=True)

    # A short exposure is all but straight. In a long one the hand turns back, and may rest.
    kind = draw.uniform()
    bend = torch.where(
        kind < 0.13, 0, torch.where(kind < 0.5, draw.uniform(0, 0.5), draw.log_uniform(0.7, 6))
    )
    speed = torch.exp(wave() * draw.uniform() ** 1.5 * (1.5 * bend).clamp(max=2.2))
    velocity = (1 + bend * torch.complex(wave(), wave())) * speed
    path = velocity.cumsum(3).view(draw.count, TICKS, 1, 1)
    path = torch.view_as_complex(torch.view_as_real(path).take_along_dim(times[..., None], 1))
    path = path - path.mean(1, keepdim=True)
    spread = (12 * path.abs().square().mean(1, keepdim=True)).sqrt()
    # Cameras pan and nod more often than they move on a slant.
    upright = draw.uniform(0, 4).floor() * torch.pi / 2 + 0.12 * draw.normal()
    heading = torch.where(draw.chance(0.2), upright, draw.uniform(0, 2 * torch.pi))
    return path * torch.polar(1 / spread, heading)
