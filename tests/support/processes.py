"""Waiting for processes, and ending those that a test started."""

import contextlib
import itertools
import os
import signal
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# Only a test that fails waits this long, so it is far more than a loaded machine needs.
PATIENCE = 30


def wait_until(predicate: Callable[[], T], timeout: float = PATIENCE) -> T:
    """Returns the predicate's first true value, or fails once the time is up."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still {value!r} after {timeout} s: {predicate}")
        time.sleep(0.01)
    return value


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def _parent_if_running(pid: int) -> int | None:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields and fields[0] not in (b"Z", b"X") else None


def is_running(pid: int) -> bool:
    """A zombie is not running: it holds nothing."""
    return _parent_if_running(pid) is not None


def _family(roots: Iterable[int], mark: bytes | None) -> set[int]:
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()]
    parents = {pid: parent for pid in pids if (parent := _parent_if_running(pid)) is not None}
    family = {pid for pid in parents if mark in _read(pid, "environ").split(b"\0")}
    family |= parents.keys() & roots
    while children := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= children
    return family


def descendants(pid: int) -> set[int]:
    return _family([pid], None) - {pid}


def end_family(roots: Iterable[int], mark: str) -> None:
    """Kills the roots and all that descends from them.

    Orphans have lost that ancestry, and are known by `mark`, an entry that only they have in their
    environment. Becoming a subreaper instead would change what the processes under test observe.
    """
    roots = list(roots)

    def kill_round() -> bool:
        family = _family(roots, os.fsencode(mark))
        # All are stopped first, so that none sees another die, as in a reboot.
        for number, pid in itertools.product((signal.SIGSTOP, signal.SIGKILL), family):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return not family

    wait_until(kill_round)
