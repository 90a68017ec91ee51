"""The fields of the tasks that return a video."""

from typing import Annotated, Literal

from pydantic import Field

from restora.tasks.params import KeepLocation, Keyword, Params


class VideoParams(Params):
    """The fields of every task that returns a video."""

    codec: Annotated[Literal["h264", "hevc"] | None, Keyword] = Field(
        None, description="By default, h264 for 8 bits and hevc for more."
    )
    quality: int = Field(80, ge=1, le=100, description="80 is CRF 18; each 5 more take 2 off the CRF.")
    keep_location: KeepLocation = False

    @property
    def crf(self) -> float:
        return 18 + (80 - self.quality) * 0.4
