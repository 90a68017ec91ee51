"""What `steps` accepts, and how each mistake in it is named."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restora.errors import InputError, LimitError
from restora.limits import Limits
from restora.tasks.cost import Extent
from restora.tasks.registry import TASKS

ENHANCE = TASKS["enhance"]
ORDER = ["deblur", "dehaze", "stabilize"]


def parse(files, **values):
    return ENHANCE.for_files(files.split()).parse(values, files.split())


@given(st.lists(st.sampled_from(ORDER), min_size=1, unique=True))
def test_steps_run_in_one_order_however_they_are_written(names):
    objects = [{"Task": name.title()} for name in names]
    for steps in (", ".join(names), json.dumps(names), json.dumps(objects).encode("utf-8-sig"), names):
        assert parse("video", steps=steps).steps == [{"task": name} for name in ORDER if name in names]


def test_a_step_gets_its_options_and_the_fields_that_are_for_all_steps():
    steps = '[{"task": "stabilize", "lock": "true", "gyro_units": "rad/s"}, "deblur"]'
    sent = parse("video gyro", steps=steps, gyro_units="deg/s", max_side=200, webhook="https://hook.invalid/")
    task = ENHANCE.for_kind(is_video=True)
    stored = task.params.model_validate(sent.model_dump(mode="json"))
    deblur, stabilize = (step.params for step in task.chained(stored, ["video", "gyro"], stored.steps))
    assert (deblur.gyro_units, deblur.max_side, deblur.webhook) == ("deg/s", 200, None)
    assert (stabilize.gyro_units, stabilize.lock) == ("rad/s", True)


@pytest.mark.parametrize(
    ("files", "values", "message"),
    [
        (
            "image",
            {"steps": "sharpen"},
            "steps: there is no step 'sharpen'. For a photo, they are deblur, dehaze",
        ),
        ("image", {"steps": "enhance"}, "steps: there is no step 'enhance'"),
        ("image", {"steps": "deblur,stabilize"}, "steps: stabilize cannot apply to a photo"),
        ("video", {"steps": "dehaze,Dehaze"}, "steps: dehaze is there twice"),
        ("image", {"steps": '{"task": "deblur"}'}, "steps: this must be a JSON list"),
        ("image", {"steps": '[{"strength": 1}]'}, "steps: each step must name its task"),
        (
            "image",
            {"steps": [{"task": "dehaze", "power": 1}]},
            "steps.dehaze.power: dehaze has no such option",
        ),
        (
            "image",
            {"steps": [{"task": "dehaze", "strength": 2}]},
            "steps.dehaze.strength: .*less than or equal",
        ),
        (
            "image",
            {"steps": [{"task": "dehaze", "format": "png"}]},
            "steps.dehaze.format: this is a field of",
        ),
        ("image", {"steps": [{"task": "deblur", "gyro": "a.csv"}]}, "steps.deblur.gyro: this is a field of"),
        ("video", {"steps": [{"task": "deblur", "motion": {}}]}, "steps.deblur.motion: .*only with a photo"),
        (
            "image gyro",
            {"steps": [{"task": "deblur", "motion": {}}]},
            "steps.deblur.motion, gyro: these exclude",
        ),
        ("image gyro kernel", {}, "kernel, gyro: these exclude"),
        ("image gyro", {"steps": "dehaze"}, "gyro: none of the steps takes this. It is for deblur"),
        ("video", {"steps": "dehaze", "gyro_units": "deg/s"}, "gyro_units: none of the steps takes this"),
        ("image", {"strength": "1"}, "strength: this is an option of the step dehaze"),
        ("image", {"codec": "h264"}, "codec: enhance takes this only with a video, and this is a photo"),
        ("video kernel", {}, "kernel: enhance takes this only with a photo, and this is a video"),
        ("image video", {}, "image, video: these exclude"),
        ("mask", {"start_s": "1"}, "image: this file is missing.*or send video"),
    ],
)
def test_a_mistake_is_named(files, values, message):
    with pytest.raises(InputError, match=f"^{message}"):
        parse(files, **values)


def test_a_limit_holds_within_a_step():
    params = parse("image", steps=[{"task": "deblur", "motion": {"shift": [9000, 0]}}])
    with pytest.raises(LimitError, match=r"^steps\.deblur\.motion: the longest blur"):
        ENHANCE.check(params, ["image"], (640, 480), Limits())


def test_a_chain_costs_what_its_steps_do_and_is_quick_only_if_each_is():
    def estimate(name, frames, **values):
        task = TASKS[name].for_kind(is_video=True)
        return task.estimate(task.parse(values, ["video"]), ["video"], Extent(1920, 1080, frames), 0)

    apart = sum(estimate(name, 300)[0] for name in ORDER)
    assert estimate("enhance", 300, steps=ORDER) == (pytest.approx(apart, rel=0.01), False)
    assert estimate("enhance", 300)[0] > apart
    assert estimate("enhance", 300, steps=ORDER, max_side=480)[0] < apart / 2
    assert estimate("enhance", 2, steps="dehaze")[1]
