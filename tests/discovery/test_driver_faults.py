"""A fault costs as little as it can, and is never reported as "no GPUs"."""

import json
import os
import subprocess
import time

import pytest

from support import GIB
from support.nvidia import (
    CUDA_MISMATCH,
    CUDA_NOT_READY,
    CUDA_STUB,
    DRIVER_NOT_LOADED,
    DRIVER_VERSION,
    FUNCTION_NOT_FOUND,
    GPU_IS_LOST,
    PROHIBITED_MODE,
    VERSION_MISMATCH,
)
from views import by_id, cuda_job_sees, hidden, ids, job_variables, listed, only_device, remarks, status_of


def outside_processes(node):
    return [
        (each["pid"], each["memory"]) for each in json.loads(node.allot("ps", "--json").stdout)["outside"]
    ]


def test_a_card_that_is_lost_after_giving_its_handle_is_never_leased(node):
    sound, lost = node.add_nvidia(2)
    node.nvidia.fail("nvmlDeviceGetMemoryInfo", GPU_IS_LOST, lost)
    assert hidden(node) == {lost.id: "failed"}
    assert cuda_job_sees(node, "-g", "all") == [sound.uuid]


def test_a_card_in_prohibited_mode_is_excluded_and_shifts_no_job(node):
    prohibited, sound = node.add_nvidia(2)
    node.nvidia.set(prohibited, compute_mode=PROHIBITED_MODE)
    assert hidden(node) == {prohibited.id: "excluded"}
    assert cuda_job_sees(node) == [sound.uuid]


def test_a_version_mismatch_shows_both_versions_and_the_remedy(node):
    cards = node.add_nvidia(2)
    library = node.libraries / "libnvidia-ml.so.1"
    library.symlink_to(library.rename(node.libraries / "libnvidia-ml.so.550.144.03"))
    node.nvidia.fail("nvmlInit", VERSION_MISMATCH)
    assert hidden(node) == dict.fromkeys(ids(cards), "driver")
    for result, status in ((node.allot("ls"), 1), (node.allot("run", "--", "true"), 125)):
        assert result.returncode == status
        assert all(word in result.stderr for word in (DRIVER_VERSION, "550.144.03", "reboot"))


@pytest.mark.parametrize("call", ["nvmlInit", "nvmlDeviceGetHandleByIndex", "nvmlDeviceGetMemoryInfo"])
@pytest.mark.parametrize("has_procfs", [True, False])
def test_a_hung_driver_costs_one_deadline_and_is_blamed(node, clock, call, has_procfs):
    node.add_nvidia(2)
    if not has_procfs:
        node.nvidia.hide_procfs()
    node.nvidia.hang(call)
    node.nvidia.hang("cuInit")
    clock.skip_hangs()
    result = node.allot("ls", "--count")
    assert len(node.nvidia.stalls) == 1
    assert (result.returncode, result.stdout) == (1, "0\n")
    assert "driver did not answer" in result.stderr


def test_the_deadline_is_the_one_that_is_set(node):
    node.add_nvidia()
    node.nvidia.hang("nvmlInit")
    began = time.monotonic()
    result = node.allot("ls", env={"ALLOT_DRIVER_TIMEOUT": "0.5s"})
    assert time.monotonic() - began >= 0.5
    assert "driver did not answer" in result.stderr
    assert "slow to answer" not in result.stderr


def test_the_cards_before_a_hung_one_are_still_handed_out(node, clock):
    sound, stuck = node.add_nvidia(2)
    node.nvidia.hang("nvmlDeviceGetComputeRunningProcesses", stuck)
    clock.skip_hangs()
    assert hidden(node) == {stuck.id: "driver"}
    assert job_variables(node)["CUDA_VISIBLE_DEVICES"] == sound.uuid


def test_a_hang_at_shutdown_costs_no_card(node, clock):
    cards = node.add_nvidia(2)
    node.nvidia.hang("nvmlShutdown")
    clock.skip_hangs()
    assert listed(node) == ids(cards)


def test_a_hung_libcuda_is_blamed_too(node, clock):
    (card,) = node.add_nvidia()
    node.remove_library("nvidia-ml")
    node.nvidia.hang("cuInit")
    clock.skip_hangs()
    assert hidden(node) == {card.id: "driver"}


def test_a_crash_of_nvml_costs_only_its_figures(node):
    first, second = node.add_nvidia(2)
    node.nvidia.crash("nvmlDeviceGetName", second)
    assert [by_id(node)[card.id]["memory"]["source"] for card in (first, second)] == ["nvml", "cuda"]
    assert "crashed" in remarks(node)[0]


def test_a_stub_nvml_is_named_and_costs_no_card(node):
    cards = node.add_nvidia(2)
    node.nvidia.fail("nvmlInit", DRIVER_NOT_LOADED)
    assert listed(node) == ids(cards)
    assert "stub" in remarks(node)[0]


@pytest.mark.parametrize(
    ("code", "word"), [(CUDA_STUB, "stub"), (CUDA_MISMATCH, "mismatch"), (CUDA_NOT_READY, "fabricmanager")]
)
def test_a_libcuda_that_no_job_could_start_is_a_driver_fault(node, code, word):
    node.add_nvidia()
    node.nvidia.fail("nvmlInit", DRIVER_NOT_LOADED)
    node.nvidia.fail("cuInit", code)
    result = node.allot("ls")
    assert result.returncode == 1
    assert word in result.stderr


def test_a_library_with_no_symbols_that_prints_a_banner_spoils_nothing(node):
    cards = node.add_nvidia(2)
    source = '#include <unistd.h>\n__attribute__((constructor)) void f(void) { write(1, "WARNING\\n", 8); }'
    compiler = [os.environ.get("CC", "cc"), "-w", "-shared", "-fPIC", "-x", "c", "-"]
    subprocess.run(
        [*compiler, "-o", node.libraries / "libnvidia-ml.so.1"], input=source, text=True, check=True
    )
    assert listed(node) == ids(cards)
    assert "a function is missing" in remarks(node)[0]


@pytest.mark.parametrize("driver", ["recent", "early-r535", "only-v3", "only-v1"])
def test_process_lists_are_right_whatever_the_size_of_their_records(node, driver):
    (card,) = node.add_nvidia()
    processes = [(4100001, GIB), (4100002, 2 * GIB), (4100003, 3 * GIB)]
    for pid, memory in processes:
        node.use(card, pid=pid, memory=memory)
    if driver == "early-r535":
        node.nvidia.lengthen_process_records()
    for version in {"only-v3": ["v2"], "only-v1": ["v2", "v3"]}.get(driver, []):
        node.nvidia.fail(f"nvmlDeviceGetComputeRunningProcesses_{version}", FUNCTION_NOT_FOUND)
    assert outside_processes(node) == processes


def test_a_name_that_is_not_utf8_gives_valid_json_and_a_safe_table(node):
    node.add_nvidia(name="NVIDIA ???")
    description = node.dir.parent / "standin.txt"
    description.write_bytes(description.read_bytes().replace(b"???", b"\xf8\x95\x1b"))
    assert only_device(node)["name"] == "NVIDIA \ufffd\ufffd\x1b"
    for command in ("ls", "doctor"):
        assert r"NVIDIA \xf8\x95\x1b" in node.allot(command).stdout
    assert status_of(node) == 0


def test_a_card_with_no_driver_is_found_beside_working_ones_only_on_request(node):
    cards = node.add_nvidia()
    node.sysroot.add_pci(
        "0000:f0:00.0", vendor=0x1002, device=0x74A1, pci_class=0x120000, driver="amdgpu", numa=0, cpus="0"
    )
    node.sysroot.unbind("0000:f0:00.0")
    assert listed(node) == ids(cards)
    assert hidden(node) == {"AMD-0000:f0:00.0": "driver"}
