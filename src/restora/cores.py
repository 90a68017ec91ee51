"""The number of cores that this process can keep busy."""

import os
import sys
from functools import cache


@cache
def usable_cores() -> int:
    """The cores that the process may run on or, if it is less, its container's CPU quota, rounded up."""
    from loky import cpu_count  # It reads cgroups v1 and v2.

    return int(cpu_count())


def cpu_quota() -> int | None:
    """`usable_cores`, if that is fewer than libraries count by themselves."""
    visible = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return usable_cores() if usable_cores() < visible else None
