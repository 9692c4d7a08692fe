"""pause, resume, set, --from, cancel --waiting, and --again with options."""

import getpass
import os
import shutil
import signal
from datetime import datetime
from pathlib import Path

import pytest

from support import wait_until
from support.jobs import ALICE, BOB, PATIENCE, Job, as_user, can_start, leases
from support.needs import needs_two_users
from support.rules import configure
from support.submitting import accepted, await_states, job_folder, jobs, keeper_of, submit

UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"
FIXTURES = Path(__file__).parent.parent / "fixtures"


def do(node, *words, **options):
    result = node.allot(*words, **options)
    assert result.returncode == 0, result.stderr
    return result


def refused(node, *words, status=2, **options):
    result = node.allot(*words, **options)
    assert result.returncode == status, result.stderr
    return result.stderr


def column(node, name):
    lines = do(node, "ps", "--no-header", "-o", f"id,{name}").stdout.splitlines()
    return dict(line.split(None, 1) for line in lines)


def order(node):
    return (node.dir / "order").read_text().split()


def kill_keeper(node, job):
    os.kill(keeper_of(node, job), signal.SIGKILL)
    await_states(node, {job: "lost"})


def test_paused_jobs_hold_up_nobody_and_keep_their_order(node):
    node.add_nvidia(2)
    holders = [Job(node).running(), Job(node).running()]
    ids = [submit(node, f"echo {name} >>order", "-g", 2) for name in "abcd"]
    do(node, "bump", ids[2])
    do(node, "pause", "--mine")
    assert [column(node, "state")[job] for job in ids] == ["paused"] * 4
    assert all(jobs(node)[job]["paused"] for job in ids)
    holders[0].finish()
    assert can_start(node)
    later = submit(node, "echo e >>order", "-g", 2)
    do(node, "resume", *reversed(ids))
    assert set(leases(node)) >= {*ids, later}
    holders[1].finish()
    do(node, "wait", *ids, later)
    assert order(node) == list("cabde")


def test_paused_job_runs_on_but_is_not_retried_and_stays_paused_behind_a_dependency(node, card):
    first = submit(node, f"echo $ALLOT_ATTEMPT >>order; {UNTIL_GO}; [ $ALLOT_ATTEMPT = 2 ]", "--retries", 1)
    second = submit(node, "echo second >>order", "--after", first)
    await_states(node, {first: "running"})
    assert "runs on" in do(node, "pause", first, second).stderr
    assert column(node, "state") == {first: "running", second: "paused"}
    (node.dir / "go").touch()
    await_states(node, {first: "waiting"})
    assert can_start(node)
    do(node, "resume", first)
    do(node, "wait", first)
    assert can_start(node)
    assert order(node) == ["1", "2"]
    do(node, "cancel", second)
    assert jobs(node)[second]["state"] == "cancelled"


def test_only_a_lost_job_comes_back_paused(node, card):
    holder = Job(node).running()
    lost, cancelled = submit(node, "true"), submit(node, "true")
    do(node, "pause", lost, cancelled)
    kill_keeper(node, lost)
    do(node, "cancel", cancelled)
    holder.finish()
    assert "1 of your jobs is lost" in do(node, "ps").stdout
    (paused,) = accepted(node, "submit", "--again", "lost")
    do(node, "wait", *accepted(node, "submit", "--again", cancelled))
    assert column(node, "state") == {paused: "paused"}
    assert "lost" not in do(node, "ps").stdout


def test_one_mistake_pauses_nothing(node, card):
    holder = Job(node).running()
    job = submit(node, "true")
    assert "no job has the id or name" in refused(node, "pause", job, "nothing", status=1)
    assert "neither a sweep nor" in refused(node, "pause", job, holder.lease)
    assert column(node, "state")[job] == "waiting"


def test_cancel_waiting_spares_what_runs(node, card):
    running = submit(node, UNTIL_GO)
    await_states(node, {running: "running"})
    waiting, paused = submit(node, "true"), submit(node, "true")
    behind = submit(node, "true", "--after", waiting)
    attached = Job(node).waiting()
    do(node, "pause", paused)
    assert "it has started" in refused(node, "cancel", "--waiting", running, status=1)
    do(node, "cancel", "--waiting")
    assert [jobs(node)[job]["state"] for job in (waiting, paused, behind)] == ["cancelled"] * 3
    assert {jobs(node)[job]["detail"] for job in (waiting, paused)} == {f"by {getpass.getuser()}"}
    assert attached.status() == -signal.SIGTERM
    assert list(leases(node)) == [running]


def test_from_holds_a_job_back_until_the_moment_that_it_first_meant(node, card, clock):
    clock.set_date("2027-01-14 22:00")
    job = submit(node, "date +%s >started", "--from", "+11h")
    assert column(node, "detail") == {job: "from 2027-01-15 9:00"}
    assert can_start(node)
    kill_keeper(node, job)
    clock.set_date("2027-01-15 08:59:59")
    do(node, "wait", *accepted(node, "submit", "--again", "lost"))
    assert int((node.dir / "started").read_text()) >= datetime(2027, 1, 15, 9).timestamp()


def test_jobs_with_one_from_start_in_their_order_however_they_wake(node, card, clock):
    clock.set_date("2027-01-14 22:00")
    paused, slow, *rest = [submit(node, f"echo {name} >>order", "--from", "23:00") for name in "pabc"]
    do(node, "pause", paused)
    do(node, "resume", slow)
    os.kill(keeper_of(node, slow), signal.SIGSTOP)
    clock.step_calendar(3600)
    for job in reversed(rest):
        os.kill(keeper_of(node, job), signal.SIGUSR1)
    refused(node, "wait", "--timeout", "200ms", "--any", *rest, status=75)
    os.kill(keeper_of(node, slow), signal.SIGCONT)
    do(node, "wait", slow, *rest)
    assert order(node) == list("abc")


def test_jobs_that_one_job_releases_start_in_their_order_however_they_wake(node, card):
    first = submit(node, UNTIL_GO)
    slow, *rest = [
        submit(node, f"echo {name} >>order", option, first)
        for name, option in zip("abc", ["--after", "--after-any", "--after"], strict=True)
    ]
    os.kill(keeper_of(node, slow), signal.SIGSTOP)
    (node.dir / "go").touch()
    do(node, "wait", first)
    refused(node, "wait", "--timeout", "200ms", "--any", *rest, status=75)
    os.kill(keeper_of(node, slow), signal.SIGCONT)
    do(node, "wait", slow, *rest)
    assert order(node) == list("abc")


def test_from_that_has_passed_is_refused_when_typed_and_not_when_repeated(node, card, clock):
    clock.set_date("2027-01-14 22:00")
    assert "in the past" in refused(node, "submit", "--from", "2027-01-13 9:00", "--", "true")
    job = submit(node, "true", "--from", "2027-01-15 9:00")
    do(node, "set", job, "--from", "+0s")
    do(node, "wait", job)
    clock.set_date("2027-01-16 22:00")
    do(node, "wait", *accepted(node, "submit", "--again", job))


def test_waiting_job_gets_a_new_request_in_its_old_place_and_again_keeps_it(node):
    cards = node.add_nvidia(2)
    holder = Job(node, "-g", 2).running()
    job = submit(node, "echo $ALLOT_DEVICES >>order", "-g", 0.5, "--device", 0)
    later = submit(node, "echo later >>order", "-g", 2)
    do(node, "set", job, "-m", "10G", "--device", 1, "--name", "renamed")
    lease = leases(node)[job]
    assert (lease["memory"], lease["name"], jobs(node)[job]["name"]) == (10 * 2**30, "renamed", "renamed")
    holder.finish()
    do(node, "wait", job, later)
    (again,) = accepted(node, "submit", "--again", "renamed")
    do(node, "wait", again)
    assert order(node) == [cards[1].id, "later", cards[1].id]
    assert jobs(node)[again]["name"] == "renamed"


@pytest.mark.parametrize("kind", ["submit", "run"])
def test_memory_flags_and_filters_are_taken_back(node, kind):
    node.add_nvidia(2)
    holder = Job(node, "-g", 2).running()
    request = ["-m", "20G", "--device", 0, "--preemptible"]
    job = (
        submit(node, UNTIL_GO, *request) if kind == "submit" else Job(node, *request).waiting().entry()["id"]
    )
    refused(node, "set", job, "-g", 2)
    assert "device" in refused(node, "set", job, "--unset", "devise")
    do(node, "set", job, "-m", "10G", "-g", 2, "--unset", "device", "--unset", "--preemptible")
    assert (leases(node)[job]["memory"], leases(node)[job]["preemptible"]) == (10 * 2**30, False)
    do(node, "set", job, "-g", 2)
    holder.finish()
    wait_until(lambda: leases(node)[job]["state"] != "waiting", PATIENCE)
    assert len(leases(node)[job]["devices"]) == 2 and not can_start(node, "-m", "1G")


@pytest.mark.parametrize("kind", ["submit", "run"])
def test_narrower_request_starts_at_once(node, kind):
    node.add_nvidia(2)
    Job(node).running()
    job = submit(node, UNTIL_GO, "-g", 2) if kind == "submit" else Job(node, "-g", 2).waiting().entry()["id"]
    do(node, "set", job, "-g", 1)
    wait_until(lambda: leases(node)[job]["state"] == "running", PATIENCE)
    assert "it has started" in refused(node, "set", job, "-g", 2, "--name", "x", status=1)
    assert leases(node)[job]["name"] is None


def test_refused_change_changes_nothing(node):
    node.add_nvidia(2)
    configure(node, "max-time = 2h")
    holder = Job(node, "-g", 2).running()
    job = submit(node, "echo $ALLOT_DEVICES >order", "--name", "old", "--device", "0,1")
    for options, complaint in [
        (["-g", 3], "3 "),
        (["--device", 7], "7"),
        (["--model", "nothing"], "nothing"),
        (["--timeout", "3h"], "max-time"),
        (["--timeout", "+1s"], "max-time"),
        (["-j", 2], "only to a sweep"),
        (["--after", job], "does not apply"),
    ]:
        assert complaint in refused(node, "set", job, "--name", "new", *options)
    (job_folder(node) / f"{job}.changes.new").mkdir()
    assert "cannot store" in refused(node, "set", job, "--name", "new", "-g", 2, status=1)
    assert (leases(node)[job]["name"], leases(node)[job]["count"]) == ("old", 1)
    holder.finish()
    do(node, "wait", job)
    assert "," not in order(node)[0]
    assert "--again" in refused(node, "set", job, "-g", 2, status=1)


def test_running_job_gets_more_time_within_the_rules(node, card, clock):
    configure(node, "max-time = 4h")
    job = Job(node, "--timeout", "1h").running()
    before = wait_until(lambda: leases(node)[job.lease]["deadline"], PATIENCE)
    do(node, "set", job.lease, "--timeout", "+2h", "--name", "longer")
    assert leases(node)[job.lease]["deadline"] == pytest.approx(before + 7200, abs=1)
    assert "max-time" in refused(node, "set", "longer", "--timeout", "+2h")
    assert "max-time" in refused(node, "set", "longer", "--timeout", 0)
    clock.advance(2 * 3600)
    assert "has run for 2h" in refused(node, "set", "longer", "--timeout", "90m")
    assert column(node, "left")[job.lease].startswith(("59m", "1h"))
    clock.advance(3600)
    assert job.status() == 124


def test_added_time_is_stored_as_a_sum(node, card):
    job = submit(node, UNTIL_GO, "--timeout", "1h")
    await_states(node, {job: "running"})
    do(node, "set", job, "--timeout", "+1h")
    do(node, "cancel", job)
    (again,) = accepted(node, "submit", "--again", job)
    deadline = wait_until(lambda: leases(node)[again]["deadline"], PATIENCE)
    assert deadline - leases(node)[again]["since"] == pytest.approx(7200, abs=30)


def test_short_job_cannot_outstay_a_short_card(node, card):
    configure(node, "short-gpus = 1\nshort-time = 30m")
    job = Job(node, "--timeout", "20m").running()
    assert "short-gpus" in refused(node, "set", job.lease, "--timeout", "+20m")
    do(node, "set", job.lease, "--timeout", "+10m")


def test_stopped_keeper_is_reported_and_never_makes_the_change_later(node, card):
    holder = Job(node).running()
    job = submit(node, "true")
    os.kill(keeper_of(node, job), signal.SIGSTOP)
    assert "is stopped" in refused(node, "set", job, "--name", "late", status=1)
    os.kill(keeper_of(node, job), signal.SIGCONT)
    holder.finish()
    do(node, "wait", job)
    assert jobs(node)[job]["name"] is None


@needs_two_users
def test_only_the_owner_and_root_change_a_job(node, card):
    job = Job(node, "--timeout", "1h", **as_user(ALICE)).running()
    assert "belongs to" in refused(node, "set", job.lease, "--timeout", "+1h", status=1, **as_user(BOB))
    do(node, "set", job.lease, "--name", "by root")
    assert leases(node)[job.lease]["name"] == "by root"


def test_again_takes_options_and_offers_what_was_skipped(node):
    node.add_nvidia(2)
    failed = submit(node, f"{UNTIL_GO}; echo $ALLOT_DEVICES | grep -q , && echo a >>order")
    second = submit(node, "echo b >>order", "--after", failed)
    third = submit(node, "echo c >>order", "--after", second)
    unrelated = submit(node, "true", "--after", submit(node, "false", "-g", 0))
    (node.dir / "go").touch()
    await_states(node, dict.fromkeys([second, third, unrelated], "skipped"))
    assert "3 " in refused(node, "submit", "--again", failed, "-g", 3, status=1)
    offer = do(node, "submit", "--again", failed, "-g", 2).stderr.splitlines()[-1]
    assert offer.endswith(f": allot submit --again {second},{third}")
    do(node, "wait", *accepted(node, *offer.split(": allot ")[1].split()))
    assert order(node) == list("abc")


def test_stored_changes_of_version_1_open(node, card):
    job = submit(node, "echo $ALLOT_DEVICES. >>order")
    do(node, "wait", job)
    shutil.copy(FIXTURES / "changes-1/job", job_folder(node) / f"{job}.changes")
    (job_folder(node) / f"{job}.changes").chmod(0o600)
    (again,) = accepted(node, "submit", "--again", job)
    do(node, "wait", again)
    assert (order(node)[1], jobs(node)[again]["name"]) == (".", "two words")


@pytest.mark.parametrize("command", [["./job.sh"], ["bash", "-e", "job.sh"]])
def test_a_change_that_a_new_request_could_not_make_is_refused(node, command):
    node.add_nvidia(3)
    Job(node, "-g", "all").running()
    (node.dir / "job.sh").write_text("#!/bin/sh\n#SBATCH --gpus=2\n")
    (node.dir / "job.sh").chmod(0o755)
    (job,) = accepted(node, "submit", "-g", 3, *command)
    (unchecked,) = accepted(node, "submit", "--no-check", *command)
    assert "asks for 2 GPUs in its #SBATCH lines" in refused(node, "set", job, "-g", 1)
    assert column(node, "request")[job] == "3 GPUs"
    do(node, "set", job, "-g", 2)
    do(node, "set", unchecked, "-m", "10G")
