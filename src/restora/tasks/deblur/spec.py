"""The declaration of deblur: its fields, its output and its help."""

import math
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from restora.errors import InputError
from restora.limits import Limits
from restora.tasks.deblur.cost import DeblurCost, check_not_too_thin
from restora.tasks.deblur.video_spec import DEBLUR_VIDEO
from restora.tasks.file_fields import REFERENCE, FileField
from restora.tasks.gyro import GYRO, GyroParams
from restora.tasks.image_params import ImageParams
from restora.tasks.mask import MASK
from restora.tasks.output import Output, RestoredOutput
from restora.tasks.page import REFERENCE_FIGURES, Control, Figure, Headline, Page, Sample
from restora.tasks.params import FromJson, Keyword, Number, Strict, known_keys
from restora.tasks.task import Task

MAX_ROTATION = 1.6
MAX_TILED_ROTATION = 0.25  # A larger one must be a spin, which is undone along rings and not in tiles.
MAX_WANDER_PX = 1.0  # A shift counts as a move of a spin's centre if the two differ by less than this.

Coordinate = Annotated[Number, Field(ge=-1e7, le=1e7)]


class MotionSpec(Strict):
    """A turn about a centre and a shift, over the whole exposure, in the upright image."""

    rotation: Number = Field(
        0.0, description="Radians, up to 1.6. Past 0.25, it must be a spin with no shift."
    )
    center: tuple[Coordinate, Coordinate] | None = Field(
        None, description="x and y in pixels. By default, the middle."
    )
    shift: tuple[Number, Number] = Field((0.0, 0.0), description="x and y in pixels.")
    anchor: Annotated[Literal["middle", "start"], Keyword] = Field(
        "middle", description="The moment of the exposure to restore."
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        return known_keys(value, cls, '{"shift": [12, 5]}')

    @field_validator("rotation")
    @classmethod
    def _within_reach(cls, rotation: float) -> float:
        if abs(rotation) > MAX_ROTATION:
            raise ValueError(
                f"{rotation:g} is past the limit of {MAX_ROTATION} radians; degrees must be converted"
            )
        return rotation

    @property
    def start(self) -> float:
        """When the exposure starts, in exposures from the moment to restore."""
        return 0.0 if self.anchor == "start" else -0.5

    def center_in(self, width: int, height: int) -> tuple[float, float]:
        return self.center or ((width - 1) / 2, (height - 1) / 2)

    def spin_center(self, width: int, height: int) -> tuple[float, float] | None:
        """The point that stands still, if the motion is a spin about one that lies in or near the image."""
        rotation, shift = self.rotation, complex(*self.shift)
        wander_px = abs(shift * rotation) * (self.start + 1) ** 2 / 2
        if not rotation or (shift and (abs(rotation) <= MAX_TILED_ROTATION or wander_px > MAX_WANDER_PX)):
            return None
        center = complex(*self.center_in(width, height)) + 1j * shift / rotation
        is_near = abs(center.real - width / 2) <= width and abs(center.imag - height / 2) <= height
        return (center.real, center.imag) if is_near else None

    def needs_rings(self, width: int, height: int, max_blur_px: float) -> bool:
        """Whether this is a spin that is too large for the tiled solver."""
        is_large = abs(self.rotation) > MAX_TILED_ROTATION or self.longest_px(width, height) > max_blur_px
        return is_large and self.spin_center(width, height) is not None

    def longest_px(self, width: int, height: int) -> float:
        """The fastest that a pixel moves, which it does in a corner, in pixels an exposure."""
        (cx, cy), (dx, dy) = self.center_in(width, height), self.shift
        speeds = []
        for x, y, moment in product((0, width - 1), (0, height - 1), (self.start, self.start + 1)):
            cos, sin = (self.rotation * f(moment * self.rotation) for f in (math.cos, math.sin))
            speeds.append(
                math.hypot(dx - sin * (x - cx) - cos * (y - cy), dy + cos * (x - cx) - sin * (y - cy))
            )
        return max(speeds)


class DeblurParams(GyroParams, ImageParams):
    motion: Annotated[MotionSpec | None, FromJson] = Field(
        None, description="How the picture moved during the exposure, as JSON text or a JSON file."
    )
    gamma: float | None = Field(
        None,
        ge=1,
        le=3,
        description="The given motion acts on value^gamma. By default, as the file says, or 2.2.",
    )
    refine: bool = Field(
        True, description="Whether to correct the given motion, or drop it, where the photo contradicts it."
    )

    def check(self, width: int, height: int, limits: Limits) -> None:
        if self.motion and self.motion.needs_rings(width, height, limits.max_blur_px):
            check_not_too_thin(width, height, max(width, height) / 2)  # Its rings reach far beyond a strip.
            return
        if self.motion and abs(self.motion.rotation) > MAX_TILED_ROTATION:
            raise InputError(
                "motion",
                f"a rotation of more than {MAX_TILED_ROTATION} radians must be a spin: send no shift, and a center "
                "that is at most half of the image's size outside it.",
            )
        blur_px = self.motion.longest_px(width, height) if self.motion else limits.max_blur_px
        limits.enforce("max_blur_px", blur_px, "motion", "the longest blur in pixels")
        check_not_too_thin(width, height, blur_px)


class MotionUsed(Output):
    """Which keys are there depends on the source."""

    source: Literal["motion", "motion_field", "kernel", "gyro", "estimate"]
    length_px: float = Field(description="The length of a typical streak.")
    refined: bool | None = Field(None, description="Whether the given motion was corrected.")
    rotation: float | None = None
    center: list[float] | None = None
    shift: list[float] | None = None
    anchor: Literal["middle", "start"] | None = None
    scale: float | None = None
    angle: float | None = None
    spin_radius_px: float | None = Field(None, description="Beyond this, a still background was left alone.")
    roll: list[float] | None = Field(None, description="Only in the jobs of earlier releases.")


class BlurFound(Output):
    kind: Literal["none", "motion", "defocus"]
    length_px: float = Field(description="The length of the streaks, or the diameter of the defocus.")


class DeblurGyroReport(Output):
    used: bool
    reason: str | None = Field(None, description="Why the log was not used.")
    exposure_start: float | None = None
    exposure_time: float | None = None
    fx: float | None = None
    shift: list[float] | None = None


class DeblurOutput(RestoredOutput):
    motion: MotionUsed | None = Field(description="Null if the photo was left unchanged.")
    blur: BlurFound | None = Field(None, description="Absent from the jobs of earlier releases.")
    noise: float = Field(description="The standard deviation of the photo's noise, with white at 1.")
    gyro: DeblurGyroReport | None = None


DEBLUR = Task(
    name="deblur",
    summary="Remove motion blur or missed focus from a photo",
    files=(
        FileField("image", "image", "The blurred photo."),
        FileField(
            "motion_field", "flow", "Each pixel's displacement: .npy (H, W, 2) or .flo.", same_size=True
        ),
        FileField("kernel", "kernel", "The blur as a grey image, with its origin at pixel (w // 2, h // 2)."),
        GYRO,
        MASK,
        REFERENCE,
    ),
    params=DeblurParams,
    step="restora.tasks.deblur.step:Deblur",
    model_names=("deblur",),
    companion_models=("deblur-blind", "deblur-detail"),
    one_of=("motion", "motion_field", "kernel", "gyro"),
    video=DEBLUR_VIDEO,
    cost=DeblurCost(megapixel_s=1.0, frame_s=0.03, quick_s=45),
    example={"motion": {"rotation": 0.02, "shift": [18, 7]}},
    output=DeblurOutput,
    participle="deblurred",
    commands=(
        "photo.jpg",
        """photo.jpg --motion '{"shift": [18, 7]}' -o sharp.png""",
        "photo.jpg --gyro log.csv --camera camera.json",
    ),
    page=Page(
        about="Removes shake and missed focus. The blur is estimated, unless you draw it or give a gyro log.",
        takes="A blurred photo",
        first=("motion",),
        drawn_field="motion",
        sample=Sample(("blurred.jpg",), {"motion": '{"rotation": 0.02, "shift": [18, 7]}'}, "reference.png"),
        headlines=(Headline("Blur removed"),),
        controls={
            "motion": Control(
                "Motion",
                "How the picture moved during the exposure. Leave it empty to have it estimated.",
                per_file=True,
            ),
            "motion.shift": Control("Shift", "", "px"),
            "motion.rotation": Control("Rotation", "", "rad"),
            "motion.center": Control("Centre of rotation", "By default, the middle.", "px"),
            "motion.anchor": Control("Moment to restore", ""),
            "refine": Control(
                "Refine the given motion", "Corrects or drops it where the photo contradicts it."
            ),
            "motion_field": Control("Motion field", group="Measured blur"),
            "kernel": Control(
                "Blur kernel", "The blur as a grey image, centred on its middle pixel.", group="Measured blur"
            ),
        },
        figures=(
            *REFERENCE_FIGURES,
            Figure("Blur length", "output.blur.length_px", 1, "px", when={"output.blur.kind": "motion"}),
            Figure("Defocus", "output.blur.length_px", 1, "px", when={"output.blur.kind": "defocus"}),
        ),
        captions={
            "motion": "Blur map: how a point of light was spread",
            "kernel": "The estimated blur",
        },
    ),
)
