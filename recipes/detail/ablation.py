"""The gain in PSNR of solving at full size, and at half size with and without the network that adds detail."""

import argparse
import cmath
from pathlib import Path

import numpy as np
import torch

from recipes.deblur.cases import blur_exactly, to_bytes
from recipes.photos import read_folder, through_jpeg
from restora.compute.metrics import psnr
from restora.compute.pixels import to_pixels, to_planes
from restora.compute.runtime import Runtime
from restora.tasks.deblur.method.fine_detail import with_fine_detail
from restora.tasks.deblur.method.frame import deblur
from restora.tasks.deblur.method.half_size import Survey, at_half_size
from restora.tasks.deblur.method.motion import RigidMotion
from restora.tasks.deblur.method.noise import noise_bands
from restora.tasks.deblur.spec import MotionSpec
from restora.tasks.deblur.step import COMPANIONS, DETAIL_MODEL, Deblur

LENGTHS_PX, NOISE, QUALITY, GAMMA, MARGIN = (16, 48), 0.005, 92, 2.2, 32

parser = argparse.ArgumentParser(prog="python -m recipes.detail.ablation", description=__doc__)
parser.add_argument("photos", type=Path, help="a folder of sharp photos")
photos, rng, gains = read_folder(parser.parse_args().photos), np.random.default_rng(0), []
model = Runtime(torch.device("cpu")).bundled_model("deblur", Deblur.warm_up, COMPANIONS)
for photo in photos.values():
    streak = cmath.rect(rng.uniform(*LENGTHS_PX), rng.uniform(0, np.pi))
    shot = blur_exactly(photo / np.float32(255), MotionSpec(shift=(streak.real, streak.imag)), MARGIN, GAMMA)
    pixels = through_jpeg(to_bytes(shot + rng.normal(0, NOISE, shot.shape)), QUALITY)
    image, motion = to_planes(pixels), RigidMotion(shift=(streak.real, streak.imag))
    bands, sharp = noise_bands(image), photo[MARGIN:-MARGIN, MARGIN:-MARGIN]
    enlarged, _ = at_half_size(
        model.network, image, motion, Survey.of(motion, *image.shape[1:]), bands, GAMMA
    )
    results = (
        deblur(model.network, image, motion, bands, GAMMA).image,
        enlarged.result.clone(),
        with_fine_detail(model.companions[DETAIL_MODEL].network, enlarged),
    )
    gains.append([psnr(to_pixels(result, pixels), sharp) - psnr(pixels, sharp) for result in results])
table = np.array(gains)
print("| Solved at | Mean gain, dB | Worst against the full size |\n| --- | --- | --- |")
for name, column in zip(("Full size", "Half size", "Half size, with detail"), table.T, strict=True):
    print(f"| {name} | {column.mean():+.2f} | {(column - table[:, 0]).min():+.2f} |")
