"""Devices, their memory and their MIG profiles."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import warnings
from dataclasses import dataclass
from typing import Union

from ._errors import AllotWarning, InputError, MachineError
from ._native import Figure, Handle, MemoryStruct, Text, check, decode, encode, known, library

Machine = Union[str, "os.PathLike[str]", None]


@dataclass(frozen=True)
class Memory:
    """Bytes, or None where unknown. Unified memory is the host's RAM."""

    total: int | None
    free: int | None
    unified: bool
    source: str | None


@dataclass(frozen=True)
class Profile:
    """A size of MIG partition. A card takes `most` of them, each on `slots` slots from one of `starts`."""

    name: str
    memory: int | None
    slices: int | None
    multiprocessors: int | None
    most: int | None
    slots: int | None
    starts: tuple[int, ...] | None


class Device:
    """A device, with the fields of `allot ls --json`. It stays valid for as long as it is referred to."""

    def __init__(self, owner: Handle, address: int, machine: Machine) -> None:
        def text(field: Text) -> str | None:
            return decode(library().allot_device_text(address, field))

        self._owner = owner
        self._address = address
        self._machine = machine
        self.id: str = text(Text.ID) or ""
        self.index: int | None = known(library().allot_device_index(address))
        self.vendor: str = text(Text.VENDOR) or ""
        self.kind: str = text(Text.KIND) or ""
        self.name: str | None = text(Text.NAME)
        self.uuid: str | None = text(Text.UUID)
        self.arch: str | None = text(Text.ARCH)
        self.pci: str | None = text(Text.PCI)
        self.numa: int | None = known(library().allot_device_numa(address))
        self.cpus: str | None = text(Text.CPUS)
        self.parent: str | None = text(Text.PARENT)
        self.profile: str | None = text(Text.PROFILE)
        self.reason: str | None = text(Text.REASON)
        self.detail: str | None = text(Text.DETAIL)
        self.remedy: str | None = text(Text.REMEDY)
        self.usable: bool = self.reason is None

    @property
    def simulated(self) -> bool:
        return bool(library().allot_inventory_is_simulated(self._listed()._owner))

    def memory(self) -> Memory:
        """Fresh figures. Only the first call may start a process."""
        figures = MemoryStruct()
        check(library().allot_device_memory(self._address, ctypes.byref(figures)))
        return Memory(known(figures.total), known(figures.free), figures.unified, decode(figures.source))

    def profiles(self) -> list[Profile]:
        """The MIG profiles of this card, or of the card that this is a partition of."""
        profiles = Handle(library().allot_profiles_new, library().allot_profiles_free, self._address)
        names = profiles.items(library().allot_profiles_name)
        return [_read_profile(profiles, position, name) for position, name in enumerate(names)]

    def _listed(self) -> Device:
        """This device as an inventory has it, which one that came from a lease is not."""
        if isinstance(self._owner, Inventory):
            return self
        for listed in devices(all=True, machine=self._machine):
            if listed == self:
                return listed
        raise MachineError(f"{self.id} is no longer on this machine", "see `allot ls --all`")

    def __eq__(self, other: object) -> bool:
        return self.id == other.id if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<allot.Device {self.index if self.usable else self.reason}: {self.name}, {self.id}>"


def _read_profile(profiles: Handle, position: int, name: bytes) -> Profile:
    def figure(which: Figure) -> int | None:
        return known(library().allot_profiles_figure(profiles, position, which))

    starts = figure(Figure.PROFILE_STARTS)
    return Profile(
        name=os.fsdecode(name),
        memory=figure(Figure.PROFILE_MEMORY),
        slices=figure(Figure.PROFILE_SLICES),
        multiprocessors=figure(Figure.PROFILE_MULTIPROCESSORS),
        most=figure(Figure.PROFILE_MOST),
        slots=figure(Figure.PROFILE_SLOTS),
        starts=None if starts is None else tuple(i for i in range(starts.bit_length()) if starts >> i & 1),
    )


def warn_caller(message: str) -> None:
    """Points at the first line outside this package, however deep the call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AllotWarning, stacklevel=level)


class Inventory(Handle):
    def __init__(self, machine: Machine) -> None:
        name = None if machine is None else encode(machine, "machine")
        super().__init__(library().allot_inventory_new, library().allot_inventory_free, name)
        for warning in self.items(library().allot_inventory_warning):
            warn_caller(os.fsdecode(warning))


def devices(*, all: bool = False, machine: Machine = None) -> list[Device]:
    """The usable devices, found afresh, in the order of their indices. `all` adds the hidden ones."""
    inventory = Inventory(machine)
    found = (Device(inventory, at, machine) for at in inventory.items(library().allot_inventory_device))
    return [each for each in found if all or each.usable]


@functools.lru_cache(maxsize=1)
def _ordinals_under(
    environment: tuple[tuple[str, str], ...], machine: bytes | None
) -> tuple[Inventory, dict[int, Device]]:
    """Kept while the environment stays, so that `device(cuda=0).memory()` in a loop starts no process."""
    return Inventory(decode(machine)), {}


def device(*, cuda: int, machine: Machine = None) -> Device:
    """The device behind this process's CUDA ordinal, or its HIP ordinal where there is no NVIDIA device."""
    # ctypes would wrap a larger number round to some other device's.
    if not isinstance(cuda, int) or ctypes.c_int(cuda).value != cuda:
        raise InputError(f"cuda={cuda!r} is not a CUDA ordinal", "give a small whole number, as in cuda=0")
    name = None if machine is None else encode(machine, "machine")
    inventory, found = _ordinals_under(tuple(os.environ.items()), name)
    if cuda not in found:
        address = ctypes.c_void_p()
        check(library().allot_inventory_cuda_device(inventory, cuda, ctypes.byref(address)))
        found[cuda] = Device(inventory, address.value or 0, machine)
    return found[cuda]
