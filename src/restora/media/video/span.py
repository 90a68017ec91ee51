"""The stretch of a source's clock that a result covers."""

from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Span:
    """All in seconds. A time in the result is a time in the source less `origin`."""

    origin: Fraction
    length: Fraction  # From the origin to the end of the last frame.
    cuts_start: bool
    cuts_end: bool  # If not, sound that outlasts the picture stays.

    def clipped(self, start: Fraction, end: Fraction) -> tuple[Fraction, Fraction] | None:
        """What is left in the result of an interval in the source, if anything."""
        start, end = max(start - self.origin, Fraction(0)), end - self.origin
        end = min(end, self.length) if self.cuts_end else end
        return (start, end) if start < end else None
