"""The routes behind the page, without a browser."""

import io
import random
from types import SimpleNamespace

import pytest
from PIL import Image

from restora.limits import Limits
from restora.media.image import preview
from restora.tasks.params import SERVICE_FIELDS
from restora.tasks.registry import TASKS
from restora_api.workbench.forms import describe_task
from restora_api.workbench.sources import Source
from tests.page.user import HAZY, SHARP
from tests.pictures import decode, encode


def test_a_jobs_input_serves_another_task_and_only_its_owner(idle):
    ann, bob = ({"Authorization": f"Bearer {key}"} for key in ("ann", "bob"))
    first = idle.post("dehaze", ann, image=HAZY).json()["id"]
    url = f"/v1/jobs/{first}/inputs/image/0"
    for path in (url, f"/v1/page/facts?file={url}", f"/v1/page/picture?side=32&file={url}"):
        assert [idle.http.get(path, headers=key).status_code for key in (ann, bob, {})] == [200, 404, 401]
    assert idle.http.get(f"/v1/page/jobs/named?id={first}", headers=bob).json() == {"jobs": []}
    assert idle.post("deblur", bob, image_url=url).status_code == 404
    refusal = idle.post("deblur", ann, image_url=f"{url[:-1]}1").json()
    assert (refusal["code"], refusal["field"]) == ("not_found", "image_url")

    second = idle.post("deblur", ann, image_url=url).json()["id"]
    idle.http.delete(f"/v1/jobs/{first}", headers=ann)
    assert idle.http.get(f"/v1/jobs/{second}/inputs/image/0", headers=ann).content == HAZY


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_tasks_form_has_all_its_fields_and_its_page_names_no_other(task):
    def paths(fields, prefix=""):
        for field in fields:
            yield prefix + field["name"]
            yield from paths(field.get("fields", []), f"{prefix}{field['name']}.")

    variants, known = describe_task(task)["variants"], set()
    for variant in task.variants:
        described = variants[variant.input_noun]
        names = {described["input"], *(field["name"] for field in described["fields"])}
        assert names == set(variant.field_names) - SERVICE_FIELDS
        known.update(paths(described["fields"]))
    assert {*task.page.first, *task.page.controls, *task.page.presets, *task.page.sample.fields} <= known


def test_a_preview_is_bounded_whatever_side_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(preview, "MAX_PIXELS", 48 * 64)
    (path := tmp_path / "a.png").write_bytes(encode(SHARP))
    assert decode(preview.preview_jpeg(path, "image", Limits(), 65_500)).shape == (48, 64, 3)
    assert Image.open(io.BytesIO(preview.preview_jpeg(path, "image", Limits(), 32))).size == (32, 24)


def test_the_pieces_of_an_upload_in_a_bucket_read_as_one_file():
    chance = random.Random(0)
    parts = [chance.randbytes(size) for size in (50, 1, 70)]
    s3 = SimpleNamespace(read=lambda index, start, stop: parts[index][start:stop])
    pieces = [SimpleNamespace(s3=s3, address=index, size=len(part)) for index, part in enumerate(parts)]
    for _ in range(50):
        start, count = chance.randrange(125), chance.randrange(125)
        with Source(None, "", pieces).readable.open("rb") as file:
            file.seek(start)
            assert file.read(count) == b"".join(parts)[start : start + count]
