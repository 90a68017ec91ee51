"""A recurrent encoder-decoder that reads a thumbnail and says whether and how to dehaze the photo."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from restora.compute.layers import Residual
from restora.model_store import Interface
from restora.tasks.dehaze.method.blocks import Attention, ConvLSTM, Down, Refine, Up, enlarge, zeroed
from restora.tasks.dehaze.method.fusion import derived_images, fuse_candidates, mean_colour
from restora.tasks.dehaze.method.scene_encoder import SCENE_WIDTHS, SceneEncoder

THUMBNAIL = 256  # Every photo is resized to this square, so its size does not affect the result.
WIDTHS = (32, 48, 80, 96)  # At 64, 32, 16 and 8 pixels a side.
INPUTS = 12
PASSES = 2
QUANTILES = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.93, 0.98, 0.999)


class DehazeNetwork(nn.Module):
    """Each pass sees the result of the pass before, and adds a correction to its maps."""

    interface = Interface(version=2, input_side=THUMBNAIL, recordable=True)

    def __init__(self) -> None:
        super().__init__()
        self.passes = PASSES
        deep = WIDTHS[-1]
        self.colours = nn.Sequential(nn.Linear(5 * len(QUANTILES), 96), nn.SiLU(), nn.Linear(96, deep))
        self.quantiles = list(QUANTILES)
        self.outcome = nn.Sequential(nn.Linear(3 * len(QUANTILES), 64), nn.SiLU(), nn.Linear(64, deep))
        self.stem = nn.Conv2d(INPUTS, WIDTHS[0], 2, stride=2)
        self.scene = SceneEncoder()
        self.adapters = nn.ModuleList(
            nn.Sequential(nn.Dropout2d(0.1), zeroed(nn.Conv2d(a, b, 1)))
            for a, b in zip(SCENE_WIDTHS, WIDTHS[1:], strict=True)
        )
        self.downs = nn.ModuleList(
            [Down(3, WIDTHS[0], deep, 1), *(Down(a, b, deep, 2) for a, b in pairwise(WIDTHS))]
        )
        self.memory = ConvLSTM(deep)
        self.whole = nn.Sequential(nn.Linear(3 * deep, 128), nn.SiLU(), nn.Linear(128, deep))
        self.middle = Residual(deep)
        self.ups = nn.ModuleList(Up(a, b, deep) for a, b in zip(WIDTHS[:0:-1], WIDTHS[-2::-1], strict=True))
        self.attention = Attention(WIDTHS[-2])
        # The transmission's offset, and its slopes against the photo's values.
        self.fine = zeroed(nn.Conv2d(WIDTHS[0], 3, 1))
        self.refine = Refine(WIDTHS[0], INPUTS)
        # The outputs are the airlight, the four weights, a tint, and the share of the colour change that is
        # held back.
        self.coarse = zeroed(nn.Conv2d(deep, 3 + 4 + 3 + 1, 1))
        self.judge = nn.Sequential(
            nn.LayerNorm(4 * deep), nn.Linear(4 * deep, 96), nn.SiLU(), nn.Linear(96, 1)
        )
        self.calibration: Tensor  # The scale and the offset of the need's logit.
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def forward(self, thumbnail: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return each pass's maps for `fuse_candidates`, and the logit, (B,), that the photo needs dehazing.

        `thumbnail` is (B, 3, 256, 256) in [0, 1]. The last maps are (B, 13, 128, 128), and earlier ones half that.
        """
        mean, small = mean_colour(thumbnail), F.avg_pool2d(thumbnail, 4)
        cues = _cues(thumbnail, mean)
        ranked = cues[:, :5, ::3, ::3].flatten(2).sort().values
        colours = self.colours(_quantiles(ranked, self.quantiles))
        airlight = (_quantiles(ranked[:, :3], [0.995])[:, :, None, None] + 2) / 4
        cues = cues.contiguous(memory_format=torch.channels_last)
        extras = self._read_scene(thumbnail, ranked[:, :3])
        extras.insert(0, self.stem(cues))

        # The darkest pixels show best whether haze is left, and convolutions are poor at finding them.
        lows = _block_minimum(_block_minimum(thumbnail))
        result, result_lows = small, lows
        maps: list[Tensor] = []
        hidden = cell = small.new_zeros([len(small), self.coarse.in_channels, 8, 8])
        fine = coarse = evidence = small.new_zeros([1])
        for number in range(self.passes):
            if len(maps) > 0:
                result = fuse_candidates(small, maps[-1].detach(), mean)
                result_lows = fuse_candidates(lows, maps[-1].detach(), mean)
            floors = torch.cat(
                [
                    result_lows.amin(1, keepdim=True),
                    result_lows.mean(1, keepdim=True),
                    -result.amax(1, keepdim=True),
                ],
                1,
            )
            floors = torch.cat([2 * torch.tanh(3 * floors[:, :2] - 0.5), 3 * floors[:, 2:] + 2], 1)
            ranked = floors[:, :, ::2, ::2].flatten(2).sort().values
            summary = colours + self.outcome(_quantiles(ranked, self.quantiles))
            x, skips = (4 * result - 2).contiguous(memory_format=torch.channels_last), []
            for level, down in enumerate(self.downs):
                x = down(x, floors, summary, extras[level])
                floors = _block_minimum(floors)
                skips.append(x)
            hidden, cell = self.memory(x, hidden, cell)
            x = x + hidden
            context = self.whole(torch.cat([x.mean((2, 3)), x.amax((2, 3)), summary], 1))
            x = self.middle(x + context[:, :, None, None])
            evidence = torch.cat([x.mean((2, 3)), x.amax((2, 3)), context, summary], 1)
            smooth = F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
            coarse = coarse + 0.1 * self.coarse(smooth + context[:, :, None, None])
            for level, up in enumerate(self.ups):
                x = up(x, skips[-2 - level], context)
                if level == 0:
                    x = self.attention(x)
            fine = fine + self.fine(x).contiguous()
            if number == self.passes - 1:
                fine, small = enlarge(fine, 2) + self.refine(x, cues), F.avg_pool2d(thumbnail, 2)
            maps.append(self._maps(fine, coarse.contiguous(), airlight, small))
        return maps, self.judge(evidence)[:, 0] * self.calibration[0] + self.calibration[1]

    def _read_scene(self, thumbnail: Tensor, ranked: Tensor) -> list[Tensor]:
        """The scene's features for each level after the first. `ranked` is the sorted colour cues."""
        # The encoder learned from photos of full contrast.
        low = (_quantiles(ranked, [0.002]).amin(1)[:, None, None, None] + 2) / 4
        high = (_quantiles(ranked, [0.998]).amax(1)[:, None, None, None] + 2) / 4
        features = list(self.scene(((thumbnail - low) / (high - low).clamp(min=0.25)).clamp(0, 1)))
        adapted = []
        for level, adapter in enumerate(self.adapters):
            adapted.append(0.5 * adapter(features[level]))
        return adapted

    def _maps(self, fine: Tensor, coarse: Tensor, airlight: Tensor, small: Tensor) -> Tensor:
        glow, derived, scattered, tint, restraint = coarse.split([3, 3, 1, 3, 1], 1)
        scattered = (1 + 0.3 * scattered) * torch.exp(0.3 * tint.mean((2, 3), keepdim=True))
        smooth = torch.cat([airlight + 0.5 * glow, 0.3 * derived, scattered, restraint], 1)
        smooth = enlarge(smooth, fine.shape[2] // coarse.shape[2])
        level, slopes = fine.split([1, 2], 1)
        guides = torch.cat([small.amin(1, keepdim=True), small.mean(1, keepdim=True)], 1)
        return torch.cat([level - (2 * slopes * guides).sum(1, keepdim=True), 2 * slopes, smooth], 1)


def _cues(thumbnail: Tensor, mean: Tensor) -> Tensor:
    """The network's input, (B, INPUTS, 128, 128), with values near 1."""
    quarters = torch.stack([thumbnail[:, :, y::2, x::2] for y, x in [(0, 0), (0, 1), (1, 0), (1, 1)]])
    image, grey = quarters.mean(0), quarters.mean(2, keepdim=True)
    # The darkest pixel nearby bounds the haze, and haze flattens contrast: both need fine pixels.
    floor = quarters.amin(0).amin(1, keepdim=True)
    contrast = torch.log(grey.amax(0) - grey.amin(0) + 0.004) / 1.2 + 3
    saturation = 6 * (image.amax(1, keepdim=True) - image.amin(1, keepdim=True))
    balanced, stretched, darkened = derived_images(image, mean)
    derived = torch.cat([balanced, stretched.mean(1, keepdim=True), darkened.mean(1, keepdim=True)], 1)
    height = torch.linspace(-1, 1, image.shape[2], device=image.device)[:, None].expand_as(floor)
    return torch.cat([4 * image - 2, 4 * floor - 2, contrast, 4 * derived - 2, saturation, height], 1)


def _block_minimum(x: Tensor) -> Tensor:
    x = torch.minimum(x[:, :, ::2], x[:, :, 1::2])
    return torch.minimum(x[:, :, :, ::2], x[:, :, :, 1::2])


def _quantiles(ranked: Tensor, shares: list[float]) -> Tensor:
    # A list of indices would be copied from the host, which a CUDA graph cannot record.
    return torch.stack([ranked[:, :, int(share * ranked.shape[2])] for share in shares], 2).flatten(1)
