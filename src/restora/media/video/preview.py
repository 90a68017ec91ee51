"""Previews of videos that a browser may be unable to play."""

import io
from contextlib import closing
from itertools import takewhile

import av

from restora.formats import fitted_size
from restora.media.video.demuxing import shift
from restora.media.video.encoding import Encoding, SegmentEncoder, read_packets
from restora.media.video.seeking import VideoFile

# A copy is made a window at a time, so that the work for one request does not grow with the video's length.
WINDOW_S = 5
MAX_SIDE, CRF = 1280, 20
MAX_RATE = 60  # A screen shows no more frames than this in a second.


def poster_jpeg(video: VideoFile, max_side: int) -> bytes:
    """The first frame, upright and with square pixels."""
    width, height = video.size
    width, height = fitted_size(
        max(round(width * (video.pixel_aspect or 1)), 1), height, min(max_side, MAX_SIDE)
    )
    image = video.first.to_image(width=width, height=height, interpolation="AREA")
    image.rotate(90 * video.turns, expand=True).save(content := io.BytesIO(), "JPEG", quality=90)
    return content.getvalue()


def playable_window(video: VideoFile, window: int) -> bytes:
    """The picture from `window * WINDOW_S` seconds until the next window, as H.264 in an MP4 that starts at 0.

    It is empty if no frame starts in that time.
    """
    encoding = Encoding(video, video.working_format("h264", MAX_SIDE), CRF)
    end_pts, due_pts = video.start_pts + (window + 1) * WINDOW_S / video.time_base, None
    with (
        closing(video.frames_after(window * WINDOW_S)) as frames,
        SegmentEncoder(encoding, segment := io.BytesIO()) as encoder,
    ):
        for frame in takewhile(lambda frame: frame.pts < end_pts, frames):
            if due_pts is None or frame.pts >= due_pts:
                encoder.write(encoding.working.planes(frame), frame)
                due_pts = frame.pts + int(0.9 / MAX_RATE / video.time_base)
    segment.seek(0)
    if not (packets := list(read_packets(segment))):
        return b""
    with av.open(content := io.BytesIO(), "w", "mp4") as container:
        stream, origin = encoding.add_stream(container, None), packets[0].pts
        for packet in packets:
            packet.stream, packet.time_base = stream, video.time_base
            shift(packet, -origin)
            container.mux(packet)
    return content.getvalue()
