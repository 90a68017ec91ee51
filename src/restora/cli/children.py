"""The processes that `restora serve` starts. Each is started again if it ends, and killed if it freezes."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

log = logging.getLogger(__name__)

STOP_GRACE_S = 20
RESTART_PAUSE_S = 1
STOPPED_SHARE = 1 / 3  # A process that a signal has stopped is given up after this share of `stall_s`.
PR_SET_PDEATHSIG = 1


class ChildProcess:
    def __init__(
        self,
        name: str,
        command: list[str],
        env: dict[str, str],
        keep_open: tuple[int, ...] = (),
        prepare: Callable[[], None] = lambda: None,
    ) -> None:
        self.name, self.command, self.env = name, command, env
        self.keep_open, self.prepare = keep_open, prepare
        self.launch()

    def launch(self) -> None:
        self.prepare()
        self.launched_at, self.stopped_s = time.monotonic(), 0.0
        # In its own process group, a child misses the terminal's Ctrl-C, so the supervisor can stop them in
        # order. They share a session, because Linux compares the niceness of processes only within one.
        self.process = subprocess.Popen(
            self.command,
            env=self.env,
            stdin=subprocess.DEVNULL,
            pass_fds=self.keep_open,
            process_group=0,
            preexec_fn=_prepare_child,
        )

    def restart_if_exited(self) -> None:
        if self.process.poll() is not None and time.monotonic() > self.launched_at + RESTART_PAUSE_S:
            log.warning(
                "The %s ended with status %d and is started again", self.name, self.process.returncode
            )
            self.launch()

    def kill_if_frozen(self, seconds: float, stall_s: float) -> None:
        """`seconds` have passed since the last call."""
        if self.process.poll() is None and self.is_frozen(seconds, stall_s):
            log.warning("The %s is frozen, and is killed", self.name)
            self.process.kill()

    def is_frozen(self, seconds: float, stall_s: float) -> bool:
        self.stopped_s = self.stopped_s + seconds if self.is_stopped() else 0
        return self.stopped_s > STOPPED_SHARE * stall_s

    def is_stopped(self) -> bool:
        if sys.platform == "linux":
            with suppress(ChildProcessError):
                return bool(os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT))
        return False


class WorkerProcess(ChildProcess):
    """Once it is ready, a worker writes a pulse to a pipe, for as long as its watchdog's thread can run."""

    def __init__(self, command: list[str], env: dict[str, str]) -> None:
        self.pulses, end = os.pipe()
        for descriptor in (self.pulses, end):
            os.set_blocking(descriptor, False)
        super().__init__("worker", [*command, "--pulse-fd", str(end)], env, (end,))

    def launch(self) -> None:
        self._heard()  # Those of the last process are dropped.
        self.is_ready, self.silent_s = False, 0.0
        super().launch()

    def is_frozen(self, seconds: float, stall_s: float) -> bool:
        if self._heard():
            self.is_ready, self.silent_s = True, 0
        elif self.is_ready:
            self.silent_s += seconds
        return super().is_frozen(seconds, stall_s) or self.silent_s > stall_s

    def _heard(self) -> bool:
        with suppress(BlockingIOError):
            return bool(os.read(self.pulses, 1 << 16))
        return False


def stop_all(children: Sequence[ChildProcess]) -> None:
    for child in children:
        child.process.terminate()
        child.process.send_signal(signal.SIGCONT)  # A stopped process could not act on the first.
    for child in children:
        try:
            child.process.wait(STOP_GRACE_S)
        except subprocess.TimeoutExpired:
            child.process.kill()
            child.process.wait()


def _prepare_child() -> None:
    """On Linux, kill this child if the supervisor dies, so that no orphan holds the port or the data."""
    # A terminal may otherwise stop a background group that logs.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
