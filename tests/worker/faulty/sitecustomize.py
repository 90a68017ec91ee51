"""With this folder on PYTHONPATH, a worker commits the fault that a classify job's metadata names."""

import ctypes
import sys
import time
from pathlib import Path

if "worker" in sys.orig_argv:
    from restora.heartbeat import heartbeat, waiting_for_storage
    from restora.tasks.classify.step import Classify

    def commit(fault, marker):
        if fault == "sleep":
            time.sleep(600)
        elif fault == "hold the interpreter":
            ctypes.PyDLL(None).sleep(600)
        elif fault == "slow storage":
            with waiting_for_storage():
                while marker.exists():
                    time.sleep(0.05)
        while marker.exists():  # It is slow, but advances.
            heartbeat()
            time.sleep(0.05)

    def analyse(self, source, sound=Classify.analyse):
        """Only the first attempt is faulty. It makes the file `marker`, and goes on once that is removed."""
        if (wanted := self.options.metadata) and not (marker := Path(wanted["marker"])).exists():
            marker.touch()
            commit(wanted["fault"], marker)
        sound(self, source)

    Classify.analyse = analyse
