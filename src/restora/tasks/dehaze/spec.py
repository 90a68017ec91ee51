"""The declaration of dehaze: its fields, its output and its help."""

from pydantic import Field

from restora.tasks.cost import Cost
from restora.tasks.file_fields import REFERENCE, VIDEO_REFERENCE, FileField
from restora.tasks.image_params import ImageParams
from restora.tasks.mask import MASK
from restora.tasks.output import RestoredOutput, VideoOutput
from restora.tasks.page import Headline, Page, Sample
from restora.tasks.params import Params
from restora.tasks.task import OnVideo, Task
from restora.tasks.video_params import VideoParams


class DehazeOptions(Params):
    strength: float = Field(1.0, ge=0, le=1, description="From 0, untouched, to 1, fully dehazed.")


class DehazeParams(DehazeOptions, ImageParams):
    pass


class DehazeVideoParams(DehazeOptions, VideoParams):
    pass


class DehazeOutput(RestoredOutput):
    haze_found: bool
    strength: float = Field(description="The strength that was applied, which is lower for doubtful haze.")


class DehazeVideoOutput(DehazeOutput, VideoOutput):
    """For a clip, `strength` is the greatest that any frame got."""


DEHAZE = Task(
    name="dehaze",
    summary="Remove haze, fog or smog from a photo or a video",
    files=(FileField("image", "image", "The hazy photo."), MASK, REFERENCE),
    params=DehazeParams,
    step="restora.tasks.dehaze.step:Dehaze",
    model_names=("dehaze",),
    output=DehazeOutput,
    cost=Cost(megapixel_s=0.04, frame_s=0.05, quick_s=10),
    video=OnVideo(
        files=(FileField("video", "video", "The hazy clip."), MASK, VIDEO_REFERENCE),
        params=DehazeVideoParams,
        step="restora.tasks.dehaze.video_step:DehazeVideo",
        output=DehazeVideoOutput,
        cost=Cost(megapixel_s=0.015, frame_s=0.012, quick_s=3),
    ),
    participle="dehazed",
    commands=("photo.jpg", "photos/ -o clear/ --strength 0.8", "photos/ --url http://127.0.0.1:8000 --json"),
    page=Page(
        about="Removes haze, fog and smog.",
        takes="A hazy photo",
        first=("strength",),
        sample=Sample(("hazy.jpg",)),
        headlines=(Headline("Haze removed"),),
        captions={
            "weights": "What each correction contributed",
            "transmission": "Transmission: how much light came through",
        },
    ),
)
