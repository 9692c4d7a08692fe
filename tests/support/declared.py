"""Machines with devices that only a section of the configuration makes known."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .node import REPOSITORY, Node
from .sysroot import Sysroot, cpus_of, write_file

WIDGET = "[devices widget]\nnodes = /dev/widget*\nvariable = WIDGET_VISIBLE\n"


def configure(node: Node, content: str) -> None:
    write_file(node.root / "etc/allot.conf", content)


def add_widgets(node: Node, numbers: Iterable[int], keys: str = "") -> list[Path]:
    configure(node, WIDGET + keys)
    return [node.sysroot.add_node(f"widget{number}") for number in numbers]


def section_of_manual(name: str) -> str:
    manual = (REPOSITORY / "docs/declared-devices.md").read_text()
    sections: list[str] = re.findall(rf"```ini\n(\[devices {name}\]\n.*?)```", manual, re.DOTALL)
    (section,) = sections
    return section


def _add_card(sysroot: Sysroot, vendor: int, device: int, pci_class: int, driver: str, numa: int = 0) -> str:
    address = sysroot.next_address()
    sysroot.add_pci(
        address,
        vendor=vendor,
        device=device,
        pci_class=pci_class,
        driver=driver,
        numa=numa,
        cpus=cpus_of(numa),
    )
    return address


def add_neuron(sysroot: Sysroot, chips: int) -> None:
    """Trainium chips, whose PCI class here is not an accelerator's, beside Amazon's network card."""
    _add_card(sysroot, 0x1D0F, 0xEC20, 0x020000, "ena")
    for number in range(chips):
        _add_card(sysroot, 0x1D0F, 0x7164, 0x088000, "neuron-driver")
        sysroot.add_node(f"neuron{number}")


def add_gaudi(sysroot: Sysroot, modules: Sequence[int]) -> None:
    """Gaudi2 cards with these module ids, in the order of their nodes. The last node is another maker's."""
    for number, module in enumerate(modules):
        address = _add_card(sysroot, 0x1DA3, 0x1020, 0x120000, "habanalabs", numa=module // 4)
        sysroot.set_pci(address, module_id=module)
        sysroot.link(f"sys/class/accel/accel{number}/device", sysroot.pci_folder(address))
        sysroot.add_node(f"accel/accel{number}")
        sysroot.add_node(f"accel/accel_controlD{number}")
    address = _add_card(sysroot, 0x17CB, 0xA100, 0x120000, "qaic")
    sysroot.link(f"sys/class/accel/accel{len(modules)}/device", sysroot.pci_folder(address))
    sysroot.add_node(f"accel/accel{len(modules)}")


def add_ascend(sysroot: Sysroot, numbers: Iterable[int]) -> None:
    """Eight 910B chips on the bus, of which those with these numbers have nodes, as in a container."""
    for _ in range(8):
        _add_card(sysroot, 0x19E5, 0xD802, 0x120000, "devdrv_device_driver")
    for name in (
        "davinci_manager",
        "devmm_svm",
        "hisi_hdc",
        "vdavinci100",
        *(f"davinci{n}" for n in numbers),
    ):
        sysroot.add_node(name)
