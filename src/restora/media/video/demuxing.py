"""A file's packets, on one clock that runs forwards, from any time on."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from restora.heartbeat import heartbeat
from restora.media.video.reading import frame_step, is_transport_stream

SEEK_EARLY_S = 1  # Keyframes are indexed by decoding time, which is earlier than presentation time.
MAX_GAP_S = 10  # In a transport stream, a longer step is a jump of the clock. FFmpeg's command uses the same.
# How many packets the other tracks wait, so that the picture has met a jump before they do. Muxers keep their
# tracks within a second or so of each other.
LOOKAHEAD_PACKETS = 256


def demux(container: Any, picture: Any, start_s: float | None) -> Iterator[Any]:
    """Yield the packets of every track from some time before `start_s`, and then an empty one for each.

    A transport stream has no index, and its clock may jump, so it is always read from its beginning.
    """
    if is_transport_stream(container):
        packets = _without_jumps(container.demux(), picture)
    else:
        target = round((start_s - SEEK_EARLY_S) / picture.time_base) if start_s is not None else None
        if target is not None and target > (picture.start_time or 0):
            container.seek(target, stream=picture)
        packets = container.demux()
    for packet in packets:
        heartbeat()
        yield packet


def shift(packet: Any, ticks: int) -> None:
    if packet.pts is not None:
        packet.pts += ticks
    if packet.dts is not None:
        packet.dts += ticks


def seconds_of(packet: Any) -> Fraction | None:
    stamp = packet.dts if packet.pts is None else packet.pts
    return None if stamp is None else Fraction(stamp * packet.time_base)


def _without_jumps(packets: Iterator[Any], picture: Any) -> Iterator[Any]:
    """Join the parts of a transport stream, all of whose tracks share one time base.

    The picture decides each part's offset. Any other packet takes the offset that best continues its track.
    """
    step, max_gap = frame_step(picture), MAX_GAP_S / picture.time_base
    offsets = [0]
    last_dts = end = None
    tracks: dict[int, tuple[int, int]] = {}  # Each other track's part, and the time that would continue it.
    # Packets, each with the picture's time when it was read.
    waiting: deque[tuple[Any, int | None]] = deque()

    def released() -> Any:
        packet, picture_time = waiting.popleft()
        if packet.stream is not picture and (dts := packet.dts) is not None:
            part, due = tracks.get(packet.stream.index, (0, dts if picture_time is None else picture_time))
            part = min(range(part, len(offsets)), key=lambda at: abs(dts + offsets[at] - due))
            shift(packet, offsets[part])
            tracks[packet.stream.index] = part, packet.dts + (packet.duration or 0)
        return packet

    for packet in packets:
        if packet.stream is picture:
            if packet.dts is not None and packet.pts is not None:
                if last_dts is not None and not 0 <= packet.dts + offsets[-1] - last_dts <= max_gap:
                    offsets.append(max(last_dts + 1 - packet.dts, end - packet.pts))
                last_dts = packet.dts + offsets[-1]
                own_end = packet.pts + offsets[-1] + (packet.duration or step)
                end = own_end if end is None else max(end, own_end)
            shift(packet, offsets[-1])
        waiting.append((packet, last_dts))
        if len(waiting) > LOOKAHEAD_PACKETS:
            yield released()
    while waiting:
        yield released()
