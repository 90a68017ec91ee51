"""Each recipe, from its command line to the store, with only the packages that training may need."""

import gzip
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from recipes.dehaze.regions import segment
from recipes.photos import split
from restora.compute.models import load_model
from restora.model_store import ModelStore

ROOT = Path(__file__).parent.parent.parent


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    (folder / "photos").mkdir()
    (folder / "rooms").mkdir()
    for name, photo in {"astronaut": data.astronaut(), "coffee": data.coffee()}.items():
        Image.fromarray(photo).save(folder / "photos" / f"{name}.png")
        Image.fromarray(photo).save(folder / "rooms" / f"{name}.png")
        Image.linear_gradient("L").save(folder / "rooms" / f"{name}.depth.png")
    trace = np.column_stack([np.arange(3000) / 50, rng.normal(size=(3000, 3))])
    np.savetxt(folder / "trace.csv", trace, delimiter=",", header="t,wx,wy,wz")
    video = cv2.VideoWriter(str(folder / "steady.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (320, 180))
    for _ in range(85):
        video.write(data.coffee()[:180, :320].copy())
    video.release()
    for part in ("train", "t10k"):
        pixels, digits = rng.bytes(100 * 28 * 28), bytes(range(10)) * 10
        (folder / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + pixels))
        (folder / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + digits))
    return folder


def run(command, inputs, output):
    arguments = [word.format(inputs) for word in command.split()]
    places = ["--checkpoints", output / "run", "--store", output / "store"]
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("bare_python.py"), *arguments, *places],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("deblur", "recipes.deblur {0}/photos --loaders 1"),
        ("deblur-blind", "recipes.blind {0}/photos --batch 2 --side 64"),
        ("deblur-detail", "recipes.detail {0}/photos --examples 2"),
        ("dehaze", "recipes.dehaze {0}/rooms {0}/photos {0}/photos --loaders 1"),
        ("fuse", "recipes.fuse {0}/photos --loaders 1"),
        ("stabilize", "recipes.stabilize {0}/trace.csv {0}/rooms {0}/steady.avi --clips 2 --loaders 1"),
    ],
)
def test_a_recipe_validates_and_writes_a_model_that_loads(inputs, tmp_path, name, command):
    assert ", held out " in run(f"{command} --minutes 0.005 --credit NASA", inputs, tmp_path)
    model = load_model(ModelStore(tmp_path / "store"), name, torch.device("cpu"))
    continued = name in ("dehaze", "fuse")
    assert model.entry.recipe.steps > (ModelStore().entry(name).recipe.steps if continued else 0)
    assert model.entry.data == ["NASA"]
    assert all(model.entry.interface == x.interface for x in ModelStore().entries() if x.name == name)
    assert model.entry.parameters == sum(parameter.numel() for parameter in model.network.parameters())


def test_a_recipe_replaces_an_equal_model_only_when_forced(inputs, tmp_path):
    command, store = "recipes.classify digits {0} --minutes 0.005", ModelStore(tmp_path / "store")
    assert ", held out " in run(f"{command} --credit first", inputs, tmp_path)
    assert "--force" in run(f"{command} --credit second", inputs, tmp_path)
    assert store.entry("digits").data == ["first"]
    run(f"{command} --credit third --force", inputs, tmp_path)
    assert store.entry("digits").data == ["third"]


def test_a_growing_folder_keeps_its_split():
    few, many = ({Path(f"{index}.jpg"): index for index in range(count)} for count in (200, 400))
    (training, held_out), (more_training, more_held_out) = split(few), split(many)
    assert sorted(training + held_out) == list(range(200))
    assert set(training) < set(more_training)
    assert set() < set(held_out) < set(more_held_out)


def test_regions_follow_colours_and_absorb_specks():
    image = np.random.default_rng(0).integers(0, 4, (60, 60, 3), np.uint8)
    image[:, 30:, 0] += 200
    image[10:13, 10:13] = 255
    labels = segment(image, scale=250, min_pixels=120)
    assert len(np.unique(labels[:, :28])) == len(np.unique(labels[:, 32:])) == 1
    assert labels[0, 0] != labels[0, -1]
