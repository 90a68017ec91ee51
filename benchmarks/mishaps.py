"""What can befall a running `restora serve`: kills, freezes and a disk that fills."""

import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

PATIENCE_S = 300
FULL_S = 3


@contextmanager
def small_disk(megabytes: int) -> Iterator[Path | None]:
    """A folder that is a file system of its own, or None if this user may not mount one."""
    with TemporaryDirectory() as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]).returncode:
            yield None
            return
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk: Path) -> None:
    """Take every free byte for `FULL_S`, including those that the service frees meanwhile."""
    deadline = None
    with (disk / "filler").open("wb", buffering=0) as file:
        while not deadline or time.monotonic() < deadline:
            try:
                file.write(bytes(1 << 20))
            except OSError:
                deadline = deadline or time.monotonic() + FULL_S
                time.sleep(0.01)
    (disk / "filler").unlink()


def strike(serve_pid: int, how: str, victim: str, rng: random.Random) -> None:
    """Kill or freeze a worker, the API, the broker, or all of them. Only `serve` ends a freeze."""
    parts: dict[str, list[psutil.Process]] = {}
    deadline = time.monotonic() + PATIENCE_S
    while not parts.get(victim):
        if time.monotonic() > deadline:
            raise TimeoutError(f"No {victim} came back.")
        time.sleep(rng.uniform(0, 0.3))
        with suppress(psutil.Error):
            children = psutil.Process(serve_pid).children()
            for part in children:
                name = next((x for x in ("worker", "api") if x in part.cmdline()), "broker")
                parts.setdefault(name, []).append(part)
            parts["all"] = children
    for part in parts[victim] if victim == "all" else [rng.choice(parts[victim])]:
        with suppress(psutil.NoSuchProcess):
            (part.kill if how == "kill" else part.suspend)()
