"""A shell in a real terminal emulator, tmux, so that a test can go by what is on the screen."""

import shlex
from collections.abc import Callable

from .node import Argument, Node, Variables
from .processes import PATIENCE, wait_until

PROMPT = "ready>"


class Emulator:
    """It has a server of its own, which ends with the node."""

    def __init__(self, node: Node, columns: int = 80, rows: int = 24, env: Variables | None = None) -> None:
        self._node = node
        self._socket = node.dir / "tmux.socket"
        settings = node.dir / "tmux.conf"
        settings.write_text("set -g status off\nset -g escape-time 0\nset -g default-terminal screen\n")
        variables = {"LC_ALL": "C.UTF-8", "PS1": f"{PROMPT} ", "HISTFILE": "", **(env or {})}
        shell = ["env", "--default-signal", *(f"{name}={value}" for name, value in variables.items())]
        self._tmux("-f", settings, "new-session", "-d", "-x", columns, "-y", rows, *shell, "bash", "--norc")
        self.shows(PROMPT)

    def _tmux(self, *args: Argument) -> str:
        command: list[Argument] = ["tmux", "-u", "-S", self._socket, *args]
        return str(self._node.run(command, {"LC_ALL": "C.UTF-8", "TMUX": None}, check=True).stdout)

    def enter(self, line: str) -> None:
        self._tmux("send-keys", "-l", line + "\n")

    def allot(self, subcommand: str, *args: Argument, under: str = "") -> None:
        self.enter(f"clear; {under} {shlex.join(self._node.command(subcommand, *args))}")

    def press(self, *keys: str) -> None:
        """By tmux's names, such as q, Down or C-z."""
        self._tmux("send-keys", *keys)

    def resize(self, columns: int, rows: int) -> None:
        self._tmux("resize-window", "-x", columns, "-y", rows)

    def screen(self, styled: bool = False) -> str:
        """A line that has wrapped is given as one, and so is longer than the screen is wide."""
        lines = self._tmux("capture-pane", "-p", "-J", *(["-e"] if styled else [])).splitlines()
        return "\n".join(line.rstrip() for line in lines)

    def state(self, name: str) -> str:
        """One of tmux's formats, such as cursor_flag."""
        return self._tmux("display-message", "-p", f"#{{{name}}}").strip()

    def until(self, holds: Callable[[str], object], patience: float = PATIENCE) -> str:
        """Returns the first screen of which that holds."""
        seen = ""

        def check() -> object:
            nonlocal seen
            seen = self.screen()
            return holds(seen)

        try:
            wait_until(check, patience)
        except AssertionError:
            raise AssertionError(f"the screen is still:\n{seen}") from None
        return seen

    def shows(self, *phrases: str, patience: float = PATIENCE) -> str:
        return self.until(lambda screen: all(phrase in screen for phrase in phrases), patience)
