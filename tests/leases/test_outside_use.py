"""Living beside people who bypass allot."""

import subprocess
from pathlib import Path

import pytest

from support import GIB, MIB, wait_until
from support.jobs import ALICE, FAKE_ROOT, Job, as_user, can_start, devices_given, ps
from support.ledger import await_scheduling, outwait_readings
from support.mig import MigCard
from support.needs import needs_two_users

# Above the most that the kernel's pid_max can be.
NO_SUCH_PID = 5_000_000


@pytest.fixture(params=["nvidia", "amd"])
def cards(node, request):
    return getattr(node, f"add_{request.param}")(2, memory=40 * GIB)


@pytest.fixture
def outsider(node):
    return node.spawn(["sleep", "600"]).pid


def test_card_with_an_outside_process_is_avoided(node, cards, outsider):
    node.use(cards[1], outsider, 100 * MIB)
    assert devices_given(node) == [cards[0].id]
    assert not can_start(node, "-g", "0.1", "--device", 1)


def test_waiter_names_the_outside_process_and_starts_when_it_leaves(node, cards, outsider):
    node.use(cards[1], outsider, GIB)
    waiter = Job(node, "-g", 2).waiting()
    assert f"outside pid {outsider}" in waiter.remarks
    node.clear_use(cards[1])
    assert len(waiter.running().devices) == 2


def test_waiter_that_outside_processes_block_holds_up_nobody(node, cards, outsider):
    node.use(cards[1], outsider, GIB)
    waiter = Job(node, "-g", 2).waiting()
    assert "outside" in waiter.entry()["detail"]
    assert can_start(node)


def test_process_that_arrives_during_the_wait_is_noticed(node, cards, outsider):
    holder = Job(node, "-g", 2).running()
    waiter = Job(node, "--device", 1).waiting()
    node.use(cards[1], outsider, GIB)
    outwait_readings(node)
    holder.finish()
    wait_until(lambda: "outside" in (waiter.entry()["detail"] or ""))
    assert not waiter.has_started


def test_empty_process_list_does_not_prove_a_card_idle(node, cards):
    node.use(cards[0], memory=512 * MIB)
    node.use(cards[1], memory=3 * GIB)
    assert not can_start(node, "--device", 1)
    assert can_start(node, "--device", 0)
    assert [(use["pid"], use["device"]) for use in ps(node)["outside"]] == [(None, cards[1].id)]


def test_small_graphics_process_does_not_make_a_card_busy(node, outsider):
    (card,) = node.add_nvidia()
    node.use(card, outsider, 700 * MIB, graphics=True)
    assert can_start(node)
    assert ps(node)["outside"] == []


def test_process_that_only_draws_counts_by_its_memory(node, outsider):
    """google-deepmind/mujoco#461: a renderer fills a card and never makes a compute context."""
    cards = node.add_nvidia(2, memory=40 * GIB)
    node.use(cards[1], outsider, 34 * GIB, graphics=True)
    assert devices_given(node) == devices_given(node, "-m", "20G") == [cards[0].id]
    assert [(use["pid"], use["memory"]) for use in ps(node)["outside"]] == [(outsider, 34 * GIB)]
    assert can_start(node, "-m", "4G", "--device", 1)


@pytest.mark.parametrize("pid", [NO_SUCH_PID, 1], ids=["host-pid", "gvisor"])
@pytest.mark.parametrize(("request_", "used"), [(("-m", "18G"), 17 * GIB), (("-g", "0.25"), 9 * GIB)])
def test_process_that_cannot_be_traced_is_set_against_the_bookings(node, pid, request_, used):
    """NVIDIA/nvidia-docker#1483: in a container, NVML lists the pids that the host knows."""
    (card,) = node.add_nvidia(memory=40 * GIB)
    Job(node, *request_).running()
    node.use(card, pid, used)
    assert can_start(node, *request_)
    assert ps(node)["outside"] == []


def test_untraced_memory_beyond_the_bookings_is_outside_use(node):
    (card,) = node.add_nvidia(memory=40 * GIB)
    Job(node, "-m", "10G").running()
    node.use(card, NO_SUCH_PID, 30 * GIB)
    assert not can_start(node, "-g", "0.25")
    assert not can_start(node, "-m", "10G")
    assert can_start(node, "-m", "9G")
    assert [(use["pid"], use["memory"] // GIB) for use in ps(node)["outside"]] == [(None, 20)]


def test_booking_that_is_used_up_explains_no_untraced_memory(node):
    (card,) = node.add_nvidia(memory=40 * GIB)
    node.use(card, Job(node, "-m", "19G").running().pid, 19 * GIB)
    node.use(card, NO_SUCH_PID, 19 * GIB)
    assert not can_start(node, "-m", "19G")


def test_use_of_a_sibling_compute_instance_is_not_taken_for_the_drivers_reserve(node):
    card = MigCard(node, layout="1c+1c+1c.3g.20gb@0")
    card.use(card.partitions[1], Job(node, "-m", "12G", "--device", 1).running().pid, 12 * GIB)
    assert not can_start(node, "-m", "10G", "--device", 1)
    assert can_start(node, "--device", 0)


def test_untraced_process_on_a_card_with_no_lease_is_outside(node):
    (card,) = node.add_nvidia()
    node.use(card, NO_SUCH_PID, 300 * MIB)
    assert not can_start(node)


def job_in_a_container(node, card):
    container = [*FAKE_ROOT, "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*container, "true"], check=False).returncode != 0:
        pytest.skip("this user cannot make a PID namespace")
    host_pid = Job(node, "-g", "0.25", under=container).running().launcher.pid
    while children := Path(f"/proc/{host_pid}/task/{host_pid}/children").read_text().split():
        host_pid = int(children[0])
    node.use(card, host_pid, 9 * GIB)


def test_job_in_a_container_is_its_leases_seen_from_the_host(node):
    (card,) = node.add_nvidia(memory=40 * GIB)
    job_in_a_container(node, card)
    assert can_start(node, "-g", "0.25")
    assert ps(node)["outside"] == []
    assert ps(node)["leases"][0]["used"] == 9 * GIB


@needs_two_users
def test_alike_containers_of_another_user_are_not_taken_for_one(node):
    (card,) = node.add_nvidia(memory=40 * GIB)
    job_in_a_container(node, card)
    job_in_a_container(node, card)
    assert [lease["used"] for lease in ps(node, **as_user(ALICE))["leases"]] == [None, None]
    assert can_start(node, "-g", "0.5", **as_user(ALICE))


def test_host_memory_in_use_does_not_make_a_unified_card_busy(node):
    node.add_nvidia(name="NVIDIA GB10", memory=None)
    node.sysroot.set_host_memory(total=128 * GIB, free=GIB, available=20 * GIB)
    assert can_start(node)


def test_leased_jobs_own_processes_and_memory_are_not_outside(node, cards):
    job = Job(node, "-g", "0.5", script="sleep 600 & echo $!; read _").running()
    node.use(cards[1], int(job.line(1)), 5 * GIB)
    node.use(cards[1], memory=10 * GIB)
    assert devices_given(node, "-g", "0.5") == job.devices
    assert ps(node)["outside"] == []


def test_leased_job_that_strays_to_another_card_is_outside_there(node, cards):
    job = Job(node).running()
    node.use(cards[0], job.pid, GIB)
    assert not can_start(node)
    assert [use["pid"] for use in ps(node)["outside"]] == [job.pid]


def test_memory_request_joins_a_busy_card_that_has_the_room(node, cards, outsider):
    node.use(cards[1], outsider, 20 * GIB)
    assert not can_start(node, "-m", "21G", "--device", 1)
    Job(node, "-m", "10G", "--device", 1).running()
    assert not can_start(node, "-m", "11G", "--device", 1)
    assert can_start(node, "-m", "8G", "--device", 1)


def test_ignore_busy_takes_the_emptiest_but_never_a_leased_card(node, cards, outsider):
    node.use(cards[0], outsider, 2 * GIB)
    node.use(cards[1], outsider, 30 * GIB)
    assert [Job(node, "--ignore-busy").running().devices[0] for _ in cards] == [cards[0].id, cards[1].id]
    assert not can_start(node, "--ignore-busy")


def test_ps_and_ls_name_outside_processes(node, cards, outsider):
    node.use(cards[0], outsider, 2 * GIB)
    (use,) = ps(node)["outside"]
    assert (use["pid"], use["device"], use["memory"]) == (outsider, cards[0].id, 2 * GIB)
    pid, user, device, _age, *rest = node.allot("ps").stdout.splitlines()[-1].split()
    assert (pid, user, device, " ".join(rest)) == (str(outsider), use["user"], "0", "2.0 GiB sleep 600")
    assert f"outside pid {outsider}" in node.allot("ls").stdout


def test_card_that_fails_during_the_wait_is_not_handed_out(node):
    cards = node.add_nvidia(2)
    first, second = Job(node).running(), Job(node).running()
    waiter = Job(node).waiting()
    node.nvidia.fail("nvmlDeviceGetHandleByIndex", 15, cards[1])
    outwait_readings(node)
    first.finish()
    await_scheduling(node)
    assert not can_start(node)
    second.finish()
    assert waiter.running().devices == [cards[0].id]
