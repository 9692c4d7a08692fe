"""The GPUs that this process may really use, what they can do, and leases on them."""

from typing import TYPE_CHECKING

from ._capabilities import Answer, can, pick
from ._devices import Device, Memory, Profile, device, devices
from ._errors import (
    AllotWarning,
    BusyError,
    ClosedLeaseError,
    CudaInitializedError,
    Error,
    ImpossibleError,
    InputError,
    MachineError,
    WorkerError,
)
from ._leases import Lease, Usage, lease, leases
from ._notebook import use

__all__ = [
    "AllotWarning",
    "Answer",
    "BusyError",
    "ClosedLeaseError",
    "CudaInitializedError",
    "Device",
    "Error",
    "Executor",
    "ImpossibleError",
    "InputError",
    "Lease",
    "MachineError",
    "Memory",
    "Profile",
    "Usage",
    "WorkerError",
    "can",
    "device",
    "devices",
    "lease",
    "lease_async",
    "leases",
    "pick",
    "use",
]

if TYPE_CHECKING:
    from ._async import lease_async
    from ._executor import Executor

    __version__: str
else:
    # pytest imports this package in every run, so the library, asyncio and multiprocessing wait until needed.
    def __getattr__(name):
        if name == "Executor":
            from ._executor import Executor

            return Executor
        if name == "lease_async":
            from ._async import lease_async

            return lease_async
        if name == "__version__":
            from ._native import library

            return library().allot_version().decode()
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*{*globals(), *__all__, "__version__"}]
