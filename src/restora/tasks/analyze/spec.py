"""The declaration of analyze: its fields, its output and its help."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from restora.tasks.cost import Cost, Extent
from restora.tasks.deblur.spec import DEBLUR
from restora.tasks.dehaze.spec import DEHAZE
from restora.tasks.file_fields import FileField
from restora.tasks.output import Output
from restora.tasks.page import Headline, Page, Sample, Score
from restora.tasks.params import Params
from restora.tasks.stabilize.spec import STABILIZE
from restora.tasks.task import OnVideo, Task
from restora.tasks.video_params import TrimParams

USUAL_SAMPLED_FRAMES = 530  # What is sampled of a long clip at 30 frames a second.


class Fault(Output):
    score: float = Field(description="From 0 to 1. It grows with the fault; from 0.5, a repair is advised.")

    def __str__(self) -> str:
        """Rounded down, so that only a score that advises a repair shows as 0.50."""
        return f"{self.score:.6f}"[:4]


class BlurFault(Fault):
    kind: Literal["none", "motion", "defocus"] = Field(description="none if no repair is advised.")
    length_px: float = Field(description="The streaks' length or the defocus's diameter, in input pixels.")


class AdvisedStep(Output):
    task: Literal["deblur", "dehaze", "stabilize"]


class AnalyzeOutput(Output):
    blur: BlurFault
    haze: Fault
    shake: Fault | None = Field(description="Null for a photo.")
    steps: list[AdvisedStep] = Field(description="The repairs that are advised, in the order to run them.")

    def remark(self) -> str:
        size = "" if self.blur.kind == "none" else f" ({self.blur.kind}, {self.blur.length_px:.0f} px)"
        scores = [f"blur {self.blur}{size}", f"haze {self.haze}"]
        scores += [f"shake {self.shake}"] if self.shake else []
        return f"needs {', '.join(step.task for step in self.steps) or 'nothing'}: {', '.join(scores)}"


class SampledCost(Cost):
    """Only a sample of a long clip is decoded."""

    def work_s(self, params: Any, files: Collection[str], extent: Extent, input_bytes: int) -> float:
        sample = replace(extent, frames=min(extent.frames, USUAL_SAMPLED_FRAMES))
        return super().work_s(params, files, sample, input_bytes)


ANALYZE = Task(
    name="analyze",
    summary="Tell what is wrong with a photo or a video",
    files=(FileField("image", "image", "The photo."),),
    params=Params,
    step="restora.tasks.analyze.step:Analyze",
    returns="application",
    borrows=(DEBLUR, DEHAZE, STABILIZE),
    output=AnalyzeOutput,
    cost=Cost(megapixel_s=0.01, frame_s=0.25),
    video=OnVideo(
        files=(FileField("video", "video", "The clip."),),
        params=TrimParams,
        step="restora.tasks.analyze.video_step:AnalyzeVideo",
        output=AnalyzeOutput,
        cost=SampledCost(megapixel_s=0.006, frame_s=0.01),
        in_folders=True,
    ),
    commands=("photo.jpg", "uploads/ --json", "clip.mov --start-s 60 --end-s 90"),
    page=Page(
        about="Scores blur, haze and shake, and says which tasks would repair them.",
        takes="A photo or a video",
        sample=Sample(("blurred.jpg",)),
        headlines=(
            Headline("Advised: {output.steps.0.task}, {output.steps.1.task} and {output.steps.2.task}"),
            Headline("Advised: {output.steps.0.task} and {output.steps.1.task}"),
            Headline("Advised: {output.steps.0.task}"),
            Headline("Nothing needs repair."),
        ),
        figures=(),
        scores=(
            Score(
                "Blur",
                "output.blur.score",
                0.5,
                (
                    Headline("Motion of {output.blur.length_px} px", when={"output.blur.kind": "motion"}),
                    Headline("Defocus of {output.blur.length_px} px", when={"output.blur.kind": "defocus"}),
                ),
            ),
            Score("Haze", "output.haze.score", 0.5),
            Score("Shake", "output.shake.score", 0.5),
        ),
    ),
)
