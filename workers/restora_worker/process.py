"""The worker's own process: its priority, its pulse for `restora serve`, and its replacement."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

REPLACED_EXIT = 5


def lower_priority(steps: int) -> None:
    """Let quick jobs have the cores first.

    Linux keeps a priority for each thread, which its new threads inherit. There the calling thread keeps its own,
    so that leases are renewed on time.
    """
    if sys.platform != "linux":
        os.nice(steps)
        return
    niceness = os.nice(0) + steps
    threads = {int(task.name) for task in Path("/proc/self/task").iterdir()}
    for thread in threads - {threading.get_native_id()}:
        with suppress(OSError):  # The thread has ended, or is nicer already.
            os.setpriority(os.PRIO_PROCESS, thread, niceness)


def pulse(descriptor: int | None) -> None:
    if descriptor is not None:
        with suppress(OSError):
            os.write(descriptor, b".")


def replace_process(supervised: bool) -> NoReturn:
    """End every thread at once, and have a fresh worker take this one's place."""
    if supervised:  # An exec from this thread would lose the signal that ends the worker with its supervisor.
        os._exit(REPLACED_EXIT)
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
