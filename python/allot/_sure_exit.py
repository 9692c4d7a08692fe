"""A `with` block that releases however it is interrupted.

KeyboardInterrupt can come before the first statement of any Python function, where no `try` catches it. In
__enter__ or __exit__, that skips the release. But the `with` statement fetches __exit__ before it calls
either, and drops it when the block is left in any way. So here __exit__ also releases when it is dropped.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any


def _exit(manager: SureExit, *exception: object) -> None:
    manager.release()


class _BoundExit(partial[None]):
    def __del__(self) -> None:
        if not self.args[0].closed:
            self()


class _Exit(property):
    """Binds with `partial` alone, which is not Python code and so cannot be interrupted."""

    def __init__(self) -> None:
        super().__init__(partial(_BoundExit, _exit))

    # contextlib.ExitStack calls the attribute of the class.
    __call__ = staticmethod(_exit)


class SureExit:
    def release(self) -> None:
        raise NotImplementedError

    if TYPE_CHECKING:

        def __exit__(self, *exception: object) -> None: ...

    else:
        __exit__ = _Exit()

        # `with` does not come this way. Debuggers and hasattr do, and must not release by looking.
        def __getattribute__(self, name: str) -> Any:
            return partial(_exit, self) if name == "__exit__" else object.__getattribute__(self, name)
