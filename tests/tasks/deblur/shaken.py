"""Clips whose frames are blurred by a known shake, and the deblur step on frames in memory."""

from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import torch
from skimage import data

from restora.compute.runtime import Runtime
from restora.engine.chain import stream_video_steps
from restora.engine.clip import MemoryClip
from restora.engine.context import RunContext
from restora.engine.frames import VideoFrame
from restora.media.video.colour import VideoColour
from restora.tasks.deblur.video_spec import DeblurVideoParams
from restora.tasks.deblur.video_step import DeblurVideo

WIDTH, HEIGHT, COUNT = 320, 144, 10
MOMENTS = (np.arange(12) - 5.5) / 12
SCENES = [
    cv2.GaussianBlur(30 + texture() // 4 + np.roll(data.camera(), -top, 0) // 2, (0, 0), 0.7)
    / np.float32(255)
    for texture, top in ((data.gravel, 0), (data.grass, 220))
]


def sway(moment):
    """The view's x and y. It nearly rests at frame 3."""
    return np.array([11 * np.cos(0.75 * (moment - 3)), 5 * np.cos(1.3 * (moment - 3))])


def view(offset, scene=0):
    move = np.array([[1, 0, -90 - offset[0]], [0, 1, -90 - offset[1]]])
    return cv2.warpAffine(SCENES[scene], move, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC)


@cache
def filmed(shutter=0.8, count=COUNT, scene=0, path=sway):
    """8-bit frames, (count, HEIGHT, WIDTH). A shutter of 0 gives sharp ones."""
    moments = shutter * MOMENTS if shutter else [0]
    light = [np.mean([view(path(n + s), scene) ** 2.2 for s in moments], 0) for n in range(count)]
    return np.rint(255 * np.array(light) ** (1 / 2.2)).astype(np.uint8)


@cache
def truth(count=COUNT):
    """The sharp frames of `filmed`, each at the mean of its exposure's path."""
    return filmed(0, count, path=lambda n: np.mean([sway(n + s) for s in 0.8 * MOMENTS], 0))


def gains(after, before, sharp, where=np.s_[8:-8, 8:-8]):
    """Each frame's gain in PSNR."""
    errors = [np.square(np.float32(x) - sharp)[:, *where].mean((1, 2)) + 0.1 for x in (before, after)]
    return 10 * np.log10(errors[0] / errors[1])


def deblur(lumas, inputs=(), colour=None, alpha=False, turns=0, render=True, **fields):
    """Upright `lumas` are stored turned, and the chroma repeats them. `lumas` in the answer are upright again."""
    colour, frames = colour or VideoColour(), []
    for number, luma in enumerate(lumas):
        luma = np.ascontiguousarray(np.rot90(luma, -turns))
        chroma = cv2.resize(luma, None, None, *(1 / np.array(colour.subsampling)), cv2.INTER_AREA)
        planes = [luma, chroma, chroma, *[luma] * alpha]
        planes = [x.astype(np.uint16) << 2 if colour.bits == 10 else x for x in planes]
        frames.append(VideoFrame(planes, number, number / 30, turns, None, colour))
    clip, runtime, (height, width) = MemoryClip(frames), Runtime(torch.device("cpu")), lumas[0].shape
    clip.turns, clip.upright_aspect = turns, width / height
    clip.source_size = clip.working_size = (width, height)
    step = DeblurVideo(DeblurVideoParams(**fields), RunContext(runtime, None, None, dict(inputs)))
    plan, results = step.analyse(clip), frames
    if render:
        with stream_video_steps([(step, plan)], frames, height * width, runtime) as pairs:
            results = [after for _, after in pairs]
    upright = np.array([np.rot90(x.planes[0], turns) for x in results]) / 2 ** (colour.bits - 8)
    return SimpleNamespace(lumas=upright, before=frames, after=results, output=step.report.output, plan=plan)
