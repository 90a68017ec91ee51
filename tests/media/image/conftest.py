import pytest

from restora.limits import Limits
from restora.media.image.files import image_size, read_image
from restora.media.image.writing import write_image


@pytest.fixture
def read(tmp_path):
    """Decodes a file's bytes as a job's input is decoded."""

    def run(content, max_side=None, **limits):
        # An earlier picture may still map the old file.
        (path := tmp_path / "upload").unlink(missing_ok=True)
        path.write_bytes(content)
        picture = read_image(path, "image", Limits(**limits), max_side=max_side, with_attachments=True)
        assert image_size(path, "image", Limits()) == picture.input_size
        return picture

    return run


@pytest.fixture
def write(tmp_path):
    """Gives the bytes of a picture as a result, and the notes."""

    def run(picture, format, **options):
        notes = write_image(picture, tmp_path / "result", format, **options)
        return (tmp_path / "result").read_bytes(), notes

    return run
