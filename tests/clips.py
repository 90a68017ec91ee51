"""Clips for tests: a shaking camera, its gyro's log, and video files."""

import io
from fractions import Fraction
from itertools import chain

import av
import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

RATE = 30  # Frames a second.
TICKS = 16  # Samples of the camera's path in each frame.
AUDIO_RATE = 48_000
FAST_ENCODING = {"crf": "16", "preset": "ultrafast", "deadline": "realtime", "x265-params": "log-level=none"}


def tremor(count, pixels, focal, seed=0):
    """(ticks, 3) rotation vectors that shake `count` frames by about `pixels`, with two frames to spare."""
    white = np.random.default_rng(seed).standard_normal((TICKS * (count + 2), 3))
    shake, drift = (gaussian_filter1d(white, frames * TICKS, axis=0) for frames in (0.7, 4))
    return (shake - drift) * (pixels / focal / np.std(shake - drift))


def film(scene, angles, size, focal, readout=0):
    """What a pinhole camera sees of a far `scene`. Its last row is read `readout` frames after its first."""
    width, height = size
    x, y = np.meshgrid(np.arange(width) - (width - 1) / 2, np.arange(height) - (height - 1) / 2)
    rays = np.dstack([x, y, np.full_like(x, focal)])
    middle = (np.array(scene.shape[1::-1]) - 1) / 2
    for first_tick in range(0, len(angles) - 2 * TICKS, TICKS):
        row_ticks = first_tick + np.linspace(0, readout * TICKS, height)
        turns = np.column_stack([np.interp(row_ticks, np.arange(len(angles)), axis) for axis in angles.T])
        turned = rays + np.cross(turns[:, None], rays)  # The angles are small.
        seen = np.float32(middle + focal * turned[..., :2] / turned[..., 2:])
        yield cv2.remap(scene, seen, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def gyro_csv(angles, start_s, mount):
    """The log of `angles`, from a gyro whose axes are `mount` times the camera's."""
    times = start_s + np.arange(len(angles)) / (RATE * TICKS)
    rates = np.gradient(angles, times, axis=0) @ mount.T
    log = io.BytesIO()
    np.savetxt(log, np.column_stack([times, rates]), "%.6f", ",", header="t,wx,wy,wz", comments="")
    return log.getvalue()


def write_video(
    path, frames, stamps=None, sound=None, codec="libx264", options=None, rotation=0, metadata=(), **tags
):
    """Encode RGB `frames`, shown at `stamps` / `RATE` seconds. `sound` is the codec of an audio track."""
    frames = iter(frames)
    first = next(frames)
    index_first = {} if path.suffix == ".webm" else {"movflags": "+faststart"}
    with av.open(path, "w", container_options=index_first) as file:
        file.metadata.update(metadata)
        height, width = first.shape[:2]
        video = file.add_stream(
            codec, RATE, dict(options or FAST_ENCODING), width=width, height=height, **tags
        )
        video.set_display_rotation(rotation)
        audio = file.add_stream(sound, AUDIO_RATE, layout="mono") if sound else None
        for index, pixels in enumerate(chain([first], frames)):
            file.mux(video.encode(_picture(pixels, stamps[index] if stamps else index)))
            if audio:
                file.mux(audio.encode(_tone(index)))
        for stream in file.streams:
            file.mux(stream.encode())
    return path


def _picture(pixels, stamp):
    picture = av.VideoFrame.from_ndarray(pixels.copy(), "rgb24")
    picture.time_base, picture.pts = Fraction(1, RATE), stamp
    return picture


def _tone(frame_index):
    """450 Hz, for as long as one frame lasts."""
    ticks = np.arange(AUDIO_RATE // RATE)
    wave = np.float32(0.5 * np.sin(ticks * (2 * np.pi * 450 / AUDIO_RATE)))
    tone = av.AudioFrame.from_ndarray(wave[None], "flt", "mono")
    tone.sample_rate, tone.time_base, tone.pts = AUDIO_RATE, Fraction(1, AUDIO_RATE), frame_index * len(ticks)
    return tone


def numbered_frames(count, size=(64, 48)):
    """RGB frames with some texture, each of which shows its number in binary. `numbers_in` reads them."""
    width, height = size
    texture = cv2.resize(np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8), size)
    for number in range(count):
        frame = np.roll(texture, number, 1)
        frame[: height // 2] = 255 * (number >> np.arange(width) * 8 // width & 1)[:, None]
        yield frame


def numbers_in(path):
    with av.open(path) as container:
        rows = [frame.to_ndarray(format="gray")[frame.height // 4] for frame in container.decode(video=0)]
    return [sum(int(row[len(row) * (2 * bit + 1) // 16] > 127) << bit for bit in range(8)) for row in rows]


def write_recording(
    path, count=60, codec="libx264", options=None, sounds=(), start_s=0, prepare=None, **tags
):
    """`count` numbered frames, on a clock that starts at `start_s`.

    Each of `sounds` is a codec, a rate and a layout, and is silent but for a beep from 1 s to 1.1 s. `prepare` is
    given the file before anything is written, and may return more packets for it.
    """
    with av.open(path, "w") as file:
        video = file.add_stream(
            codec, RATE, dict(options or {"g": "12"}), **{"width": 64, "height": 48} | tags
        )
        tracks = [file.add_stream(name, rate, layout=layout) for name, rate, layout in sounds]
        packets = list((prepare and prepare(file)) or ())
        for number, pixels in enumerate(numbered_frames(count, (video.width, video.height))):
            packets += video.encode(_picture(pixels, round(start_s * RATE) + number))
        for track in tracks:
            packets += track.encode(_beep(track, count / RATE, start_s))
        packets += [packet for stream in (video, *tracks) for packet in stream.encode()]
        file.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def beeps_in(path, track=0):
    """The times at which beeps start, from the first frame, and the seconds of sound."""
    with av.open(path) as container:
        zero = next(container.decode(video=0)).time
    with av.open(path) as container:
        frames = list(container.decode(audio=track))
    times = np.concatenate([frame.time - zero + np.arange(frame.samples) / frame.rate for frame in frames])
    floats = (av.AudioResampler("flt").resample(frame)[0] for frame in frames)
    loud = times[np.concatenate([x.to_ndarray().reshape(x.samples, -1)[:, 0] for x in floats]) > 0.2]
    return loud[np.diff(loud, prepend=-9) > 0.3].tolist(), len(times) / frames[0].rate


def _beep(track, seconds, start_s):
    times = np.arange(round(seconds * track.rate)) / track.rate
    wave = np.float32(0.6 * np.sin(times * 2 * np.pi * 1000) * (np.abs(times - 1.05) < 0.05))
    sound = av.AudioFrame.from_ndarray(wave.repeat(track.channels)[None], "flt", track.layout.name)
    sound.sample_rate = track.rate
    sound.time_base = Fraction(1, track.rate)
    sound.pts = round(start_s * track.rate)
    return sound
