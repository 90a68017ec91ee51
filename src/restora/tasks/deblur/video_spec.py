"""The declaration of deblur for a clip: its fields, its output and its cost."""

from typing import Literal

from pydantic import Field

from restora.tasks.cost import Cost
from restora.tasks.file_fields import VIDEO_REFERENCE, FileField
from restora.tasks.gyro import FRAME_TIMES, GYRO, GyroParams
from restora.tasks.mask import MASK
from restora.tasks.output import Output, VideoOutput
from restora.tasks.stabilize.spec import StabilizeGyroReport
from restora.tasks.task import OnVideo
from restora.tasks.video_params import VideoParams


class DeblurVideoParams(GyroParams, VideoParams):
    """The fields for a clip."""


class ClipBlurFound(Output):
    kind: Literal["none", "motion"]
    length_px: float = Field(description="The median length of the streaks in the deblurred frames.")


class DeblurredShot(Output):
    first_frame: int
    deblurred_frames: int
    longest_px: float = Field(description="The length of the streaks in its most blurred frame.")
    shutter: float = Field(description="The share of a frame's time that it seems to be exposed for, or 0.")


class DeblurVideoOutput(VideoOutput):
    blur: ClipBlurFound
    deblurred_frames: int = Field(description="The other frames were sharp.")
    shots: list[DeblurredShot]
    gyro: StabilizeGyroReport | None = Field(description="Null if there was no log.")


DEBLUR_VIDEO = OnVideo(
    files=(FileField("video", "video", "The blurred clip."), GYRO, FRAME_TIMES, MASK, VIDEO_REFERENCE),
    params=DeblurVideoParams,
    step="restora.tasks.deblur.video_step:DeblurVideo",
    output=DeblurVideoOutput,
    cost=Cost(megapixel_s=0.1, frame_s=0.07, quick_s=3),
    uses_model=False,
)
