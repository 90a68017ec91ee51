"""A container's CPU quota, as a process in a mount namespace of its own sees it."""

import os
import subprocess
import sys

import pytest

from tests.clips import write_video
from tests.pictures import blurred_pair
from tests.running import clean_environment

V1 = "mkdir cpu && echo {} > cpu/cpu.cfs_quota_us && echo 100000 > cpu/cpu.cfs_period_us"
V2 = "echo {} 100000 > cpu.max"
QUOTA = "from restora.cores import cpu_quota; print(cpu_quota())"
THREADS = """
import sys, cv2, pyvips, restora, torch
from restora.media.video.decoding import codec_threads
for codec in ("h264", "hevc"):
    restora.stabilize(sys.argv[1], f"{sys.argv[1]}.{codec}.mp4", codec=codec, max_side=32)
print(torch.get_num_threads(), cv2.getNumThreads(), pyvips.concurrency_get(), codec_threads())
"""


def printed_under(cgroup, *arguments):
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("It needs Linux and two cores.")
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", "/sys/fs/cgroup"]).returncode:
        pytest.skip("This user may not make a mount namespace.")
    script = f'mount -t tmpfs tmpfs /sys/fs/cgroup && (cd /sys/fs/cgroup && {cgroup}) && exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", script, "sh", sys.executable, "-c", *arguments]
    return subprocess.check_output(
        command, env=clean_environment() | {"OMP_NUM_THREADS": "2"}, text=True
    ).strip()


@pytest.mark.parametrize(
    ("cgroup", "quota"),
    [
        (V1.format(100_000), "1"),
        (V1.format(-1), "None"),
        (V2.format(50_000), "1"),
        (V2.format("max"), "None"),
    ],
)
def test_both_versions_of_cgroups_are_read(cgroup, quota):
    assert printed_under(cgroup, QUOTA) == quota


def test_every_library_keeps_to_the_quota(tmp_path):
    clip = write_video(tmp_path / "a.mp4", [blurred_pair(48, 64)[0]] * 5)
    assert printed_under(V2.format(100_000), THREADS, clip) == "1 1 1 2"
