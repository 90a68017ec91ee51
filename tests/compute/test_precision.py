import subprocess
import sys

import numpy as np
import pytest
import torch

import restora
from restora.compute.precision import standard_precision

CALLER = """
import torch
from torch import backends
from restora.compute.precision import standard_precision

def older(read):
    try:
        return read()
    except RuntimeError:
        return "mixed"

def settings():
    operations = backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.matmul
    reads = torch.get_float32_matmul_precision, lambda: backends.cudnn.allow_tf32
    return [operation.fp32_precision for operation in operations], list(map(older, reads))

for change in (
    lambda: None,
    lambda: torch.set_float32_matmul_precision("medium"),
    lambda: setattr(backends.cudnn, "allow_tf32", False),
    lambda: setattr(backends, "fp32_precision", "tf32"),
):
    change()
    before = settings()
    with standard_precision():
        assert settings()[0] == ["ieee"] * 3, settings()
    assert settings() == before, (settings(), before)
"""


def test_a_callers_settings_give_way_and_come_back():
    # They could not all be undone in this process.
    subprocess.run([sys.executable, "-c", CALLER], check=True)


def test_calls_that_overlap_keep_the_settings_until_the_last_has_ended():
    before = torch.backends.cudnn.conv.fp32_precision
    first = standard_precision()
    second = standard_precision()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    between = torch.backends.cudnn.conv.fp32_precision
    second.__exit__(None, None, None)
    assert (before, between, torch.backends.cudnn.conv.fp32_precision) == ("tf32", "ieee", "tf32")


def test_a_function_gives_the_same_inside_a_callers_autocast():
    image = np.random.default_rng(0).integers(0, 255, (40, 40, 3), np.uint8)
    expected = dict(restora.classify(image, model="objects"))
    with torch.autocast("cpu", torch.bfloat16):
        assert dict(restora.classify(image, model="objects")) == pytest.approx(expected, abs=2e-4)
        assert torch.is_autocast_enabled("cpu")


@pytest.mark.cuda
def test_a_gpu_convolves_in_full_precision():
    image, kernel = torch.randn(4, 64, 64, 64), torch.randn(64, 64, 3, 3) / 24
    with standard_precision():
        found = torch.conv2d(image.cuda(), kernel.cuda()).cpu()
    assert (
        found - torch.conv2d(image, kernel)
    ).square().mean().sqrt() < 3e-5  # TF32 rounds inputs by up to 5e-4.
