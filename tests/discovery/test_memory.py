"""Memory comes from NVML, libcuda or the kernel, and says which. Unified memory is booked once."""

import pytest

from support import GIB, MIB
from support.jobs import Job
from support.mig import MigCard
from support.nvidia import EXCLUSIVE_MODE, FUNCTION_NOT_FOUND, NO_PERMISSION, NOT_SUPPORTED, UNKNOWN
from support.processes import PATIENCE
from views import by_id, hidden, job_variables, only_device, remarks, status_of

CONTEXT_COST = 400 * MIB
MI300A = {"name": "AMD Instinct MI300A", "gfx": 90402, "device_id": 0x74A0}
STRIX_HALO = {"name": "Radeon 8060S", "gfx": 110501, "device_id": 0x1586}


def memory_of(node):
    return only_device(node)["memory"]


def add_spark(node, available=115 * GIB, name="NVIDIA GB10"):
    node.sysroot.set_host_memory(total=120 * GIB, free=41 * GIB, available=available)
    return node.add_nvidia(name=name, memory=None)[0]


def test_nvml_v1_stands_in_for_v2_and_its_reserve_does_not_make_a_card_busy(node):
    node.add_nvidia(2, memory=80 * GIB, reserved=1500 * MIB)
    node.nvidia.fail("nvmlDeviceGetMemoryInfo_v2", FUNCTION_NOT_FOUND)
    for device in node.ls()["devices"]:
        assert (device["memory"]["total"], device["memory"]["source"], device["busy"]) == (
            80 * GIB,
            "nvml",
            False,
        )
    (remark,) = remarks(node)
    assert "v1" in remark and "error 13" in remark


@pytest.mark.parametrize("code", [NOT_SUPPORTED, NO_PERMISSION, UNKNOWN])
def test_a_discrete_card_whose_query_fails_has_cudas_figures_and_is_not_unified(node, code):
    (card,) = node.add_nvidia(memory=40 * GIB, reserved=GIB)
    node.use(card, memory=4 * GIB)
    node.nvidia.fail("nvmlDeviceGetMemoryInfo", code)
    assert memory_of(node) == {
        "total": 39 * GIB,
        "free": 35 * GIB - CONTEXT_COST,
        "unified": False,
        "source": "cuda",
    }


def test_with_no_source_at_all_memory_is_unknown_and_still_not_unified(node):
    node.add_nvidia()
    node.nvidia.fail("nvmlDeviceGetMemoryInfo", NOT_SUPPORTED)
    node.remove_library("cuda")
    assert memory_of(node) == {"total": None, "free": None, "unified": False, "source": None}


@pytest.mark.parametrize(
    "command", [["ls"], ["run", "--", "true"], ["map", "--no-log", "--", "true", ":::", 1, 2, 3, 4, 5]]
)
def test_a_fallback_is_remarked_on_once_with_its_error(node, command):
    node.add_nvidia(3)
    node.nvidia.fail("nvmlDeviceGetMemoryInfo", NO_PERMISSION)
    result = node.allot(*command)
    (remark,) = [line for line in result.stderr.splitlines() if "NVML" in line]
    assert result.returncode == 0
    assert "no permission, error 4" in remark and "CUDA" in remark


def test_no_context_is_made_on_an_exclusive_or_masked_card_or_for_a_launch(node):
    exclusive, plain, masked = node.add_nvidia(3)
    node.remove_library("nvidia-ml")
    node.nvidia.set(exclusive, compute_mode=EXCLUSIVE_MODE)
    for card in (exclusive, masked):
        node.nvidia.hang("cuDevicePrimaryCtxRetain", card)
    devices = by_id(node, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    assert [devices[card.id]["memory"]["free"] is None for card in (exclusive, plain, masked)] == [
        True,
        False,
        True,
    ]
    assert status_of(node, "-m", "1G") == 0
    assert not node.nvidia.stalls


def test_a_share_of_an_exclusive_card_takes_all_of_it(node):
    node.nvidia.set(node.add_nvidia()[0], compute_mode=EXCLUSIVE_MODE)
    assert "XLA_PYTHON_CLIENT_MEM_FRACTION" not in job_variables(node, "-m", "1G")
    Job(node, "-g", "0.25").running()
    assert status_of(node, "-g", "0.25") == 75


def test_under_mps_an_exclusive_card_is_shared(node):
    (card,) = node.add_nvidia()
    node.nvidia.set(card, compute_mode=EXCLUSIVE_MODE)
    node.sysroot.write("proc/4321/comm", "nvidia-cuda-mps")
    node.use(card, pid=4321, memory=30 * MIB)
    Job(node, "-g", "0.25").running()
    assert status_of(node, "-g", "0.25") == 0


@pytest.mark.parametrize("library", ["cuda", "nvidia-ml"])
def test_a_mig_parent_is_not_given_a_slices_memory_or_the_hosts(node, library):
    card = MigCard(node, layout="1g.5gb@0")
    node.remove_library(library)
    assert hidden(node) == {card.id: "partitioned"}
    assert by_id(node)[card.id]["memory"] == {"total": None, "free": None, "unified": False, "source": None}


def test_a_coherent_card_has_its_own_numa_nodes_memory_and_never_the_hosts(node):
    (card,) = node.add_nvidia(name="NVIDIA GH200 480GB", memory=96 * GIB, reserved=0)
    node.sysroot.write(f"proc/driver/nvidia/gpus/{card.pci}/numa_status", "Node: 9\nStatus: online")
    node.sysroot.set_node_memory(9, total=95 * GIB, free=60 * GIB, cache=30 * GIB)
    node.use(card, memory=30 * GIB)
    assert memory_of(node) == {"total": 96 * GIB, "free": 66 * GIB, "unified": False, "source": "nvml"}
    assert status_of(node) == 0

    node.remove_library("nvidia-ml")
    node.remove_library("cuda")
    assert memory_of(node) == {"total": 95 * GIB, "free": 90 * GIB, "unified": False, "source": "meminfo"}


@pytest.mark.parametrize("name", ["NVIDIA GB10", "NVIDIA Thor", "NVIDIA of next year"])
@pytest.mark.parametrize("has_nvml", [True, False])
def test_the_page_cache_counts_as_free_unified_memory(node, name, has_nvml):
    add_spark(node, name=name)
    if not has_nvml:
        node.remove_library("nvidia-ml")
    assert memory_of(node) == {"total": 120 * GIB, "free": 115 * GIB, "unified": True, "source": "meminfo"}
    (remark,) = remarks(node)
    assert ("not supported" if has_nvml else "not found") in remark


@pytest.mark.parametrize(("pages", "free"), [(16, 10 * GIB), (51200, 100 * GIB)])
def test_huge_pages_count_only_where_they_are_the_larger_pool(node, pages, free):
    add_spark(node, available=10 * GIB)
    with (node.root / "proc/meminfo").open("a") as meminfo:
        meminfo.write(f"HugePages_Free: {pages}\nHugepagesize: 2048 kB\n")
    assert memory_of(node)["free"] == free


def test_ram_that_the_host_uses_is_not_booked_but_leaves_the_card_free(node):
    add_spark(node, available=70 * GIB)
    refusal = node.allot("run", "--wait", "0", "-m", "80G", "--", "true")
    assert refusal.returncode == 75
    assert "the host uses 50.0 GiB" in refusal.stderr
    assert status_of(node) == 0
    Job(node, "-m", "40G").running()
    assert [status_of(node, "-m", size) for size in ("40G", "25G")] == [75, 0]


def test_ram_that_a_lease_uses_is_not_counted_against_others_a_second_time(node):
    card = add_spark(node)
    job = Job(node, "-m", "60G").running()
    node.use(card, pid=job.pid, memory=60 * GIB)
    node.sysroot.set_host_memory(total=120 * GIB, free=GIB, available=55 * GIB)
    assert status_of(node, "-m", "50G") == 0


def test_a_booking_starts_once_the_host_gives_ram_back(node):
    add_spark(node, available=10 * GIB)
    waiter = node.start("run", "-m", "80G", "--", "true")
    while "wait" not in waiter.stderr.readline():
        assert waiter.poll() is None
    node.sysroot.set_host_memory(total=120 * GIB, free=GIB, available=100 * GIB)
    assert waiter.wait(PATIENCE) == 0


@pytest.mark.parametrize("kfd_says", [108 * GIB, 512 * MIB])
def test_an_apu_with_a_small_carve_out_has_the_gtt_pool_and_shows_both(node, kfd_says):
    node.sysroot.set_host_memory(total=127 * GIB, free=GIB, available=100 * GIB)
    (card,) = node.add_amd(memory=kfd_says, carve_out=512 * MIB, **STRIX_HALO)
    node.sysroot.set_pci(card.pci, mem_info_gtt_total=108 * GIB)
    device = only_device(node)
    assert [device["memory"][key] for key in ("total", "free", "unified")] == [108 * GIB, 100 * GIB, True]
    assert device["carve_out"] == 512 * MIB
    assert "512" in node.allot("ls").stdout


def test_a_large_carve_out_is_the_apus_own_whatever_the_host_has_left(node):
    node.sysroot.set_host_memory(total=31 * GIB, free=GIB, available=20 * GIB)
    (card,) = node.add_amd(memory=96 * GIB, carve_out=96 * GIB, **STRIX_HALO)
    node.sysroot.set_pci(card.pci, mem_info_gtt_total=15 * GIB, mem_info_vram_used=GIB)
    assert memory_of(node) == {"total": 96 * GIB, "free": 95 * GIB, "unified": False, "source": "sysfs"}


def test_each_socket_of_an_mi300a_node_shares_out_its_own_ram_once(node):
    node.add_amd(2, numa=[0, 1], memory=240 * GIB, partitions=2, **MI300A)
    node.sysroot.set_node_memory(0, total=120 * GIB, free=10 * GIB, cache=30 * GIB)
    node.sysroot.set_node_memory(1, total=120 * GIB, free=100 * GIB)
    memories = [device["memory"] for device in node.ls()["devices"]]
    assert [memory["total"] for memory in memories] == [60 * GIB] * 4
    assert [memory["free"] for memory in memories] == [20 * GIB] * 2 + [50 * GIB] * 2
    assert status_of(node, "-m", "100G") == 125


def test_amd_sensors_are_read_unless_that_would_wake_the_card(node):
    for card, state in zip(node.add_amd(2), ["active", "suspended"], strict=True):
        files = {
            "hwmon/hwmon3/temp1_input": 45000,
            "hwmon/hwmon3/power1_average": 212000000,
            "power/runtime_status": state,
        }
        node.sysroot.set_pci(card.pci, gpu_busy_percent=80, **files)
    readings = [(d["utilization"], d["temperature"], d["power"]) for d in node.ls()["devices"]]
    assert readings == [(80, 45, 212), (None, None, None)]
