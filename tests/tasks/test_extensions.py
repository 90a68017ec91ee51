import pytest

from restora.tasks.extensions import is_video
from tests.clips import numbered_frames, write_recording
from tests.pictures import encode


@pytest.mark.parametrize("extension", ["mp4", "mov", "mkv", "avi", "ts", "m2ts"])
def test_a_video_is_told_by_its_content(tmp_path, extension):
    write_recording(path := tmp_path / f"a.{extension}", count=5)
    assert is_video(path.rename(tmp_path / "a.jpg"))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_a_photo_is_told_by_its_content(tmp_path, format):
    (path := tmp_path / "a.mp4").write_bytes(encode(next(iter(numbered_frames(1))), format))
    assert not is_video(path)


@pytest.mark.parametrize(("name", "expected"), [("a.MOV", True), ("a.jpg", False)])
def test_a_damaged_file_goes_by_its_extension(tmp_path, name, expected):
    (path := tmp_path / name).write_bytes(b"Not a picture.")
    assert is_video(path) == expected
