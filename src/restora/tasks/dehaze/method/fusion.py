"""Four candidates for the dehazed photo, and their weighted sum. This works per pixel, so at any size."""

import torch
from torch import Tensor

# `soft_clip` keeps a changed tone `MARGIN` away from white and from a photo's own black, and `KNEE` sets how
# gently it levels off. These values were set by hand.
MARGIN, KNEE = 0.0217, 0.012
# Where haze has lifted even the deepest shadow from the first level towards the second, black falls to `TRUE_BLACK`.
SHADOW, LIFTED, TRUE_BLACK = 0.06, 0.16, 0.004


def split_maps(maps: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The network's maps, (B, 13, H, W), in four parts of three channels.

    They are the transmission's offset and two slopes; the airlight; the weights of the three
    derived images; and the scattering candidate's weight in red, green and blue. The last map is
    for `fuse_candidates` alone: the share of the change in colour that is held back.
    """
    haze, airlight, derived, scattered, _ = maps.split(3, 1)
    return haze, airlight, derived, scattered


def mean_colour(thumbnail: Tensor) -> Tensor:
    """Return the mean colour, (B, 3, 1, 1), which is all that the derived images need of the whole photo."""
    return thumbnail.mean((2, 3), keepdim=True)


def derived_images(image: Tensor, mean: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return a grey-world white balance, a contrast stretch, and the image under a gamma of 2.5.

    These are the inputs of Ren et al., "Gated Fusion Network for Single Image Dehazing" (2018).
    """
    luminance = mean.mean(1, keepdim=True)
    balanced = image * ((luminance + 0.05) / (mean + 0.05))
    return balanced, (image - luminance) * (1 + 2 * luminance), image * image * image.sqrt()


def transmission(image: Tensor, haze: Tensor) -> Tensor:
    """The share of the scene's light that came through, (B, 1, H, W), and never under 0.12.

    It is a local linear function of the photo's own pixels, so its edges are as sharp as theirs.
    """
    offset, by_darkest, by_grey = haze.split(1, 1)
    logit = offset.addcmul(by_darkest, image.amin(1, keepdim=True)).addcmul(
        by_grey, image.mean(1, keepdim=True)
    )
    return 0.12 + 0.93 * torch.sigmoid(logit + 0.5)


def fuse_candidates(image: Tensor, maps: Tensor, mean: Tensor) -> Tensor:
    """The dehazed `image`, (B, 3, H, W), from `maps` of its size. It may leave [0, 1]."""
    return image + change_by(image, transmission(image, maps[:, :3]), coefficients(maps, mean))


def coefficients(maps: Tensor, mean: Tensor) -> Tensor:
    """The weighted sum of the candidates, less the photo, as the 14 maps of `change_by`.

    The white balance and the contrast stretch are linear, so they become one gain and one offset. That is
    worked out at the size of the maps, and spares work at the photo's.
    """
    _, airlight, weights, scattered = split_maps(maps)
    first, second, third = weights.split(1, 1)
    balanced, white, _ = derived_images(torch.ones_like(mean), mean)
    _, black, _ = derived_images(torch.zeros_like(mean), mean)
    gain = first * balanced + second * (white - black) - 1
    return torch.cat(
        [gain, scattered * airlight + second * black, third, scattered, airlight, maps[:, -1:]], 1
    )


def change_by(image: Tensor, through: Tensor, terms: Tensor) -> Tensor:
    """What dehazing adds to `image`, from its `transmission` and its `coefficients`. Channels are the second axis."""
    gain, offset, darkening, scattered, airlight, restraint = terms.split([3, 3, 1, 3, 3, 1], 1)
    change = offset.addcmul(image, gain.addcmul(darkening, image * image.sqrt()))
    change.addcdiv_((image - airlight) * scattered, through)
    # Thick haze magnifies any error in the airlight's colour into a cast.
    return change.lerp(change.mean(1, keepdim=True), restraint)


def black_for(smooth: Tensor) -> Tensor:
    """The darkest tone that dehazing may give a photo, from a smoothed copy of it.

    A photo with deep shadows has no haze over them, and darkening them would only crush their detail.
    """
    lifted = ((smooth.mean(1).min() - SHADOW) / (LIFTED - SHADOW)).clamp(0, 1)
    return MARGIN + (TRUE_BLACK - MARGIN) * lifted


def soft_clip(image: Tensor, change: Tensor, black: Tensor) -> Tensor:
    """`image` plus `change`, which is compressed near black and white, so that nothing is newly clipped."""
    sign, size = change.sign(), change.abs()
    middle = (1 - MARGIN + black) / 2
    room = (middle - image).mul_(sign).add_(middle - black).clamp_(min=1e-3)
    # A smooth minimum of the two, which keeps the order of tones, and is 0 where `size` is.
    softness = room.reciprocal().mul_(KNEE**2).clamp_(max=room).mul_(size)
    apart = size - room
    return image.addcmul(size.add_(room).sub_(softness.addcmul_(apart, apart).sqrt_()), sign, value=0.5)
