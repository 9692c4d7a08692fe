"""Leases, their queue and their variables."""

import json
import signal
import subprocess
import time

import pytest

from support import wait_until
from support.jobs import BOB, PATIENCE, Job, as_user, can_start, job_variables, leases
from support.measuring import uses
from support.needs import needs_two_users


def test_a_lease_excludes_the_command_until_it_is_released(node, python):
    (card,) = node.add_nvidia()
    program = python.start(
        """
        import gc
        with allot.lease(command="my notebook") as lease:
            print(lease.id, lease.devices[0].id)
            input()
        print(lease.closed)
        input()
        allot.lease()
        gc.collect()
        print("dropped")
        input()
        """,
        stdin=subprocess.PIPE,
    )
    lease, device = program.stdout.readline().split()
    assert device == card.id
    assert leases(node)[lease]["command"] == "my notebook"
    assert not can_start(node)
    for line, is_free in ("True\n", True), ("dropped\n", False):
        print(file=program.stdin, flush=True)
        assert program.stdout.readline() == line
        assert can_start(node) == is_free
    program.kill()
    program.wait()
    assert can_start(node)


def test_a_wait_runs_out_or_is_served(node, python):
    node.add_nvidia()
    job = Job(node).running()
    program = python.start("""
        for wait, seconds in (0, 0), (0.1, 0.1), ("150ms", 0.15):
            began = time.monotonic()
            with raises(allot.BusyError, "waiting for"):
                allot.lease(wait=wait)
            assert time.monotonic() - began >= seconds
        print("gave up")
        print(allot.lease(wait=30).devices[0].id)
        """)
    assert program.stdout.readline() == "gave up\n"
    said = program.stderr.readline()
    assert said.startswith("waiting for 1 GPU") and job.lease in said
    job.finish()
    assert program.communicate(timeout=30) == (f"{job.devices[0]}\n", "")


def test_ctrl_c_leaves_the_queue_and_a_harmless_signal_does_not(node, python):
    node.add_nvidia()
    job = Job(node).running()
    program = python.start("""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
        try:
            allot.lease()
        except KeyboardInterrupt as kept:
            print("interrupted")
            time.sleep(60)
        """)
    wait_until(lambda: len(leases(node)) == 2)
    queue = list(leases(node))
    program.send_signal(signal.SIGUSR1)
    assert program.stdout.readline() == "handled\n"
    assert list(leases(node)) == queue
    program.send_signal(signal.SIGINT)
    assert program.stdout.readline() == "interrupted\n"
    assert list(leases(node)) == [job.lease]


@needs_two_users
@pytest.mark.parametrize(("size", "count"), [("2", 2), ("all", 4)])
def test_threads_that_lease_in_a_loop_do_not_starve_another_users_large_job(node, python, size, count):
    node.add_nvidia(4)
    ticks = node.dir / "ticks"
    ticks.touch()
    program = python.start("""
        import logging, threading
        logging.disable()
        def work(phase):
            while True:
                with allot.lease(gpus=1), open("ticks", "a") as ticks:
                    print(file=ticks)
                    time.sleep(0.4 - (time.monotonic() - phase) % 0.4)
        # The threads let go in turn, so that two cards are never free together by chance.
        for phase in 0, 0.1, 0.2, 0.3:
            threading.Thread(target=work, args=[phase]).start()
        """)
    wait_until(lambda: ticks.stat().st_size >= 8, PATIENCE)
    large = Job(node, "-g", size, **as_user(BOB)).running()
    assert len(large.devices) == count
    large.finish()
    before = ticks.stat().st_size
    wait_until(lambda: ticks.stat().st_size > before + 4, PATIENCE)
    program.kill()
    assert program.communicate()[1] == "", "a thread was refused"


def test_cancel_says_at_once_that_it_cannot_end_a_library_lease(node, python):
    node.add_nvidia()
    program = python.start("print(allot.lease().id); time.sleep(60)")
    lease = program.stdout.readline().strip()
    began = time.monotonic()
    result = node.allot("cancel", lease)
    assert time.monotonic() - began < 3
    assert result.returncode == 1
    assert "library" in result.stderr
    assert str(program.pid) in result.stderr
    assert program.poll() is None
    assert list(leases(node)) == [lease]


def test_the_environment_is_that_of_run_and_loses_what_must_be_unset(node, python):
    node.add_amd(2)
    (line,) = python.run(
        """
        import json
        before = dict(os.environ)
        with allot.lease() as lease:
            child = os.environ | lease.env
            assert before | lease.env == child and dict(lease.env).items() <= child.items()
            assert os.environ == before
            lease.activate().activate()
            assert os.environ == child
        assert os.environ == before
        print(json.dumps(child))
        """,
        CUDA_VISIBLE_DEVICES="0,1",
    )
    given, expected = json.loads(line), job_variables(node, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    assert "CUDA_VISIBLE_DEVICES" not in given
    for name in "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ALLOT_DEVICES":
        assert given[name] == expected[name]


def test_activation_moves_this_process_until_cuda_starts(node, python):
    cards = node.add_nvidia(3)
    assert python.run("""
        lease = allot.lease(device=1).activate()
        print(allot.device(cuda=0).id)
        cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
        lease.activate()
        assert cuda.cuInit(0) == 0 == cuda.cuDeviceGetCount(ctypes.byref(count))
        print(count.value)
        lease.release()
        with raises(allot.CudaInitializedError, "restart"), allot.lease() as late:
            late.activate()
        assert "ALLOT_LEASE" not in os.environ
        """) == [cards[1].id, "1"]


def test_active_leases_nest_and_are_undone_in_any_order(node, python):
    node.add_nvidia(3)
    assert python.run("""
        before = dict(os.environ)
        outer = allot.lease(gpus=2).activate()
        with raises(allot.ImpossibleError, ""):
            allot.lease(gpus=3)
        inner = allot.lease(gpus=0.5).activate()
        assert inner.devices[0] in outer.devices
        outer.release()
        assert os.environ["ALLOT_LEASE"] == inner.id
        inner.release()
        print(os.environ == before)
        """) == ["True"]


def test_request_values_reach_the_library(node, python):
    cards = node.add_nvidia(3)
    assert python.run("""
        first, _, last = allot.devices()
        with allot.lease(gpus="all", device=[first, 2], ids="uuid", need=["bf16", "graphs"], vendor="nvidia",
                         min_gpu_mem="1G", model="A100", ignore_busy=True, gpu_mem=None) as lease:
            print(*sorted(lease.env["CUDA_VISIBLE_DEVICES"].split(",")))
        with allot.lease(gpu_mem="10G", ignore_busy=False) as a, allot.lease(gpus=1 / 3, need=[]) as b:
            assert a.devices == b.devices == (last,)
        assert allot.lease(gpus=0).devices == ()
        """) == [" ".join(sorted([cards[0].id, cards[2].id]))]


def test_a_forked_child_does_not_release_its_parents_lease(node, python):
    node.add_nvidia()
    assert python.run("""
        with allot.lease():
            if not (child := os.fork()):
                sys.exit()
            os.waitpid(child, 0)
            with raises(allot.BusyError, ""):
                allot.lease(wait=0)
            print("held")
        """) == ["held"]


def test_leases_go_back_into_a_deleted_state_folder_wherever_the_program_has_gone(node, python):
    node.add_nvidia()
    program = python.start("""
        os.environ["ALLOT_STATE_DIR"] = "../state"
        shares = [allot.lease(gpus=0.4, name=name) for name in "ab"]
        os.chdir("/proc")
        print(*(each.id for each in shares))
        ctypes.PyDLL(None).pause()  # and keeps the interpreter's lock
        """)
    held = dict(zip(program.stdout.readline().split(), "ab", strict=True))
    node.state.rename(node.dir / "gone")
    wait_until(lambda: {key: each["name"] for key, each in leases(node).items()} == held)
    wait_until(lambda: can_start(node, "-g", "0.2"))
    assert not can_start(node, "-g", "0.3")


def test_shares_spread_or_pack_and_keep_off_excluded_devices(node, python):
    node.add_nvidia(3)
    assert python.run("""
        first = allot.lease(gpus=0.25, exclude=[1, 2])
        packed = allot.lease(gpus=0.25, spread=False, exclude=[])
        spread = allot.lease(gpus=0.25, spread=True, exclude=1)
        assert allot.leases() == [first, packed, spread]
        assert packed.devices == first.devices
        packed.release()
        assert allot.leases() == [first, spread]
        print(*(each.devices[0].index for each in allot.leases()))
        """) == ["0 2"]


def test_usage_is_that_of_the_programs_own_processes(node, python):
    node.add_nvidia()
    Job(node, "-g", "0.5", script=uses(5, "never")).running()
    assert python.run(f"""
        def print_once(is_done):
            while not is_done(usage := lease.usage()):
                time.sleep(0.02)
            print(usage.used >> 30, usage.peak >> 30)

        with allot.lease(gpus=0.5) as lease:
            print_once(lambda _: True)
            child = subprocess.Popen({uses(3, "done")!r}.split(), env=os.environ | lease.env)
            print_once(lambda usage: usage.used >> 30 == 3 and usage.utilization)
            open("done", "w").close()
            child.wait()
            print_once(lambda usage: not usage.used)
        with raises(allot.ClosedLeaseError, ""):
            lease.usage()
        """) == ["0 0", "3 3", "0 3"]


def test_bad_requests_and_closed_leases(node, python):
    node.add_nvidia()
    assert python.run("""
        for words, request in [
            ("gpus", {"gpus": -1}), ("gpus", {"gpus": 1.5}), ("gpus", {"gpus": object()}),
            ("gpu-mem", {"gpu_mem": 20}), ("gpus", {"gpu": 1}), ("grpahs", {"need": "grpahs"}),
            ("NUL", {"model": "A\\0"}), ("wait", {"wait": -1}), ("wait", {"wait": "5"}),
            ("wait", {"wait": float("nan")}), ("wait", {"wait": True}),
            ("allot run --preemptible", {"preemptible": True}), ("allot run -m auto", {"gpu_mem": "auto"}),
            ("allot run --idle-timeout", {"idle_timeout": "1h"}), ("comma", {"name": "a,b"}),
        ]:
            with raises(allot.InputError, words):
                allot.lease(**request)
        with raises(allot.ImpossibleError, "2"):
            allot.lease(gpus=2)
        with allot.lease() as lease:
            (device,) = lease.devices
        lease.release()
        for use in lambda: lease.env, lambda: lease.devices, lease.activate, lease.__enter__:
            with raises(allot.ClosedLeaseError, lease.id):
                use()
        del lease, use
        os.environ["ALLOT_STATE_DIR"] = __file__
        with raises(allot.MachineError, __file__):
            allot.lease()
        print(device.memory().total >> 30)
        """) == ["40"]
