"""The fields that go with a gyro log, in every task that takes one."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from restora.tasks.file_fields import FileField
from restora.tasks.params import FromJson, Keyword, Number, Params, Strict, known_keys

GYRO = FileField(
    "gyro", "gyro", "A gyroscope log: CSV with the header t,wx,wy,wz, or a logging app's own file."
)
FRAME_TIMES = FileField(
    "frame_times", "times", "Each frame's start on the gyro's clock: CSV with a column t."
)

Focal = Annotated[Number, Field(ge=10, le=1e6)]
Pixel = Annotated[Number, Field(ge=-1e6, le=1e6)]


class Camera(Strict):
    """In pixels of the upright picture, and in seconds."""

    fx: Focal | None = None
    fy: Focal | None = None
    cx: Pixel | None = None
    cy: Pixel | None = None
    exposure_start: Number | None = Field(None, description="The first row's, on the gyro's clock.")
    exposure_time: Number | None = Field(None, gt=0, le=30)
    readout_time: Number | None = Field(None, ge=0, le=0.5)
    readout_direction: Annotated[Literal["down", "up", "left", "right"] | None, Keyword] = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        return known_keys(value, cls, '{"fx": 2900, "exposure_time": 0.03}')


class GyroParams(Params):
    camera: Annotated[Camera | None, FromJson] = Field(
        None, description="The lens and the timing, as JSON text or a JSON file."
    )
    gyro_axes: str | None = Field(
        None, description="The camera's x, y and z, by the log's own: such as -y,-x,-z."
    )
    gyro_units: Annotated[Literal["rad/s", "deg/s"] | None, Keyword] = Field(
        None, description="rad/s or deg/s, for a log that does not say."
    )

    @property
    def known_camera(self) -> Camera:
        """What the caller has said of the camera, which may be nothing."""
        return self.camera or Camera()

    def log_fields(self) -> list[str]:
        """The names of the fields that were sent and that need a gyro log."""
        return [name for name in ("camera", "gyro_axes", "gyro_units") if getattr(self, name)]

    @field_validator("gyro_axes")
    @classmethod
    def _three_axes(cls, text: str | None) -> str | None:
        if text is None:
            return None
        parts = re.findall(r"-?[xyz]", text.lower())
        if re.sub(r"[-+xyz,;\s]", "", text.lower()) or sorted(part[-1] for part in parts) != ["x", "y", "z"]:
            raise ValueError("this must name each of x, y and z once, such as -y,-x,-z")
        return ",".join(parts)
