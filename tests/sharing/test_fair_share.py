"""Equal GPU time, and the history that it is reckoned from."""

import shutil
import struct
import time
from collections import namedtuple

import pytest

from support import GIB, wait_until
from support.jobs import ALICE, BOB, PATIENCE, Job, as_user, can_start, kill, leases
from support.needs import needs_two_users
from support.node import REPOSITORY

HEAD = struct.Struct("=QHHHHIIQqqqQ")
Record = namedtuple(
    "Record", "checksum magic size flags devices lease spare amount started duration idle peak"
)


@pytest.fixture(autouse=True)
def data(node):
    node.env["ALLOT_DATA_DIR"] = str(node.dir.parent / "data")
    return node.dir.parent / "data"


def records(*paths):
    content = b"".join(path.read_bytes() for path in sorted(paths))
    found = []
    while content:
        found.append(Record(*HEAD.unpack_from(content)))
        content = content[found[-1].size :]
    return found


def history(data, user="*"):
    return records(*data.glob(f"*.history-1.{user}.*"))


def who_goes_first(node):
    """Alice asks before Bob, for a card that root holds."""
    holder = Job(node, "-g", "all").running()
    jobs = {user: Job(node, "-g", "all", **as_user(user)).waiting() for user in (ALICE, BOB)}
    holder.finish()
    wait_until(lambda: any(job.has_started for job in jobs.values()), PATIENCE)
    (first,) = (user for user, job in jobs.items() if job.has_started)
    return first


@needs_two_users
def test_sweeps_of_long_and_of_short_tasks_get_equal_time(node):
    node.add_nvidia(8)
    for user, length in ((ALICE, 2), (BOB, 0.2)):
        node.start("map", "--no-log", "--", "sleep", ":::", *[length] * 500, **as_user(user))
        wait_until(lambda: any(lease["state"] == "running" for lease in leases(node).values()), PATIENCE)
    time.sleep(2.5)
    held = {ALICE: 0, BOB: 0}
    for _ in range(60):
        for lease in leases(node).values():
            held[int(lease["user"])] += lease["state"] == "running"
        time.sleep(0.07)
    assert held[BOB] / sum(held.values()) == pytest.approx(0.5, rel=0.1)


@needs_two_users
def test_user_who_holds_less_goes_first_and_shares_count_by_their_size(node):
    node.add_nvidia(4)
    holder = Job(node).running()
    Job(node, "-g", 2, **as_user(ALICE)).running()
    for _ in range(4):
        Job(node, "-g", 0.25, **as_user(BOB)).running()
    alice, bob = (Job(node, **as_user(user)).waiting() for user in (ALICE, BOB))
    holder.finish()
    bob.running()
    assert not alice.has_started


@needs_two_users
@pytest.mark.parametrize("event", ["nothing", "reboot", "damage"])
def test_user_with_less_recent_time_goes_first(node, data, event):
    node.add_nvidia()
    for user, length in ((ALICE, 0), (ALICE, 0.6), (BOB, 0.1)):
        node.allot("run", "--", "sleep", length, check=True, **as_user(user))
    if event == "damage":
        (path,) = data.glob(f"*.history-1.{ALICE}.*")
        path.write_bytes(b"\xff" * 13 + path.read_bytes()[7:] + b"HL" * 99)
    if event != "nothing":
        shutil.rmtree(node.state)
    assert who_goes_first(node) == BOB


@needs_two_users
def test_preemptible_time_is_not_held_against_a_user(node):
    node.add_nvidia()
    node.allot("run", "--preemptible", "--", "sleep", 0.6, check=True, **as_user(ALICE))
    node.allot("run", "--", "sleep", 0.1, check=True, **as_user(BOB))
    assert who_goes_first(node) == ALICE


@needs_two_users
def test_lease_whose_processes_were_all_killed_is_still_counted(node, data):
    node.add_nvidia()
    node.allot("run", "--", "sleep", 0.1, check=True, **as_user(BOB))
    job = Job(node, **as_user(ALICE)).running()
    wait_until(lambda: history(data, ALICE), 60)
    kill(job.launcher.pid, job.keeper, job.pid)
    shutil.rmtree(node.state)
    assert 30e9 < history(data, ALICE)[0].duration < 60e9
    assert who_goes_first(node) == BOB


def test_each_lease_has_one_record(node, data):
    node.add_nvidia(2)
    started = time.time()
    job = Job(node, "-g", 2, script="cuda-task alloc=2048 work=1500:50").running()
    assert job.status() == 0
    node.allot("run", "-g", 0.5, "--", "true", check=True)
    wait_until(lambda: len(history(data)) == 2)
    large, half = history(data)
    assert (f"{large.lease:08x}", large.devices, half.devices) == (job.lease, 2, 1)
    assert large.amount == 4 * half.amount
    assert started - 1 <= large.started / 1e9 <= time.time() - 1.5
    assert 1.5 <= large.duration / 1e9 <= time.time() - started
    assert 2 * GIB <= large.peak < 3 * GIB


def test_lease_whose_keeper_was_killed_has_its_record(node, data):
    node.add_nvidia()
    job = Job(node).running()
    kill(job.keeper)
    time.sleep(0.5)
    job.finish()
    wait_until(lambda: history(data))
    (record,) = history(data)
    assert record.duration >= 0.5e9


def test_format_1_has_not_moved(node, data):
    node.add_nvidia()
    node.allot("run", "--", "true", check=True)
    wait_until(lambda: history(data))
    (new,), (old,) = history(data), records(REPOSITORY / "tests/fixtures/history-1")
    for field in ("magic", "size", "flags", "devices", "amount"):
        assert getattr(new, field) == getattr(old, field)


def test_data_folder_that_cannot_be_used_costs_no_launch(node, data):
    node.add_nvidia()
    data.write_text("a file in its place")
    assert can_start(node)
