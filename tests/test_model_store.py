import hashlib
import io
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from restora.compute.metrics import psnr
from restora.compute.models import load_model
from restora.compute.runtime import Runtime
from restora.engine.runner import Engine, step_of
from restora.errors import SetupError
from restora.limits import Limits
from restora.model_store import (
    EARLIER_INTERFACES,
    INTERFACE_VERSION,
    MANIFEST,
    Interface,
    ModelEntry,
    ModelStore,
    Recipe,
    bundled_folder,
)
from restora.tasks.deblur.method.network import DeblurNetwork
from restora.tasks.dehaze.method.frame import dehaze, plan_for
from restora.tasks.dehaze.method.network import DehazeNetwork
from restora.tasks.fuse.method.blend import blend
from restora.tasks.fuse.method.network import FocusNetwork
from restora.tasks.fuse.method.stack import place_stack
from restora.tasks.registry import TASKS
from restora.tasks.stabilize.method.network import CascadeNetwork
from restora.train.export import export

CPU = torch.device("cpu")


def add(store, name, content):
    digest, recipe = hashlib.sha256(content).hexdigest(), Recipe("by hand", 0, 1, 0.5, "2.11")
    store.add(entry := ModelEntry(name, "dehaze", digest[:12], f"{name}.pt", digest, 1, recipe, []), content)
    return entry


def scripted(module):
    torch.jit.save(torch.jit.script(module), buffer := io.BytesIO())
    return buffer.getvalue()


def test_models_load_without_the_packages_of_the_service():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['pydantic', 'av', 'pyvips', 'redis', 'httpx']));"
        "import torch; from restora.model_store import ModelStore;"
        "from restora.compute.models import load_model;"
        "load_model(ModelStore(), 'stabilize', torch.device('cpu'))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_manifest_is_written_as_it_was_read(tmp_path):
    for entry in ModelStore().entries():
        ModelStore(tmp_path).add(entry, ModelStore().read(entry))
    assert (tmp_path / MANIFEST).read_text() == (bundled_folder() / MANIFEST).read_text()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda manifest: manifest.update(format_version=2), "format_version must be 1, not 2"),
        (lambda manifest: manifest.update(models={}), "models must be a list"),
        (lambda manifest: manifest["models"][0].pop("sha256"), "models.0.sha256 is missing"),
        (lambda manifest: manifest["models"][0]["recipe"].update(seed="x"), "recipe.seed must be a whole"),
    ],
)
def test_a_bad_manifest_is_refused_by_its_field(tmp_path, spoil, message):
    spoil(manifest := json.loads((bundled_folder() / MANIFEST).read_text()))
    (tmp_path / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(SetupError, match=message):
        ModelStore(tmp_path).entries()


def test_the_manifest_matches_the_files_at_every_step_of_a_replacement(tmp_path, monkeypatch):
    store, rename, seen = ModelStore(tmp_path), Path.replace, []
    add(store, "net", b"old")

    def rename_and_read(path, target):
        seen.append(store.read(store.entry("net")))
        rename(path, target)
        seen.append(store.read(store.entry("net")))

    monkeypatch.setattr(Path, "replace", rename_and_read)
    assert add(store, "net", b"new") == store.entry("net")
    assert (seen[0], seen[-1]) == (b"old", b"new")
    assert {path.name for path in tmp_path.iterdir()} == {MANIFEST, "net.pt"}


def test_models_that_are_added_at_once_are_all_kept(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        added = list(pool.map(lambda name: add(ModelStore(tmp_path), name, name.encode()), "abcdefgh"))
    assert ModelStore(tmp_path).entries() == added


def test_weights_stored_as_float16_compute_in_float32(tmp_path):
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4)).eval().half()
    add(ModelStore(tmp_path), "net", scripted(network))
    loaded, image = load_model(ModelStore(tmp_path), "net", CPU).network, torch.rand(1, 3, 8, 8)
    torch.testing.assert_close(loaded(image), network.float()(image))


def test_a_companion_comes_from_the_folder_if_listed_there_and_else_from_the_bundled_store(tmp_path):
    store, bundled = ModelStore(tmp_path), ModelStore()
    store.add(main := bundled.entry("stabilize"), bundled.read(main))
    own = add(store, "fuse", scripted(torch.nn.Linear(1, 1)))
    task = replace(TASKS["stabilize"], companion_models=("fuse", "digits"))
    companions = Engine(Runtime(CPU, store), Limits()).model(task, "stabilize").companions
    assert [model.entry for model in companions.values()] == [own, bundled.entry("digits")]
    assert store.entries_with(task.companion_models) == [own, main, bundled.entry("digits")]


def test_each_bundled_interface_is_that_of_its_networks_source():
    sources = {
        "deblur": DeblurNetwork,
        "dehaze": DehazeNetwork,
        "fuse": FocusNetwork,
        "stabilize": CascadeNetwork,
    }
    for name, source in sources.items():
        assert ModelStore().entry(name).interface == source.interface


class FirstDehazeNetwork(torch.nn.Module):
    """The interface of 0.2.0: maps of 64 x 64, and no judgement. It undoes an even white haze."""

    def forward(self, thumbnail: torch.Tensor) -> list[torch.Tensor]:
        maps = torch.tensor([0, 0, 0, 1, 1, 1, 0, 0, 0, 1, 1, 1, 0]).float()
        return [maps[None, :, None, None].repeat(len(thumbnail), 1, 64, 64)]


class FirstFuseNetwork(torch.nn.Module):
    """The interface of 0.2.0: 14 features a level, and one score a pixel. It prefers the most fine detail."""

    def forward(self, features: list[torch.Tensor]) -> torch.Tensor:
        assert [x.shape[1] for x in features] == [14] * 5
        return 4 * features[0][:, 8:9].repeat_interleave(2, 2).repeat_interleave(2, 3)


def test_models_whose_manifest_has_no_interfaces_still_load(tmp_path):
    store = ModelStore(shutil.copytree(bundled_folder(), tmp_path / "store"))
    export(FirstDehazeNetwork(), store, "dehaze", "dehaze", store.entry("dehaze").recipe, [])
    export(FirstFuseNetwork(), store, "fuse", "fuse", store.entry("fuse").recipe, [])
    manifest = json.loads((store.folder / MANIFEST).read_text())
    manifest["models"] = [entry for entry in manifest["models"] if not entry["name"].startswith("deblur-")]
    for entry in manifest["models"]:
        del entry["interface"]
        entry["name"] = entry["name"].replace("digits", "mine")
    (store.folder / MANIFEST).write_text(json.dumps(manifest))
    storage = SimpleNamespace(own_models=lambda: store, store_with=lambda name: store)
    engine = Engine(Runtime(CPU, store), Limits(), storage=lambda: storage)
    assert engine.model(TASKS["classify"], "mine").network.labels == list("0123456789")
    for name in ("deblur", "dehaze", "fuse", "stabilize"):  # Each is run as it warms up.
        model = engine.runtime.bundled_model(name, step_of(TASKS[name]).warm_up, TASKS[name].companion_models)
        assert model.network.interface == EARLIER_INTERFACES[name]
    clear = np.random.default_rng(0).integers(20, 230, (40, 40, 3), np.uint8)
    photo = (0.7 * clear + 0.3 * 255).round().astype(np.uint8)
    plan = plan_for(load_model(store, "dehaze", CPU).network, photo, CPU)
    assert psnr(dehaze(photo, plan), clear) > 40
    frames = [cv2.GaussianBlur(clear, (0, 0), 2), clear]
    stack = place_stack(frames, io.BytesIO(), CPU, False, False, False, print)
    assert psnr(blend(load_model(store, "fuse", CPU).network, stack, print).pixels, clear) > 40


def test_a_model_with_a_later_interface_is_refused(tmp_path):
    entry, store = ModelStore().entry("stabilize"), ModelStore(tmp_path)
    store.add(replace(entry, interface=Interface(version=INTERFACE_VERSION + 1)), ModelStore().read(entry))
    with pytest.raises(SetupError, match="later release"):
        load_model(store, "stabilize", CPU)
