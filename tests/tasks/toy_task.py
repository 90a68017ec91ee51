"""`restora`, with one more task. Run it as a script."""

from pydantic import Field

from restora.cli import main
from restora.engine.frames import with_pixels
from restora.engine.step import ImageStep
from restora.tasks.file_fields import FileField
from restora.tasks.image_params import ImageParams
from restora.tasks.output import Output
from restora.tasks.registry import register
from restora.tasks.task import Task


class DimParams(ImageParams):
    divisor: int = Field(2, ge=1, description="What to divide each level by.")


class DimOutput(Output):
    brightest: int


class Dim(ImageStep):
    def analyse(self, source):
        self.report.output = {"brightest": int(source[0].pixels.max())}

    def apply(self, frames, plan):
        return with_pixels(frames[0], frames[0].pixels // self.options.divisor)


DIM = Task(
    name="dim",
    summary="Darken a photo",
    files=(FileField("photo", "image", "A bright photo."),),
    params=DimParams,
    output=DimOutput,
    step=f"{__name__}:Dim",
    participle="dimmed",
)

if __name__ == "__main__":
    register(DIM)
    main()
