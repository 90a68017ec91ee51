import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

from restora.compute.metrics import psnr
from tests.pictures import decode, encode, scene, to_bytes
from tests.running import WAIT
from tests.stacks import moved, sweep, terraces

SCENE = scene(120, 160)
FRAMES = sweep(SCENE, terraces(120, 160, 3), 3, 3)
UPLOADS = [encode(frame) for frame in FRAMES]


def result(service, job):
    return service.http.get(job["result_url"]).content


def test_a_stack_comes_back_sharp_with_metrics_and_maps(service):
    uploads = [*UPLOADS[:2], encode(moved(FRAMES[2], 1, 0, (3, -2))[0])]
    job = service.post(
        "fuse", WAIT, images=uploads, framing="first", reference=encode(to_bytes(SCENE))
    ).json()
    assert job["metrics"]["psnr"] > job["metrics"]["input_psnr"] + 8
    assert 0.4 < job["metrics"]["qabf"] < 1
    assert job["metrics"]["mi"] > job["metrics"]["entropy"] > 6
    first, _, last = job["output"]["frames"]
    assert first["matrix"] is None
    np.testing.assert_allclose(last["matrix"], [[1, 0, 3], [0, 1, -2]], atol=0.2)
    indices, picture = (
        decode(service.http.get(job["artifacts"][name]).content) for name in ("indices", "decision")
    )
    assert indices.shape == (120, 160)
    assert [np.median(indices[:, left : left + 53]) for left in (0, 53, 106)] == [0, 1, 2]
    assert picture.shape[2] == 3
    content = np.frombuffer(service.http.get(job["artifacts"]["depth"]).content, np.uint8)
    depth = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    assert (depth.shape, depth.dtype) == ((120, 160), np.uint16)
    assert [frame["depth"] for frame in job["output"]["frames"]] == [0, 0.5, 1]
    np.testing.assert_allclose(depth[60, [25, 80, 135]] / 65535, [0, 0.5, 1], atol=0.1)
    assert "aligned" not in job["artifacts"]


def test_the_aligned_frames_are_kept_on_request_and_a_dark_one_is_named(service):
    uploads = [*UPLOADS[:2], encode(FRAMES[1] // 30), encode(moved(FRAMES[2], 1, 0, (6, 0))[0])]
    job = service.post("fuse", WAIT, images=uploads, keep_aligned="true").json()
    (warning,) = job["warnings"]
    assert warning.startswith('images[2] "upload2" was left out: it is too dark')
    assert job["output"]["frames"][2] == {"share": 0, "matrix": None, "gain": [1, 1, 1], "depth": None}
    aligned = service.http.get(job["artifacts"]["aligned"]).content
    pages = tifffile.imread(io.BytesIO(aligned))
    assert pages.shape == (4, 120, 160, 4)
    np.testing.assert_array_equal(pages[0, ..., :3], FRAMES[0])
    assert psnr(pages[3, :, :145, :3], FRAMES[2][:, :145]) > 40
    assert [
        pages[0, ..., 3].min(),
        pages[2].max(),
        pages[3, :, :150, 3].min(),
        pages[3, :, -5:, 3].max(),
    ] == [255, 0, 255, 0]
    again = service.post("fuse", WAIT, images=aligned).json()
    assert psnr(decode(result(service, again))[..., :3], decode(result(service, job))) > 45


def test_a_multi_page_tiff_gives_what_its_pages_do(service):
    pages = encode(FRAMES[0], "TIFF", save_all=True, append_images=[Image.fromarray(x) for x in FRAMES[1:]])
    joined, apart = (service.post("fuse", WAIT, images=images).json() for images in (pages, UPLOADS))
    assert Image.open(io.BytesIO(result(service, joined))).format == "TIFF"
    np.testing.assert_array_equal(decode(result(service, joined)), decode(result(service, apart)))
    assert joined["warnings"] == []


def test_the_result_is_as_deep_as_the_deepest_frame(service):
    deep = cv2.imencode(".png", FRAMES[1][..., ::-1].astype(np.uint16) * 256 + 77)[1].tobytes()
    job = service.post("fuse", WAIT, images=[UPLOADS[0], deep], match_exposure="false").json()
    pixels = cv2.imdecode(np.frombuffer(result(service, job), np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.median(pixels[:, 70:] % 256) == 77


def test_transparent_borders_of_a_stack_aligned_elsewhere_are_filled(service):
    cut = np.dstack([FRAMES[2], np.full((120, 160), 255, np.uint8)])
    cut[:, -12:] = 0
    job = service.post("fuse", WAIT, images=[UPLOADS[1], encode(cut)]).json()
    pixels = decode(result(service, job))
    assert pixels[..., 3].min() == 255
    np.testing.assert_array_equal(pixels[:, -12:, :3], FRAMES[1][:, -12:])


@pytest.mark.parametrize(
    ("images", "status", "words"),
    [
        (UPLOADS[:1], 422, "images: a stack needs 2 or more"),
        ([encode(FRAMES[0][1:]), *UPLOADS], 422, 'images[0] "upload0": it is 160 wide and 119 high'),
        ([*UPLOADS, b"text"], 422, 'images[3] "upload3": this is not an image'),
        (
            [encode(FRAMES[0][:2, :2])] * 201,
            413,
            "is 201; the limit is 200 (set by RESTORA_MAX_STACK_FRAMES)",
        ),
    ],
    ids=["one", "size", "text", "many"],
)
def test_a_wrong_stack_is_refused_at_once(service, images, status, words):
    reply = service.post("fuse", images=images)
    assert reply.status_code == status
    assert words in reply.json()["detail"]


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (encode(data.coffee()[100:220, 200:360]), "does not show the same scene"),
        (UPLOADS[1][:9000], "truncated"),
    ],
    ids=["scene", "truncated"],
)
def test_the_job_names_the_odd_file(service, odd, words):
    error = service.post("fuse", WAIT, images=[UPLOADS[0], odd, *UPLOADS[1:]]).json()["error"]
    assert error["message"].startswith('images[1] "upload1": ')
    assert words in error["message"]
