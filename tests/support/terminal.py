"""A real pseudo-terminal with a program in it, for a test to type at and read from."""

import contextlib
import fcntl
import os
import re
import select
import struct
import termios
import time
from collections.abc import Sequence
from typing import Any

from .node import Argument, Node, Variables
from .processes import PATIENCE

CTRL_C = "\x03"
CTRL_D = "\x04"
CTRL_Z = "\x1a"
CTRL_BACKSLASH = "\x1c"
PROMPT = "ready> "


def _make_controlling() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Terminal:
    """The program leads a session, as a login shell does. Nothing typed is echoed."""

    def __init__(
        self,
        node: Node,
        argv: Sequence[Argument],
        env: Variables | None = None,
        rows: int = 24,
        columns: int = 200,
    ) -> None:
        self.output = ""
        self._matched = 0
        self._near, far = os.openpty()
        modes = termios.tcgetattr(far)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(far, termios.TCSANOW, modes)
        self.resize(rows, columns)
        self.process = node.spawn(
            # A test runner started in the background hands down ignored signals.
            ["env", "--default-signal", *argv],
            {"TERM": "xterm", **(env or {})},
            stdin=far,
            stdout=far,
            stderr=far,
            start_new_session=True,
            preexec_fn=_make_controlling,
        )
        os.close(far)

    @classmethod
    def shell(cls, node: Node, env: Variables | None = None) -> "Terminal":
        """An interactive bash with job control, waiting at its first prompt."""
        terminal = cls(
            node,
            ["bash", "--norc", "--noprofile", "--noediting", "-i"],
            {"PS1": PROMPT, "PROMPT_COMMAND": None, "HISTFILE": "", **(env or {})},
        )
        terminal.expect(PROMPT)
        return terminal

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self._near, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys: str) -> None:
        os.write(self._near, keys.encode())

    def expect(self, pattern: str, timeout: float = PATIENCE) -> re.Match[str]:
        """Waits for the pattern, in what came after the last one. Lines end in a bare newline."""
        deadline = time.monotonic() + timeout
        while not (match := re.compile(pattern).search(self.output, self._matched)):
            if not self._read(deadline):
                raise AssertionError(f"no {pattern!r} in {self.output[self._matched :]!r}")
        self._matched = match.end()
        return match

    def ask(self, line: str) -> str:
        """Gives the shell a command, and returns what appeared before the next prompt."""
        self.type(line + "\n")
        return self.expect(f"(?s)(.*?){PROMPT}")[1]

    def wait(self, timeout: float = PATIENCE) -> int:
        """Reads on until everyone has closed the terminal, and returns the program's status."""
        deadline = time.monotonic() + timeout
        while self._read(deadline):
            pass
        return self.process.wait(timeout)

    def hang_up(self) -> None:
        """As when an SSH connection drops."""
        if self._near >= 0:
            os.close(self._near)
        self._near = -1

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *exception: Any) -> None:
        self.hang_up()

    def _read(self, deadline: float) -> bool:
        chunk = b""
        if select.select([self._near], [], [], max(deadline - time.monotonic(), 0))[0]:
            # Linux gives EIO for the end of a terminal's output.
            with contextlib.suppress(OSError):
                chunk = os.read(self._near, 1 << 16)
        self.output += chunk.decode(errors="replace").replace("\r", "")
        return bool(chunk) and time.monotonic() < deadline
