"""Keeps Python's garbage collector from slowing a process's start and end.

Importing torch creates hundreds of thousands of objects that live as long as the process. Searching them for cycles,
again and again while they are created and once more at exit, takes about 40 % of `python -c "import torch"`.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def loading_for_good() -> Iterator[None]:
    """Exempt all that exists after this block from collection. Only for a process that is Restora's own."""
    with collector_paused():
        yield
        gc.freeze()
