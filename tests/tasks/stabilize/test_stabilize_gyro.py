from types import SimpleNamespace

import numpy as np
import pytest

from restora.errors import InputError
from restora.limits import Limits
from restora.media.gyro.log import read_gyro
from restora.tasks.stabilize.gyro import GyroMatcher
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.mesh_motion import MeshMotion
from restora.tasks.stabilize.method.screen import Screen
from restora.tasks.stabilize.spec import StabilizeParams
from tests.clips import RATE, TICKS, gyro_csv, tremor

FRAMES, FOCAL, READOUT_S = 60, 400, 0.02
ANGLES = tremor(FRAMES, 3, FOCAL)
PORTRAIT = Mesh.for_aspect(9 / 16)
GCSV = "GYROFLOW IMU LOG\norientation,YxZ\nframe_readout_time,20\ntscale,1\ngscale,1\nt,gx,gy,gz"
GCSV_AXES = [[0, 1, 0], [1, 0, 0], [0, 0, -1]]  # With the camera's right side down.


def flow(readout):
    """The motion of the mesh's vertices, with a shutter that rolls along this vector."""
    starts = (PORTRAIT.vertices / (2 * PORTRAIT.half) @ readout + 0.5) * READOUT_S * RATE
    ticks = (np.arange(FRAMES)[:, None, None] + starts) * TICKS
    pitch, yaw, roll = (np.diff(np.interp(ticks, range(len(ANGLES)), axis), axis=0) for axis in ANGLES.T)
    x, y = np.moveaxis(PORTRAIT.vertices, -1, 0)
    keystone = (y * pitch - x * yaw) / FOCAL
    return np.stack([-FOCAL * yaw + y * roll + x * keystone, FOCAL * pitch - x * roll + y * keystone], -1)


def apply(folder, header, axes, motion, turns=0, clip=(), times=None, shrink=1, **camera):
    """`motion` is None for a clip that cannot be tracked."""
    (folder / "gyro").write_bytes(gyro_csv(ANGLES, 0, np.array(axes)).replace(b"t,wx,wy,wz", header.encode()))
    inputs = {"gyro": read_gyro(folder / "gyro", "gyro", Limits())}
    inputs |= {} if times is None else {"frame_times": times}
    whole = {"start_s": 0, "first_frame": 0, "trimmed": False}
    clip = SimpleNamespace(turns=turns, source_size=(PORTRAIT.width, PORTRAIT.height), **whole | dict(clip))
    shape = PORTRAIT.height // shrink, PORTRAIT.width // shrink
    screen = Screen(shape[::-1] if turns % 2 else shape, turns, 9 / 16)
    first = clip.first_frame
    trust = np.full(FRAMES - 1, motion is not None, np.float32)
    motion = np.float32(0 * flow((0, 1)) if motion is None else motion)
    measured = MeshMotion(motion, np.full_like(motion, 9), trust)
    matcher = GyroMatcher(StabilizeParams(camera=camera), inputs, clip)
    filled, report = matcher.apply(
        np.arange(FRAMES - first) / RATE, measured.part(slice(first, None)), screen
    )
    return filled, report, matcher


@pytest.mark.parametrize("readout", [(-1, 0), (0, 1)], ids=["turned by the phone", "as stored"])
def test_the_readout_of_a_portrait_clip_with_no_rotation_tag_is_found(tmp_path, readout):
    _, report, _ = apply(tmp_path, "seconds_elapsed,x,y,z", np.diag([1, -1, -1]), flow(readout))
    assert report["readout_s"] == pytest.approx(READOUT_S, abs=0.002)
    assert report["fit"] > 0.99


@pytest.mark.parametrize(("number", "readout"), [(0, (-1, 0)), (1, (1, 0)), (2, (0, 1)), (3, (0, -1))])
def test_a_gcsv_alone_gives_the_motion_of_a_clip_that_cannot_be_tracked(tmp_path, number, readout):
    header = GCSV.replace("tscale", f"frame_readout_direction,{number}\ntscale")
    filled, *_ = apply(tmp_path, header, GCSV_AXES, None, turns=3, fx=FOCAL, exposure_start=0)
    np.testing.assert_allclose(filled.motion, flow(readout), atol=0.1)


def test_a_readout_time_of_zero_overrides_the_logs_own(tmp_path):
    _, report, _ = apply(tmp_path, GCSV, GCSV_AXES, None, turns=3, fx=FOCAL, exposure_start=0, readout_time=0)
    assert report["readout_s"] == 0


TRIM = {"start_s": 20 / RATE, "first_frame": 20, "trimmed": True}


@pytest.mark.parametrize(
    ("clip", "times"),
    [(TRIM, None), (TRIM, np.arange(FRAMES + 9) / RATE)],
    ids=["exposure_start", "frame_times"],
)
def test_the_camera_and_the_times_refer_to_the_source_of_a_trimmed_and_reduced_clip(tmp_path, clip, times):
    filled, *_ = apply(tmp_path, GCSV, GCSV_AXES, None, 3, clip, times, shrink=4, fx=FOCAL, exposure_start=0)
    np.testing.assert_allclose(filled.motion, flow((-1, 0))[20:], atol=0.1)


@pytest.mark.parametrize(
    ("clip", "count", "said"), [({}, 61, "has 60 frames"), (TRIM, 40, "at least 60 frames")]
)
def test_frame_times_of_the_wrong_length_are_refused(tmp_path, clip, count, said):
    with pytest.raises(InputError, match=said):
        apply(tmp_path, GCSV, GCSV_AXES, None, 3, clip, np.arange(count) / RATE)


def test_a_log_in_use_gives_the_motion_within_a_frame(tmp_path):
    *_, matcher = apply(tmp_path, GCSV, GCSV_AXES, None, 3, TRIM, fx=FOCAL, exposure_start=0)
    starts = np.arange(FRAMES - 21) / RATE
    halves = [matcher.motion_between(starts + half / RATE, starts + (half + 0.5) / RATE) for half in (0, 0.5)]
    np.testing.assert_allclose(sum(halves), flow((-1, 0))[20:], atol=0.1)
    assert np.abs(halves[0] - halves[1]).mean() > 0.2
