"""A lease lasts until the job's last descendant has gone, and no longer."""

import os
import signal
import sys

import pytest

from support import is_running, wait_until
from support.accounting import HOUR
from support.jobs import Job, can_start, kill, leases, process_state
from support.needs import needs_namespaces

# A worker in a session of its own, with none of the job's descriptors.
DETACH = (
    f"{sys.executable} -I -S -c 'import subprocess; "
    'print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)\''
)


@pytest.fixture(autouse=True)
def card(node):
    return node.add_nvidia()[0]


def pids_of(job, roles):
    return [{"launcher": job.launcher.pid, "keeper": job.keeper, "job": job.pid}[role] for role in roles]


def stays_leased(node):
    return not can_start(node, "--wait", "400ms")


def await_deadline(job):
    wait_until(lambda: job.entry()["deadline"])


def comes_free(node):
    return can_start(node, "--wait", "20s") and leases(node) == {}


def test_card_is_free_the_moment_run_returns(node):
    assert all(can_start(node) for _ in range(20))


def test_leftover_keeps_the_lease_and_is_named_but_not_killed(node):
    job = Job(node, script=f"{DETACH}; exit 3").running()
    worker = int(job.line(1))
    assert job.status() == 3
    assert f"sleep (pid {worker}) still holds its lease" in job.remarks
    assert f"allot cancel {job.lease}" in job.remarks
    assert stays_leased(node)
    kill(worker)
    assert comes_free(node)


def test_ps_and_waiters_name_the_leftover_that_holds_a_lease(node):
    """samoylenkodmitry/Cranpose#522: a job starts a compiler cache's daemon, which never exits."""
    job = Job(node, script=f"{DETACH}; exit 0").running()
    leftover = f"sleep (pid {job.line(1)})"
    assert job.status() == 0
    assert leases(node)[job.lease]["detail"] == f"the command has ended, and left {leftover}"
    assert f"{leftover}, left by sh -c" in node.allot("ps").stdout
    assert f"which has ended and left {leftover}" in Job(node).waiting().remarks


def test_keeper_holds_no_pipe_open(node):
    result = node.allot("run", "--", "sh", "-c", "sleep 600 >/dev/null 2>&1 & echo started")
    assert (result.returncode, result.stdout) == (0, "started\n")
    assert len(leases(node)) == 1


@pytest.mark.parametrize("victims", [["job"], ["launcher", "job"], ["keeper", "job"]], ids="+".join)
def test_workers_of_a_killed_job_keep_the_card(node, victims):
    job = Job(node, script=f"{DETACH}; read _").running()
    worker = int(job.line(1))
    for pid in pids_of(job, victims):
        kill(pid)
    assert stays_leased(node)
    kill(worker)
    assert comes_free(node)


@pytest.mark.parametrize("victims", [["launcher"], ["keeper"], ["launcher", "keeper"]], ids="+".join)
def test_killing_allot_does_not_free_a_card_in_use(node, victims):
    job = Job(node).running()
    kill(*pids_of(job, victims))
    assert stays_leased(node)
    assert list(leases(node)) == [job.lease]
    assert job.finish() == (-signal.SIGKILL if "launcher" in victims else 0)
    assert comes_free(node)


def test_killing_the_process_group_spares_the_keeper(node):
    job = Job(node, script=f"{DETACH}; read _").running()
    job.line(1)
    wait_until(lambda: os.getpgid(job.keeper) != job.launcher.pid)
    os.killpg(job.launcher.pid, signal.SIGKILL)
    job.status()
    assert stays_leased(node)


def test_launcher_without_a_keeper_stays_for_leftovers_until_told_to_go(node):
    job = Job(node, script=f"{DETACH}; read _; exit 3").running()
    job.line(1)
    kill(job.keeper)
    job.launcher.stdin.close()
    wait_until(lambda: "stays to hold the lease" in job.remarks)
    assert stays_leased(node)
    job.launcher.terminate()
    assert job.status() == 3


def test_holder_killed_outright_leaves_nothing_stale(node):
    job = Job(node).running()
    waiter = Job(node).waiting()
    kill(job.keeper, job.launcher.pid, job.pid)
    assert waiter.running().devices == job.devices


def test_stopped_launcher_does_not_prolong_the_lease(node):
    job = Job(node).running()
    job.launcher.send_signal(signal.SIGSTOP)
    job.launcher.stdin.close()
    assert comes_free(node)


def test_nothing_of_allots_keeps_the_driver_or_a_device_open(node):
    job = Job(node).running()
    for pid in (job.launcher.pid, job.keeper):
        with open(f"/proc/{pid}/maps") as maps:
            assert str(node.libraries) not in maps.read()
        opened = (os.path.realpath(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd"))
        assert not any(path.startswith(f"{node.root}/dev") for path in opened)


def test_timeout_ends_the_whole_tree(node, clock):
    job = Job(node, "--timeout", "1h", script="setsid sleep 600 & echo $!; kill -STOP $$").running()
    wait_until(lambda: process_state(job.pid) == "T")
    await_deadline(job)
    clock.advance(HOUR)
    assert job.status() == 124
    assert "--timeout" in job.remarks
    assert not is_running(int(job.line(1)))
    assert can_start(node)


def test_timeout_gives_term_and_then_kill(node, clock):
    script = "trap 'echo term' TERM; echo ready; while :; do read _; done"
    job = Job(node, "--timeout", "1h", "--grace", "1h", script=script).running()
    job.line(1)
    await_deadline(job)
    clock.advance(HOUR)
    assert job.line(2) == "term"
    assert is_running(job.pid)
    clock.advance(HOUR)
    assert job.status() == 124


@pytest.mark.parametrize("victim", ["launcher", "keeper"])
def test_timeout_outlives_half_of_allot(node, clock, victim):
    job = Job(node, "--timeout", "1h").running()
    await_deadline(job)
    kill(*pids_of(job, [victim]))
    clock.advance(HOUR)
    assert comes_free(node)
    assert not is_running(job.pid)


def test_timeout_does_not_count_the_wait(node, clock):
    holder = Job(node).running()
    waiter = Job(node, "--timeout", "1h").waiting()
    clock.advance(2 * HOUR)
    holder.finish()
    await_deadline(waiter.running())
    assert waiter.entry()["deadline"] > clock.now() + HOUR / 2
    assert waiter.finish() == 0


@needs_namespaces
def test_timeout_works_where_proc_shows_other_pids(node):
    command = node.command("run", "--timeout", "100ms", "--", "sleep", "600")
    assert node.run(["unshare", "--pid", "--fork", *command]).returncode == 124
