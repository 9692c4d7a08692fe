"""The exceptions. Each names its public module, so that tracebacks show `allot.BusyError`."""

from __future__ import annotations


class Error(Exception):
    """What went wrong (`cause`), and what to do about it (`remedy`) if that is known."""

    __module__ = "allot"

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}: {self.remedy}" if self.remedy else self.cause


class InputError(Error, ValueError):
    """A bad argument, option or feature."""

    __module__ = "allot"


class ClosedLeaseError(InputError):
    """The lease was used after its release."""

    __module__ = "allot"


class ImpossibleError(Error):
    """This machine can never give that."""

    __module__ = "allot"


class BusyError(Error):
    """The wait ran out. The cause says who has the devices."""

    __module__ = "allot"


class MachineError(Error):
    """The driver, the state folder or the system failed."""

    __module__ = "allot"


class CudaInitializedError(Error):
    """CUDA has read its variables already, so this process cannot be moved to other devices."""

    __module__ = "allot"


class WorkerError(Error):
    """An Executor's worker died, or could not start."""

    __module__ = "allot"


class AllotWarning(UserWarning):
    """What the command would warn of, such as a fallback or a mistaken mask."""

    __module__ = "allot"
