"""What liballot does, and leaves alone, in somebody else's process: a bare Python with ctypes."""

import shutil
import sys

import pytest

from support import GIB, build_dir

PRELUDE = """
import ctypes as c, os, sys
lib = c.CDLL(sys.argv[1])
lib.allot_inventory_device.restype = c.c_void_p
lib.allot_error_cause.restype = lib.allot_device_text.restype = c.c_char_p
lib.allot_cuda_is_initialized.restype = c.c_bool

class Memory(c.Structure):
    _fields_ = [("total", c.c_int64), ("free", c.c_int64), ("unified", c.c_bool), ("source", c.c_char_p)]

def open_inventory():
    inventory = c.c_void_p()
    assert lib.allot_inventory_new(sys.argv[2].encode(), c.byref(inventory)) == 0
    return inventory

def memory(inventory):
    figures = Memory()
    device = c.c_void_p(lib.allot_inventory_device(inventory, c.c_size_t(0)))
    code = lib.allot_device_memory(device, c.byref(figures))
    return figures.free if code == 0 else lib.allot_error_cause().decode()

def pause(*words):
    print(*words, flush=True)
    sys.stdin.readline()
"""


def guest(node, script, library=None):
    return [sys.executable, "-S", "-c", PRELUDE + script, library or build_dir() / "liballot.so.0", node.root]


@pytest.fixture
def lone_library(node):
    """A copy with no allot executable anywhere near it."""
    folder = node.dir / "a/b/lib"
    folder.mkdir(parents=True)
    return shutil.copy(build_dir() / "liballot.so.0", folder)


def start_guest(node, script, **options):
    return node.spawn(guest(node, script), stdin=-1, **options)


def step(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline().strip()


@pytest.mark.parametrize("with_helper", [True, False])
def test_it_leaves_its_host_as_it_was_and_cuda_usable_after_a_fork(node, lone_library, with_helper):
    node.add_nvidia(2)
    script = """
def state():
    fields = "SigBlk", "SigIgn", "SigCgt"
    masks = [line.split()[1] for line in open("/proc/self/status") if line.startswith(fields)]
    # glibc keeps signals 32 and 33 for its threads.
    signals = [int(mask, 16) & ~(3 << 31) for mask in masks]
    environ = c.POINTER(c.c_char_p).in_dll(c.CDLL(None), "environ")
    variables = list(iter(iter(environ).__next__, None))
    return signals, variables, os.listdir("/proc/self/fd"), os.listdir("/proc/self/task")

before = state()
inventory, answer, lease = open_inventory(), c.c_void_p(), c.c_void_p()
assert memory(inventory) > 0
assert lib.allot_can(inventory, None, b"graphs", 1, c.byref(answer)) == 0
assert lib.allot_lease_new((c.c_char_p * 2)(f"machine={sys.argv[2]}".encode(), None), c.byref(lease)) == 0
assert lib.allot_lease_wait(lease, c.c_int64(0)) == 0
lib.allot_lease_free(lease), lib.allot_answer_free(answer), lib.allot_inventory_free(inventory)
while len(os.listdir("/proc/self/task")) > 1:
    os.sched_yield()
assert state() == before and "libcuda" not in open("/proc/self/maps").read()
if os.fork() == 0:
    cuda = c.CDLL("libcuda.so.1")
    assert not lib.allot_cuda_is_initialized()
    os._exit(cuda.cuInit(0) or not lib.allot_cuda_is_initialized())
assert os.wait()[1] == 0
"""
    result = node.run(guest(node, script, None if with_helper else lone_library), env={"HOME": node.dir})
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize("machine", ["discrete", "unified", "no-nvml"])
def test_memory_is_fresh_and_starts_no_process_after_the_first_call(node, machine):
    [card] = node.add_nvidia(**({"name": "NVIDIA GB10", "memory": None} if machine == "unified" else {}))
    if machine == "no-nvml":
        node.remove_library("nvidia-ml")
    starts = node.dir / "starts"
    counter = node.dir / "counter"
    counter.write_text(f'#!/bin/sh\necho >>{starts}\nexec {node.binary} "$@"\n')
    counter.chmod(0o755)
    process = start_guest(
        node, "i = open_inventory()\nwhile True: pause(memory(i))", env={"ALLOT_HELPER": counter}
    )
    first = int(process.stdout.readline())
    started = starts.read_text()
    assert [int(step(process)) for _ in range(5)] == [first] * 5 and first > 0
    if machine == "discrete":
        node.use(card, pid=1, memory=3 * GIB)
        assert int(step(process)) == first - 3 * GIB
    assert starts.read_text() == started


def test_a_forked_child_asks_a_helper_of_its_own(node):
    node.add_nvidia()
    script = """
inventory = open_inventory()
expected = memory(inventory)
child = os.fork()
assert all(memory(inventory) == expected for _ in range(50))
if child == 0:
    lib.allot_inventory_free(inventory)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0 and memory(inventory) == expected
"""
    result = node.run(guest(node, script))
    assert (result.returncode, result.stderr) == (0, "")


def test_a_driver_that_hangs_later_is_an_error_and_may_recover(node):
    node.add_nvidia()
    script = "i = open_inventory()\nwhile True: pause(memory(i))"
    process = start_guest(node, script, env={"ALLOT_DRIVER_TIMEOUT": "2s"})
    first = process.stdout.readline().strip()
    node.nvidia.hang("nvmlDeviceGetMemoryInfo")
    assert "did not answer" in step(process)
    node.nvidia.clear_faults()
    assert step(process) == first


def test_the_cuda_ordinal_follows_cudas_order_and_not_the_bus(node):
    node.add_nvidia(name="NVIDIA T400")
    [fast] = node.add_nvidia(name="NVIDIA H100", speed=9)
    script = """
device = c.c_void_p()
assert lib.allot_inventory_cuda_device(open_inventory(), 0, c.byref(device)) == 0
print(lib.allot_device_text(device, 0).decode())
"""
    assert node.run(guest(node, script)).stdout.split() == [fast.id]
