"""The largest inputs that are accepted."""

from pydantic import BaseModel, PositiveInt

from restora.errors import LimitError


class Limits(BaseModel):
    max_upload_bytes: PositiveInt = 2_000_000_000
    max_pixels: PositiveInt = 210_000_000
    max_blur_px: PositiveInt = 300
    max_kernel_side: PositiveInt = 1024

    def enforce(self, limit: str, value: float, field: str, what: str) -> None:
        """Refuse a `value` past the limit named `limit`."""
        if value > getattr(self, limit):
            raise LimitError(field, what, value, getattr(self, limit), f"RESTORA_{limit.upper()}")
