"""Working inside a lease from outside its job: --in, and the variables of `allot show --env`."""

import signal
import subprocess

import pytest

from support import GIB, is_running, wait_until
from support.jobs import ALICE, BOB, HOLD, Job, as_user, can_start, job_variables, kill, leases, ps
from support.measuring import between, shown, uses
from support.needs import needs_two_users
from support.rules import configure
from support.submitting import show


def in_editor(node, name, command, **options):
    """A shell that allot did not start, with a mask of its own."""
    show = " ".join(node.command("show", "--env", name))
    script = f'eval "$({show})"; {command} & echo $!; wait; read _'
    editor = node.spawn(["sh", "-c", script], {"CUDA_VISIBLE_DEVICES": "0"}, stdin=subprocess.PIPE, **options)
    return editor, int(editor.stdout.readline())


def test_commands_start_at_once_on_all_of_the_leases_devices(node):
    node.add_nvidia(3)
    dev = Job(node, "-g", 2, "--name", "dev").running()
    other = Job(node).running()
    Job(node).waiting()
    second = Job(node, "--in", "dev").running()
    # Neither a mask nor another lease around the caller makes a difference.
    elsewhere = {"CUDA_VISIBLE_DEVICES": "0", "ALLOT_LEASE": other.lease}
    for word in ("dev", dev.lease, dev.lease[:5], second.lease):
        got = job_variables(node, "--in", word, "--wait", "0", env=elsewhere)
        assert (got["ALLOT_DEVICES"].split(","), got["CUDA_VISIBLE_DEVICES"]) == (dev.devices, "1,2")
    assert second.entry()["parent"] == dev.lease


def test_a_request_divides_the_lease_among_all_who_are_in_it(node):
    node.add_nvidia(3)
    dev = Job(node, "-g", 2, "--name", "dev").running()
    joined = Job(node, "--in", "dev").running()
    first = Job(node, "--in", "dev", "-g", 1).running()
    nested = Job(node, env={"ALLOT_LEASE": joined.lease}).running()
    assert sorted(first.devices + nested.devices) == sorted(dev.devices)
    assert not can_start(node, "--in", "dev", "-g", 1) and can_start(node, "--in", "dev")
    refused = node.allot("run", "--in", "dev", "-g", 3, "--", "true")
    assert refused.returncode == 125 and f"inside lease {dev.lease} of 2 GPUs" in refused.stderr


@pytest.mark.parametrize("request_", [("-g", 2), ("-g", 0.5), ("-m", "4G")])
def test_submitted_jobs_and_sweeps_stay_on_the_lease(node, request_):
    node.add_nvidia(3)
    dev = Job(node, *request_, "--name", "dev").running()
    tell = ("sh", "-c", "echo $ALLOT_DEVICES")
    job = node.allot("submit", "--in", "dev", "--", *tell)
    assert "inside lease" not in job.stderr and node.allot("wait", job.stdout.strip()).returncode == 0
    assert node.allot("logs", job.stdout.strip()).stdout.strip().split(",") == dev.devices
    tasks = node.allot("map", "--in", "dev", "--no-log", "--", *tell, ":::", 1, 2, 3).stdout.split()
    assert len(tasks) == 3 and set(tasks) <= set(dev.devices)


@pytest.mark.parametrize("is_reservation", [False, True])
def test_a_sweep_with_logs_runs_its_list_on_the_lease(node, is_reservation):
    _, card = node.add_nvidia(2)
    if is_reservation:
        node.allot("reserve", "--device", 1, "--for", "1h", "--name", "dev", check=True)
    else:
        Job(node, "--device", 1, "--name", "dev").running()
    (node.dir / "jobs.txt").write_text("echo $ALLOT_DEVICES >>seen\n" * 2)
    node.allot("map", "--in", "dev", "jobs.txt", check=True)
    assert (node.dir / "seen").read_text().split() == [card.id] * 2


def test_the_lease_outlives_its_first_job_for_one_that_has_joined(node):
    node.add_nvidia()
    dev = Job(node, "--name", "dev").running()
    second = Job(node, "--in", "dev", "--name", "debug").running()
    assert dev.finish() == 0 and f"the lease goes on for debug ({second.lease})" in dev.remarks
    assert not can_start(node) and can_start(node, "--in", "dev")
    waiter = Job(node).waiting()
    second.finish()
    assert waiter.running().devices == dev.devices
    wait_until(lambda: not is_running(dev.keeper))


def test_a_job_that_waits_for_another_keeps_the_lease_too(node):
    node.add_nvidia()
    dev = Job(node, "--name", "dev").running()
    first = ("--name", "first", "--", "sh", "-c", "until [ -e go ]; do sleep 0.05; done")
    node.allot("submit", "-g", 0, *first, check=True)
    node.allot("submit", "--in", "dev", "--after", "first", "--name", "next", "--", "true", check=True)
    assert dev.finish() == 0 and not can_start(node)
    (node.dir / "go").touch()
    assert node.allot("wait", "next").returncode == 0
    wait_until(lambda: can_start(node))


@pytest.mark.parametrize("first_has_gone", [False, True])
def test_cancel_ends_all_that_is_inside_and_lets_it_save(node, first_has_gone):
    node.add_nvidia(2)
    dev = Job(node, "-g", 2, "--name", "dev").running()
    joined = Job(node, "--in", "dev", script=f"trap 'touch saved; exit 9' TERM; echo; {HOLD}").running()
    joined.line(1)
    node.allot("map", "--in", "dev", "--detach", "--", "sleep", ":::", 600, 601, 602, check=True)
    wait_until(lambda: len(leases(node)) >= 4)
    waiter = Job(node, "--in", "dev", "-g", 2).waiting()
    if first_has_gone:
        dev.finish()
    assert node.allot("cancel", dev.lease).returncode == 0
    assert leases(node) == {} and (node.dir / "saved").exists()
    assert joined.status() == 9 and f"ended with lease {dev.lease}" in joined.remarks
    assert waiter.status() == -signal.SIGTERM and not waiter.has_started


def test_the_leases_time_limit_outlasts_its_first_job(node, clock):
    node.add_nvidia()
    configure(node, "max-time = 1h\n")
    dev = Job(node, "--name", "dev").running()
    joined = Job(node, "--in", "dev").running()
    dev.finish()
    clock.advance(3600)
    assert joined.status() == 124 and f"lease {dev.lease}, which timed out" in joined.remarks
    wait_until(lambda: can_start(node))


def test_ending_an_inner_job_or_killing_the_outer_keeper_ends_nothing_else(node):
    node.add_nvidia()
    dev = Job(node, "--name", "dev").running()
    first, second = (Job(node, "--in", "dev").running() for _ in range(2))
    assert node.allot("cancel", first.lease).returncode == 0
    assert set(leases(node)) == {dev.lease, second.lease}
    kill(dev.launcher.pid, dev.keeper, dev.pid)
    assert not can_start(node) and second.finish() == 0 and can_start(node)


def test_what_has_joined_counts_as_the_leases_use(node):
    node.add_nvidia()
    dev = Job(node, "-g", 0.5, "--name", "dev").running()
    Job(node, "--in", "dev", script=uses(2, "end")).running()
    in_editor(node, "dev", uses(3, "end"))
    shown(dev, used=between(5 * GIB, 7 * GIB), utilization=between(1, 100))
    assert ps(node)["outside"] == [] and can_start(node, "-g", 0.5)


@pytest.mark.parametrize("greedy", ["job", "part", "nested", "task", "editor"])
def test_enforce_ends_the_joined_work_that_passes_the_booking_and_nothing_else(node, greedy):
    node.add_nvidia()
    dev = Job(node, "-m", "10G", "--enforce", "--name", "dev", script=uses(3, "end")).running()
    # It uses the most, but no more than it has booked.
    modest = Job(node, "--in", "dev", "-m", "6G", script=uses(4, "end")).running()
    shell = Job(node, "--in", "dev").running()
    shown(dev, used=between(7 * GIB, 10 * GIB))
    if greedy == "editor":
        editor, task = in_editor(node, "dev", uses(3.5, "end"))
        wait_until(lambda: not is_running(task))
        assert editor.poll() is None and f"cuda-task (pid {task})" in dev.remarks
    elif greedy == "task":
        sweep = node.allot("map", "--in", "dev", "-m", "1G", "--", *uses(3.5, "{}").split(), ":::", "end")
        assert sweep.returncode != 0 and "--enforce" in sweep.stderr
    else:
        script = f"trap 'echo saved; exit' TERM; {uses(3.5, 'end')} & wait"
        request = {"job": ["--in", "dev"], "part": ["--in", "dev", "-m", "1G"], "nested": ["-m", "1G"]}[
            greedy
        ]
        job = Job(node, *request, script=script, env={"ALLOT_LEASE": shell.lease}).running()
        assert (job.status(), job.line(1)) == (137, "saved")
        assert f"lease {dev.lease} used more than it had booked (--enforce)" in job.remarks
    shown(dev, used=between(7 * GIB, 10 * GIB))
    assert can_start(node, "--in", "dev")
    (node.dir / "end").touch()
    assert (dev.status(), modest.status(), shell.finish()) == (0, 0, 0)


def test_a_process_with_the_variables_keeps_the_lease_and_is_ended_with_it(node):
    node.add_nvidia(2)
    dev = Job(node, "--name", "dev").running()
    editor, task = in_editor(node, "dev", uses(1, "end"))
    shown(dev, utilization=between(1, 100))
    assert dev.finish() == 0 and f"the lease goes on for cuda-task (pid {task})" in dev.remarks
    assert node.allot("cancel", "dev").returncode == 0
    assert not is_running(task) and editor.poll() is None and can_start(node, "-g", 2)


def test_the_variables_are_the_jobs_own_and_safely_quoted(node):
    node.add_amd(2)
    state = "it's $(touch bad) `here`"
    (node.dir / state).mkdir()
    node.env["ALLOT_STATE_DIR"] = state
    Job(node, "-g", 0.5, "--name", "dev", script=f"env >job.env; echo; {HOLD}").line(1)
    lines = node.allot("show", "--env", "dev").stdout
    after = node.run(["sh", "-c", 'eval "$0"; env', lines], {"CUDA_VISIBLE_DEVICES": "0"}).stdout
    wanted = set((node.dir / "job.env").read_text().splitlines()) - set(after.splitlines())
    assert {line.partition("=")[0] for line in wanted} == {"ALLOT_PORT"}
    assert "CUDA_VISIBLE_DEVICES" not in after and not (node.dir / "bad").exists()


@needs_two_users
def test_only_the_owner_may_and_others_see_no_outside_use(node):
    node.add_nvidia()
    dev = Job(node, "-g", 0.5, "--name", "dev", **as_user(ALICE)).running()
    for options in (as_user(BOB), {}):
        for words in (("run", "--in", dev.lease, "--", "true"), ("show", "--env", dev.lease)):
            result = node.allot(*words, **options)
            assert result.returncode and result.stdout == "" and f"belongs to {ALICE}" in result.stderr
    in_editor(node, "dev", uses(2, "end"), **as_user(ALICE))
    shown(dev, utilization=between(1, 100))
    assert ps(node, **as_user(BOB))["outside"] == [] and can_start(node, "-g", 0.5, **as_user(BOB))
    copied = {"ALLOT_LEASE": dev.lease}
    bobs = node.spawn(["cuda-task", "alloc=2048", "until=end"], copied, **as_user(BOB))
    wait_until(lambda: [each["pid"] for each in ps(node)["outside"]] == [bobs.pid])
    assert node.allot("cancel", dev.lease).returncode == 0 and bobs.poll() is None


def test_what_cannot_be_entered_is_refused_with_the_reason(node):
    node.add_nvidia()
    Job(node).running()
    Job(node, "--name", "later").waiting()
    for words, status, reason in (
        (("run", "--in", "nope", "--", "true"), 125, "of yours has the id or name 'nope'"),
        (("submit", "--in", "later", "--", "true"), 2, "still waits for its devices"),
        (("map", "--in", "later", "--slurm", "list"), 2, "--slurm uses every node"),
        (("show", "--env", "later"), 2, "still waits for its devices"),
    ):
        result = node.allot(*words)
        assert (result.returncode, result.stdout) == (status, "") and reason in result.stderr


def test_a_failed_job_spares_what_has_joined_it_and_keeps_its_result(node):
    node.add_nvidia()
    script = "until [ -e go ]; do sleep 0.05; done; exit 3"
    node.allot("submit", "--name", "train", "--", "sh", "-c", script, check=True)
    debugger = Job(node, "--in", "train").running()
    (node.dir / "go").touch()
    assert node.allot("wait", "train").returncode == 3
    assert can_start(node, "--in", "train") and not can_start(node)
    assert debugger.launcher.poll() is None
    assert node.allot("cancel", "train").returncode == 0 and can_start(node)
    assert debugger.status() != 0 and node.allot("wait", "train").returncode == 3


def test_a_job_can_follow_another_in_its_lease_even_after_a_retry(node):
    node.add_nvidia()
    script = "until [ -e go ]; do sleep 0.05; done; [ $ALLOT_ATTEMPT = 2 ]"
    node.allot("submit", "--name", "train", "--retries", 1, "--", "sh", "-c", script, check=True)
    node.allot("submit", "--in", "train", "--after", "train", "--name", "test", "--", "true", check=True)
    (node.dir / "go").touch()
    assert node.allot("wait", "train", "test").returncode == 0
    wait_until(lambda: can_start(node))


def test_a_job_whose_lease_has_ended_takes_no_other_card(node, clock):
    node.add_nvidia(2)
    Job(node, "--name", "dev").running()
    node.allot("submit", "--in", "dev", "--name", "first", "--", "sleep", 600, check=True)
    node.allot("submit", "--in", "dev", "--after-any", "first", "--name", "next", "--", "touch", "ran")
    node.allot("submit", "--in", "dev", "--from", "+1h", "--name", "late", "--", "touch", "ran")
    assert node.allot("cancel", "dev").returncode == 0
    clock.advance(3600)
    assert node.allot("resume", "late").returncode == 0  # which wakes its keeper
    waiting = node.start("wait", "next", "late")
    wait_until(lambda: clock.advance(10) or waiting.poll() is not None)
    assert waiting.returncode != 0 and not (node.dir / "ran").exists()
    assert [show(node, name)["state"] for name in ("next", "late")] == ["cancelled"] * 2
    assert "end of lease" in show(node, "late")["detail"]


def test_jobs_inside_a_preempted_lease_blame_its_end_and_not_their_owner(node):
    node.add_nvidia()
    dev = Job(node, "--preemptible", "--name", "dev").running()
    for name in ("running", "waiting"):
        node.allot("submit", "--in", "dev", "-g", 1, "--name", name, "--", "sleep", 600, check=True)
    assert Job(node).running().finish() == 0
    assert node.allot("wait", "running", "waiting").returncode == 1
    for name in ("running", "waiting"):
        assert show(node, name)["detail"] == f"by the end of lease {dev.lease}"
