import shutil

import pytest
import torch

from restora.errors import SetupError
from restora.model_store import bundled_folder
from restora.restore.models import pick_device
from tests.running import free_port, restora


@pytest.mark.parametrize(("present", "expected"), [(True, "cuda"), (False, "cpu")])
def test_cuda_is_picked_when_it_is_there(monkeypatch, present, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: present)
    assert pick_device("auto").type == expected


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "meta"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(SetupError, match=name):
        pick_device(name)


def test_the_bundled_models_match_their_digests():
    listed = restora("models")
    assert listed.returncode == 0
    assert listed.stdout.startswith("deblur")


@pytest.mark.parametrize("command", ["models", "worker", "serve"])
def test_a_changed_model_file_stops_the_start(tmp_path, redis_url, command):
    store = shutil.copytree(bundled_folder(), tmp_path / "store")
    with (store / "deblur.pt").open("ab") as file:
        file.write(b"\0")
    ended = restora(command, model_dir=store, data_dir=tmp_path, redis_url=redis_url, port=free_port())
    assert ended.returncode == 2
    assert "does not match its digest" in ended.stderr
