"""Conversion between stored pixels, (H, W, 1 or 3) as uint8 or uint16, and tensors, (3, H, W) in [0, 1].

Pixels cross the bus to a GPU as integers, through pinned memory, and are converted there.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from restora.compute.parallel import MAX_PARALLEL

MIN_BYTES_PER_THREAD = 8_000_000  # A smaller part of a copy is not worth its own thread.


def to_planes(pixels: np.ndarray, device: torch.device | None = None) -> Tensor:
    """Convert stored pixels to (3, H, W) in [0, 1]. A grey picture gets three equal channels."""
    return normalized(upload(pixels, device)).expand(3, -1, -1)


def to_pixels(image: Tensor, like: np.ndarray) -> np.ndarray:
    """`image` in the shape and type of `like`."""
    return download(quantized(image, like.dtype, grey=like.shape[2] == 1))


def normalized(pixels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Stored pixels, (H, W, C), as (C, H, W) in [0, 1] on the same device."""
    planes = pixels.permute(2, 0, 1)
    if _suits_opencv(pixels):
        planes = pixels.new_empty(planes.shape)
        cv2.split(pixels.numpy(), list(planes.numpy()))
    return planes.to(dtype, memory_format=torch.contiguous_format).div_(torch.iinfo(pixels.dtype).max)


def quantized(planes: Tensor, dtype: np.dtype, grey: bool = False) -> Tensor:
    """(C, H, W) in [0, 1] as stored pixels, (H, W, C), on the same device. `grey` averages the channels."""
    planes = planes.mean(0, keepdim=True) if grey else planes
    stored = torch.uint8 if dtype == np.uint8 else torch.uint16
    levels = planes.new_empty(planes.shape, dtype=stored)
    # The planes go one at a time, so that a large image is not held twice.
    for target, plane in zip(levels, planes, strict=True):
        target.copy_(plane.float().clamp(0, 1).mul_(np.iinfo(dtype).max).round_())
    pixels = levels.permute(1, 2, 0)
    return torch.from_numpy(cv2.merge(list(levels.numpy()))) if _suits_opencv(pixels) else pixels.contiguous()


def _suits_opencv(pixels: Tensor) -> bool:
    """OpenCV separates and interleaves channels five times as fast as torch does on a CPU."""
    return pixels.device.type == "cpu" and pixels.shape[2] > 1 and pixels.numel() > 0


def upload(array: np.ndarray, device: torch.device | None) -> Tensor:
    """`array` on `device`, without waiting for the device. On the CPU, the two may share their memory."""
    if device is None or device.type == "cpu":
        return _shared(array)
    return upload_all([array], device)[0]


def upload_all(arrays: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """Arrays of one shape and type, stacked on `device` in one transfer."""
    dtype = torch.from_numpy(np.empty(0, arrays[0].dtype)).dtype
    staged = torch.empty((len(arrays), *arrays[0].shape), dtype=dtype, pin_memory=device.type == "cuda")
    for target, array in zip(staged.numpy(), arrays, strict=True):
        _copy(array, target)
    return staged.to(device, non_blocking=True)


def download(tensor: Tensor) -> np.ndarray:
    """`tensor` in host memory. This waits for the device."""
    if tensor.device.type == "cpu":
        return tensor.numpy()
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor).numpy()


def _copy(array: np.ndarray, target: np.ndarray) -> None:
    """Copy with NumPy, because torch splits even a small copy among all cores and then waits for the busiest."""
    pool_size = min(array.nbytes // MIN_BYTES_PER_THREAD, torch.get_num_threads(), MAX_PARALLEL)
    if pool_size < 2:
        np.copyto(target, array)
        return
    with ThreadPoolExecutor(pool_size) as pool:
        list(pool.map(np.copyto, np.array_split(target, pool_size), np.array_split(array, pool_size)))


def _shared(array: np.ndarray) -> Tensor:
    # Torch takes no negative strides. Unlike `from_numpy`, DLPack takes a read-only array without a warning.
    return from_dlpack(array.copy() if min(array.strides, default=0) < 0 else array)
