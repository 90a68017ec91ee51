"""The declaration of enhance: its fields, its output and its help."""

from typing import Any

from pydantic import Field

from restora.tasks.analyze.spec import ANALYZE, AnalyzeOutput
from restora.tasks.chain import ChainParams, ChainTask
from restora.tasks.cost import Cost
from restora.tasks.deblur.spec import DEBLUR
from restora.tasks.dehaze.spec import DEHAZE
from restora.tasks.file_fields import REFERENCE, VIDEO_REFERENCE, FileField
from restora.tasks.gyro import FRAME_TIMES, GYRO, GyroParams
from restora.tasks.image_params import ImageParams
from restora.tasks.mask import MASK
from restora.tasks.output import Output, RestoredOutput, UnchangedReason, VideoOutput
from restora.tasks.page import REFERENCE_FIGURES, Figure, Headline, Page, Sample
from restora.tasks.stabilize.spec import STABILIZE
from restora.tasks.task import OnVideo
from restora.tasks.video_params import VideoParams

# The camera blurred the hazy scene, so the blur is undone first. Stabilizing moves pixels, which would bend the
# streaks and shift the maps that the other steps have planned on, so it is last.
MEMBERS = (DEBLUR, DEHAZE, STABILIZE)
# The chain's own work is only what its steps do not count: reading the files, and a slow format.
OWN_COST = Cost(megapixel_s=0, frame_s=0, quick_s=45)


class EnhanceParams(ChainParams, GyroParams, ImageParams):
    pass


class EnhanceVideoParams(ChainParams, GyroParams, VideoParams):
    pass


class StepDone(Output):
    task: str
    output: dict[str, Any] = Field(description="As that task's own job gives it, less codec and frames.")


class StepSkipped(UnchangedReason):
    task: str


class EnhanceOutput(RestoredOutput):
    steps: list[StepDone] = Field(
        description="The steps that changed something, in the order in which they ran."
    )
    skipped: list[StepSkipped] = Field(description="The steps that changed nothing, and why.")
    analysis: AnalyzeOutput | None = Field(description="What analyze found. Null if steps were sent.")

    def remark(self) -> str | None:
        return super().remark() or f"Applied {', '.join(step.task for step in self.steps)}."


class EnhanceVideoOutput(EnhanceOutput, VideoOutput):
    pass


ENHANCE = ChainTask(
    name="enhance",
    summary="Find what is wrong with a photo or a video, and repair it",
    files=(
        FileField("image", "image", "The photo."),
        DEBLUR.file("motion_field"),
        DEBLUR.file("kernel"),
        GYRO,
        MASK,
        REFERENCE,
    ),
    params=EnhanceParams,
    step="restora.tasks.enhance.step:Enhance",
    members=MEMBERS,
    adviser=ANALYZE,
    cost=OWN_COST,
    output=EnhanceOutput,
    participle="enhanced",
    video=OnVideo(
        files=(FileField("video", "video", "The clip."), GYRO, FRAME_TIMES, MASK, VIDEO_REFERENCE),
        params=EnhanceVideoParams,
        step="restora.tasks.enhance.step:Enhance",
        output=EnhanceVideoOutput,
        cost=OWN_COST,
        metric_summaries=STABILIZE.metric_summaries,
        in_folders=True,
    ),
    commands=(
        "holiday/ -o repaired/",
        "clip.mp4 --steps deblur,stabilize",
        """photo.jpg --steps '[{"task": "dehaze", "strength": 0.8}]'""",
    ),
    page=Page(
        about="Finds blur, haze and shake, and repairs only what is wrong.",
        takes="A photo or a video",
        first=("steps",),
        sample=Sample(("murky.jpg",)),
        headlines=(
            Headline("Applied {output.steps.0.task}, {output.steps.1.task} and {output.steps.2.task}"),
            Headline("Applied {output.steps.0.task} and {output.steps.1.task}"),
            Headline("Applied {output.steps.0.task}"),
        ),
        figures=(*REFERENCE_FIGURES, Figure("Jitter", "metrics.jitter", 2, "px")),
        captions={name: text for task in MEMBERS if task.page for name, text in task.page.captions.items()},
    ),
)
