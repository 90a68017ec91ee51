"""Settings for speed, in a process that does nothing but run tasks."""

import ctypes
import os
import platform
from contextlib import suppress

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    # Our matrices are small, and idle BLAS threads busy-wait. The variable is for SciPy's BLAS, which loads later.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with suppress(ModuleNotFoundError):  # A worker has it. A bare GPU machine may not.
        from threadpoolctl import threadpool_limits

        threadpool_limits(1, "blas")
    torch.set_flush_denormal(True)
    # By default, glibc returns each large tensor's memory to the system, and the next tensor pays for page
    # faults.
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((M_MMAP_THRESHOLD, 100 << 20), (M_TRIM_THRESHOLD, 800 << 20), (M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
