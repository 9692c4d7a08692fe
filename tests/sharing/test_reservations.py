"""Cards that are booked for a time, with no process."""

import json
import re
import shutil
import subprocess

import pytest

from support import wait_until
from support.accounting import usage
from support.jobs import ALICE, BOB, PATIENCE, Job, as_user, can_start, devices_given, kill, ps
from support.needs import needs_two_users
from support.node import REPOSITORY
from support.rules import configure
from support.submitting import await_states, submit

pytestmark = needs_two_users

alice, bob = as_user(ALICE), as_user(BOB)
MINUTE, HOUR = 60, 3600


@pytest.fixture
def cards(node, clock):
    node.env.update(ALLOT_DATA_DIR=str(node.dir.parent / "data"), TZ="UTC")
    (node.dir.parent / "data").mkdir()
    (node.dir.parent / "data").chmod(0o1777)
    clock.set_date("2027-01-14 12:00:00+00:00")
    return node.add_nvidia(4)


def reserve(node, *args, user=alice):
    result = node.allot("reserve", *args, **user)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def refusal(node, *args, user=alice):
    result = node.allot("reserve", *args, **user)
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    return result.stderr


def reservations(node):
    return {each["id"]: each for each in ps(node)["reservations"]}


def held(node, reservation):
    return set(reservations(node)[reservation]["devices"])


def files(node):
    return sorted(node.dir.parent.glob("data/*.reservations-1/*"))


def learn_long_jobs(node, clock, user, gpus=1):
    job = Job(node, "-g", gpus, **user).running()
    clock.advance(5 * HOUR)
    assert job.finish() == 0


@pytest.mark.parametrize(
    ("next_one", "gpus", "hours"),
    [(None, 2, 4), (None, 3, 4), (None, 4, 100), ("+4h", 2, 7), ("+48h", 2, 4)],
)
def test_a_waiters_guessed_start_allows_for_the_end_of_reservations(
    node, cards, clock, next_one, gpus, hours
):
    Job(node, "--device", 3).running()
    clock.advance(50 * HOUR)
    paper = reserve(node, "-g", 2, "--exclude", "2,3", "--for", "4h")
    if next_one:
        reserve(node, "-g", 2, "--exclude", "2,3", "--from", next_one, "--for", "3h")
    entry = Job(node, "-g", gpus, **bob).waiting().entry()
    assert len(held(node, paper)) == 2
    assert entry["expected_start"] - clock.now() == pytest.approx(hours * HOUR, abs=10 * MINUTE)


def test_it_holds_cards_for_its_owner_alone_until_it_is_cancelled(node, cards):
    own = held(node, reserve(node, "-g", 2, "--for", "4h", "--name", "paper"))
    assert len(own) == 2
    assert not own & set(devices_given(node, "-g", 2, **bob))
    assert set(devices_given(node, "-g", 2, **alice)) == own
    assert own < set(devices_given(node, "-g", 3, **alice))
    waiter = Job(node, "-g", 3, **bob).waiting()
    assert re.search(r"reserved by 60001 until 16:00.*may start in (3h59m|4h00m)", waiter.remarks)
    assert waiter.entry()["detail"] == "waits for reserved devices"
    assert can_start(node, "-g", 2, **bob)
    assert node.allot("cancel", "paper", **alice).returncode == 0
    assert len(waiter.running().devices) == 3
    assert (reservations(node), files(node)) == ({}, [])


def test_owner_of_a_drained_card_takes_that_first(node, cards):
    assert node.allot("drain", 1, "--except", ALICE, "--reason", "hers").returncode == 0
    assert devices_given(node, **alice) == [cards[1].id]
    assert cards[1].id in devices_given(node, "-g", 2, **alice)


def test_without_from_it_waits_for_its_turn(node, cards, clock):
    job = Job(node, "-g", 4, **bob).running()
    assert node.allot("reserve", "--for", "1h", "--wait", 0, **alice).returncode == 75
    earlier = Job(node, "-g", 4, **bob).waiting()
    asking = node.start("reserve", "-g", 4, "--for", "1h", stdout=subprocess.PIPE, **bob)
    wait_until(lambda: len(ps(node)["leases"]) == 3)
    job.finish()
    earlier.running()
    clock.advance(2 * HOUR)
    assert asking.poll() is None
    earlier.finish()
    made = reservations_after(node, asking)
    assert made["until"] - made["from"] == HOUR
    assert made["from"] == pytest.approx(clock.now(), abs=30)
    assert ps(node)["leases"] == []


def reservations_after(node, asking):
    printed = asking.communicate(timeout=PATIENCE)[0].strip()
    return reservations(node)[printed]


def test_its_end_leaves_its_owners_job_running(node, cards, clock):
    reserve(node, "-g", 4, "--for", "1h", "--name", "paper")
    job = Job(node, "--in", "paper", "-g", 1, **alice).running()
    waiter = Job(node, "-g", 3, **bob).waiting()
    clock.advance(HOUR)
    assert not set(waiter.running().devices) & set(job.devices)
    assert reservations(node) == {}
    assert job.finish() == 0


def test_promise_outlasts_a_reboot_and_is_kept(node, cards, clock):
    paper = reserve(node, "-g", 3, "--from", "tomorrow 9:00", "--for", "8h")
    assert can_start(node, "-g", 4, **bob)
    shutil.rmtree(node.state)
    node.state.mkdir()
    node.state.chmod(0o1777)
    assert reservations(node)[paper]["state"] == "coming"
    clock.advance(21 * HOUR)
    assert reservations(node)[paper]["state"] == "held"
    assert not can_start(node, "-g", 2, **bob)
    assert len(devices_given(node, "--in", paper, **alice)) == 3


def test_cards_are_kept_from_jobs_that_would_run_into_it(node, cards, clock):
    learn_long_jobs(node, clock, bob)
    reserve(node, "-g", 3, "--from", "+2h", "--for", "1h")
    Job(node, **bob).running()
    waiter = Job(node, **bob).waiting()
    assert re.search(r"reserved by 60001 from 19:00.*--timeout 1h5\dm would start now", waiter.remarks)
    assert can_start(node, "--timeout", "1h50m", **bob)
    assert can_start(node, "--preemptible", **bob)


def test_near_its_start_it_keeps_free_cards_and_lends_them_by_no_guess(node, cards, clock):
    paper = reserve(node, "-g", 3, "--from", "+3h", "--for", "4h")
    assert can_start(node, "-g", 4, **bob)
    clock.advance(1.5 * HOUR)
    # This one is guessed to end in time, and does not.
    overrunning = Job(node, "--timeout", "3h", **as_user(BOB + 1)).running()
    waiter = Job(node, **as_user(BOB + 2)).waiting()
    assert re.search(r"--timeout 1h2\dm would start now", waiter.remarks)
    assert can_start(node, "--timeout", "1h", **bob) and can_start(node, **alice)
    clock.advance(1.5 * HOUR)
    assert reservations(node)[paper]["state"] == "held"
    assert not held(node, paper) & set(overrunning.devices)


def test_it_passes_nobody_who_was_waiting(node, cards, clock):
    job = Job(node, "-g", 4, **bob).running()
    earlier = Job(node, "-g", 4, **bob).waiting()
    paper = reserve(node, "-g", 2, "--from", "+10m", "--for", "4h")
    later = Job(node, "-g", 3, **as_user(BOB + 1)).waiting()
    clock.advance(20 * MINUTE)
    wait_until(lambda: "passed over" not in earlier.entry()["detail"])
    job.finish()
    earlier.running().finish()
    wait_until(lambda: len(held(node, paper)) == 2)
    assert not later.has_started


def test_owner_is_told_that_running_jobs_make_it_late(node, cards, clock):
    learn_long_jobs(node, clock, bob, gpus=3)
    job = Job(node, "-g", 3, **bob).running()
    made = node.allot("reserve", "-g", 2, "--from", "+1h", "--for", "8h", "--name", "paper", **alice)
    assert "may be late, behind jobs of 60002; may have all by" in made.stderr
    clock.advance(HOUR)
    assert "is late, and has 1 of its 2, behind jobs of 60002" in node.allot("ps").stdout
    waiter = Job(node, "--in", "paper", **alice).waiting()
    assert "its reservation is late" in waiter.remarks
    assert job.finish() == 0
    assert len(waiter.running().devices) == 2


def test_refusal_names_the_nearest_time_that_would_do(node, cards):
    reserve(node, "-g", 3, "--from", "tomorrow 9:00", "--for", "8h")
    said = refusal(node, "-g", 2, "--from", "tomorrow 15:00", "--for", "4h", user=bob)
    assert "--from 'tomorrow 17:00'" in said
    assert "--from 'tomorrow 5:00'" in refusal(node, "-g", 2, "--from", "tomorrow 8:00", "--for", "4h")
    reserve(node, "-g", 2, "--from", "tomorrow 17:00", "--for", "4h", user=bob)
    chart = node.allot("reserve").stdout.splitlines()
    assert chart[3].split() == ["Fri", "2027-01-15", *"." * 9, *"3" * 8, *"2" * 4, *"." * 3]


def test_of_many_who_ask_at_once_only_those_that_fit_get_it(node, cards):
    asked = ("reserve", "--from", "15:00", "--for", "1h")
    askers = [node.start(*asked, stdout=subprocess.DEVNULL, **as_user(ALICE + i)) for i in range(8)]
    assert sorted(each.wait(PATIENCE) for each in askers) == [0] * 4 + [2] * 4
    assert len(files(node)) == 4


def test_it_counts_against_its_owners_limit(node, cards):
    configure(node, "max-gpus-per-user = 2\n")
    reserve(node, "-g", 2, "--for", "4h")
    assert "max-gpus-per-user = 2" in refusal(node, "--from", "15:00", "--for", "4h")
    Job(node, "-g", 2, **alice).running()
    assert not can_start(node, **alice)


def test_preemptible_job_borrows_and_gives_way_to_the_owner(node, cards):
    own = held(node, reserve(node, "-g", 3, "--for", "4h"))
    borrower = Job(node, "--preemptible", "--grace", 0, "-g", 4, **bob).running()
    assert set(Job(node, **alice).running().devices) < own
    assert borrower.status() != 0


def test_editor_works_in_it_with_no_job(node, cards):
    paper = reserve(node, "--for", "4h", "--name", "paper")
    (own,) = (card for card in cards if card.id in held(node, paper))
    borrower = Job(node, "--preemptible", "--grace", 0, "--device", own.id, **bob).running()
    assert "belongs to 60001" in node.allot("show", "--env", paper, **bob).stderr
    lines = node.allot("show", "--env", "paper", **alice).stdout
    assert node.run(["sh", "-c", f"{lines} echo $ALLOT_DEVICES"]).stdout.strip() == own.id
    assert borrower.status() != 0
    node.use(own, node.spawn(["sleep", "600"], **alice).pid, 2**30)
    assert ps(node)["outside"] == []
    first = Job(node, "--in", "paper", **alice).running()
    assert Job(node, "--in", "paper", **alice).running().devices == first.devices == [own.id]


@pytest.mark.parametrize("is_promised", [True, False])
def test_next_one_takes_the_card_on_which_its_owner_still_works(node, cards, clock, is_promised):
    first = reserve(node, "--for", "1h", "--device", cards[2].id)
    if is_promised:
        second = reserve(node, "--from", "13:01", "--for", "1h")
    node.use(cards[2], node.spawn(["sleep", "600"], **alice).pid, 2**30)
    node.use(cards[0], node.spawn(["sleep", "600"], **bob).pid, 2**30)
    assert can_start(node, **bob) and held(node, first) == {cards[2].id}
    clock.advance(HOUR + 2 * MINUTE)
    if not is_promised:
        second = reserve(node, "--for", "1h", "--wait", 0)
    assert can_start(node, "-g", 2, **bob)
    assert held(node, second) == {cards[2].id}
    assert (
        node.allot("reserve", "--for", "1h", "--device", cards[0].id, "--wait", 0, **alice).returncode == 75
    )


def test_job_with_no_request_starts_beside_those_that_divide_it_and_outlasts_it(node, cards):
    own = held(node, reserve(node, "-g", 2, "--for", "4h", "--name", "paper"))
    part = Job(node, "--in", "paper", "-g", 1, **alice).running()
    (idle,) = own - set(part.devices)
    borrower = Job(node, "--preemptible", "--grace", 0, "--device", idle, **bob).running()
    whole = Job(node, "--in", "paper", "--wait", 0, **alice).running()
    assert set(whole.devices) == own
    assert borrower.status() != 0
    assert part.finish() == 0
    assert node.allot("cancel", "paper", **alice).returncode == 0
    waiter = Job(node, "-g", 3, **bob).waiting()
    assert whole.finish() == 0
    assert len(waiter.running().devices) == 3


def gpu_hours(node, **options):
    return usage(node, **options)["total"]["gpu_seconds"] / HOUR


def test_job_beside_others_is_an_ordinary_lease_after_its_end(node, cards, clock):
    configure(node, "max-gpus-per-user = 3\n")
    reserve(node, "-g", 2, "--for", "1h", "--name", "paper")
    part = Job(node, "--in", "paper", "-g", 1, **alice).running()
    whole = Job(node, "--in", "paper", **alice).running()
    clock.advance(2 * HOUR)
    # Another state folder sees only the history and the locks.
    elsewhere = {"ALLOT_STATE_DIR": str(node.dir / "elsewhere")}
    wait_until(lambda: gpu_hours(node, env=elsewhere) == pytest.approx(4, abs=0.05))
    assert can_start(node, **alice) and not can_start(node, "-g", 2, **alice)
    assert part.finish() == 0
    assert can_start(node, **alice) and not can_start(node, "-g", 2, **alice)
    clock.advance(HOUR)
    assert set(devices_given(node, "-g", 2, env={"ALLOT_LEASE": whole.lease}, **alice)) == set(whole.devices)
    wait_until(lambda: not can_start(node, "-g", 3, env=elsewhere))
    assert whole.finish() == 0
    assert gpu_hours(node) == pytest.approx(6, abs=0.05)


@pytest.mark.parametrize(("bobs_hours", "alice_is_first"), [(5, False), (7, True)])
def test_fair_share_counts_a_card_with_two_jobs_once(node, cards, clock, bobs_hours, alice_is_first):
    earlier = Job(node, **bob).running()
    clock.advance(bobs_hours * HOUR)
    assert earlier.finish() == 0
    reserve(node, "-g", 2, "--for", "1h", "--name", "paper")
    jobs = [Job(node, "--in", "paper", *request, **alice).running() for request in (["-g", 1], [])]
    clock.advance(3 * HOUR)
    assert [each.finish() for each in jobs] == [0, 0]
    holder = Job(node, "-g", 4).running()
    waiters = [Job(node, "-g", 4, **user).waiting() for user in (alice, bob)]
    holder.finish()
    wait_until(lambda: any(each.has_started for each in waiters))
    assert waiters[0].has_started == alice_is_first


def test_parts_from_before_and_after_a_job_with_no_request_share_no_card(node, cards):
    reserve(node, "-g", 2, "--for", "4h", "--name", "paper")
    first = Job(node, "--in", "paper", "-g", 1, **alice).running()
    whole = Job(node, "--in", "paper", **alice).running()
    assert devices_given(node, **alice)[0] not in whole.devices
    second = Job(node, "--in", "paper", "-g", 1, **alice).running()
    assert second.devices != first.devices
    third = Job(node, "--in", "paper", "--device", first.devices[0], **alice).waiting()
    assert first.lease in third.remarks
    assert first.finish() == 0
    assert third.running().devices == first.devices


def test_job_that_is_submitted_into_it_waits_for_it_and_outlasts_it(node, cards):
    node.env["XDG_STATE_HOME"] = str(node.dir / "home")
    paper = reserve(node, "--from", "15:00", "--for", "1h", user={})
    job = submit(node, "true", "--in", paper)
    await_states(node, {job: "waiting"})
    assert node.allot("cancel", paper).returncode == 0
    await_states(node, {job: "succeeded"})


@pytest.mark.parametrize("ending", ["cancel", "timeout", "max-time"])
def test_end_of_the_first_job_in_it_spares_the_others(node, cards, clock, ending):
    configure(node, "max-time = 2h\n")
    own = held(node, reserve(node, "-g", 2, "--for", "8h", "--name", "paper"))
    limit = ["--timeout", "90m"] if ending == "timeout" else []
    first = Job(node, "--in", "paper", *limit, **alice).running()
    clock.advance(HOUR)
    others = [Job(node, "--in", "paper", *request, **alice).running() for request in ([], ["-g", 1])]
    if ending == "cancel":
        assert node.allot("cancel", first.lease, **alice).returncode == 0
    clock.advance(1.5 * HOUR)
    assert first.status() != 0
    assert set(devices_given(node, "--in", "paper", **alice)) == own
    assert node.allot("cancel", "paper", **alice).returncode == 0
    assert not can_start(node, "-g", 3, **bob)
    assert others[0].finish() == 0
    clock.advance(HOUR)
    assert others[1].status() == 124
    Job(node, "-g", 4, **bob).running()


def test_jobs_that_were_submitted_ahead_run_side_by_side_or_in_their_order(node, cards, clock):
    paper = reserve(node, "-g", 2, "--from", "13:00", "--for", "4h", user={})
    first, second = (submit(node, "sleep 600", "--in", paper) for _ in range(2))
    clock.advance(HOUR)
    await_states(node, {first: "running", second: "running"})
    after = [submit(node, "true", "--in", paper, "--after-any", each) for each in (first, second)]
    for ended, follower in zip((first, second), after, strict=True):
        assert node.allot("cancel", ended).returncode == 0
        await_states(node, {ended: "cancelled", follower: "succeeded"})
    wait_until(lambda: ps(node)["leases"] == [])


def test_job_that_waits_beside_a_shell_joins_the_ordinary_queue_at_its_end(node, cards, clock):
    reserve(node, "--for", "1h", "--name", "paper")
    shell = Job(node, "--in", "paper", **alice).running()
    first = Job(node, "--in", "paper", "-g", 1, **alice).running()
    waiter = Job(node, "--in", "paper", "-g", 1, **alice).waiting()
    clock.advance(HOUR)
    assert waiter.running().devices != shell.devices
    assert (shell.finish(), first.finish()) == (0, 0)
    Job(node, "-g", 3, **bob).running()


def test_request_that_it_can_never_meet_is_refused(node, cards):
    own = held(node, reserve(node, "-g", 2, "--for", "4h", "--name", "paper", "--device", "0,1"))
    assert set(devices_given(node, "--in", "paper", "-g", "all", **alice)) == own
    for request, cause in ((["-g", 3], "needs 3"), (["--device", 2], "has 0 that would do")):
        result = node.allot("run", "--in", "paper", *request, "--", "true", **alice)
        assert result.returncode == 125 and cause in result.stderr


def test_commands_for_jobs_say_that_it_is_none(node, cards):
    paper = reserve(node, "--for", "1h", user={})
    for words in (["wait"], ["logs"], ["pause"], ["bump"], ["set", "--name", "x"]):
        result = node.allot(*words, paper)
        assert result.returncode != 0 and "is a reservation, and not a job" in result.stderr


def test_running_job_goes_before_a_reservation_of_its_name(node, cards):
    reserve(node, "--from", "15:00", "--for", "1h", "--name", "dev")
    dev = Job(node, "--name", "dev", **alice).running()
    assert devices_given(node, "--in", "dev", "--wait", 0, **alice) == dev.devices


def test_idle_timeout_ends_it_unless_its_cards_are_used(node, cards):
    configure(node, "idle-timeout = 1s\n")
    used = reserve(node, "--for", "4h", "--device", 0)
    node.use(cards[0], node.spawn(["sleep", "600"], **alice).pid, 2**30)
    reserve(node, "-g", 3, "--for", "4h")
    Job(node, "-g", 3, **bob).running()
    assert list(reservations(node)) == [used]


def test_drained_card_is_replaced(node, cards):
    paper = reserve(node, "--from", "+1s", "--for", "4h")
    (first,) = wait_until(lambda: can_start(node, "-g", 0) and held(node, paper))
    assert node.allot("drain", first, "--reason", "ECC").returncode == 0
    assert len(held(node, paper) - {first}) == 1


def test_owner_is_charged_for_all_of_it_once(node, cards, clock):
    reserve(node, "-g", 2, "--for", "4h")
    job = Job(node, **alice).running()
    clock.advance(HOUR)
    assert gpu_hours(node) == pytest.approx(2, abs=0.05)
    job.finish()
    clock.advance(9 * HOUR)
    assert gpu_hours(node) == pytest.approx(8, abs=0.05)
    assert can_start(node, **alice)
    shutil.rmtree(node.state)
    assert gpu_hours(node) == pytest.approx(8, abs=0.05)


@pytest.mark.parametrize("reboots_after", [None, 3, 30])
def test_it_is_charged_although_nobody_looks_or_the_machine_reboots(node, cards, clock, reboots_after):
    reserve(node, "-g", 2, "--from", "13:00", "--for", "4h")
    if reboots_after:
        clock.advance(HOUR)
        job = Job(node, **alice).running()
        clock.advance(HOUR)
        job.finish()
        clock.advance((reboots_after - 2) * HOUR)
        for each in node.state.iterdir():
            each.unlink()
        assert can_start(node, **bob)
    for _ in range(3):
        clock.advance(10 * HOUR)
        assert can_start(node, **alice)
        assert gpu_hours(node) == pytest.approx(8, abs=0.05)
    assert files(node) == []


@pytest.mark.parametrize(("bob_ends_after", "charged"), [(1, 7), (None, 5)])
def test_reboot_adds_no_charge_for_the_time_in_which_it_was_late(node, cards, clock, bob_ends_after, charged):
    job = Job(node, "-g", 3, **bob).running()
    reserve(node, "-g", 2, "--from", "13:00", "--for", "4h")
    clock.advance((1 + (bob_ends_after or 3)) * HOUR)
    if bob_ends_after:
        job.finish()
        clock.advance(2 * HOUR)
    else:
        elsewhere = {"ALLOT_STATE_DIR": str(node.dir / "elsewhere")}
        wait_until(lambda: gpu_hours(node, env=elsewhere) > 11)
        kill(job.launcher.pid, job.keeper, job.pid)
    for each in node.state.iterdir():
        each.unlink()
    assert can_start(node, **bob)
    clock.advance(10 * HOUR)
    assert can_start(node, **alice)
    hers = next(each for each in usage(node)["users"] if each["user"] == str(ALICE))
    assert hers["gpu_seconds"] / HOUR == pytest.approx(charged, abs=0.05)


@pytest.mark.parametrize(
    ("ending", "detail", "hours"),
    [("time", "its time ran out", 4), ("cancel", "it was cancelled", 1), ("idle", "idle-timeout", None)],
)
def test_show_tells_what_became_of_it(node, cards, clock, ending, detail, hours):
    configure(node, "idle-timeout = 1s\n" if ending == "idle" else "")
    paper = reserve(node, "-g", 2, "--device", "0,1", "--for", "4h")
    own = {card.id for card in cards[:2]}
    if ending == "idle":
        Job(node, "-g", 3, **bob).running().finish()
    else:
        # Its owner's job leaves nothing for it to be charged.
        job = Job(node, "--in", paper, **alice).running()
        clock.advance(hours * HOUR)
    if ending == "cancel":
        assert node.allot("cancel", paper).returncode == 0
    for is_recorded in (False, True):
        if is_recorded:
            assert ending == "idle" or job.finish() == 0
            assert can_start(node, **alice) and files(node) == []
            shutil.rmtree(node.state)
        shown = json.loads(node.allot("show", "--json", paper[:5], check=True, **alice).stdout)
        assert (shown["id"], shown["state"], set(shown["devices"])) == (paper, "ended", own)
        assert detail in shown["detail"]
        assert shown["until"] - shown["from"] == pytest.approx((hours or 0) * HOUR, abs=MINUTE)


def test_only_its_owner_and_root_cancel_it(node, cards):
    paper = reserve(node, "--for", "4h")
    assert "belongs to 60001" in node.allot("cancel", paper, **bob).stderr
    assert node.allot("cancel", "--mine", **alice).returncode == 0
    assert json.loads(node.allot("show", "--json", paper).stdout)["state"] == "held"
    assert node.allot("cancel", paper).returncode == 0
    assert (reservations(node), files(node)) == ({}, [])


@pytest.mark.parametrize("content", [b"", b"\0" * 99, b"made 1\nfrom 2\ncount 9\ncards 1\n"])
def test_damaged_file_costs_only_itself(node, cards, content):
    made = [reserve(node, "-g", 2, "--for", "4h") for _ in range(2)]
    (path,) = (path for path in files(node) if path.name.startswith(made[0]))
    path.write_bytes(content)
    for each in node.state.iterdir():
        each.unlink()
    assert [reservations(node)[each]["state"] for each in made] == ["damaged", "held"]
    assert can_start(node, "-g", 2, **bob)
    assert not can_start(node, "-g", 3, **bob)
    assert node.allot("cancel", made[0], **alice).returncode == 0
    assert list(reservations(node)) == [made[1]]


def test_file_of_format_1_is_read(node, cards):
    reserve(node, "--for", "1h", user={})
    shutil.copytree(REPOSITORY / "tests/fixtures/reservations-1", files(node)[0].parent, dirs_exist_ok=True)
    (stored,) = (each for each in reservations(node).values() if each["name"])
    assert (stored["name"], stored["count"]) == (' "paper"\n2 ', 2)
    assert (stored["from"], stored["until"]) == (1800003600, 1800032400)


@pytest.mark.parametrize(
    ("rules", "args", "cause"),
    [
        ("", ["-g", 2], "needs a length"),
        ("", ["--for", "25h"], "at most 1d00h"),
        ("max-reservation = 2h", ["--for", "3h"], "at most 2h00m"),
        ("reserve = root", ["--for", "1h"], "only root may reserve"),
        ("", ["--for", "1h", "-g", 0.5], "only whole devices"),
        ("", ["--for", "1h", "-g", 5, "--from", "15:00"], "5"),
        ("", ["--for", "1h", "--from", "9:00"], "in the past"),
        ("", ["--for", "1h", "--from", "03/04"], "day or the month"),
        ("", ["--for", "1h", "--from", "+91d"], "90 days ahead"),
        ("", ["--for", "1h", "python"], "takes no command"),
    ],
)
def test_bad_request_is_refused_with_its_cause(node, cards, rules, args, cause):
    configure(node, rules)
    assert cause in refusal(node, *args)
    assert files(node) == []
