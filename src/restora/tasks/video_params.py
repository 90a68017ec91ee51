"""The fields of the tasks that take or return a video."""

from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from restora.tasks.params import KeepLocation, Keyword, MaxSide, Params

VideoCodec = Literal["h264", "hevc", "prores"]
VideoFormat = Literal["mp4", "mov"]
VIDEO_MEDIA_TYPES: dict[VideoFormat, str] = {"mp4": "video/mp4", "mov": "video/quicktime"}


class TrimParams(Params):
    """The fields of every task that takes a video."""

    start_s: float = Field(0, ge=0, le=1e7, description="Seconds from the first frame at which to start.")
    end_s: float | None = Field(
        None, gt=0, le=1e7, description="Seconds from the first frame at which to end."
    )

    @field_validator("end_s")
    @classmethod
    def _ends_after_start(cls, end_s: float | None, info: ValidationInfo) -> float | None:
        if end_s is not None and end_s <= info.data.get("start_s", 0):
            raise ValueError("this must be later than start_s")
        return end_s


class VideoParams(TrimParams):
    """The fields of every task that returns a video."""

    codec: Annotated[VideoCodec | None, Keyword] = Field(
        None, description="By default, prores for ProRes, and otherwise h264 for 8 bits and hevc for more."
    )
    quality: int | None = Field(
        None,
        ge=1,
        le=100,
        description="80 is CRF 18; each 5 more take 2 off the CRF. By default, the size stays near the input's.",
    )
    keep_location: KeepLocation = False
    max_side: MaxSide = None
    format: Annotated[VideoFormat | None, Keyword] = Field(
        None, description="The result's container. By default, mov for ProRes and otherwise mp4."
    )

    @field_validator("format")
    @classmethod
    def _holds_codec(cls, format: VideoFormat | None, info: ValidationInfo) -> VideoFormat | None:
        if format == "mp4" and info.data.get("codec") == "prores":
            raise ValueError("MP4 cannot hold ProRes. Choose mov, or another codec")
        return format

    @property
    def crf(self) -> float | None:
        return None if self.quality is None else 18 + (80 - self.quality) * 0.4

    def result_format(self, input_is_prores: bool) -> VideoFormat:
        """An `output_url` that ends in .mp4 or .mov stands for `format`."""
        url = (self.output_url or "").strip().lower()
        named = next((format for format in VIDEO_MEDIA_TYPES if url.endswith(f".{format}")), None)
        is_prores = self.codec == "prores" if self.codec else input_is_prores
        return self.format or named or ("mov" if is_prores else "mp4")
