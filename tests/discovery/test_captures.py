"""Files captured on real machines. They lie beside the checkout, since their licences keep them out of it."""

import gzip
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from support import GIB
from support.node import REPOSITORY
from views import assert_replays, by_id, hidden, listed, only_device

CAPTURES = REPOSITORY.parent / "shared/machines"


def unpack(node, name, render_minors=()):
    """No capture has a /dev, so the nodes are supplied."""
    archive = CAPTURES / f"{name}.tar.gz"
    if not archive.exists():
        pytest.skip(f"there is no capture at {archive}")
    shutil.rmtree(node.root)
    node.root.mkdir()
    subprocess.run(["tar", "--no-same-owner", "-xzf", archive, "-C", node.root], check=True)
    for minor in render_minors:
        node.sysroot.add_node("kfd")
        node.sysroot.add_node(f"dri/renderD{minor}")


def column(devices, key):
    return [device[key] for device in devices]


def test_eight_mi210_out_of_bus_order(node):
    unpack(node, "amd-mi210-x8", range(128, 136))
    devices = node.ls()["devices"]
    buses = ["63", "43", "03", "26", "e3", "c3", "83", "a3"]
    assert column(devices, "id") == [f"AMD-0000:{bus}:00.0" for bus in buses]
    assert column(devices, "node") == [f"/dev/dri/renderD{minor}" for minor in range(128, 136)]
    assert column(devices, "numa") == [0] * 4 + [1] * 4
    assert set(column(devices, "arch")) == {"gfx90a"}
    assert set(column(devices, "kind")) == {"gpu"}
    assert devices[0]["uuid"] == "GPU-1901ead3a2ecd4a6"
    assert column(column(devices, "memory"), "total") == [None] * 8


MI308X_CARDS = ["0000:0a", "0000:80", "0000:a4", "0000:c8", "0001:0b", "0001:81", "0001:a5", "0001:c9"]
MI308X_MINORS = [128 + 8 * card + partition for card in range(8) for partition in range(4)]


def test_eight_mi308x_of_four_partitions(node):
    unpack(node, "amd-mi308x-x8-cpx", MI308X_MINORS)
    devices = node.ls()["devices"]
    assert column(devices, "id") == [f"AMD-{card}:00.0-p{i}" for card in MI308X_CARDS for i in range(4)]
    assert column(devices, "parent") == [f"AMD-{card}:00.0" for card in MI308X_CARDS for _ in range(4)]
    assert column(devices, "node") == [f"/dev/dri/renderD{minor}" for minor in MI308X_MINORS]
    assert column(devices, "numa") == [0] * 16 + [1] * 16
    assert set(column(devices, "arch")) == {"gfx942"}
    assert set(column(devices, "kind")) == {"partition"}
    assert column(devices[:4], "uuid") == ["GPU-084cafeae17e7696"] * 4
    assert column(column(devices, "memory"), "total") == ([51539607552] * 3 + [51522830336]) * 8


def test_the_uuid_that_partitions_share_is_invalid_to_rocr_and_the_first_to_hip(node):
    unpack(node, "amd-mi308x-x8-cpx", MI308X_MINORS)
    assert listed(node, env={"ROCR_VISIBLE_DEVICES": "GPU-084cafeae17e7696"}) == []
    assert listed(node, env={"HIP_VISIBLE_DEVICES": "GPU-084cafeae17e7696"}) == ["AMD-0000:0a:00.0-p0"]


def test_an_apu_has_kfds_memory_not_the_carve_out(node):
    unpack(node, "amd-apu-radeon860m", [128])
    (device,) = node.ls()["devices"]
    assert (device["id"], device["arch"], device["uuid"]) == ("AMD-0000:c4:00.0", "gfx1152", None)
    assert (device["memory"]["total"], device["memory"]["unified"]) == (46206824448, True)
    assert (device["numa"], device["carve_out"]) == (0, 8589934592)


def test_an_amd_card_without_kfd_is_no_rocm_device(node):
    unpack(node, "amd-vega-drm-attrs", [128])
    assert hidden(node) == {"AMD-0000:09:00.0": "driver"}
    device = only_device(node)
    assert (device["memory"]["total"], device["memory"]["free"]) == (8573157376, 8573157376 - 1490378752)
    assert (device["cpus"], device["utilization"]) == ("0-15", 4)


def test_a_p100_known_only_from_the_bus(node):
    unpack(node, "nvidia-p100-vm")
    (device,) = by_id(node).values()
    assert (device["id"], device["vendor"], device["usable"]) == ("NVIDIA-0000:06:00.0", "nvidia", False)
    assert (device["numa"], device["cpus"]) == (None, "0-7")


def test_a_p100_with_its_nodes_is_one_usable_card(node):
    unpack(node, "nvidia-p100-vm")
    node.remove_library("nvidia-ml")
    for name in ("nvidiactl", "nvidia-uvm", "nvidia0"):
        node.sysroot.add_node(name)
    # The stand-in libcuda knows nothing of the captured card, and says that there is no device.
    assert hidden(node) == {"NVIDIA-0000:06:00.0": "driver"}
    node.remove_library("cuda")
    assert listed(node) == ["NVIDIA-0000:06:00.0"]
    assert len(by_id(node)) == 1


def test_three_gpus_of_two_vendors_and_no_audio_function(node):
    unpack(node, "intel-arc-a580-gtx1080ti")
    found = [(d["id"], d["name"][-11:], d["memory"]["unified"]) for d in by_id(node).values()]
    assert found == [
        ("NVIDIA-0000:01:00.0", "[10de:1b06]", False),
        ("Intel-0000:00:02.0", "[8086:0162]", True),
        ("Intel-0000:04:00.0", "[8086:56a2]", False),
    ]


def test_lunar_lakes_npu_is_no_gpu(node):
    unpack(node, "intel-lunarlake-igpu-npu")
    device = only_device(node)
    assert (device["pci"], device["name"][-11:], device["memory"]["unified"]) == (
        "0000:00:02.0",
        "[8086:64a0]",
        True,
    )


def test_alder_lake_has_its_driver_and_lacks_only_a_render_node(node):
    unpack(node, "intel-alderlake-i915")
    device = only_device(node)
    assert (device["id"], device["numa"], device["cpus"]) == ("Intel-0000:00:02.0", None, "0-15")
    assert device["detail"] == "i915 has no render node for it"


def test_six_power9_cards_known_only_by_their_procfs_folders(node):
    unpack(node, "nvidia-power9-gpu-numa")
    devices = list(by_id(node).values())
    buses = ["0004:05", "0004:06", "0006:00", "0007:00", "0035:04", "0035:05"]
    assert column(devices, "pci") == [f"{bus}:00.0" for bus in buses]
    # Nodes 250 to 255 are the cards' own memory, and have no CPUs to be near.
    assert set(column(devices[:3], "numa")) <= {0, None}
    assert set(column(devices[3:], "numa")) <= {8, None}
    assert column(column(devices, "memory"), "total") == [15 * GIB] * 6
    assert column(devices, "cpus") == ["0-15"] * 3 + ["88-103"] * 3


@pytest.mark.parametrize(
    "name", sorted(path.name.removesuffix(".tar.gz") for path in CAPTURES.glob("*.tar.gz"))
)
def test_a_snapshot_of_a_capture_replays(node, name):
    unpack(node, name, range(128, 136))
    assert_replays(node)


def hwloc_gpus(name, library):
    """Each GPU's PCI address, NUMA node and count of the library's devices, in the library's order."""
    path = CAPTURES / f"hwloc-xml/{name}.xml.gz"
    if not path.exists():
        pytest.skip(f"there is no capture at {path}")
    found = []

    def visit(element, nodeset):
        nodeset = element.get("nodeset", nodeset)
        names = [child.get("name", "") for child in element]
        numbers = [
            int(name.removeprefix(library))
            for name in names
            if name.startswith(library) and name[-1].isdigit()
        ]
        if numbers and element.get("pci_busid"):
            nodes = int(nodeset.replace(",0x", "").replace(",", "0" * 8), 16)
            found.append(
                (min(numbers), element.get("pci_busid"), (nodes & -nodes).bit_length() - 1, len(numbers))
            )
        for child in element:
            visit(child, nodeset)

    visit(ElementTree.fromstring(gzip.decompress(path.read_bytes())), "0x0")
    return [gpu[1:] for gpu in sorted(found)]


@pytest.mark.parametrize(
    ("name", "count"), [("h100-x4-snc", 4), ("v100-x4-power9", 4), ("v100-x16-dgx2", 16)]
)
def test_cards_laid_out_as_on_a_real_node_come_in_nvmls_order(node, name, count):
    gpus = hwloc_gpus(name, "nvml")
    for address, numa, _ in reversed(gpus):
        node.add_nvidia(pci=address, numa=numa, cpus="0")
    assert [(d["pci"], d["numa"]) for d in node.ls()["devices"]] == [gpu[:2] for gpu in gpus]
    assert len(gpus) == count


def test_the_built_in_mi250x_is_laid_out_as_the_real_one(node):
    devices = node.ls("--machine", "mi250x")["devices"]
    assert [(d["pci"], d["numa"], 1) for d in devices] == hwloc_gpus("mi250x-ex235a", "rsmi")


@pytest.mark.parametrize(("name", "count"), [("mi300a-spx", 4), ("mi300a-cpx", 24)])
def test_mi300a_with_no_uuids_has_distinct_ids_and_unified_memory(node, name, count):
    gpus = hwloc_gpus(name, "rsmi")
    for address, numa, _ in gpus:
        node.add_amd(
            pci=address, numa=numa, partitions=count // len(gpus), unique_id=0, gfx=90402, device_id=0x74A0
        )
    devices = list(by_id(node).values())
    assert column(devices, "numa") == [k for k in range(4) for _ in range(count // 4)]
    assert {(d["uuid"], d["memory"]["unified"]) for d in devices} == {(None, True)}
