"""Jobs that really use the stand-in cards, and the monitors that measure them."""

import contextlib
import os
from pathlib import Path

from .node import Node


def uses(gibibytes: float, until: str) -> str:
    """A command that holds that much memory, and works a little, until the file exists."""
    return f"cuda-task alloc={int(gibibytes * 1024)} until={until}"


def monitors(node: Node) -> list[int]:
    """The pids of this node's monitors."""
    mark = f"STANDIN_MACHINE={node.env['STANDIN_MACHINE']}".encode()
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_monitor = (process / "comm").read_text() == "allot-monitor\n"
            # A monitor leads a session. Its helper has the same name for a moment after the fork.
            is_monitor = is_monitor and os.getsid(int(process.name)) == int(process.name)
            if is_monitor and mark in (process / "environ").read_bytes().split(b"\0"):
                found.append(int(process.name))
    return found


def signal_monitors(node: Node, number: int) -> int:
    """Returns how many there were."""
    pids = monitors(node)
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
    return len(pids)
