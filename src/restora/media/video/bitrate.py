"""Choosing the CRF at which a result is about as large as its source.

One CRF for the whole clip keeps the quality even, which a cap on the bit rate would not.
"""

import io
import math
from contextlib import suppress
from itertools import dropwhile, islice
from typing import Any

import av

from restora.heartbeat import heartbeat
from restora.media.video.conversion import WorkingFormat
from restora.media.video.decoding import timed_frames, use_threads
from restora.media.video.deinterlacing import deinterlaced
from restora.media.video.encoding import DEFAULT_CRF, PACKET, Encoding, SegmentEncoder
from restora.media.video.reading import picture_stream
from restora.media.video.seeking import VideoFile

RUN_FRAMES, FRAMES_PER_RUN, MAX_RUNS = 16, 300, 6  # The trial encodes a run of 16 frames for every 300.
TRIAL_CRF = 20
CRF_PER_HALVING = 5  # It was from 3.7 to 5.5 on ten real clips, with x264.
MAX_CRF = 26  # A starved source gets more bytes than it had, so that it loses no more detail.
# A step that restores fine detail gets a CRF that is this much lower, down to the second value. At the size of
# their source, the sharp frames of a generated clip lose up to 2 dB to the encoder.
DETAIL_BONUS, MIN_DETAIL_CRF = 5, 6
AREA_EXPONENT = 0.75  # The usual rule for how the bit rate of equal quality grows with the frame's area.


def matching_crf(video: VideoFile, working: WorkingFormat, for_detail: bool = False) -> float:
    """Encode short runs of the source, and compare their size with that of the same frames in the source."""
    encoding = Encoding(video, working, TRIAL_CRF)
    runs = min(math.ceil(video.expected_frames / FRAMES_PER_RUN), MAX_RUNS)
    source_bytes = trial_bytes = 0.0
    for run in range(runs):
        offset_s = (run + 0.5) / runs * video.expected_frames / video.rate
        # A run that cannot be found or read is left out. Damage has been reported by the analysis.
        with video.open() as container, suppress(av.FFmpegError):
            stream = picture_stream(container, video.field)
            use_threads(stream)
            if video.expected_frames > 2 * RUN_FRAMES or video.start_s:
                container.seek(video.start_pts + round(offset_s / video.time_base), stream=stream)
            before, after = _sizes_of_run(container, stream, encoding)
            source_bytes, trial_bytes = source_bytes + before, trial_bytes + after
    if not source_bytes or not trial_bytes:
        return DEFAULT_CRF
    target = source_bytes * (math.prod(working.size) / math.prod(video.size)) ** AREA_EXPONENT
    crf = TRIAL_CRF + CRF_PER_HALVING * math.log2(trial_bytes / target)
    crf = max(crf - DETAIL_BONUS, MIN_DETAIL_CRF) if for_detail else max(crf, DEFAULT_CRF)
    return round(min(crf, MAX_CRF), 1)


def _sizes_of_run(container: Any, stream: Any, encoding: Encoding) -> tuple[float, float]:
    """The mean bytes of a frame in the source and in the trial, from the next keyframe on."""
    following = dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream))
    packets = [packet for packet in islice(following, RUN_FRAMES) if packet.size]
    (flush := av.Packet()).stream = stream
    trial, count = io.BytesIO(), 0
    with SegmentEncoder(encoding, trial) as encoder:
        for frame in deinterlaced(timed_frames([*packets, flush], stream, skip_damage=True)):
            heartbeat()
            encoder.write(encoding.working.planes(frame), frame)
            count += 1
    if not count:
        return 0, 0
    return sum(packet.size for packet in packets) / count, trial.tell() / count - PACKET.size
