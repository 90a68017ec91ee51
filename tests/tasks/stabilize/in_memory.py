"""Running the stabilize step on frames in memory."""

from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import torch
from skimage import data

from restora.compute.models import load_model
from restora.compute.runtime import Runtime
from restora.engine.chain import stream_video_steps
from restora.engine.clip import MemoryClip
from restora.engine.context import RunContext
from restora.engine.frames import VideoFrame
from restora.media.video.colour import VideoColour
from restora.model_store import ModelStore
from restora.tasks.stabilize.spec import StabilizeParams
from restora.tasks.stabilize.step import Stabilize

CPU = torch.device("cpu")
WIDTH, HEIGHT, COUNT = 480, 160, 24
SCENE = cv2.GaussianBlur(np.tile(30 + data.gravel() // 3 + data.camera() // 3, 2), (0, 0), 1)[150:450]
LEFT, TOP = 200, 70  # Where in the scene the view rests.


def sway(count=COUNT, pixels=5, seed=0):
    """The view's (x, y) offsets in whole pixels."""
    phases = np.random.default_rng(seed).uniform(0, 7, (2, 2))
    waves = np.sin(np.arange(count)[:, None, None] * np.array([[0.8, 1.7], [0.6, 1.3]]) + phases)
    return np.rint(pixels / 1.5 * waves.sum(2)).astype(int)


def views(offsets, scene=SCENE):
    return np.array([scene[TOP + y : TOP + y + HEIGHT, LEFT + x : LEFT + x + WIDTH] for x, y in offsets])


@cache
def model():
    return load_model(ModelStore(), "stabilize", CPU)


def planes_of(luma, colour, alpha, grey):
    """Unless it is grey, the chroma and any alpha repeat the luma, so that they can be checked against it."""
    luma = luma.astype(np.uint16) << colour.bits - 8 if colour.bits > 8 else luma
    across, down = colour.subsampling
    chroma = np.full_like(luma, 128) if grey else luma
    return [luma, *[chroma[::down, ::across].copy()] * 2, *[luma] * alpha]


def stabilize(lumas, inputs=(), colour=None, alpha=False, grey=False, turns=0, render=True, **fields):
    """Upright `lumas` are stored turned. `lumas` in the answer are upright again, and `planes` are as stored."""
    colour = colour or VideoColour(siting="topleft")
    stored = [np.ascontiguousarray(np.rot90(luma, -turns)) for luma in lumas]
    frames = [
        VideoFrame(planes_of(x, colour, alpha, grey), n, n / 30, turns, None, colour)
        for n, x in enumerate(stored)
    ]
    clip, runtime, (height, width) = MemoryClip(frames), Runtime(CPU), lumas[0].shape
    clip.turns, clip.upright_aspect = turns, width / height
    clip.source_size = clip.working_size = (width, height)
    step = Stabilize(StabilizeParams(**fields), RunContext(runtime, model(), None, dict(inputs)))
    plan, planes = step.analyse(clip), []
    if render:
        with stream_video_steps([(step, plan)], frames, height * width, runtime) as results:
            planes = [after.planes for _, after in results]
    upright = np.array([np.rot90(x[0], turns) for x in planes])
    return SimpleNamespace(lumas=upright, planes=planes, report=step.report, output=step.report.output)


def unrest(lumas, where=np.s_[:, :]):
    """The mean change in level from each frame to the next."""
    return np.abs(np.diff(np.array(lumas, float), axis=0))[(slice(None), *np.index_exp[where])].mean()
