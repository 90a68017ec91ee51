"""Every task gives on a GPU what it gives on the CPU."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
import torch

from restora.cli.supervisor import worker_options
from restora.compute import precision
from restora.compute.metrics import psnr
from restora.compute.models import load_model
from restora.local import LocalRunner
from restora.media.image.files import read_image
from restora.model_store import ModelStore
from restora.service.settings import Settings
from restora.tasks.classify.method.network import InvariantNetwork
from restora.tasks.deblur.method import half_size
from restora.tasks.deblur.method.blind.network import BlindNetwork
from restora.tasks.deblur.method.detail_network import DetailNetwork
from restora.tasks.deblur.method.network import DeblurNetwork
from restora.tasks.dehaze.method.network import DehazeNetwork
from restora.tasks.fuse.method.network import FocusNetwork
from restora.tasks.registry import TASKS
from restora.tasks.stabilize.method.network import CascadeNetwork
from tests.compute.downloads import Downloads
from tests.compute.mock_gpu import CPU, GPU, MockGpu, placed
from tests.pictures import blurred_pair, encode

SAMPLES = Path(__file__).parents[2] / "samples"
JOBS = {
    "deblur": ("deblur", ["small"], {"motion": {"rotation": 0.02, "shift": [9, 2]}, "refine": False}),
    "judged": ("deblur", ["small"], {"motion": {"rotation": 0.02, "shift": [9, 2]}}),
    "halved": ("deblur", ["small"], {"motion": {"rotation": 0.02, "shift": [9, 2]}, "refine": False}),
    "blind": ("deblur", ["small"], {}),
    "dehaze": ("dehaze", ["hazy.jpg"], {}),
    "fuse": ("fuse", ["near.jpg", "far.jpg"], {}),
    "stabilize": ("stabilize", ["shaky.mp4"], {"quality": 100}),
    "model": ("classify", ["digit.jpg"], {"model": "digits"}),
    "gallery": ("classify", ["spun.jpg"], {"gallery": SAMPLES}),
}
NETWORKS = {
    "deblur": DeblurNetwork,
    "deblur-blind": BlindNetwork,
    "deblur-detail": DetailNetwork,
    "dehaze": DehazeNetwork,
    "fuse": FocusNetwork,
    "stabilize": CascadeNetwork,
}
REAL = pytest.param("real", marks=pytest.mark.cuda)


def on_mock_gpu(name):
    """As plain Python, since the mock cannot see into TorchScript."""
    model = load_model(ModelStore(), name, CPU)
    script = model.network
    network = (
        NETWORKS[name]()
        if name in NETWORKS
        else InvariantNetwork(script.labels, script.side, script.channels)
    )
    network.load_state_dict(script.state_dict())
    for tensor in (*network.eval().requires_grad_(False).parameters(), *network.buffers()):
        placed(tensor)
    companions = {other: on_mock_gpu(other) for other in TASKS["deblur"].companion_models if name == "deblur"}
    return replace(model, network=network, device=GPU, companions=companions)


def pictures_of(outcome):
    if outcome.result.media_type != "video/mp4":
        return [read_image(outcome.result.path, "result", Settings()).pixels]
    with av.open(outcome.result.path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.mark.parametrize("gpu", ["mock", REAL])
@pytest.mark.parametrize("job", JOBS)
def test_a_gpu_gives_what_the_cpu_gives(tmp_path, monkeypatch, job, gpu):
    for limit in ("MIN_PIXELS", "MIN_LENGTH_PX", "MIN_LENGTH_BY_NOISE") if job == "halved" else ():
        monkeypatch.setattr(half_size, limit, 0)
    name, inputs, values = JOBS[job]
    task = TASKS[name]
    (tmp_path / "small").write_bytes(encode(blurred_pair(200, 240, rotation=0.02, shift=(9, 2))[0]))
    files = {task.files[0].name: [tmp_path / x if x == "small" else SAMPLES / x for x in inputs]}
    values = values | ({"format": "png"} if task.returns == "image" else {})
    theirs = LocalRunner(Settings(device="cpu"))
    ours = LocalRunner(Settings(device="cuda" if gpu == "real" else "cpu"))
    if gpu == "mock":
        ours.engine.runtime.device = GPU
        ours.engine.runtime.bundled = {model: on_mock_gpu(model) for model in task.model_names}
    for folder in "ab":
        (tmp_path / folder).mkdir()
    expected = theirs.run(task, files, values, tmp_path / "a")
    with MockGpu() if gpu == "mock" else nullcontext(), Downloads() as downloads:
        found = ours.run(task, files, values, tmp_path / "b")
    if name == "classify":
        best = expected.output["predictions"][0]
        assert found.output["predictions"][0] == best | {"score": pytest.approx(best["score"], abs=0.01)}
        return
    pictures = pictures_of(found)
    assert min(map(psnr, pictures, pictures_of(expected))) > (36 if name == "stabilize" else 44)
    # The result comes back once, as floats at most; fuse's metrics and dehaze's charts take as much again.
    assert 0 < downloads.bytes < 9 * sum(picture.size for picture in pictures)


@pytest.mark.parametrize("gpu", ["mock", REAL])
def test_downloads_are_counted_and_uploads_are_not(gpu):
    with MockGpu() if gpu == "mock" else nullcontext(), Downloads() as downloads:
        there, here = torch.ones(5).to(GPU), torch.ones(5)
        there.copy_(here).cpu().cpu()
        there.to(CPU, torch.uint8)
        here.copy_(there)
        here[:2] = there[:2]
    assert downloads.bytes == 20 + 5 + 20 + 8


def test_the_mock_refuses_what_cuda_refuses():
    with MockGpu():
        there = torch.ones(2, device=GPU)
        assert ((there * 2)[torch.tensor([0])].device, there.cpu().numpy().tolist()) == (GPU, [1, 1])
        for wrong in (
            lambda: there + torch.ones(2),
            lambda: np.asarray(there),
            lambda: torch.ones(2)[there.long()],
        ):
            with pytest.raises((RuntimeError, TypeError)):
                wrong()


@pytest.mark.parametrize(("gain", "kept"), [(1e-3, torch.bfloat16), (1e3, torch.float32)])
def test_half_precision_is_kept_only_where_it_matches(monkeypatch, gain, kept):
    monkeypatch.setattr(precision, "_has_bfloat16", lambda device: True)
    torch.manual_seed(0)
    layer = torch.nn.Linear(8, 8).requires_grad_(False)
    weights = layer.weight.clone()
    precision.try_half_precision(layer, CPU, lambda: gain * layer.weight.float())
    assert torch.equal(layer.weight, weights.to(kept))


def test_serve_gives_each_gpu_a_worker():
    devices = [options[-1] for options in worker_options(Settings(), gpus=4)]
    assert devices == ["cuda:0", "cuda:1", "cuda:2", "cuda:3"]
    assert worker_options(Settings(), gpus=0) == [["--queues", "quick"], ["--queues", "long"]]
