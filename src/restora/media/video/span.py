"""The stretch of a source's clock that a result covers."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from restora.media.video.demuxing import MAX_GAP_S
from restora.media.video.seeking import VideoFile

# Sound that starts less than this before the picture is an encoder's priming, so the picture sets time zero.
MAX_PRIMING_S = Fraction(1, 10)


@dataclass(frozen=True)
class Span:
    """All in seconds. A time in the result is a time in the source less `origin`."""

    origin: Fraction
    length: Fraction  # From the origin to the end of the last frame.
    cuts_start: bool
    cuts_end: bool  # If not, sound that outlasts the picture stays.
    picture: tuple[Fraction, Fraction]  # The start and the end of the source's whole picture.

    @classmethod
    def of(cls, video: VideoFile, source: Any, end_s: float) -> "Span":
        """`end_s` is the end of the last frame that is kept."""
        first, end = video.first.pts * video.time_base, Fraction(end_s).limit_denominator(10**9)
        start = video.start_pts * video.time_base
        picture = first, max(first + Fraction(video.header.seconds), end)
        span = cls(start, end - start, start > first, video.end_pts < math.inf, picture)
        tracks = (x for x in source.streams.audio if x.start_time is not None and span.origin_for(x) == start)
        lead = max((start - track.start_time * track.time_base for track in tracks), default=0)
        if span.cuts_start or lead <= MAX_PRIMING_S:
            return span
        return replace(span, origin=start - lead, length=span.length + lead)

    def origin_for(self, track: Any) -> Fraction:
        """A track that lies far from the picture has a clock of its own, and is taken to start with it."""
        start = (track.start_time or 0) * track.time_base
        end = start + track.duration * track.time_base if track.duration else self.picture[0]
        is_apart = start > self.picture[1] + MAX_GAP_S or end < self.picture[0] - MAX_GAP_S
        return Fraction(self.origin + start - self.picture[0] if is_apart else self.origin)

    def clipped(self, start: Fraction, end: Fraction) -> tuple[Fraction, Fraction] | None:
        """What is left in the result of an interval in the source, if anything."""
        start, end = max(start - self.origin, Fraction(0)), end - self.origin
        end = min(end, self.length) if self.cuts_end else end
        return (start, end) if start < end else None
