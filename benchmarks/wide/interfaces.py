"""One case through each interface, from its files to a saved result."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import cv2

import restora
from benchmarks.harness import Service
from benchmarks.wide.cases import Case

ANSWERING = ("analyze", "classify")  # These tasks give no file.


def by_http(case: Case, service: Service, target: Path) -> None:
    fields = {name: x.read_bytes() if isinstance(x, Path) else x for name, x in case.fields.items()}
    for files in _jobs(case):
        target.write_bytes(service.run(case.task, *map(Path.read_bytes, files), **fields).content)


def by_client(case: Case, service: Service, target: Path) -> None:
    with restora.Client(str(service.http.base_url)) as client:
        for files in _jobs(case):
            job = client.run(case.task, files if case.task == "fuse" else files[0], **case.fields)
            if case.task not in ANSWERING:
                client.download(job, target, overwrite=True)


def by_command(case: Case, service: Service, target: Path) -> None:
    """A new process, which computes by itself."""
    is_folder = len(_jobs(case)) > 1
    options = [part for name, value in case.fields.items() for part in (f"--{name}", value)]
    if case.task not in ANSWERING:
        options += ["--overwrite", "-o", target.with_suffix("") if is_folder else target]
    inputs = [case.files[0].parent] if is_folder else case.files
    subprocess.run(
        [sys.executable, "-m", "restora", case.task, *inputs, *options], check=True, capture_output=True
    )


def by_function(case: Case, service: Service, target: Path) -> None:
    function = getattr(restora, case.task)
    for files in _jobs(case):
        if case.task == "fuse":
            cv2.imwrite(str(target), function(files)[..., ::-1])
        elif case.task in ANSWERING:
            function(files[0], **case.fields)
        else:
            function(files[0], target, overwrite=True, **case.fields)


INTERFACES: dict[str, Callable[[Case, Service, Path], None]] = {
    "HTTP": by_http,
    "Client": by_client,
    "Command": by_command,
    "Function": by_function,
}


def _jobs(case: Case) -> list[list[Path]]:
    return [case.files] if case.task == "fuse" else [[path] for path in case.files]
