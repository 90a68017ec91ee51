"""The tags, chapters and timecode that a result takes from its source."""

import re
from fractions import Fraction
from typing import Any

from restora.media.video.span import Span

CAPTURE_TAGS = ("creation_time", "title", "artist", "copyright", "make", "model")
TRACK_TAGS = ("language", "title", "handler_name")
# A MOV holds the Macintosh's language numbers, which FFmpeg finds only by these spellings.
MOV_LANGUAGES = {
    "fre": "fra",
    "deu": "ger",
    "nld": "dut",
    "swe": "sve",
    "ell": "gre",
    "isl": "ice",
    "zho": "chi",
}
TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})")
CHAPTER_TICK = Fraction(1, 1000)


def file_tags(source: Any, keep_location: bool) -> dict[str, str]:
    tags = _folded(source.metadata)
    kept = {key: tags[key] for key in CAPTURE_TAGS if key in tags}
    place = tags.get("location") or tags.get("location.iso6709")
    return kept | ({"location": place} if keep_location and place else {})


def describe_like(stream: Any, track: Any, format: str) -> None:
    """Give `stream` the language, name and flags of `track`."""
    tags = _folded(track.metadata)
    if "name" in tags:  # FFmpeg reads as "name" what it writes from "title".
        tags.setdefault("title", tags["name"])
    if format == "mov" and tags.get("language") in MOV_LANGUAGES:
        tags["language"] = MOV_LANGUAGES[tags["language"]]
    stream.metadata.update({key: tags[key] for key in TRACK_TAGS if key in tags})
    stream.disposition = int(track.disposition)


def chapters_in(source: Any, span: Span) -> list[dict[str, Any]]:
    kept: list[dict[str, Any]] = []
    for chapter in sorted(source.chapters(), key=lambda x: x["start"] * (x["time_base"] or 0)):
        tick, title = chapter["time_base"] or 0, _folded(chapter["metadata"]).get("title", "")
        if times := span.clipped(chapter["start"] * tick, chapter["end"] * tick):
            start, end = (round(time / CHAPTER_TICK) for time in times)
            if start < end and not (kept and kept[-1]["start"] == start):
                when = {"start": start, "end": end, "time_base": CHAPTER_TICK}
                kept.append({"id": len(kept), "metadata": {"title": title}} | when)
    return kept


def timecode_tags(source: Any, picture: Any, skipped_s: float, rate: Fraction) -> dict[str, str]:
    """The timecode of the frame `skipped_s` after the source's first, and the name of its reel."""
    tags: dict[str, str] = {}
    for holder in (source, *source.streams.data, picture):
        tags |= _folded(holder.metadata)
    if not TIMECODE.fullmatch(tags.get("timecode", "")):
        return {}
    timecode = later_timecode(tags["timecode"], round(skipped_s * rate), max(round(rate), 1))
    return {"timecode": timecode} | ({"reel_name": tags["reel_name"]} if "reel_name" in tags else {})


def later_timecode(timecode: str, frames: int, rate: int) -> str:
    """Count `frames` on. Drop-frame timecode skips the first labels of each minute but every tenth."""
    found = TIMECODE.fullmatch(timecode)
    assert found
    hours, minutes, seconds, frame = (int(found[group]) for group in (1, 2, 3, 5))
    dropped = rate // 15 if found[4] != ":" and rate % 30 == 0 else 0
    minutes += 60 * hours
    number = (60 * minutes + seconds) * rate + frame - dropped * (minutes - minutes // 10) + frames
    tens, rest = divmod(number, 600 * rate - 9 * dropped)
    number += dropped * (9 * tens + max(rest - dropped, 0) // (60 * rate - dropped))
    seconds, frame = divmod(number, rate)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{';' if dropped else ':'}{frame:02}"


def _folded(tags: dict[str, str]) -> dict[str, str]:
    return {key.lower().removeprefix("com.apple.quicktime."): value for key, value in tags.items()}
