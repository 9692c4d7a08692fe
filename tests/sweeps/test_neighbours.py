"""A sweep beside other sweeps, other users and outside processes, and inside a lease."""

import pytest

from support import GIB
from support.jobs import can_start, ps
from support.needs import needs_two_users
from sweeping import (
    Held,
    Sweep,
    eventually,
    hold_devices,
    holds,
    journal,
    kill,
    leases,
    results,
    sweep,
    words_of,
    write_list,
)

# mkdir fails if another task is on the card.
ALONE_ON_CARD = "mkdir $ALLOT_DEVICES && sleep 0.005 && rmdir $ALLOT_DEVICES"


def test_sweeps_at_once_never_share_a_card(node, cards):
    sweeps = [Sweep(node, [ALONE_ON_CARD] * 25, log=f"logs{number}") for number in range(3)]
    assert [each.status() for each in sweeps] == [0, 0, 0]
    assert all(len(results(node, f"logs{number}")) == 25 for number in range(3))


def test_sweeps_that_cannot_see_each_others_state_never_share_a_card(node, cards):
    sweeps = [
        Sweep(node, holds(name), log=f"logs-{name}", env={"ALLOT_STATE_DIR": node.dir / f"state-{name}"})
        for name in "ab"
    ]
    a, b = Held(node, "a"), Held(node, "b")
    assert a.devices != b.devices
    a.finish()
    b.finish()
    assert [each.status() for each in sweeps] == [0, 0]


def test_card_whose_user_a_container_hides_is_left_alone(node, cards):
    node.use(cards[1], None, 20 * GIB)
    assert sweep(node, ["true"] * 4).returncode == 0
    assert {row["devices"] for row in journal(node)} == {cards[0].id}


def test_task_whose_keeper_is_killed_does_not_become_outside_use(node):
    (card,) = node.add_nvidia()
    running = Sweep(node, holds("a"), "-g", 0.5)
    task = Held(node, "a")
    node.use(card, task.pid, 5 * GIB)
    kill(task.keeper)
    running.says("keeper of task 1 was killed")
    shown = ps(node)
    assert [lease["id"] for lease in shown["leases"]] == [task.lease]
    assert shown["outside"] == []
    assert can_start(node, "-g", 0.5)


@pytest.mark.parametrize(
    "user", [None, pytest.param(61001, marks=needs_two_users)], ids=["same user", "other user"]
)
def test_waiting_run_goes_before_the_sweeps_next_task(node, user):
    node.add_nvidia()
    (node.dir / "starts").touch()
    (node.dir / "starts").chmod(0o666)
    running = Sweep(node, holds("ab"))
    first = Held(node, "a")
    hold_devices(node, "run", user=user)
    eventually(lambda: leases(node, "waiting"))
    first.finish()
    Held(node, "run").finish()
    Held(node, "b").finish()
    assert running.status() == 0
    assert words_of(node, "starts") == ["a", "run", "b"]


def test_stream_of_small_tasks_does_not_starve_a_large_run(node, cards):
    Sweep(node, holds("abcd"))
    tasks = [Held(node, "a"), Held(node, "b")]
    hold_devices(node, "large", "-g", 2)
    eventually(lambda: leases(node, "waiting"))
    for task in tasks:
        task.finish()
    Held(node, "large")
    assert words_of(node, "starts")[2:] == ["large"]


def test_sweep_queues_one_request_at_a_time_and_says_what_for(node, cards):
    hold_devices(node, "other", "-g", 2)
    other = Held(node, "other")
    running = Sweep(node, ["true"] * 5)
    running.says(other.lease)
    assert len(leases(node, "waiting")) == 1
    other.finish()
    assert running.status() == 0
    assert running.output.count("waiting for") == 1


def test_sweep_whose_own_tasks_have_ended_says_what_it_waits_for(node, cards):
    hold_devices(node, "other", "--device", 0)
    other = Held(node, "other")
    running = Sweep(node, [*holds("a"), "#allot --device 0", "true"])
    task = Held(node, "a")
    eventually(lambda: leases(node, "waiting"))
    task.finish()
    running.says(other.lease)


@pytest.mark.parametrize("patience", ["0", "100ms"])
def test_wait_gives_up_with_75(node, cards, patience):
    hold_devices(node, "other", "-g", 2)
    Held(node, "other")
    result = sweep(node, ["true"], "--wait", patience)
    assert result.returncode == 75
    assert "1 unfinished" in result.stdout
    assert not leases(node, "waiting")


def test_wait_does_not_count_time_behind_the_sweeps_own_tasks(node, cards):
    hold_devices(node, "other")
    Held(node, "other")
    assert sweep(node, ["sleep 0.05"] * 4, "--wait", 0).returncode == 0


def test_cancelling_the_sweeps_request_stops_the_sweep(node, cards):
    hold_devices(node, "other", "-g", 2)
    Held(node, "other")
    running = Sweep(node, ["true"] * 3)
    (request,) = eventually(lambda: leases(node, "waiting"))
    assert node.allot("cancel", request["id"]).returncode == 0
    assert running.status() == 1
    assert "cancelled" in running.output


def inside_lease(node, outer, lines, *inner):
    name = write_list(node, lines)
    return node.start("run", *outer, "--", *node.command("map", "--log", "logs", *inner, name))


def test_sweep_inside_a_lease_divides_it(node):
    node.add_nvidia(4)
    running = inside_lease(node, ["-g", 2], holds("abc"))
    a, b = Held(node, "a"), Held(node, "b")
    hold_devices(node, "outside", "-g", 2)
    assert len({*a.devices, *b.devices, *Held(node, "outside").devices}) == 4
    a.finish()
    c = Held(node, "c")
    assert c.devices == a.devices
    b.finish()
    c.finish()
    assert running.wait(30) == 0


def test_sweep_inside_a_share_stays_within_it(node, cards):
    running = inside_lease(node, ["-g", 0.5], holds("abc"), "-g", 0.25, "--wait", 0)
    a, b = Held(node, "a"), Held(node, "b")
    eventually(lambda: leases(node, "waiting"))
    assert "c" not in words_of(node, "starts")
    a.finish()
    Held(node, "c").finish()
    b.finish()
    assert running.wait(30) == 0


def test_sweep_that_asks_for_more_than_its_lease_is_refused(node, cards):
    running = inside_lease(node, ["-g", 1], ["touch ran", "#allot -g 2", "true"])
    assert "line 2: inside lease" in running.communicate(timeout=30)[1]
    assert running.returncode == 2
    assert not (node.dir / "ran").exists()
