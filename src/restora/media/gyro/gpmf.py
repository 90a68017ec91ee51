"""The gyroscope track inside a GoPro file, which is in GoPro's Metadata Format."""

import struct
from collections.abc import Iterator

import numpy as np

from restora.limits import Limits
from restora.media.gyro.log import GyroLog
from restora.media.upload import Readable
from restora.media.video.reading import open_container, select_tracks

TYPES = {b"s": ">i2", b"S": ">u2", b"l": ">i4", b"L": ">u4", b"f": ">f4"}


def embedded_gyro(source: Readable, field: str, limits: Limits) -> GyroLog | None:
    """The embedded log, on the video's clock. Its axes are left unknown, as they differ by camera model."""
    with open_container(source, field, limits) as container:
        tracks = [
            x for x in container.streams.data if "gopro met" in x.metadata.get("handler_name", "").lower()
        ]
        if not tracks:
            return None
        select_tracks(container, [tracks[0].index])
        parts, starts, total = [], [], 0
        for packet in container.demux(tracks[0]):
            if packet.pts is not None and len(rates := gyro_samples(bytes(packet))):
                parts.append(rates)
                starts.append((total, float(packet.pts * packet.time_base)))
                total += len(rates)
                limits.enforce("max_gyro_rows", total, field, "the number of gyro samples, at least,")
    if len(parts) < 2:
        return None
    # The sample rate is constant but packets vary in length, so sample times come from a line fit.
    step, first = np.polyfit([sample for sample, _ in starts], [time for _, time in starts], 1)
    return (
        GyroLog(first + step * np.arange(total), np.concatenate(parts), in_radians=True) if step > 0 else None
    )


def gyro_samples(payload: bytes) -> np.ndarray:
    """(N, 3) in rad/s, from the first stream of a payload that has them."""
    devices = (body for key, _, body in _records(payload) if key == b"DEVC")
    for stream in (body for device in devices for key, _, body in _records(device) if key == b"STRM"):
        found = {key: (TYPES[kind], body) for key, kind, body in _records(stream) if kind in TYPES}
        rates, scale = (_array(*found.get(key, (">i2", b""))) for key in (b"GYRO", b"SCAL"))
        if len(rates) and len(rates) % 3 == 0 and len(scale) in (1, 3) and (scale > 0).all():
            return np.nan_to_num(rates.reshape(-1, 3) / scale, posinf=0, neginf=0)
    return np.empty((0, 3))


def _records(data: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield each record's key, type and body. The header also has a size and count; bodies pad to 4 bytes."""
    at = 0
    while at + 8 <= len(data):
        key, kind, size, count = struct.unpack_from(">4scBH", data, at)
        yield key, kind, data[at + 8 : at + 8 + size * count]
        at += 8 + -(-size * count // 4) * 4


def _array(kind: str, body: bytes) -> np.ndarray:
    return np.frombuffer(body, kind, len(body) // np.dtype(kind).itemsize).astype(np.float64)
