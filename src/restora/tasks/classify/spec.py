"""The declaration of classify: its fields, its output and its help."""

from typing import Annotated

from pydantic import Field

from restora.errors import InputError
from restora.limits import Limits
from restora.tasks.cost import Cost
from restora.tasks.file_fields import FileField
from restora.tasks.output import Output
from restora.tasks.page import Control, Figure, Headline, Page, Sample
from restora.tasks.params import NAME, FromJson, Number, Params
from restora.tasks.task import Task

MIN_SIDE = 16


class ClassifyParams(Params):
    model: str | None = Field(
        None, pattern=NAME, description="digits, objects, or one that was trained on this service."
    )
    gallery: str | None = Field(
        None, pattern=NAME, description="A gallery to match against, in place of a model."
    )
    center: Annotated[tuple[Number, Number] | None, FromJson] = Field(
        None, description="The centre of the spin, as JSON: [x, y]."
    )
    pictures: bool = Field(
        True,
        description="Whether a match with a gallery gives the artifacts difference and sharp, which take time.",
    )

    def check(self, width: int, height: int, limits: Limits) -> None:
        if not (self.model or self.gallery):
            raise InputError(["model", "gallery"], "neither was sent. Send one, such as model=objects.")
        if min(width, height) < MIN_SIDE:
            raise InputError(
                "image", f"it is {width} wide and {height} high. Recognition needs {MIN_SIDE} pixels a side."
            )
        if self.center:
            x, y = self.center
            if min(x + 0.5, y + 0.5, width - 0.5 - x, height - 0.5 - y) < MIN_SIDE / 2:
                raise InputError(
                    "center",
                    f"it must lie {MIN_SIDE // 2} pixels inside the image, which is {width} wide and {height} high.",
                )


class Prediction(Output):
    label: str
    score: float


class ClassifyOutput(Output):
    predictions: list[Prediction] = Field(description="The best comes first.")
    center: list[float] = Field(description="The x and y of the spin's centre.")
    matched: bool | None = Field(
        None,
        description="Whether the frame shows any of the labels. It is null for a model that cannot tell.",
    )
    ambiguous: bool | None = Field(None, description="With a gallery, whether the best labels tie.")
    differs: bool | None = Field(
        None, description="With a match, whether part of the frame does not fit the best reference."
    )
    difference: float | None = Field(
        None, description="The largest difference. From 1 on, the frame differs."
    )
    blur_angle: float | None = Field(None, description="With a match, the spin in radians.")

    def remark(self) -> str:
        best = ", ".join(f"{item.label} {item.score:.2f}" for item in self.predictions[:3])
        if self.matched is False:
            return f"no match (nearest: {best})"
        found = {"the best labels tie": self.ambiguous, "differs from its reference": self.differs}
        doubts = [text for text, holds in found.items() if holds]
        return f"{best} ({'; '.join(doubts)})" if doubts else best


CLASSIFY = Task(
    name="classify",
    summary="Recognise what a spinning camera saw",
    files=(FileField("image", "image", "The frame, blurred by a spin or sharp."),),
    params=ClassifyParams,
    step="restora.tasks.classify.step:Classify",
    one_of=("model", "gallery"),
    cost=Cost(megapixel_s=0.01),
    returns="application",
    model_names=("digits", "objects"),
    model_field="model",
    gallery_field="gallery",
    example={"model": "objects"},
    output=ClassifyOutput,
    needs_one=True,
    commands=("frames/ --model objects", "frame.jpg --gallery references/ --json"),
    page=Page(
        about="Recognises what a spinning camera saw, by a model or against one of your galleries.",
        takes="A photo, spun or sharp",
        first=("model", "gallery"),
        presets={"model": "objects"},
        sample=Sample(("digit.jpg",), {"model": "digits"}),
        controls={
            "model": Control(
                "Model",
                "The bundled models are demonstrations. To recognise your own things, make a gallery.",
            ),
            "gallery": Control("Gallery", "Your own reference photos, in place of a model."),
            "center": Control("Centre of the spin", "Leave it empty to have it found.", "px"),
            "pictures": Control("Draw the match", "Shows the frame without its spin, and where it differs."),
        },
        headlines=(
            Headline("None of these matches.", when={"output.matched": False}),
            Headline(
                "Either {output.predictions.0.label} or {output.predictions.1.label}",
                when={"output.ambiguous": True},
            ),
            Headline("Like {output.predictions.0.label}, but it differs", when={"output.differs": True}),
            Headline("Most like: {output.predictions.0.label}"),
        ),
        notes=(
            Headline(
                "The best labels fit equally well. A shorter exposure may tell them apart.",
                when={"output.ambiguous": True},
            ),
            Headline("Part of the frame does not fit its reference.", when={"output.differs": True}),
        ),
        figures=(Figure("Spin", "output.blur_angle", 2, "rad"),),
        captions={
            "sharp": "The frame without its spin",
            "difference": "Red is where it differs from its reference",
        },
        ranking="output.predictions",
    ),
)
