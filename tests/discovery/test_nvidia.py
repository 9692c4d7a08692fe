"""NVIDIA cards are found from whichever of procfs, /dev and NVML there are."""

import os
import shutil

import pytest

from support import GIB
from support.nvidia import GPU_IS_LOST, NOT_SUPPORTED, UNKNOWN, UNREAD_UUID
from views import by_id, cuda_job_sees, hidden, ids, job_variables, listed


def test_a_card_is_described_in_full(node):
    (card,) = node.add_nvidia(pci="000f:cb:00.0", minor=5, numa=3, memory=40 * GIB, reserved=GIB)
    node.use(card, memory=4 * GIB)
    expected = {
        "id": card.uuid,
        "uuid": card.uuid,
        "index": 0,
        "vendor": "nvidia",
        "kind": "gpu",
        "name": card.name,
        "arch": None,
        "pci": "000f:cb:00.0",
        "node": "/dev/nvidia5",
        "numa": 3,
        "cpus": "48-63",
        "parent": None,
        "profile": None,
        "usable": True,
        "reason": None,
        "detail": None,
        "leases": [],
        "memory": {"total": 40 * GIB, "free": 35 * GIB, "unified": False, "source": "nvml"},
    }
    (device,) = node.ls()["devices"]
    assert {key: device[key] for key in expected} == expected


def test_the_numberings_are_joined_by_card(node):
    addresses = ["0001:0a:00.0", "0000:cb:00.0", "10000:01:00.0", "0000:1b:00.0", "ffff:01:00.0"]
    cards = node.add_nvidia(5, pci=addresses, minor=[3, 0, 1, 10, 2], memory=[GIB * i for i in range(1, 6)])
    on_the_bus = [cards[i] for i in (3, 1, 0, 4, 2)]
    found = [(d["id"], d["pci"], d["node"], d["memory"]["total"]) for d in node.ls()["devices"]]
    assert found == [(card.id, card.pci, f"/dev/nvidia{card.minor}", card.memory) for card in on_the_bus]
    for index, card in enumerate(on_the_bus):
        assert cuda_job_sees(node, "--device", index) == [card.uuid]


def test_like_cards_are_handed_over_by_index_since_some_programs_fail_on_uuids(node):
    cards = node.add_nvidia(3, minor=[2, 0, 1])
    variables = job_variables(node, "--device", cards[2].id)
    assert (variables["CUDA_VISIBLE_DEVICES"], variables["CUDA_DEVICE_ORDER"]) == ("2", "PCI_BUS_ID")


def test_without_a_library_to_ask_cards_are_listed_and_handed_out_with_memory_unknown(node):
    cards = node.add_nvidia(2, minor=[1, 0])
    node.remove_library("nvidia-ml")
    node.nvidia.fail("cuDeviceTotalMem", UNKNOWN)
    devices = node.ls()["devices"]
    assert [(d["id"], d["name"], d["pci"]) for d in devices] == [(c.id, c.name, c.pci) for c in cards]
    assert [devices[0]["memory"][key] for key in ("total", "free", "source")] == [None] * 3
    assert cuda_job_sees(node, "--device", 1) == [cards[1].uuid]


def test_without_procfs_nvml_tells_all(node):
    cards = node.add_nvidia(2, minor=[5, 2])
    with_procfs = node.ls()
    node.nvidia.hide_procfs()
    assert node.ls() == with_procfs
    assert cuda_job_sees(node, "--device", 1) == [cards[1].uuid]


def test_without_procfs_or_nvml_the_device_nodes_still_give_a_card_to_each_job(node):
    cards = node.add_nvidia(2, minor=[5, 2])
    node.nvidia.hide_procfs()
    node.remove_library("nvidia-ml")
    assert len(listed(node)) == 2
    seen = [cuda_job_sees(node, "--device", index) for index in range(2)]
    assert sorted(seen) == sorted([card.uuid] for card in cards)


@pytest.mark.parametrize("shown", [UNREAD_UUID, None], ids=["question-marks", "no-line"])
def test_a_uuid_that_procfs_lacks_comes_from_a_library_or_the_address_stands_in(node, shown):
    cards = node.add_nvidia(2)
    for card in cards:
        node.nvidia.write_information(card, shown)
    assert listed(node) == ids(cards)

    node.remove_library("nvidia-ml")
    assert listed(node) == ids(cards)

    node.nvidia.fail("cuDeviceGetUuid", UNKNOWN)
    assert [(d["id"], d["uuid"]) for d in node.ls()["devices"]] == [(f"NVIDIA-{c.pci}", None) for c in cards]
    assert job_variables(node, "--device", 1)["CUDA_VISIBLE_DEVICES"] == "1"


def test_a_container_has_only_the_cards_whose_nodes_it_was_given(node):
    *others, granted = node.add_nvidia(3)
    for card in others:
        card.node.unlink()
    assert listed(node) == [granted.id]
    assert hidden(node) == dict.fromkeys(ids(others), "permission")
    assert cuda_job_sees(node) == [granted.uuid]


def test_a_node_needs_both_read_and_write_permission(node, unprivileged):
    closed, read_only, allowed = node.add_nvidia(3)
    closed.node.chmod(0)
    read_only.node.chmod(0o444)
    assert hidden(node, **unprivileged) == {closed.id: "permission", read_only.id: "permission"}
    assert cuda_job_sees(node, **unprivileged) == [allowed.uuid]


def test_no_card_is_usable_without_the_control_node(node):
    cards = node.add_nvidia(2)
    (node.root / "dev/nvidiactl").unlink()
    assert hidden(node).keys() == set(ids(cards))
    assert "nvidiactl" in by_id(node)[cards[0].id]["detail"]


def test_the_uvm_node_may_be_yet_to_be_made(node):
    cards = node.add_nvidia(2)
    (node.root / "dev/nvidia-uvm").unlink()
    assert listed(node) == ids(cards)


def test_an_excluded_card_takes_no_index(node):
    (excluded,) = node.add_nvidia(excluded=True)
    cards = node.add_nvidia(2)
    assert hidden(node) == {excluded.id: "excluded"}
    assert listed(node, env={"CUDA_VISIBLE_DEVICES": "0"}) == [cards[0].id]
    assert cuda_job_sees(node, "--device", cards[1].id) == [cards[1].uuid]


@pytest.mark.parametrize("code", [GPU_IS_LOST, UNKNOWN])
def test_a_dead_card_costs_one_card(node, code):
    first, dead, last = node.add_nvidia(3)
    node.nvidia.fail("nvmlDeviceGetHandleByIndex", code, dead)
    assert hidden(node) == {dead.id: "failed"}
    assert listed(node) == [first.id, last.id]
    # Whether CUDA still counts the dead card is not known, so only a UUID is safe.
    assert job_variables(node, "--device", last.id)["CUDA_VISIBLE_DEVICES"] == last.uuid


def test_without_procfs_a_dead_card_is_still_listed_as_failed(node):
    cards = node.add_nvidia(3)
    node.nvidia.hide_procfs()
    node.nvidia.fail("nvmlDeviceGetHandleByIndex", GPU_IS_LOST, cards[1])
    assert hidden(node) == {f"NVIDIA-{cards[1].pci}": "failed"}


@pytest.mark.parametrize("query", ["GetHandleByIndex", "GetPciInfo", "GetMinorNumber", "GetUUID"])
def test_without_procfs_a_failed_query_does_not_shift_jobs_onto_other_cards(node, query):
    first, faulty, last = node.add_nvidia(3, minor=[2, 0, 1])
    node.nvidia.hide_procfs()
    node.nvidia.fail(f"nvmlDevice{query}", UNKNOWN, faulty)
    for card in (first, last):
        assert cuda_job_sees(node, "--device", card.id) == [card.uuid]


@pytest.mark.parametrize(
    "query",
    [
        "GetUUID",
        "GetName",
        "GetPciInfo",
        "GetMinorNumber",
        "GetMemoryInfo_v2",
        "GetMigMode",
        "GetComputeRunningProcesses",
        "GetNvLinkState",
    ],
)
def test_a_failed_query_costs_nothing_that_is_known_otherwise(node, query):
    card, _ = node.add_nvidia(2, minor=[1, 0], memory=[16 * GIB, 32 * GIB])
    sound = node.ls()
    node.nvidia.fail(f"nvmlDevice{query}", NOT_SUPPORTED, card)
    assert node.ls() == sound


def test_without_procfs_or_the_bus_a_card_with_no_address_makes_indices_uncertain(node):
    cards = node.add_nvidia(3)
    node.nvidia.hide_procfs()
    shutil.rmtree(node.root / "sys/bus/pci")
    node.nvidia.fail("nvmlDeviceGetPciInfo", UNKNOWN, cards[0])
    for card in cards:
        assert job_variables(node, "--device", card.id)["CUDA_VISIBLE_DEVICES"] == card.uuid


def test_sensors_are_shown_where_they_can_be_had(node):
    _, working, mute = node.add_nvidia(3)
    node.use(working, pid=4321, memory=GIB)
    node.nvidia.fail("nvmlDeviceGetPowerUsage", NOT_SUPPORTED, mute)
    readings = [(d["utilization"], d["temperature"], d["power"]) for d in node.ls()["devices"]]
    assert readings == [(0, 33, 52), (97, 71, 313), (0, 33, None)]
    table = node.allot("ls", "--no-header", "-o", "util,temp,power").stdout
    assert table.splitlines()[1].split() == ["97%", "71", "C", "313", "W"]


@pytest.mark.parametrize("command", [["ls"], ["run", "--", "true"]], ids=["ls", "run"])
def test_a_sound_node_pays_for_neither_libcuda_nor_sensors_nor_a_walk_of_the_bus(node, command):
    (card,) = node.add_nvidia()
    node.nvidia.hang("cuInit")
    node.nvidia.hang("nvmlDeviceGetPowerUsage")
    # Whoever opens a FIFO that has no writer waits for ever.
    pci_class = node.sysroot.pci_folder(card.pci) / "class"
    pci_class.unlink()
    os.mkfifo(pci_class)
    result = node.allot(*command)
    assert result.returncode == 0
    assert "driver" not in result.stderr
