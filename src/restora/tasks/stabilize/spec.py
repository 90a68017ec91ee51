"""The declaration of stabilize: its fields, its output and its help."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import Field

from restora.tasks.cost import Cost, Extent
from restora.tasks.file_fields import FileField
from restora.tasks.gyro import FRAME_TIMES, GYRO, GyroParams
from restora.tasks.output import Output, VideoOutput
from restora.tasks.page import REFERENCE_FIGURES, Control, Figure, Headline, Page, Sample
from restora.tasks.params import Keyword
from restora.tasks.task import REFERENCE_SUMMARIES, Task
from restora.tasks.video_params import VideoParams


class PathParams(GyroParams):
    smoothness: float = Field(2.0, ge=0, le=20, description="Seconds of motion to smooth over.")
    max_crop: float = Field(0.25, ge=0, le=0.75, description="The share of the area that may be cropped.")
    lock: bool = Field(
        False, description="Whether to hold the view still, as on a tripod, as far as the crop allows."
    )


class StabilizeParams(VideoParams, PathParams):
    """The order of the fields is part of the stored digests of idempotent requests."""

    borders: Annotated[Literal["crop", "fill"], Keyword] = Field(
        "crop", description="crop zooms in. fill keeps the whole view, and fills its rim from nearby frames."
    )


class ShotReport(Output):
    first_frame: int
    crop: float = Field(description="The share of the area that was cropped.")
    unchanged: str | None = Field(None, description="The code of the reason why it was left as it is.")


class StabilizeGyroReport(Output):
    source: Literal["gyro", "video"]
    used: bool
    fit: float | None = Field(None, description="The share of the picture's shake that the log explains.")
    reason: str | None = Field(None, description="Why the log was not used.")
    offset_s: float | None = None
    axes: str | None = None
    readout_s: float | None = None
    frames_filled: int | None = None


class StabilizeOutput(VideoOutput):
    shots: list[ShotReport]
    untracked_frames: int
    fixed: list[Literal["bars", "fisheye", "overlays", "mask"]] = Field(
        default_factory=list, description="What was kept in place on the screen."
    )
    gyro: StabilizeGyroReport | None = Field(description="Null if there was no log.")


class StabilizeCost(Cost):
    def frame_work_s(self, params: Any, files: Collection[str], frame: Extent, scale: float) -> float:
        fills = getattr(params, "borders", None) == "fill"
        return super().frame_work_s(params, files, frame, scale) * (1.6 if fills else 1)


STABILIZE = Task(
    name="stabilize",
    summary="Take the shake out of a video",
    files=(
        FileField("video", "video", "The shaky clip."),
        GYRO,
        FRAME_TIMES,
        FileField(
            "reference",
            "video",
            "A steady video of the same frames. It adds metrics, and never affects the result.",
        ),
        FileField(
            "mask",
            "image",
            "A grey image of the video's size. White is tracked and moved, and black stays in place.",
            same_size=True,
        ),
    ),
    params=StabilizeParams,
    step="restora.tasks.stabilize.step:Stabilize",
    model_names=("stabilize",),
    cost=StabilizeCost(megapixel_s=0.018, frame_s=0.01, quick_s=3),
    returns="video",
    output=StabilizeOutput,
    participle="stabilized",
    metric_summaries=REFERENCE_SUMMARIES | {"jitter": "jitter {:.2f} to {:.2f}"},
    commands=(
        "clip.mov",
        "clip.mp4 --gyro clip.gcsv --max-crop 0.15 -o steady.mp4",
        "clip.mov --borders fill",
        "clips/ --url http://127.0.0.1:8000",
    ),
    page=Page(
        about="Takes the shake out of a video.",
        takes="A shaky video",
        first=("smoothness", "borders", "lock"),
        controls={
            "smoothness": Control("Smoothness", "The length of the motion to smooth over.", "s"),
            "borders": Control("Borders", "Fill keeps the whole view, and takes its rim from nearby frames."),
            "lock": Control("Hold still, as on a tripod", "As far as the crop allows."),
            "max_crop": Control("Largest crop"),
        },
        sample=Sample(("shaky.mp4",)),
        headlines=(Headline("Stabilized"),),
        figures=(
            *REFERENCE_FIGURES,
            Figure("Jitter", "metrics.jitter", 2, "px"),
            Figure("Stability", "metrics.stability", 2),
            Figure("View kept", "metrics.cropping", 0, "%"),
            Figure("Shape kept", "metrics.distortion", 0, "%"),
        ),
        captions={"path": "Camera path, before and after", "fixed": "What stayed in place, in black"},
    ),
)
