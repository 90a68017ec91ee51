import dataclasses
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from restora.local import LocalRunner
from restora.model_store import ModelStore
from restora.service.settings import Settings
from restora.tasks.registry import TASKS
from tests.parts import fan, frame_of
from tests.pictures import encode, spun
from tests.running import WAIT, restora

PHOTO = data.astronaut()
TILES = {
    f"tile {top}.{left}": PHOTO[top : top + 128, left : left + 128]
    for top in (0, 128, 256)
    for left in (0, 128, 256)
}


def put(service, name, tiles, headers=None):
    files = [("images", (f"{label}.png", encode(tile))) for label, tile in tiles.items()]
    return service.http.put(f"/v1/galleries/{name}", files=files, headers=headers)


@pytest.fixture(scope="module")
def gallery(service):
    assert put(service, "parts", TILES).json()["labels"] == list(TILES)


def classify(service, image, **fields):
    return service.post("classify", WAIT, image=encode(image), **fields).json()


def test_spun_digits_are_recognised_with_scores_that_sum_to_one(service):
    for digit in "0134":
        drawn = cv2.putText(
            np.zeros((112, 112, 3), np.uint8), digit, (27, 87), cv2.FONT_HERSHEY_SIMPLEX, 3, (255,) * 3, 5
        )
        job = classify(service, spun(drawn, 0.9, start=2.0), model="digits")
        best, *rest = job["output"]["predictions"]
        assert best["label"] == digit
        assert 0.9 < best["score"] + sum(x["score"] for x in rest) < 1.001
    assert job["model"]["name"] == "digits"
    assert service.http.get(job["result_url"]).json() == job["output"]


@pytest.mark.usefixtures("gallery")
@pytest.mark.parametrize("given", [True, False])
def test_a_spun_frame_of_another_size_and_exposure_finds_its_reference(service, given):
    frame = spun(cv2.resize(TILES["tile 128.128"], (256, 256)) * 0.7, 0.7, center=(140, 118), start=2.0)
    output = classify(service, frame, gallery="parts", **{"center": "[140, 118]"} if given else {})["output"]
    assert (output["predictions"][0]["label"], output["matched"]) == ("tile 128.128", True)
    assert output["center"] == pytest.approx([140, 118], abs=5 if given else 13)
    assert output["blur_angle"] == pytest.approx(0.7, abs=0.15)


@pytest.mark.usefixtures("gallery")
@pytest.mark.parametrize(
    "frame", [spun(data.coffee()[100:228, 300:428], 0.5), PHOTO[:32, :32] * 0], ids=["other", "black"]
)
def test_the_output_says_when_nothing_matches(service, frame):
    assert classify(service, frame, gallery="parts")["output"]["matched"] is False


def test_a_gallery_is_replaced_whole_kept_on_a_bad_upload_and_deleted(service):
    first, second = ({label: tile} for label, tile in zip(["../<b>", "é"], TILES.values(), strict=False))
    assert put(service, "mine", first).status_code == 201
    assert classify(service, TILES["tile 0.0"], gallery="mine")["output"]["predictions"][0]["label"] == "<b>"
    replaced = put(service, "mine", second)
    assert replaced.status_code == 200
    broken = service.http.put("/v1/galleries/mine", files={"images": ("cut.png", encode(PHOTO)[:9000])})
    assert broken.json()["detail"].startswith('images[0] "cut.png": the file is truncated')
    assert service.http.get("/v1/galleries/mine").json() == replaced.json()
    assert classify(service, TILES["tile 0.0"], gallery="mine")["output"]["predictions"][0]["label"] == "é"
    assert service.http.delete("/v1/galleries/mine").status_code == 204
    assert "mine" not in service.http.get("/v1/galleries").json()["galleries"]
    assert classify(service, PHOTO, gallery="mine")["status"] == 404


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "model, gallery: neither"),
        ({"model": "cats"}, "The models are: digits, objects"),
        ({"model": "digits", "center": "[2, 60]"}, "center: it must lie"),
    ],
)
def test_a_wrong_request_is_refused_at_once(service, fields, words):
    assert words in classify(service, PHOTO, **fields)["detail"]


def test_a_model_trained_from_folders_is_served_by_name(service, tmp_path):
    rng, places = np.random.default_rng(0), {"face": (60, 160), "flag": (100, 10), "suit": (280, 150)}
    for label, place in places.items():
        (folder := Path(tmp_path, "things", label)).mkdir(parents=True)
        for index, (top, left) in enumerate(place + rng.integers(-4, 5, (6, 2))):
            Image.fromarray(PHOTO[top : top + 120, left : left + 120]).save(folder / f"{index}.JPG")
    arguments = "train", "classify", tmp_path / "things", "--minutes", "0.1", "--data-dir", service.data_dir
    assert "Held-out accuracy: 100.0%" in restora(*arguments).stdout
    assert "--replace" in restora(*arguments).stderr
    assert "things" in [model["name"] for model in service.http.get("/v1/models").json()["models"]]
    for label, (top, left) in places.items():
        job = classify(service, spun(PHOTO[top : top + 120, left : left + 120], 1.0), model="things")
        assert (job["model"]["name"], job["output"]["predictions"][0]["label"]) == ("things", label)
        assert job["output"]["matched"] is True
    strangers = np.full((120, 120, 3), 40, np.uint8), data.gravel()[:120, :120], frame_of(fan(), 0.3)
    assert [classify(service, x, model="things")["output"]["matched"] for x in strangers] == [False] * 3


def test_an_own_model_of_an_earlier_release_still_names_a_class(tmp_path):
    """The bundled `digits` has the format of those models. The manifests of 0.2.0 had no interface."""
    bundled = ModelStore()
    entry = dataclasses.asdict(bundled.entry("digits")) | {"name": "mine"}
    assert entry.pop("interface")["version"] == 1
    (folder := tmp_path / "files/models").mkdir(parents=True)
    shutil.copy(bundled.folder / entry["file"], folder)
    (folder / "manifest.json").write_text(json.dumps({"format_version": 1, "models": [entry]}))
    files = {"image": [Path(__file__).parents[2] / "samples/digit.jpg"]}
    runner = LocalRunner(Settings(data_dir=tmp_path))
    output = runner.run(TASKS["classify"], files, {"model": "mine"}, tmp_path).output
    assert (output["predictions"][0]["label"], output["matched"]) == ("3", None)
