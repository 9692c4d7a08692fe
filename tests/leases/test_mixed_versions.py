"""The released allot and the current one on one machine. Each test runs with the roles either way round."""

import itertools
import signal
import statistics

import pytest

from support import is_running, wait_until
from support.jobs import PATIENCE, Job, can_start, leases
from sweeping import Held, Sweep, holds, results

# A later version may add keys to these.
RELEASED_KEYS = (
    *("id", "state", "user", "pid", "devices", "share"),
    *("command", "count", "memory", "since", "parent", "reserved"),
)


@pytest.fixture(autouse=True)
def cards(node):
    return node.add_nvidia(2)


def shown_by(version):
    return [{key: lease[key] for key in RELEASED_KEYS} for lease in leases(version).values()]


def test_each_sees_the_others_running_and_waiting_jobs(versions, cards):
    one, other = versions
    whole, share = Job(one).running(), Job(other, "-g", "0.25").running()
    first, second = Job(one, "-g", 2).waiting(), Job(other).waiting()
    shown = shown_by(other)
    assert [
        (each["state"], each["pid"], each["devices"], each["count"], each["share"]) for each in shown
    ] == [
        ("running", whole.launcher.pid, [cards[1].id], 1, 1),
        ("running", share.launcher.pid, [cards[0].id], 1, 0.25),
        ("waiting", first.launcher.pid, [], 2, 1),
        ("waiting", second.launcher.pid, [], 1, 1),
    ]
    assert shown == shown_by(one)
    assert share.lease in first.remarks
    assert whole.lease in second.remarks


def test_shares_of_both_add_up(versions):
    one, other = versions
    Job(one, "-g", "0.5", "--device", 0).running()
    Job(other, "-g", "0.25", "--device", 0).running()
    for version in versions:
        assert not can_start(version, "-g", "0.3", "--device", 0)
        assert can_start(version, "-g", "0.25", "--device", 0)


def test_each_cancels_the_others_waiter_job_and_task(versions):
    one, other = versions
    job = Job(one).running()
    sweep = Sweep(one, holds("a"))
    task = Held(one, "a")
    waiter = Job(one).waiting()
    for lease in (waiter.entry()["id"], job.lease, task.lease):
        result = other.allot("cancel", lease)
        assert result.returncode == 0, result.stderr
    assert not is_running(job.pid) and not is_running(task.pid)
    assert (waiter.status(), job.status(), sweep.status()) == (-signal.SIGTERM, -signal.SIGTERM, 1)
    assert not waiter.has_started
    assert results(one) == {1: ["cancelled"]}
    assert leases(one) == leases(other) == {}


def test_waiters_of_both_go_in_order_and_are_woken_by_the_others_end(node, versions):
    holder = Job(versions[0], "-g", 2).running()
    waiters = [
        Job(versions[number % 2], "-g", 2, script=f"date '+{number} %s.%N' >>starts").waiting()
        for number in range(1, 11)
    ]
    holder.finish()
    assert [waiter.status() for waiter in waiters] == [0] * 10
    starts = [line.split() for line in (node.dir / "starts").read_text().splitlines()]
    assert [int(number) for number, _ in starts] == list(range(1, 11))
    # A waiter that nobody woke would start too, but only at its next look, after a quarter of a second.
    gaps = [float(later) - float(earlier) for (_, earlier), (_, later) in itertools.pairwise(starts)]
    assert max(statistics.median(gaps[0::2]), statistics.median(gaps[1::2])) < 0.2, gaps


def test_sweep_takes_turns_with_the_others_jobs(versions):
    one, other = versions
    job = Job(other).running()
    sweep = Sweep(one, holds("abc"))
    a = Held(one, "a")
    assert a.devices != job.devices
    # The release shows the sweep itself as a lease of no devices.
    wait_until(lambda: sum(lease["count"] > 0 for lease in leases(other).values()) == 3, PATIENCE)
    waiter = Job(other).waiting()
    job.finish()
    b = Held(one, "b")
    assert b.devices == job.devices
    a.finish()
    assert waiter.running().devices == a.devices
    waiter.finish()
    Held(one, "c").finish()
    b.finish()
    assert sweep.status() == 0
    assert results(one) == {1: ["0"], 2: ["0"], 3: ["0"]}


def test_sweeps_and_jobs_of_both_never_share_a_card(versions):
    # mkdir fails if another task or job is on the card.
    alone = "mkdir $ALLOT_DEVICES && sleep 0.005 && rmdir $ALLOT_DEVICES"
    sweeps = [Sweep(version, [alone] * 25, log=f"logs{number}") for number, version in enumerate(versions)]
    jobs = [Job(version, script=alone) for version in versions * 5]
    assert [each.status() for each in sweeps + jobs] == [0] * 12
    for folder in ("logs0", "logs1"):
        assert results(versions[0], folder) == {task: ["0"] for task in range(1, 26)}


def test_job_of_one_divides_a_lease_of_the_other(versions):
    one, other = versions
    outer = Job(one, "--device", 0).running()
    inner = Job(other, "-g", "0.5", env={"ALLOT_LEASE": outer.lease}).running()
    assert inner.devices == outer.devices
    assert leases(one)[inner.lease]["parent"] == outer.lease
