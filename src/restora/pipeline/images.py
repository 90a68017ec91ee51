"""What all tasks that return an image share: tensors from pictures, the result's file, its metrics."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from restora.media.image import Picture, read_image, write_image
from restora.pipeline.work import Outcome, Product, Work
from restora.restore.metrics import SSIM_WINDOW, psnr, ssim


def to_tensor(picture: Picture) -> Tensor:
    """(3, H, W) in [0, 1]; a grey picture has three equal channels."""
    planes = np.ascontiguousarray(picture.pixels.transpose(2, 0, 1), np.float32)
    return torch.from_numpy(planes).div_(picture.white).expand(3, -1, -1)


def with_pixels(picture: Picture, image: Tensor) -> Picture:
    """`picture` showing `image`, (3, H, W) in [0, 1], and the same in all else."""
    pixels = np.empty_like(picture.pixels, order="C")
    for index, plane in enumerate(image if pixels.shape[2] == 3 else image.mean(0, keepdim=True)):
        pixels[..., index] = (plane * picture.white).round_().cpu().numpy()
    return replace(picture, pixels=pixels)


def read_reference(work: Work[Any]) -> Picture | None:
    """Call this before the slow part, so that a damaged reference fails at once."""
    path = work.files.get("reference")
    return read_image(path, "reference", work.limits) if path else None


def deliver(work: Work[Any], source: Picture, restored: Picture, reference: Picture | None) -> Outcome:
    """Save the result as `work.params` ask, and measure the saved file against the reference."""
    format = work.params.format or source.format
    result = Product(work.folder / f"result.{format}", f"image/{format}")
    notes = write_image(restored, result.path, format, work.params.quality)
    outcome = Outcome(result, warnings=[*source.notes, *notes])
    if reference:
        outcome.warnings += reference.notes
        measures = {"psnr": psnr, "ssim": ssim}
        if min(reference.pixels.shape[:2]) < SSIM_WINDOW:
            del measures["ssim"]
            outcome.warnings.append(f"SSIM was left out: it needs {SSIM_WINDOW} pixels a side.")
        for prefix, picture in (("", read_image(result.path, "result", work.limits)), ("input_", source)):
            for name, measure in measures.items():
                outcome.metrics[prefix + name] = round(measure(picture.pixels, reference.pixels), 4)
    return outcome


def artifact(work: Work[Any], name: str, pixels: np.ndarray) -> Product:
    product = Product(work.folder / f"{name}.png", "image/png")
    write_image(Picture(pixels), product.path, "png")
    return product
