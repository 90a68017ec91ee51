"""The shapes of a job's `output`."""

from pydantic import BaseModel, Field


class Output(BaseModel):
    """The shape of a job's `output`, for OpenAPI."""

    def remark(self) -> str | None:
        """What the command line prints after the file's name, in place of the metrics."""
        return None


class UnchangedReason(Output):
    code: str
    reason: str


class RestoredOutput(Output):
    """The output of a task that returns a picture or a clip."""

    unchanged: UnchangedReason | None = Field(
        None, description="Why nothing was changed, or null if something was."
    )

    def remark(self) -> str | None:
        return f"Unchanged. {self.unchanged.reason}" if self.unchanged else None


class VideoOutput(RestoredOutput):
    """The output of a task that returns a clip. The video driver fills in these fields."""

    codec: str = Field(description="h264, hevc or prores, or the input's own if its picture was copied.")
    frames: int
