"""What each task is given: devices, shares, CPUs, a port and variables."""

import os
import socket

import pytest

from sweeping import Held, Sweep, holds, journal, results, sweep, text_of, words_of

SHOW_CPUS = "grep Cpus_allowed_list /proc/self/status"

needs_two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="binding shows only on two CPUs")


def most_at_once(node):
    rows = [row for row in journal(node) if row["status"] != "running"]
    spans = [(float(row["start"]), float(row["end"])) for row in rows]
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)


def test_tasks_that_allocate_nothing_get_different_cards_and_the_next_gets_the_one_that_came_free(node):
    cards = node.add_nvidia(3)
    Sweep(node, holds("abcd"))
    tasks = [Held(node, name) for name in "abc"]
    assert sorted(task.devices[0] for task in tasks) == sorted(card.id for card in cards)
    assert "d" not in words_of(node, "starts")
    tasks[1].finish()
    assert Held(node, "d").devices == tasks[1].devices


def test_runtime_of_a_task_sees_the_leased_card_alone(node, cards):
    assert sweep(node, ["cuda-devices"] * 4).returncode == 0
    for row in journal(node):
        log = text_of(node, f"logs/{row['task']}.log")
        assert [card.id for card in cards if card.id in log] == [row["devices"]]


def test_sweep_stays_inside_an_inherited_mask(node):
    cards = node.add_nvidia(4)
    sweep(node, ["true"] * 8, env={"CUDA_VISIBLE_DEVICES": "0,2"})
    assert {row["devices"] for row in journal(node)} <= {cards[0].id, cards[2].id}
    assert len(results(node)) == 8


def test_half_one_and_two_card_tasks_mix(node, cards):
    lines = ["#allot -g 0.5 --pack", *holds("ab"), "#allot", *holds("c"), "#allot -g 2", *holds("d")]
    running = Sweep(node, lines)
    a, b, c = (Held(node, name) for name in "abc")
    assert a.devices == b.devices != c.devices
    a.finish()
    c.finish()
    assert "d" not in words_of(node, "starts")
    b.finish()
    both = Held(node, "d")
    assert len(both.devices) == 2
    both.finish()
    assert running.status() == 0


def test_directive_overrides_only_what_it_names_and_holds_until_the_next(node, cards):
    lines = ["false", "#allot -g 1", "false", "false", "#allot --retries 0", "false"]
    sweep(node, lines, "-g", 2, "--retries", 1)
    assert [len(statuses) for _, statuses in sorted(results(node).items())] == [2, 2, 2, 1]
    sizes = {int(row["task"]): len(row["devices"].split(",")) for row in journal(node)}
    assert sizes == {1: 2, 2: 1, 3: 1, 4: 2}


def test_directive_can_only_narrow_the_choice_of_devices(node):
    cards = node.add_nvidia(3)
    assert sweep(node, ["#allot --device 2", "true"], "--device", "0,1").returncode == 2
    assert sweep(node, ["#allot --device 1,2", *["true"] * 4], "--device", "0,1").returncode == 0
    assert {row["devices"] for row in journal(node)} == {cards[1].id}


def test_share_on_a_directive_replaces_the_memory_on_the_command_line(node):
    node.add_nvidia()
    Sweep(node, ["#allot -g 0.25", *holds("abcd")], "-m", "30G")
    assert len({Held(node, name).lease for name in "abcd"}) == 4


def test_cap_on_tasks_at_once(node):
    node.add_nvidia(4)
    running = Sweep(node, [*holds("ab"), *["sleep 0.02"] * 6], "-j", 2)
    for task in [Held(node, "a"), Held(node, "b")]:
        task.finish()
    assert running.status() == 0
    assert most_at_once(node) == 2


def test_tasks_without_a_device_see_none_and_run_one_to_a_cpu(node, cards):
    cpu = min(os.sched_getaffinity(0))
    lines = ["sleep 0.02; cuda-devices; true"] * 3
    assert sweep(node, lines, "-g", 0, preexec_fn=lambda: os.sched_setaffinity(0, {cpu})).returncode == 0
    assert most_at_once(node) == 1
    assert "GPU-" not in text_of(node, "logs/1.log")


def test_task_knows_its_number_and_attempt(node, cards):
    sweep(node, ["true", "echo $ALLOT_TASK $ALLOT_ATTEMPT >>seen; false"], "--retries", 1)
    assert text_of(node, "seen") == "2 1\n2 2\n"


def test_running_tasks_have_different_free_ports(node, cards):
    lines = [
        f"echo $ALLOT_PORT $MASTER_PORT $PET_MASTER_PORT >{name}.ports; sh hold {name}" for name in "abcd"
    ]
    Sweep(node, lines, "-g", 0.5)
    ports = set()
    for name in "abcd":
        Held(node, name)
        first, *others = words_of(node, f"{name}.ports")
        assert others == [first, first]
        ports.add(int(first))
    assert len(ports) == 4
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", min(ports)))


def test_users_own_master_port_is_kept(node, cards):
    sweep(node, ["printenv MASTER_PORT"], env={"MASTER_PORT": 1234})
    assert text_of(node, "logs/1.log") == "1234\n"


@needs_two_cpus
def test_task_keeps_to_the_cpus_near_its_card_unless_told_not_to(node):
    granted = sorted(os.sched_getaffinity(0))[:2]
    node.add_nvidia(2, cpus=[f"{granted[0]},4000", f"{granted[1]},4001"])
    lines = ["#allot --device 0", SHOW_CPUS, "#allot --device 1", SHOW_CPUS, "#allot --bind none"]
    lines.append("env -u OMP_NUM_THREADS nproc")
    result = sweep(
        node, lines, env={"OMP_NUM_THREADS": None}, preexec_fn=lambda: os.sched_setaffinity(0, granted)
    )
    assert [int(words_of(node, f"logs/{task}.log")[-1]) for task in (1, 2, 3)] == [*granted, 2]
    assert "near" not in result.stderr


def test_task_whose_card_is_near_none_of_the_granted_cpus_keeps_them_and_runs(node):
    cpu = min(os.sched_getaffinity(0))
    node.add_nvidia(2, cpus=f"{cpu + 1}-{cpu + 8}")
    result = sweep(node, [SHOW_CPUS] * 4, preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))
    assert result.returncode == 0
    assert {words_of(node, f"logs/{task}.log")[-1] for task in range(1, 5)} == {str(cpu)}
    assert result.stderr.count("none is near") == 1


def test_far_card_that_no_task_gets_is_not_remarked_on(node):
    node.add_nvidia(2, cpus=["0-3999", "4000"])
    result = sweep(node, ["true"], "--device", 0)
    assert result.returncode == 0
    assert "near" not in result.stderr


@pytest.mark.parametrize(
    ("options", "order"), [([], "long large small"), (["--any-order"], "small long large")]
)
def test_small_task_passes_a_large_one_only_in_any_order(node, options, order):
    node.add_nvidia(2)
    ended = node.dir / "ended"
    # In the list's order the small task cannot come, and the long one gives up on it after a second.
    tries = 1500 if options else 50
    long = f"for _ in $(seq {tries}); do [ -s {ended} ] || sleep 0.02; done; echo long >>{ended}"
    tasks = [long, "#allot -g 2", f"echo large >>{ended}", "#allot -g 1", f"echo small >>{ended}"]
    assert node.allot("map", *options, "-", input="\n".join(tasks)).returncode == 0
    assert ended.read_text().split() == order.split()
