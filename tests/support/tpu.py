"""A TPU host's files."""

from dataclasses import dataclass
from pathlib import Path

from .sysroot import Sysroot, cpus_of, make_folder

# The PCI device and subsystem, and the functions of one chip.
MODELS = {
    "v2": (0x0027, 0x004E, 1),
    "v3": (0x0027, 0x004F, 1),
    "v4": (0x005E, 0x0050, 1),
    "v5e": (0x0063, 0x00AF, 1),
    "v6e": (0x006F, 0x00D1, 1),
    "7x": (0x0076, 0x00F2, 2),
    # Only the devices of these are known. Their subsystems and functions are made up.
    "8i": (0x0083, 0x0001, 2),
    "8t": (0x007C, 0x0001, 1),
}


@dataclass(eq=False)
class TpuChip:
    id: str
    node: Path


def add_tpu(sysroot: Sysroot, model: str = "v5e", count: int = 8) -> list[TpuChip]:
    """Returns the chips in libtpu's order. With VFIO that is their groups', here the reverse of the bus's."""
    device, subsystem, functions = MODELS[model]
    uses_vfio = model not in ("v2", "v3", "v4")
    chips = []
    for number in range(count):
        slot = f"0000:00:{0x10 + (count - 1 - number if uses_vfio else number):02x}"
        nodes = []
        for function in range(functions):
            address = f"{slot}.{function}"
            group = 7 + number * functions + function
            driver = "vfio-pci" if uses_vfio else "accel"
            sysroot.add_pci(
                address,
                vendor=0x1AE0,
                device=device,
                pci_class=0xFF0000,
                driver=driver,
                numa=0,
                cpus=cpus_of(0),
            )
            sysroot.set_pci(address, subsystem_device=f"{subsystem:#06x}")
            sysroot.link(
                f"sys/bus/pci/devices/{address}/iommu_group",
                make_folder(sysroot.path / f"sys/kernel/iommu_groups/{group}"),
            )
            nodes.append(sysroot.add_node(f"vfio/{group}" if uses_vfio else f"accel{number}"))
        chips.append(TpuChip(f"Google-{slot}.0", nodes[0]))
    if uses_vfio:
        sysroot.add_node("vfio/vfio")
    return chips
