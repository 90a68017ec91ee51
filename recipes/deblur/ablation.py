"""Train our solver and the paper's U-Net, with and without motion, for the same time, and compare them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recipes.deblur.cases import (
    CELLS,
    HEIGHT,
    MARGIN,
    WIDTH,
    blur_exactly,
    paper_cases,
    paper_motion,
    to_bytes,
)
from recipes.deblur.fit import HELD_OUT_BATCHES, LEARNING_RATE, fit_solver, validation
from recipes.deblur.plain_unet import PlainUNet
from recipes.photos import Photos, read_photos
from recipes.recipe import parser_for, set_up, train_on, use_bfloat16
from restora.compute.metrics import psnr, ssim
from restora.compute.models import load_model
from restora.compute.pixels import to_planes
from restora.model_store import ModelStore
from restora.tasks.deblur.method.frame import deblur
from restora.tasks.deblur.method.motion import RigidMotion
from restora.tasks.deblur.method.noise import noise_bands
from restora.tasks.deblur.spec import MotionSpec
from restora.train.validation import mean_loss_on

CROP, CROP_MARGIN, BATCH = 96, 48, 4


def displacements(motion: MotionSpec, width: int, height: int) -> Tensor:
    """(2, H, W): where each pixel's path ends."""
    y, x = np.indices((height, width))
    arms = x + 1j * y - complex(*motion.center_in(width, height))
    moves = np.expm1(1j * motion.rotation) * arms + complex(*motion.shift)
    return torch.from_numpy(np.stack([moves.real, moves.imag])).float()


class UNetBatch(NamedTuple):
    images: Tensor
    fields: Tensor
    targets: Tensor


def draw_unet_batch(photos: Photos, rng: np.random.Generator) -> UNetBatch:
    """Crops of frames with the paper's blur."""
    samples = []
    for _ in range(BATCH):
        scene = photos.crop(CROP + 2 * CROP_MARGIN, rng)
        motion = paper_motion(int(rng.integers(len(CELLS))), rng)
        x, y = motion.center_in(WIDTH, HEIGHT)
        motion = motion.model_copy(
            update={"center": (x - rng.uniform(0, WIDTH - CROP), y - rng.uniform(0, HEIGHT - CROP))}
        )
        blurred = blur_exactly(scene, motion, CROP_MARGIN)
        sharp = scene[CROP_MARGIN:-CROP_MARGIN, CROP_MARGIN:-CROP_MARGIN]
        samples.append(
            (to_planes(to_bytes(blurred)), displacements(motion, CROP, CROP), to_planes(to_bytes(sharp)))
        )
    return UNetBatch(*(torch.stack(part) for part in zip(*samples, strict=True)))


def unet_loss(unet: PlainUNet, batch: UNetBatch) -> Tensor:
    """The paper's loss."""
    return torch.nn.functional.mse_loss(unet(batch.images, batch.fields), batch.targets)


def by_unet(unet: PlainUNet, image: Tensor, motion: MotionSpec) -> Tensor:
    restored: Tensor = unet(image[None], displacements(motion, WIDTH, HEIGHT)[None].to(image.device))
    return restored[0]


def by_solver(network: Any, image: Tensor, motion: MotionSpec) -> Tensor:
    rigid = RigidMotion(motion.rotation, motion.center_in(WIDTH, HEIGHT), motion.shift, motion.start)
    return deblur(network, image, rigid, noise_bands(image), gamma=1.0).image


def main() -> None:
    parser = parser_for("recipes.deblur.ablation", __doc__, minutes=5)
    parser.add_argument("photos", type=Path, help="a folder of sharp photos to train on")
    parser.add_argument("tests", type=Path, help="a folder of other sharp photos, at least 624 by 496")
    args = parser.parse_args()
    device, (photos, held_out) = set_up(args), read_photos(args.photos)
    validate = mean_loss_on(unet_loss, partial(draw_unet_batch, held_out), HELD_OUT_BATCHES, device)

    methods: dict[str, Callable[[Tensor, MotionSpec], Tensor]] = {
        "Blurred input": lambda image, motion: image
    }
    for name, with_motion in (("U-Net without motion", False), ("U-Net with motion", True)):
        unet = PlainUNet(with_motion).to(device)
        if args.bfloat16:
            use_bfloat16(*unet.encoders, *unet.ups, *unet.decoders)
        checkpoint = args.checkpoints / f"deblur-unet-{5 if with_motion else 3}.pt"
        train_on(unet, unet_loss, partial(draw_unet_batch, photos), validate, checkpoint, args, LEARNING_RATE)
        methods[name] = partial(by_unet, unet)
    solver, _ = fit_solver(
        photos, validation(held_out, device), args.checkpoints / "deblur-short.pt", args, device
    )
    methods["Our solver"] = partial(by_solver, solver)
    methods["Our solver, as served"] = partial(by_solver, load_model(ModelStore(), "deblur", device).network)

    pairs = [
        (case, to_bytes(blur_exactly(case.scene, case.motion, MARGIN))) for case in paper_cases(args.tests)
    ]
    print("| Method | PSNR, dB | SSIM |\n| --- | --- | --- |")
    for name, method in methods.items():
        scores = []
        for case, blurred in pairs:
            with torch.inference_mode():
                restored = to_bytes(
                    method(to_planes(blurred).to(device), case.motion).permute(1, 2, 0).cpu().numpy()
                )
            scores.append((psnr(restored, case.sharp), ssim(restored, case.sharp)))
        print("| {} | {:.2f} | {:.3f} |".format(name, *np.mean(scores, 0)), flush=True)


if __name__ == "__main__":
    main()
