"""A job's estimated work, and the queue that follows from it."""

import io
import json
import random

import av
import numpy as np
import pytest

from restora.errors import InputError
from restora.limits import Limits
from restora.media.headers import check_headers
from restora.media.upload import Upload
from restora.tasks.cost import Extent
from restora.tasks.registry import TASKS
from tests.clips import write_video
from tests.pictures import encode

TINY = np.zeros((16, 16, 3), np.uint8)


def estimate(name, path, **fields):
    task = TASKS[name]
    files = {task.files[0].name: [Upload(path, "")]}
    return check_headers(task, task.parse(fields, files), files, Limits())


class Pipe(io.BytesIO):
    """A muxer cannot go back in it to write the duration."""

    def seekable(self):
        return False


@pytest.mark.parametrize("fields", [{"motion": json.dumps({"shift": [211, 211]})}, {}])
def test_a_strip_that_is_all_margin_is_refused(service, fields):
    refused = service.post("deblur", image=encode(np.zeros((1, 200_000), np.uint8)), **fields)
    assert (refused.status_code, "too thin" in refused.json()["detail"]) == (422, True)


def test_a_long_blur_makes_a_photo_long_and_its_preview_is_quick(tmp_path):
    (photo := tmp_path / "a.png").write_bytes(encode(np.zeros((3000, 4000), np.uint8)))
    short, long = ({"motion": json.dumps({"shift": [length, 0]})} for length in (20, 290))
    sizes = [estimate("deblur", photo, **fields).size for fields in (short, long, long | {"max_side": 800})]
    assert sizes == ["quick", "long", "quick"]


def test_many_tiny_frames_are_long_and_a_part_of_them_is_quick(tmp_path):
    clip = write_video(tmp_path / "a.mp4", [TINY] * 1500)
    whole, part = estimate("stabilize", clip), estimate("stabilize", clip, start_s=10, end_s=11)
    assert (whole.size, part.size) == ("long", "quick")
    assert part.megapixels == pytest.approx(whole.megapixels / 50, rel=0.05)
    with pytest.raises(InputError, match="lasts only"):
        estimate("stabilize", clip, start_s=60)


def test_a_clip_that_states_no_duration_is_long(tmp_path):
    with av.open(pipe := Pipe(), "w", format="matroska", options={"live": "1"}) as container:
        stream = container.add_stream("libx264", 30, width=16, height=16)
        for frame in (*(av.VideoFrame.from_ndarray(TINY) for _ in range(3)), None):
            container.mux(stream.encode(frame))
    (tmp_path / "a.mkv").write_bytes(pipe.getvalue())
    assert estimate("stabilize", tmp_path / "a.mkv").size == "long"


@pytest.mark.parametrize("name", TASKS)
def test_a_larger_input_is_never_less_work(name):
    task, rng = TASKS[name], random.Random(0)
    for _ in range(200):
        small = [round(2 ** rng.uniform(0, 13)) for _ in range(3)]
        large = [size * rng.choice([1, 2, 5]) for size in small]
        less, more = (task.cost.work_s(task.params(), [], Extent(*sizes), 0) for sizes in (small, large))
        assert 0 < less <= more
