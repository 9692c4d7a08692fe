"""`allot top`, and --watch, by what a terminal emulator has on its screen."""

import os
import re
import signal
from pathlib import Path

import pytest

from support import GIB, is_running
from support.emulator import PROMPT, Emulator
from support.jobs import ALICE, BOB, Job, as_user, leases, process_state, ps
from support.measuring import uses
from support.mig import MigCard
from support.needs import needs_two_users
from support.node import REPOSITORY
from support.submitting import await_states, submit
from sweeping import Held, Sweep, eventually, holds

KEYS = "? help  q quit"


@pytest.fixture
def cards(node):
    return node.add_nvidia(4, memory=40 * GIB)


def top(node, *args, columns=80, rows=24, env=None, under=""):
    emulator = Emulator(node, columns, rows, env)
    emulator.allot("top", *args, under=under)
    emulator.shows(KEYS, "A100")
    return emulator


def row(screen, start):
    (line,) = (line for line in screen.splitlines() if line[1:].startswith(start))
    return line


def select(emulator, lease):
    """Waits for each key to show before the next, or a late one would move the cursor past the row."""
    screen = emulator.until(lambda screen: re.search(rf"^.{lease}", screen, re.M) and "\n>" in screen)
    while f"\n>{lease}" not in screen:
        cursor = re.search(r"\n>.{8}", screen)
        emulator.press("Down" if f"\n {lease}" in screen[cursor.end() :] else "Up")
        screen = emulator.until(lambda screen, old=cursor[0]: "\n>" in screen and old not in screen)


def is_restored(node, emulator):
    emulator.shows(PROMPT)
    (node.dir / "modes").unlink(missing_ok=True)
    emulator.enter("stty -a >modes.new; mv modes.new modes")
    eventually((node.dir / "modes").exists)
    is_cooked = {"icanon", "echo"} <= set((node.dir / "modes").read_text().split())
    return is_cooked and (emulator.state("alternate_on"), emulator.state("cursor_flag")) == ("0", "1")


@pytest.mark.parametrize(("columns", "rows"), [(80, 24), (120, 30), (200, 50)])
def test_busy_machine_fits_the_screen(node, cards, columns, rows):
    outsider = node.spawn(["sleep", "601"])
    node.use(cards[0], outsider.pid, 10 * GIB)
    node.allot("drain", 1, "--reason", "ECC", check=True)
    Sweep(node, holds("ab"), "--device", 2, "--name", "grid")
    Held(node, "a")
    job = Job(node, "-m", "30G", "--name", "train", script=uses(10, "stop")).running()
    Job(node, "-g", 2, "--name", "large").waiting()
    screen = top(node, columns=columns, rows=rows).until(
        lambda screen: "done, 1 running" in screen and re.search(r"10\.\d/30G .*\d+%", screen)
    )
    assert max(map(len, screen.splitlines())) <= columns
    assert re.search(r"▚+·+ +10\.\d/40G .* outside p", row(screen, "0 "))
    assert "drained by" in row(screen, "1 ")
    bar = re.search(r"(▇+)(░+)(·+) +10\.\d/40G +\d+% .*\d+C +\d+W", row(screen, "3 "))
    assert [len(part) / len("".join(bar.groups())) for part in bar.groups()] == pytest.approx(
        [0.26, 0.5, 0.24], abs=0.05
    )
    assert len("".join(bar.groups())) >= 12 + (columns - 80) // 4
    assert row(screen, job.lease).endswith("train")
    assert re.search(r"SWEEPS.*\n.* 0/2 done, 1 running +grid", screen)
    assert re.search(r"QUEUE.*\n.*2 GPUs +large +may start", screen)
    assert re.search(r"0 +[\d.]+s +10\.0 GiB +sleep 601", row(screen, f"{outsider.pid} "))
    assert KEYS in screen.splitlines()[rows - 1]


def test_it_follows_jobs_and_utilisation_and_starts_the_driver_once(node, cards):
    emulator = top(node)
    emulator.shows("No job is running or waiting.")
    node.use(cards[0], node.spawn(["sleep", "600"]).pid, 2 * GIB)
    emulator.until(lambda screen: re.search(r"▁+▇{2}", row(screen, "0 ")))
    assert node.nvidia.starts == 1
    job = Job(node).running()
    emulator.shows(job.lease, "1 running")
    job.finish()
    emulator.until(lambda screen: job.lease not in screen)


def test_it_scrolls_through_64_devices_and_follows_resizing(node):
    node.add_nvidia(64)
    job = Job(node).running()
    emulator = top(node)
    emulator.shows("devices 1-16 of 64", job.lease)
    emulator.press("Tab", "End")
    emulator.shows("devices 49-64 of 64", ">63 ", job.lease)
    emulator.press("PPage", "Up")
    emulator.shows(">46 ")
    emulator.resize(100, 75)
    assert " of 64" not in emulator.shows("\n 0 ", "\n 63 ")
    for size in ((20, 5), (2, 1), (80, 24)):
        emulator.resize(*size)
        emulator.press("x")
    emulator.shows(KEYS, ">46 ")
    emulator.press("Home")
    emulator.shows("devices 1-16 of 64", ">0 ")


def test_it_shows_the_host_and_each_jobs_part_of_it(node):
    node.add_nvidia()
    Job(node, "--cpus", 4, "--ram", "16G").running()
    top(node).shows("host: 128 CPUs, 4 booked; RAM 32.0/512G used, 16.0G booked", " CPU  RAM ", " 0.0/16G ")


def test_it_asks_before_it_cancels_or_bumps(node):
    node.add_nvidia()
    running = Job(node).running()
    first, second = submit(node, "true"), submit(node, "true")
    emulator = top(node)
    select(emulator, second)
    emulator.press("b")
    emulator.shows(f"Really bump {second}?")
    emulator.press("y")
    emulator.shows(f"bumped {second}")
    assert list(leases(node)) == [running.lease, second, first]
    select(emulator, first)
    emulator.press("c", "n", "c")
    emulator.shows(f"Really cancel {first}?")
    assert first in leases(node)
    emulator.press("y")
    await_states(node, {first: "cancelled", second: "waiting"})
    emulator.shows(f"cancelled {first}")
    select(emulator, running.lease)
    emulator.press("b", "y")
    emulator.shows("allot: ")


def test_one_key_pauses_and_resumes_and_another_shows_the_job(node):
    node.add_nvidia()
    Job(node).running()
    job = submit(node, "true", "--name", "train")
    emulator = top(node)
    for verb, is_queued in [("pause", False), ("resume", True)]:
        select(emulator, job)
        emulator.press("p")
        emulator.shows(f"Really {verb} {job}?")
        emulator.press("y")
        emulator.shows(f"{verb}d {job}")
        assert (job in leases(node)) == is_queued
        emulator.until(lambda screen, is_queued=is_queued: ("paused" in row(screen, job)) != is_queued)
    select(emulator, job)
    emulator.press("s")
    emulator.shows("goes back", "submitted job", "train")
    emulator.press("x")
    emulator.shows("QUEUE")


def test_a_reservation_is_shown_and_cancelled_as_a_job_is(node, cards):
    paper = node.allot("reserve", "--for", "1h", check=True).stdout.strip()
    emulator = top(node)
    select(emulator, paper)
    emulator.press("s")
    emulator.shows("goes back", "reservation")
    emulator.press("x")
    emulator.shows("RESERVATION")
    emulator.press("c")
    emulator.shows(f"Really cancel {paper}?")
    emulator.press("y")
    emulator.shows(f"cancelled {paper}")
    assert ps(node)["reservations"] == []


def test_log_is_followed_and_stays_text(node, cards):
    beginning = r"seq 100; printf '10%%\r90%%\n\033[2Jodd\n'; touch begun"
    job = submit(node, f"{beginning}; until [ -e go ]; do sleep 0.02; done; echo more; sleep 600")
    eventually((node.dir / "begun").exists)
    emulator = top(node)
    select(emulator, job)
    emulator.press("l")
    assert "10%" not in emulator.shows(f"The log of {job}", " 81\n", " 100\n 90%\n \\x1b[2Jodd")
    (node.dir / "go").touch()
    emulator.shows("odd\n more")
    emulator.press("Escape", "x")
    emulator.shows(KEYS)
    emulator.press("?")
    emulator.shows("cancel your job")


@needs_two_users
def test_filter_goes_through_the_users_and_others_jobs_are_left_alone(node, cards):
    alice = Job(node, **as_user(ALICE)).running()
    bob = Job(node, **as_user(BOB)).running()
    emulator = top(node, under=f"setpriv --reuid {ALICE} --regid {ALICE} --clear-groups")
    select(emulator, bob.lease)
    for key in "cl":
        emulator.press(key)
        emulator.shows(f"belongs to {BOB}")
    emulator.press("u")
    assert bob.lease not in emulator.shows(f"showing {ALICE}", alice.lease)
    emulator.press("u")
    assert alice.lease not in emulator.shows(f"showing {BOB}", bob.lease)
    emulator.press("u")
    emulator.shows(alice.lease, bob.lease)


def test_others_words_stay_text(node, cards):
    node.allot("drain", 0, "--reason", "a\x1b[2Jb", check=True)
    submit(node, "sleep 60 # \x1b[2J\x07")
    top(node, columns=160).shows(r"a\x1b[2Jb", r"# \x1b[2J\x07")


def test_no_color_and_an_ascii_locale(node, cards):
    job = Job(node, "-m", "30G", script=uses(10, "stop")).running()
    emulator = top(node, env={"LC_ALL": "C", "NO_COLOR": "1"})
    emulator.shows("###======...", f">{job.lease}")
    assert emulator.screen(styled=True).isascii()
    assert "\x1b" not in emulator.screen(styled=True)


@pytest.mark.parametrize("ending", ["q", "C-c", signal.SIGTERM, signal.SIGHUP])
def test_terminal_is_restored(node, cards, ending):
    emulator = top(node)
    assert (emulator.state("alternate_on"), emulator.state("cursor_flag")) == ("1", "0")
    if isinstance(ending, str):
        emulator.press(ending)
    else:
        shell = emulator.state("pane_pid")
        os.kill(int(Path(f"/proc/{shell}/task/{shell}/children").read_text()), ending)
    assert is_restored(node, emulator)


def test_it_survives_ctrl_z(node, cards):
    emulator = top(node)
    emulator.press("C-z")
    emulator.shows("Stopped")
    assert is_restored(node, emulator)
    job = Job(node).running()
    emulator.enter("fg")
    emulator.shows(KEYS, job.lease)
    emulator.press("q")
    assert is_restored(node, emulator)


@pytest.mark.parametrize("in_background", [False, True])
def test_it_can_be_killed_while_it_is_stopped(node, cards, in_background):
    emulator = top(node)
    shell = emulator.state("pane_pid")
    pid = int(Path(f"/proc/{shell}/task/{shell}/children").read_text())
    emulator.press("C-z")
    emulator.shows("Stopped")
    if in_background:
        emulator.enter("bg; echo bg gave $?")
        emulator.shows("bg gave 0")
        eventually(lambda: process_state(pid) == "T")
    emulator.enter("kill %1")
    eventually(lambda: not is_running(pid))
    assert is_restored(node, emulator)


def test_wide_characters_do_not_wrap_a_line(node, cards):
    job = Job(node, "--name", "⚡x✅" * 8).running()
    screen = top(node).shows(job.lease)
    assert screen.startswith(" allot top")
    assert row(screen, job.lease).endswith("...")


def test_hung_driver_does_not_freeze_the_keys(node, clock, cards):
    job = Job(node).running()
    node.nvidia.hang("nvmlInit")
    emulator = Emulator(node, env={"ALLOT_DRIVER_TIMEOUT": "100s"})
    emulator.allot("top")
    emulator.shows("slow to answer")
    clock.advance(10)  # that remark's time on the screen
    emulator.shows("the driver has not answered", job.lease)
    emulator.press("?")
    emulator.shows("Any key goes back")
    emulator.press("x", "q")
    assert is_restored(node, emulator)


def test_it_lets_go_of_the_driver_for_mig(node):
    gpu = MigCard(node)
    node.nvidia.add_quirk("reset-needs-sole-client")
    emulator = top(node)
    result = node.allot("mig", "apply", "--device", 0, "3g.20gb")
    assert (result.returncode, gpu.layout) == (0, "3g.20gb@0"), result.stderr
    emulator.shows("3g.20gb")


def test_under_a_mask_all_cards_are_shown_with_both_numbers(node, cards):
    job = Job(node, "--device", 3).running()
    screen = top(node, env={"CUDA_VISIBLE_DEVICES": "3"}).shows("3 (0)", "/40G")
    assert screen.count("/40G") == 4
    assert "3 (index 0 here)" in row(screen, job.lease)


def test_without_a_terminal_it_says_what_to_use(node, cards):
    result = node.allot("top")
    assert (result.returncode, result.stdout) == (2, "")
    assert "allot ps" in result.stderr


@pytest.mark.parametrize("command", ["ls", "ps"])
def test_watch_never_wraps_and_quits_on_q(node, cards, command):
    Job(node).running()
    emulator = Emulator(node, 50, 12)
    emulator.allot(command, "--watch")
    screen = emulator.shows("simulated", "NAME" if command == "ls" else "running")
    assert max(map(len, screen.splitlines())) in (49, 50)
    emulator.press("q")
    assert is_restored(node, emulator)


def test_progress_lines_keep_what_differs(node, cards):
    emulator = Emulator(node)
    shared = ["--config", "configs/imagenet/resnet50_with_a_long_name.yaml", "--output-folder", "runs/today"]
    emulator.allot("map", "--", "sh", "-c", "sleep 600", *shared, "--seed", "{}", ":::", 11, 22, 33, 44)
    emulator.until(
        lambda screen: len(re.findall(r"GPU \d .*task \d: sh -c .*\.\.\. --seed \d\d$", screen, re.M)) == 4
    )


@pytest.mark.slow
def test_demo_shows_it_on_a_busy_machine_and_leaves_no_job(node):
    emulator = Emulator(node, 100, 60, env={"TMPDIR": node.dir})
    emulator.enter(f"{REPOSITORY}/examples/demo.sh {node.binary}; echo ended $?")
    emulator.shows("I have GPUs 2,3", "3 succeeded", "kept idle for it")
    screen = emulator.shows("finetune", "pretrain", "paper", "SWEEPS")
    (state,) = node.dir.glob("tmp.*/state")
    pids = [each["pid"] for each in ps(node, "--machine", "a100x4", env={"ALLOT_STATE_DIR": state})["sweeps"]]
    emulator.press("q")
    emulator.shows("ended 0")
    assert "simulated machine a100x4" in screen
    assert pids
    eventually(lambda: not any(map(is_running, pids)))
