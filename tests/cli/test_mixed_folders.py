"""Folders that hold photos and videos, on the command line and in the functions."""

import json

import numpy as np
import pytest

import restora
from restora.errors import InputError
from tests.clips import write_video
from tests.pictures import encode, hazy, scene, to_bytes
from tests.running import restora as run

CLEAR = to_bytes(scene(256, 256))
HAZY = hazy(CLEAR)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.png").write_bytes(encode(HAZY))
    write_video(tmp_path / "in/a.mp4", [HAZY] * 6)


def test_enhance_takes_both_kinds_and_each_gets_its_own_options(service, tmp_path):
    done = run("enhance", "in", "--format", "webp", "--codec", "hevc", "--json", "--url", service.url)
    reports = {report["result"]: report["output"] for report in map(json.loads, done.stdout.splitlines())}
    assert reports.keys() == {"in-enhanced/a.webp", "in-enhanced/a.mp4"}
    assert reports["in-enhanced/a.mp4"]["codec"] == "hevc"
    assert all([step["task"] for step in output["steps"]] == ["dehaze"] for output in reports.values())


def test_analyze_prints_a_line_for_each_file(service):
    lines = sorted(run("analyze", "in", "--url", service.url).stdout.splitlines())
    assert [line.partition(": ")[0] for line in lines] == ["in/a.mp4", "in/a.png"]
    assert all("dehaze" in line for line in lines)


def test_a_task_for_photos_takes_the_videos_of_a_folder_only_if_asked(service, tmp_path):
    assert "in/a.mp4. --videos takes the videos too." in run("dehaze", "in", "--url", service.url).stderr
    assert not (tmp_path / "in-dehazed/a.mp4").exists()
    assert run("dehaze", "in", "--videos", "--url", service.url).returncode == 0
    assert (tmp_path / "in-dehazed/a.mp4").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dehaze in --codec h264", "--codec: dehaze takes this only with a video"),
        ("enhance in --steps stabilize", "--steps: stabilize cannot apply to a photo"),
        ("enhance in --format gif", "--format: "),
        ("enhance in/a.mp4 -o out.jpg", "-o: the result is mp4 or mov"),
    ],
)
def test_an_option_that_suits_no_input_is_refused_before_any_work(arguments, message):
    done = run(*arguments.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_the_functions_take_arrays_and_videos(tmp_path):
    assert restora.analyze(HAZY)["steps"] == restora.analyze("in/a.mp4")["steps"] == [{"task": "dehaze"}]
    np.testing.assert_array_equal(restora.enhance(HAZY), restora.dehaze(HAZY))
    np.testing.assert_array_equal(restora.enhance(CLEAR), CLEAR)
    output = restora.enhance("in/a.mp4", "out.mov", steps=["dehaze"])
    assert (output["frames"], output["steps"][0]["task"]) == (6, "dehaze")
    assert (tmp_path / "out.mov").read_bytes()[8:10] == b"qt"
    with pytest.raises(InputError, match=r"^output: a video is written to a file"):
        restora.dehaze("in/a.mp4")
