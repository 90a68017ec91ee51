"""The declaration of stabilize: its fields, its output and its help."""

from typing import Literal

from pydantic import Field

from restora.tasks.gyro import GYRO, GyroParams
from restora.tasks.output import Output
from restora.tasks.page import REFERENCE_FIGURES, Figure, Page, Sample
from restora.tasks.task import REFERENCE_SUMMARIES, FileField, Task
from restora.tasks.video_params import VideoParams


class PathParams(GyroParams):
    smoothness: float = Field(2.0, ge=0, le=20, description="Seconds of motion to smooth over.")
    max_crop: float = Field(0.25, ge=0, le=0.75, description="The share of the area that may go.")
    lock: bool = Field(
        False, description="Whether to hold the view still, as on a tripod, as far as the crop allows."
    )


class StabilizeParams(VideoParams, PathParams):
    """The order of the fields is part of the stored digests of idempotent requests."""


class ShotReport(Output):
    first_frame: int
    crop: float = Field(description="The share of the area that was cropped.")


class StabilizeGyroReport(Output):
    source: Literal["gyro", "video"]
    used: bool
    fit: float | None = Field(None, description="The share of the picture's shake that the log explains.")
    reason: str | None = Field(None, description="Why the log was not used.")
    offset_s: float | None = None
    axes: str | None = None
    readout_s: float | None = None
    frames_filled: int | None = None


class StabilizeOutput(Output):
    codec: Literal["h264", "hevc"]
    frames: int
    shots: list[ShotReport]
    untracked_frames: int
    gyro: StabilizeGyroReport | None = Field(description="Null if there was no log.")


STABILIZE = Task(
    name="stabilize",
    summary="Take the shake out of a video",
    files=(
        FileField("video", "video", "The shaky clip."),
        GYRO,
        FileField("frame_times", "times", "Each frame's start on the gyro's clock: CSV with a column t."),
        FileField(
            "reference",
            "video",
            "A steady video of the same frames. It adds metrics, and never affects the result.",
        ),
    ),
    params=StabilizeParams,
    step="restora.tasks.stabilize.step:Stabilize",
    model_names=("stabilize",),
    quick_megapixels=100,
    returns="video",
    output=StabilizeOutput,
    participle="stabilized",
    metric_summaries=REFERENCE_SUMMARIES | {"jitter": "jitter {:.2f} to {:.2f}"},
    commands=(
        "clip.mov",
        "clip.mp4 --gyro clip.gcsv --max-crop 0.15 -o steady.mp4",
        "clips/ --url http://127.0.0.1:8000",
    ),
    page=Page(
        about="Takes the shake out of a video.",
        takes="A shaky video",
        first=("smoothness", "lock"),
        sample=Sample(("shaky.mp4",)),
        figures=(
            *REFERENCE_FIGURES,
            Figure("Jitter", "metrics.jitter", 2, "px"),
            Figure("Stability", "metrics.stability", 2),
            Figure("View kept", "metrics.cropping", 0, "%"),
            Figure("Shape kept", "metrics.distortion", 0, "%"),
        ),
        captions={"path": "Camera path, before and after"},
    ),
)
