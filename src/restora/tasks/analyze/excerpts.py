"""Short runs of a clip's frames, reduced and held in memory, and what the other tasks find in each."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from restora.engine.clip import Clip, MemoryClip, ScannedFrame
from restora.engine.context import RunContext, ignore_progress
from restora.engine.frames import VideoFrame
from restora.media.video.colour import VideoColour
from restora.tasks.analyze.method.tremor import tremor_px_s
from restora.tasks.analyze.models import model_of
from restora.tasks.deblur.method.video.streaks import run_lengths
from restora.tasks.stabilize.gyro import GyroMatcher
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.tracking import proxy_from
from restora.tasks.stabilize.planning import plan_clip
from restora.tasks.stabilize.spec import STABILIZE, StabilizeParams
from restora.tasks.stabilize.survey import survey_clip

EXCERPT_S = 1.1  # Two steps of someone who walks.
MIN_FRAMES, MAX_FRAMES = 16, 264
MAX_TRACKED_RATE = 60  # Of a faster clip, only every second, third or further frame is tracked.
# A short clip has one excerpt in each such stretch of time. A long one has the most, however long it is.
STRETCH_S, MIN_EXCERPTS, MAX_EXCERPTS = 2.5, 4, 16
GREY = VideoColour(subsampling=(1, 1))


class Excerpt:
    """Stabilize surveys it as a clip of its own, and so allows for cuts, bars and captions."""

    def __init__(self, frames: Iterable[ScannedFrame], aspect: float, context: RunContext) -> None:
        mesh = Mesh.for_aspect(aspect)
        chroma = np.full((mesh.height, mesh.width), 128, np.uint8)
        proxies: list[VideoFrame] = []
        for number, frame in enumerate(frames):
            whole = frame.converted()
            if number == 0:
                self.first = whole
            planes = [proxy_from(whole.luma(), mesh, whole.turns), chroma, chroma]
            proxies.append(VideoFrame(planes, number, whole.time, colour=GREY))
        self.last, self.clip = whole, MemoryClip(proxies)
        self.context = replace(context, inputs={}, checkpoints=None, progress=ignore_progress)
        self.survey = survey_clip(self.clip, self.context, ignore_progress)
        self.shots = self.survey.shots

    def tremors_px_s(self) -> list[float]:
        """For each shot."""
        mesh, times = self.survey.screen.mesh, self.clip.timeline().times
        return [tremor_px_s(mesh, self.survey.motion.part(_pairs(shot)), times[shot]) for shot in self.shots]

    @cached_property
    def would_be_stabilized(self) -> list[bool]:
        """For each shot. Stabilize leaves an animation alone, and whatever it cannot make steadier."""
        clip, params, model = self.clip, StabilizeParams(), model_of(STABILIZE, self.context)
        gyro = GyroMatcher(params, {}, clip)
        plan = plan_clip(clip, self.context, model, params, self.survey, gyro, ignore_progress)
        return [not code for code in plan["unchanged"]]

    def streak_lengths(self) -> np.ndarray:
        """For each frame, in the pixels of a proxy of the picture between any bars."""
        screen, motion = self.survey.screen, self.survey.motion
        proxies = [screen.proxy(frame.luma()) for frame in self.clip.frames]
        return np.concatenate(
            [run_lengths(proxies[x.start : x.stop], screen.mesh, motion.part(_pairs(x))) for x in self.shots]
        )

    @property
    def proxy_share(self) -> float:
        """The width of one pixel of those proxies, as a share of the frame's."""
        screen = self.survey.screen
        return screen.upright_picture.width / screen.upright_shape[1] / screen.mesh.width


def sampling_for(frames: int, rate: float) -> tuple[int, int, int]:
    """The number of excerpts, the frames in each, and the step from one frame that is tracked to the next."""
    count = min(max(round(frames / rate / STRETCH_S), MIN_EXCERPTS), MAX_EXCERPTS)
    length = min(max(round(EXCERPT_S * rate), MIN_FRAMES), MAX_FRAMES)
    return count, length, max(round(length / EXCERPT_S / MAX_TRACKED_RATE), 1)


def excerpts_of(clip: Clip, context: RunContext) -> Iterator[Excerpt]:
    count, length, stride = sampling_for(clip.expected_frames, clip.frame_rate)
    for index, frames in enumerate(clip.excerpts(count, length)):
        context.progress(index / count)
        yield Excerpt(islice(frames, 0, None, stride), clip.upright_aspect, context)


def _pairs(shot: range) -> slice:
    return slice(shot.start, shot.stop - 1)
