"""The time that a node's processes see. A test moves it instead of waiting for it to pass."""

import ctypes
import mmap
import time
from datetime import datetime

from .node import Node

SECOND = 10**9


class _Settings(ctypes.Structure):
    """struct settings, in tests/standin/clock.c."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("advanced", "calendar_lead", "stopped_at", "skip_per_hang", "skipped")
    )


class Clock:
    """Processes that the node starts from now on go by it. It runs as the real one does until it is changed.

    A sleep is not cut short, so a process notices a change when it next wakes.
    """

    def __init__(self, node: Node) -> None:
        path = node.dir.parent / "clock"
        path.write_bytes(bytes(ctypes.sizeof(_Settings)))
        path.chmod(0o666)
        with path.open("r+b") as file:
            self._settings = _Settings.from_buffer(mmap.mmap(file.fileno(), 0))
        self._settings.calendar_lead = time.time_ns() - time.monotonic_ns()
        node.env.update(STANDIN_CLOCK=str(path), LD_PRELOAD=str(node.libraries / "libstandin-clock.so.1"))

    def now(self) -> float:
        """Seconds since 1970."""
        settings = self._settings
        real = min(time.monotonic_ns(), settings.stopped_at or 2**63)
        return float(real + settings.advanced + settings.skipped + settings.calendar_lead) / SECOND

    def advance(self, seconds: float) -> None:
        self._settings.advanced += round(seconds * SECOND)

    def step_calendar(self, seconds: float) -> None:
        """As when an administrator sets the time: the monotonic clock does not move."""
        self._settings.calendar_lead += round(seconds * SECOND)

    def set_date(self, moment: str) -> None:
        self.step_calendar(datetime.fromisoformat(moment).timestamp() - self.now())

    def stop(self) -> None:
        """From now on only `advance` moves it, so no deadline passes because the machine is slow."""
        # A moment ahead, so that no process has already seen a later time.
        self._settings.stopped_at = time.monotonic_ns() + SECOND // 50

    def skip_hangs(self) -> None:
        """Minutes pass in moments while a driver call hangs, so that allot gives up on it at once."""
        self._settings.skip_per_hang = 60 * SECOND
