from pathlib import Path

import pytest

from restora.cli.plan import passed_over, plan
from restora.errors import InputError, SetupError
from restora.tasks.registry import TASKS

FILES = """a.JPG a.dehazed.JPG p/a.jpg p/a.heic p/x.y/b.tiff p/notes.txt p/.hidden/c.png p/._a.jpg
q/a.jpg q/10.jpg q/2.jpg v/a.mov v/a.mp4"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in map(Path, FILES.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def planned(task, paths, output=None, format=None):
    return plan(TASKS[task], list(map(Path, paths.split())), output, format, [])


@pytest.mark.parametrize(
    ("arguments", "results"),
    [
        (("dehaze", "a.JPG a.dehazed.JPG"), "a.dehazed.JPG"),
        (("dehaze", "a.JPG", None, "webp"), "a.dehazed.webp"),
        (("dehaze", "a.JPG", "out.png"), "out.png"),
        (("dehaze", "a.JPG", "out.d/"), "out.d/a.JPG"),
        (("dehaze", "p"), "p-dehazed/a.heic.jpg p-dehazed/a.jpg p-dehazed/x.y/b.tiff"),
        (("dehaze", "p", "p/x.y"), "p/x.y/a.heic.jpg p/x.y/a.jpg"),
        (("stabilize", "v", "out"), "out/a.mov.mp4 out/a.mp4"),
        (("fuse", "q"), "q.fused.jpg"),
        (("fuse", "q", "one.tif"), "one.tif"),
        (("fuse", "q p/x.y", "out"), "out/q.jpg out/x.y.tiff"),
        (("fuse", "q/2.jpg q/10.jpg"), "q/2.fused.jpg"),
        (("classify", "q"), ""),
    ],
)
def test_where_results_go(arguments, results):
    assert [str(path) for item in planned(*arguments) for path in item.candidates[:1]] == results.split()


def test_a_stack_is_in_the_order_of_its_numbers():
    assert [path.name for path in planned("fuse", "q")[0].inputs] == ["2.jpg", "10.jpg", "a.jpg"]


def test_two_inputs_never_share_a_result():
    assert [bool(item.conflict) for item in planned("dehaze", "p/a.jpg q/a.jpg", "out")] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("dehaze", "q", "q"), "would replace the input"),
        (("dehaze", "a.JPG", "p/../a.JPG"), "would replace the input"),
        (("dehaze", "a.JPG q/2.jpg", "one.jpg"), "must name a folder"),
        (("dehaze", "a.JPG", "a.gif"), "cannot end in .gif"),
        (("dehaze", "a.JPG", "a.v2"), "end a file's name"),
        (("stabilize", "v/a.mov", "b.avi"), "the result is mp4 or mov"),
        (("stabilize", "q"), "no video"),
    ],
)
def test_a_plan_that_would_lose_or_mislabel_a_file_is_refused(arguments, message):
    with pytest.raises((SetupError, InputError), match=message):
        planned(*arguments)


def test_a_folder_search_finds_raw_files_and_transport_streams_and_tells_what_it_passed_over():
    Path("p/c.CR3").touch()
    Path("v/code.ts").write_text("Greeting = 1;" * 50)
    Path("v/clip.ts").write_bytes(b"G".ljust(188) * 3)
    photos, clips = planned("dehaze", "p"), planned("stabilize", "v")
    assert Path("p/c.CR3") in [item.name for item in photos]
    assert passed_over([Path("p")], photos) == [Path("p/notes.txt")]
    assert passed_over([Path("v")], clips) == [Path("v/code.ts")]


def test_a_stack_takes_each_frame_once_from_a_camera_that_saves_raw_and_jpeg():
    for name in ("2.nef", "10.nef"):
        Path("q", name).touch()
    assert [path.suffix for path in planned("fuse", "q")[0].inputs] == [".jpg"] * 3


@pytest.mark.parametrize(
    ("arguments", "format", "media_type", "result"),
    [
        (("dehaze", "a.JPG", "b.avif"), "avif", "image/avif", "b.avif"),
        (("dehaze", "b.avif a.JPG"), None, "image/png", "b.dehazed.png"),
        (("stabilize", "v/a.mov"), None, "video/quicktime", "v/a.stabilized.mov"),
        (("stabilize", "v/a.mov", "b.mp4"), "mp4", "video/mp4", "b.mp4"),
    ],
)
def test_a_results_extension_and_content_agree(arguments, format, media_type, result):
    item = planned(*arguments)[0]
    assert (item.format, str(item.path_for(media_type))) == (format, result)
