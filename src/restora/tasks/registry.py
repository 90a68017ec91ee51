"""The tasks. Routes, OpenAPI, the commands, the client, the page and the worker all derive from `TASKS`."""

from restora.errors import InputError
from restora.tasks.analyze.spec import ANALYZE
from restora.tasks.classify.spec import CLASSIFY
from restora.tasks.deblur.spec import DEBLUR
from restora.tasks.dehaze.spec import DEHAZE
from restora.tasks.enhance.spec import ENHANCE
from restora.tasks.fuse.spec import FUSE
from restora.tasks.stabilize.spec import STABILIZE
from restora.tasks.task import Task

TASKS: dict[str, Task] = {}


def register(*tasks: Task) -> None:
    """Call this before the API, a worker or the command line starts."""
    for task in tasks:
        if task.name in TASKS:
            raise ValueError(f"There is a task named {task.name} already.")
        TASKS[task.name] = task


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise InputError("task", f"it must be one of {', '.join(TASKS)}.")
    return TASKS[name]


def companion_models() -> list[str]:
    return [name for task in TASKS.values() for name in task.companion_models]


register(ENHANCE, ANALYZE, DEBLUR, DEHAZE, FUSE, STABILIZE, CLASSIFY)
