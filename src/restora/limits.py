"""The largest inputs that are accepted."""

from pydantic import BaseModel, Field, PositiveInt

from restora.errors import LimitError

SEGMENT_FRAMES = 1000  # The default number of video frames between checkpoints.


class Limits(BaseModel):
    # These defaults are round numbers that were set by hand. Operators change them with RESTORA_NAME.
    max_upload_bytes: PositiveInt = 50_000_000_000
    max_pixels: PositiveInt = 210_000_000
    max_decoded_bytes: PositiveInt = 1_700_000_000  # Enough for `max_pixels` of 16-bit RGBA.
    max_blur_px: PositiveInt = 300
    max_kernel_side: PositiveInt = 1024
    max_stack_frames: int = Field(200, ge=2, le=30_000)
    max_video_pixels: PositiveInt = 40_000_000
    max_video_frames: PositiveInt = 1_000_000
    max_video_s: PositiveInt = 14_400
    max_gallery_images: PositiveInt = 200_000
    max_gyro_rows: PositiveInt = 15_000_000

    def enforce(self, limit: str, value: float, field: str, what: str) -> None:
        """Refuse a `value` past the limit named `limit`."""
        if value > getattr(self, limit):
            raise LimitError(field, what, value, getattr(self, limit), f"RESTORA_{limit.upper()}")
