"""The declaration of fuse: its fields, its output and its help."""

from typing import Annotated, Literal

from pydantic import Field

from restora.tasks.cost import Cost
from restora.tasks.file_fields import REFERENCE, FileField
from restora.tasks.image_params import ImageParams
from restora.tasks.output import Output
from restora.tasks.page import REFERENCE_FIGURES, Control, Figure, Headline, Page, Sample
from restora.tasks.params import Keyword
from restora.tasks.task import Task


class FuseParams(ImageParams):
    align: bool = Field(True, description="Whether to undo scale, turn and shift between the frames.")
    match_exposure: bool = Field(
        True, description="Whether to give each frame the first's brightness and colour."
    )
    framing: Annotated[Literal["auto", "first"], Keyword] = Field(
        "auto",
        description="Whose view the result has: that of the frame that the others cover best, or the first's.",
    )
    keep_aligned: bool = Field(
        False, description="Whether to keep the aligned frames, as the multi-page TIFF `aligned`."
    )


class FrameReport(Output):
    share: float = Field(description="The share of the result that came from this frame.")
    matrix: list[list[float]] | None = Field(description="Its alignment, 2 by 3. Null if it was not moved.")
    gain: list[float] = Field(description="The factor on each of its colours.")
    depth: float | None = Field(
        None, description="Its value in the artifact `depth`, from 0 to 1. Null if the frame was left out."
    )


class FuseOutput(Output):
    frames: list[FrameReport]


FUSE = Task(
    name="fuse",
    summary="Merge a focus stack into one picture that is sharp throughout",
    files=(
        FileField(
            "images",
            "stack",
            "Two or more frames in any order, or one multi-page TIFF. The first sets the format and tags.",
        ),
        REFERENCE,
    ),
    params=FuseParams,
    step="restora.tasks.fuse.step:Fuse",
    model_names=("fuse",),
    cost=Cost(megapixel_s=0.08, frame_s=0.05),
    output=FuseOutput,
    participle="fused",
    commands=("near.jpg far.jpg -o sharp.jpg", "stack/", "stacks/*/ -o fused/"),
    page=Page(
        about="Merges photos with different focus into one that is sharp throughout.",
        takes="Two or more photos of one view",
        sample=Sample(("near.jpg", "far.jpg")),
        headlines=(Headline("Frames merged"),),
        controls={
            "framing": Control("Framing", choices={"auto": "Best covered frame", "first": "First frame"}),
            "align": Control("Align the frames", "Undoes scale, turn and shift between them."),
            "match_exposure": Control("Match exposure", "Evens out the frames' brightness and colour."),
            "keep_aligned": Control("Keep the aligned frames", "As a multi-page TIFF, for retouching."),
        },
        figures=(
            *REFERENCE_FIGURES,
            Figure("Edges kept (Q AB/F)", "metrics.qabf", 3),
            Figure("Mutual information", "metrics.mi", 2, "bits"),
            Figure("Entropy", "metrics.entropy", 2, "bits"),
        ),
        captions={
            "decision": "Decision map: the frame that each part came from",
            "depth": "Depth map: from one end of the focus, in black, to the other",
        },
    ),
)
