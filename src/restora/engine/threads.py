"""The number of threads that the libraries compute on."""

import cv2
import pyvips
import torch

from restora.cores import cpu_quota


def set_threads(threads: int | None) -> None:
    """Compute on `threads` or, by default, on as many as each library chooses within the CPU quota.

    Threads beyond a container's quota use it up early in each period, and then all of them are stopped.
    """
    if quota := cpu_quota():
        torch.set_num_threads(min(torch.get_num_threads(), quota))
        cv2.setNumThreads(min(cv2.getNumThreads(), quota))
        pyvips.concurrency_set(min(pyvips.concurrency_get(), quota))
    if threads:
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
