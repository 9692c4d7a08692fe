"""Starting and stopping the guard, what others say of it, and the time that it charges."""

import os
import shutil
import signal
import subprocess

import pytest

from support import wait_until
from support.accounting import HOUR, usage
from support.guard import UNIT, Guard, outsider
from support.jobs import ALICE, BOB, Job, as_user, can_start, ps
from support.needs import needs_two_users
from support.rules import configure
from support.terminal import Terminal

pytestmark = needs_two_users


def refusal(node, *options, **how):
    result = node.allot("guard", *options, **how)
    return result.returncode, result.stderr


def test_it_refuses_to_start_with_the_cause(node):
    node.add_nvidia()
    assert "only root can run the guard" in refusal(node, **as_user(ALICE))[1]
    assert "no processes to guard" in refusal(node, "--machine", "a100x4")[1]
    configure(node, "guard = strcit")
    status, message = refusal(node)
    assert status == 2 and "line 1" in message and "strict" in message
    configure(node, "guard = strict")
    os.chown(node.root / "etc/allot.conf", ALICE, -1)
    assert "others than root can write to /etc/allot.conf" in refusal(node)[1]
    os.chown(node.root / "etc/allot.conf", 0, -1)
    Guard(node)
    assert "another guard is running" in refusal(node)[1]


def test_doctor_ps_and_top_say_whether_it_runs(node, clock):
    node.add_nvidia()
    assert "no guard runs" in node.allot("doctor", check=True).stdout
    assert ps(node)["guard"] is None
    guard = Guard(node, "guard = strict\nguard-exempt = NoSuchUser")
    assert ps(node, **as_user(ALICE))["guard"] == "strict"
    for command in ("doctor", "ps"):
        assert "the guard runs in strict mode\n" in node.allot(command, **as_user(ALICE)).stdout
    assert "guard-exempt = NoSuchUser, but this machine knows no such user" in node.allot("doctor").stdout
    with Terminal(node, node.command("top")) as top:
        top.expect("the guard runs in strict mode")
    guard.pause()
    clock.advance(120)
    assert (
        "problem: the guard runs in strict mode, but has checked nothing for 2m"
        in node.allot("doctor").stdout
    )
    assert can_start(node, **as_user(ALICE))
    guard.process.kill()
    wait_until(lambda: ps(node)["guard"] is None)
    assert "no guard runs\n" in node.allot("ps").stdout
    assert "problem: /etc/allot.conf has guard = strict, but no guard runs" in node.allot("doctor").stdout
    assert can_start(node, **as_user(ALICE))


def test_what_a_user_puts_in_the_place_of_its_file_is_neither_believed_nor_followed(node):
    node.add_nvidia()
    guard = Guard(node)
    (file,) = node.state.glob("*.guard-1")
    guard.pause()
    os.chown(file, ALICE, -1)
    assert ps(node)["guard"] is None
    precious = node.dir / "precious"
    precious.write_text("kept")
    for put in (lambda: file.symlink_to(precious), file.mkdir):
        guard.pause()
        file.unlink()
        put()
        assert ps(node)["guard"] is None
        guard.signal(signal.SIGCONT)
        guard.signal(signal.SIGHUP)
        wait_until(lambda: ps(node)["guard"] == "protect")
    assert precious.read_text() == "kept"


def test_a_driver_that_fails_or_hangs_ends_nobody_and_does_not_hold_up_a_stop(node, clock):
    (card,) = node.add_nvidia()
    guard = Guard(node, "guard = strict", grace="1h")
    unleased = outsider(node, card, BOB)
    guard.check()
    node.nvidia.hang("nvmlDeviceGetComputeRunningProcesses")
    guard.signal(signal.SIGHUP)
    wait_until(lambda: node.nvidia.stalls)
    # The guard may set its deadline only after the call has begun to hang.
    wait_until(lambda: clock.advance(7200) or len(set(node.nvidia.stalls)) > 1)
    assert guard.stop() == 0
    assert unleased.poll() is None


def hours(node):
    return {row["user"]: round(row["gpu_seconds"] / HOUR, 1) for row in usage(node)["users"]}


def test_time_outside_allot_is_charged_in_usage_and_in_the_fair_share(node, clock):
    first, second = node.add_nvidia(2)
    guard = Guard(node, "guard = warn")
    alices = Job(node, "--device", 0, **as_user(ALICE)).running()
    processes = [outsider(node, first, ALICE), outsider(node, second, BOB), outsider(node, second, BOB)]
    guard.check()
    clock.advance(HOUR)
    guard.check()
    assert hours(node) == {str(ALICE): 1, str(BOB): 1}
    alices.finish()
    processes[0].kill()
    processes[0].wait()
    guard.check()
    clock.advance(2 * HOUR)
    guard.check()
    for process in processes:
        process.kill()
        process.wait()
    assert guard.stop() == 0
    assert hours(node) == {str(ALICE): 1, str(BOB): 3}
    assert usage(node)["total"]["jobs"] <= 3

    blocker = Job(node, "-g", "all").running()
    bob, alice = (Job(node, "-g", "all", **as_user(user)).waiting() for user in (BOB, ALICE))
    blocker.finish()
    wait_until(lambda: alice.has_started or bob.has_started)
    assert not bob.has_started


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(node):
    """systemd would look for allot in /usr, where the test has not installed it."""
    unit = node.dir / UNIT.name
    unit.write_text(UNIT.read_text().replace("ExecStart=allot ", f"ExecStart={node.binary} "))
    result = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0 and unit.name not in result.stderr, result.stderr
