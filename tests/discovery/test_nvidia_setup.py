"""Machines on which the driver's nodes, module or libraries are not all in place."""

import json
import os

import pytest

from support import GIB
from support.nvidia import NOT_SUPPORTED
from views import by_id, cuda_job_sees, hidden, ids, listed, status_of, take_snapshot


def remove_nodes(node, pattern="nvidia*"):
    for path in (node.root / "dev").glob(pattern):
        path.unlink()


@pytest.mark.parametrize("missing", ["nvidia*", "nvidia[01]", "nvidia1"])
def test_the_first_job_after_a_boot_gets_cards_that_have_no_nodes_yet(node, missing):
    cards = node.add_nvidia(2)
    node.nvidia.add_quirk("makes-nodes")
    remove_nodes(node, missing)
    assert cuda_job_sees(node, "-g", 2) == ids(cards)


def test_a_snapshot_that_made_the_nodes_has_them(node):
    cards = node.add_nvidia(2)
    node.nvidia.add_quirk("makes-nodes")
    remove_nodes(node)
    assert listed(node, "--machine", take_snapshot(node)) == ids(cards)


def test_nodes_that_cannot_be_made_hide_their_cards(node):
    cards = node.add_nvidia(2)
    remove_nodes(node)
    assert hidden(node) == dict.fromkeys(ids(cards), "permission")


def test_nodes_without_the_module_are_no_usable_cards(node):
    node.add_nvidia(2)
    node.nvidia.unload_module()
    devices = by_id(node).values()
    assert [device["reason"] for device in devices] == ["driver", "driver"]
    assert all("modprobe nvidia" in device["remedy"] for device in devices)
    assert status_of(node) == 125


def test_processes_are_listed_by_whichever_version_of_the_call_is_supported(node):
    """As with the mock NVML of NVIDIA/k8s-test-infra."""
    (card,) = node.add_nvidia()
    node.use(card, os.getpid(), GIB // 8)
    node.nvidia.fail("nvmlDeviceGetComputeRunningProcesses_v2", NOT_SUPPORTED)
    assert json.loads(node.allot("ls", "--json").stdout)["devices"][0]["busy"]


@pytest.mark.parametrize("name", ["libnvidia-ml.so.1", "libcuda.so.1"])
def test_the_doctor_says_why_a_library_did_not_load(node, name):
    node.add_nvidia()
    (node.libraries / name).write_text("cut off")
    assert f"{name}: file too short" in node.allot("doctor").stdout
    assert str(node.libraries) not in take_snapshot(node).read_text()


@pytest.mark.parametrize("name", ["nvidia-ml", "cuda"])
def test_the_doctor_names_the_folder_that_the_loader_does_not_search(node, name):
    node.add_nvidia()
    node.remove_library(name)
    if (node.libraries / f"lib{name}.so.1").exists():
        pytest.skip("this machine has the real library where the loader finds it")
    assert "/usr/local/nvidia/lib64" not in node.allot("doctor").stdout
    node.sysroot.write(f"usr/local/nvidia/lib64/lib{name}.so.1", "")
    assert "/usr/local/nvidia/lib64; add that folder to LD_LIBRARY_PATH" in node.allot("doctor").stdout
