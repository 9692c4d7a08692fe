"""A ledger that is garbled, deleted, locked by a stopped process, or of another format."""

import fcntl
import gzip
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest

from support import wait_until
from support.jobs import Job, can_start, kill, leases, ledger_of, process_state, ps

FIXTURES = Path(__file__).parents[1] / "fixtures"

# From the description of format 1.
CARDS_OFFSET = 128
TICKETS_OFFSET = 1 << 20
LOCKS_OF_SLOTS = 1 << 24


@pytest.fixture(autouse=True)
def card(node):
    return node.add_nvidia()[0]


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def noise(size):
    return random.Random(size).randbytes(size)


def replace_with_copy(path):
    os.replace(shutil.copy(path, path.parents[1] / "copy"), path)


DAMAGE = {
    "folder deleted": lambda path: shutil.rmtree(path.parent.rename(path.parents[1] / "doomed")),
    "ledger deleted": Path.unlink,
    "restored from a copy": replace_with_copy,
    "emptied": lambda path: os.truncate(path, 0),
    "tail cut": lambda path: os.truncate(path, path.stat().st_size - 100),
    "all noise": lambda path: overwrite(path, 0, noise(path.stat().st_size)),
    "header": lambda path: overwrite(path, 40, noise(16)),
    "card": lambda path: overwrite(path, CARDS_OFFSET + 8, noise(16)),
    "ticket": lambda path: overwrite(path, TICKETS_OFFSET + 8, noise(64)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_keepers_put_their_leases_back_unasked(node, damage):
    jobs = [Job(node, "-g", "0.25").running() for _ in range(3)]
    assert not can_start(node, "--wait", "200ms")  # a new keeper mends anything, so let these settle
    DAMAGE[damage](ledger_of(node))
    wait_until(lambda: leases(node).keys() == {job.lease for job in jobs})
    assert [job.finish() for job in jobs] == [0, 0, 0]
    assert leases(node) == {}


@pytest.mark.parametrize("size", ["1", "0.6"])
@pytest.mark.parametrize("damage", ["folder deleted", "all noise"])
def test_damage_neither_overbooks_nor_loses_a_waiter(node, damage, size):
    holder = Job(node, "-g", size).running()
    waiter = Job(node, "-g", size).waiting()
    DAMAGE[damage](ledger_of(node))
    assert not can_start(node, "-g", size)
    wait_until(lambda: [lease["state"] for lease in leases(node).values()] == ["running", "waiting"])
    holder.finish()
    assert waiter.running().devices == holder.devices


@pytest.mark.parametrize("damage", ["folder deleted", "all noise"])
def test_card_stays_leased_with_nobody_left_to_put_the_record_back(node, damage):
    job = Job(node).running()
    kill(job.keeper, job.launcher.pid)
    DAMAGE[damage](ledger_of(node))
    waiter = Job(node).waiting()
    assert "an unrecorded lease" in node.allot("ls").stdout
    kill(job.pid)
    assert waiter.running().devices == job.devices


def test_records_left_by_an_earlier_boot_hold_nothing(node):
    holder = Job(node).running()
    waiter = Job(node).waiting()
    kill(waiter.launcher.pid, holder.keeper, holder.launcher.pid, holder.pid)
    assert leases(node) == {}
    assert can_start(node)


def test_unknown_format_is_refused_and_left_as_it_is(node):
    job = Job(node).running()
    ledger = ledger_of(node)
    future = b"allot-state 2\n" + noise(5000)
    with ledger.open("r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX, 1)
        file.write(future)
        file.truncate()
    for command, status in ((["run", "--", "echo", "ran"], 125), (["ps"], 1), (["cancel", job.lease], 1)):
        result = node.allot(*command)
        assert (result.returncode, result.stdout) == (status, "")
        assert "format version 2" in result.stderr
    assert "format version 2" in node.allot("ls").stderr
    assert job.finish() == 0
    assert ledger.read_bytes() == future


def test_stopped_updater_is_named_and_wait_is_honoured(node):
    assert can_start(node)
    update = (
        "import fcntl, os, signal, sys; file = open(sys.argv[1], 'r+b'); "
        "fcntl.lockf(file, fcntl.LOCK_EX, os.getpid() + 1); signal.raise_signal(signal.SIGSTOP)"
    )
    updater = node.spawn([sys.executable, "-c", update, ledger_of(node)])
    wait_until(lambda: process_state(updater.pid) == "T")
    patient, interrupted = Job(node), Job(node)
    result = node.allot("run", "--wait", "100ms", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (75, "")
    assert f"(pid {updater.pid}) was stopped" in result.stderr
    assert f"(pid {updater.pid}) was stopped" in patient.waiting().remarks
    assert leases(node) == {}
    interrupted.waiting().launcher.terminate()
    assert interrupted.status() == -signal.SIGTERM
    updater.send_signal(signal.SIGCONT)
    assert patient.running().finish() == 0


@pytest.mark.skipif(sys.byteorder != "little", reason="the ledger is in the byte order of its machine")
def test_ledger_of_format_1_keeps_opening(node):
    (fixture,) = (FIXTURES / "ledger-1").glob("*.gz")
    node.state.mkdir()
    with (node.state / fixture.stem).open("w+b", buffering=0) as file:
        file.write(gzip.decompress(fixture.read_bytes()))
        # Its tickets count as alive for as long as somebody locks their slots.
        fcntl.lockf(file, fcntl.LOCK_EX, 3, LOCKS_OF_SLOTS)
        cards = [device["id"] for device in node.ls("--machine", "a100x4")["devices"]]
        shown = ps(node, "--machine", "a100x4")["leases"]
        assert [(each["state"], each["devices"], each["share"], each["command"]) for each in shown] == [
            ("running", cards[2:], 1, "sleep 600"),
            ("running", cards[1:2], 0.25, "sleep 601"),
            ("waiting", [], 1, "sleep 602"),
        ]
        assert not can_start(node, "--machine", "a100x4", "-g", 2)
    assert can_start(node, "--machine", "a100x4", "-g", 4)


@pytest.mark.skipif(sys.byteorder != "little", reason="the state is in the byte order of its machine")
def test_details_of_format_1_keep_opening(node):
    node.state.mkdir()
    for fixture in (FIXTURES / "details-1").glob("*.gz"):
        (node.state / fixture.stem).write_bytes(gzip.decompress(fixture.read_bytes()))
    with ledger_of(node).open("r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX, 1, LOCKS_OF_SLOTS)
        (lease,) = ps(node, "--machine", "a100x4")["leases"]
    assert lease["detail"].startswith("the command has ended, and left sleep (pid ")
