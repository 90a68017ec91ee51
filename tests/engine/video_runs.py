"""Running the video driver with steps that need no model."""

import tempfile
from pathlib import Path

import av
import numpy as np
import torch

from restora.compute.runtime import Runtime
from restora.engine.checkpoints import FolderCheckpoints
from restora.engine.context import RunContext, ignore_progress
from restora.engine.request import Destination
from restora.engine.step import VideoStep
from restora.engine.video_driver import run_on_video
from restora.limits import Limits
from restora.media.video.seeking import VideoFile
from restora.tasks.video_params import VideoParams


class Keep(VideoStep):
    """Has every frame encoded as it is, and reports what it was shown."""

    def analyse(self, source):
        self.report.output = {"clip": source, "seen": []}

    def apply(self, frames, plan):
        self.report.output["seen"] += frames
        return frames


class NeedsNothing(Keep):
    def analyse(self, source):
        super().analyse(source)
        self.report.leave_unchanged("fine", "It needs nothing.")


def run(path, step=Keep, segment_frames=25, folder=None, progress=ignore_progress, reference=None, **fields):
    folder = folder or Path(tempfile.mkdtemp(dir=path.parent))
    inputs = {"reference": VideoFile(reference, "reference", Limits())} if reference else {}
    checkpoints = FolderCheckpoints(folder)
    context = RunContext(Runtime(torch.device("cpu")), None, Limits(), inputs, checkpoints=checkpoints)
    steps = [step(VideoParams(**fields), context)]
    destination = Destination(folder, checkpoints, progress)
    return run_on_video(steps, VideoFile(path, "video", Limits()), destination, segment_frames)


def frames_of(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


def times_of(path):
    return np.array([frame.time for frame in frames_of(path)])


def codecs_of(path):
    with av.open(path) as container:
        return [x.codec_context.codec.canonical_name for x in container.streams if x.codec_context]
