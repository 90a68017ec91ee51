import numpy as np
import pytest
import torch
from scipy.ndimage import convolve, gaussian_filter

from restora.tasks.deblur.method.blind.kernel_fit import best_kernels


@pytest.mark.parametrize("side", [5, 7, 13, 21])
def test_a_kernel_is_found_in_a_texture_that_runs_diagonally(side):
    rng = np.random.default_rng(side)
    noise = rng.standard_normal((128, 128))
    sharp = noise + 0.6 * np.roll(noise, (1, 1), (0, 1))
    kernel = gaussian_filter((rng.random((side, side)) < 0.15).astype(float), 0.6)
    kernel /= kernel.sum()
    spectrum, blurred = np.fft.rfft2(sharp), np.fft.rfft2(convolve(sharp, kernel, mode="wrap"))
    cross, auto = (
        torch.tensor(np.fft.irfft2(x * spectrum.conj())[None]).float() for x in (blurred, spectrum)
    )
    found = best_kernels(cross, auto, torch.zeros(1, side, side))[0].numpy()
    assert found.min() >= 0
    assert np.abs(found - kernel).sum() < 0.05
