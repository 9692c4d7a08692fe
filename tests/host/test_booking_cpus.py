"""--cpus: whose cores are whose, and who waits for them."""

import os

import pytest

from support import wait_until
from support.jobs import HOLD, Job, can_start, job_variables, kill, ledger_of, records_of
from support.submitting import accepted, submit

ALL = sorted(os.sched_getaffinity(0))
TELL = f"echo $ALLOT_CPUS; {HOLD}"
needs_two_cpus = pytest.mark.skipif(len(ALL) < 2, reason="this process may run on only one CPU")


@pytest.fixture
def node(node):
    """Eight cores of two threads, and a card beside each socket."""
    node.sysroot.set_cores(sockets=2, cores=4, threads=2)
    node.add_nvidia(2, cpus=["0-3,8-11", "4-7,12-15"])
    return node


def confine(node, cpus):
    node.sysroot.write("proc/self/status", f"Cpus_allowed_list:\t{cpus}")


def booking(node, *request):
    return Job(node, *request, script=TELL).running()


def test_a_job_gets_whole_cores_near_its_card_and_as_many_threads(node):
    variables = job_variables(node, "--device", 1, "--cpus", 3, env={"OMP_NUM_THREADS": None})
    assert variables["ALLOT_CPUS"] == "4-5,12-13"
    assert {variables[f"{each}_NUM_THREADS"] for each in ("OMP", "MKL", "OPENBLAS")} == {"3"}
    variables = job_variables(node, "-g", 2, "--cpus", 4, env={"OMP_NUM_THREADS": None})
    assert (variables["ALLOT_CPUS"], variables["OMP_NUM_THREADS"]) == ("0,4,8,12", "2"), "for each rank"


def test_the_users_own_count_of_threads_stands(node):
    variables = job_variables(node, "--cpus", 4, env={"OMP_NUM_THREADS": 1, "MKL_NUM_THREADS": None})
    assert variables["OMP_NUM_THREADS"] == "1" and "MKL_NUM_THREADS" not in variables


def test_a_request_gets_its_card_and_cores_together_or_not_at_all(node):
    first = booking(node, "-g", 0, "--cpus", 12)
    second = Job(node, "--device", 1, "--cpus", 8, script=TELL).waiting()
    assert "waiting for 1 GPU, 8 CPUs; 4 of 16 CPUs are free" in second.remarks
    assert second.entry()["devices"] == [] and "waits for CPUs" in second.entry()["detail"]
    assert can_start(node), "a job that books no cores never waits for them"
    first.finish()
    assert second.running().entry()["cpu_list"] == second.line(1) == "4-7,12-15"


def test_no_card_idles_for_requests_that_lack_cores_and_they_get_the_next_one(node, clock):
    first = booking(node, "-g", 0, "--cpus", 16)
    # After a job of an hour, the next is guessed to outlast those on the cards, and so borrows no cores.
    clock.advance(3600)
    waiters = [Job(node, "--cpus", 8).waiting() for _ in range(2)]
    plain = [booking(node, "--timeout", "10m") for _ in range(2)]
    later = Job(node).waiting()
    first.finish()
    assert not can_start(node, "-g", 0, "--cpus", 16)
    for job, waiter in zip(plain, waiters, strict=True):
        job.finish()
        waiter.running()
    assert later.entry()["devices"] == []


def test_spare_cores_are_lent_to_a_job_that_ends_in_time(node):
    booking(node, "-g", 0, "--cpus", 12, "--timeout", "1h")
    Job(node, "-g", 0, "--cpus", 16).waiting()
    assert can_start(node, "-g", 0, "--cpus", 4, "--timeout", "1m")


def test_a_preemptible_job_gives_up_its_cores(node):
    borrower = booking(node, "-g", 0, "--cpus", 16, "--preemptible")
    assert can_start(node, "--cpus", 2, "--wait", "30s")
    assert borrower.status() == 75


def test_the_locks_keep_cores_apart_without_any_record_and_die_with_the_job(node):
    job = booking(node, "-g", 0, "--cpus", 14)
    kill(job.keeper, job.launcher.pid)
    records_of(node).unlink()
    assert not can_start(node, "--cpus", 4)
    assert job_variables(node, "--cpus", 2)["ALLOT_CPUS"] == "7,15"
    kill(job.pid)
    assert can_start(node, "--cpus", 16)


def test_a_keeper_locks_its_cores_again_after_the_state_is_lost(node):
    job = booking(node, "-g", 0, "--cpus", 14)
    ledger_of(node).unlink()
    wait_until(lambda: can_start(node, "-g", 0) and (job.entry() or {}).get("cpu_list") == job.line(1))
    assert job_variables(node, "-g", 0, "--cpus", 2)["ALLOT_CPUS"] == "7,15"


def test_a_cpuset_has_a_queue_of_its_own_and_holds_up_nobody_outside(node):
    confine(node, "2-3,10-11")
    result = node.allot("run", "--cpus", 6, "--", "true")
    assert "asked for 6 CPUs, but this process's cpuset and affinity allow 4" in result.stderr
    assert booking(node, "-g", 0, "--cpus", 4).line(1) == "2-3,10-11"
    assert "0 of 4 CPUs are free" in Job(node, "-g", 0, "--cpus", 2).waiting().remarks


def test_a_waiter_whose_cpuset_others_have_filled_keeps_no_card_idle(node):
    first = booking(node, "-g", 0, "--cpus", 4)
    confine(node, first.line(1))
    second = Job(node, "--device", 0, "--cpus", 2).waiting()
    assert can_start(node, "--device", 0)
    first.finish()
    second.running()


def test_an_inner_request_divides_the_outer_ones_cores(node):
    outer = booking(node, "--device", 1, "--cpus", 4)
    inside = {"env": {"ALLOT_LEASE": outer.lease}}
    inner = [Job(node, "-g", 0, "--cpus", 2, script=TELL, **inside).running() for _ in range(2)]
    assert [job.line(1) for job in inner] == ["4,12", "5,13"]
    assert not can_start(node, "-g", 0, "--cpus", 2, **inside)
    refusal = node.allot("run", "-g", 0, "--cpus", 6, "--", "true", **inside).stderr
    assert f"inside lease {outer.lease}, which has booked 4" in refusal


def test_work_inside_a_lease_stays_on_its_cores(node):
    outer = booking(node, "--device", 1, "--cpus", 4)
    assert "ALLOT_CPUS=4-5,12-13" in node.allot("show", "--env", outer.lease).stdout.replace("'", "")
    inner = [booking(node, "--in", outer.lease, "--cpus", 2) for _ in range(2)]
    assert [(job.devices, job.line(1)) for job in inner] == [(outer.devices, "4,12"), (outer.devices, "5,13")]
    assert not can_start(node, "--in", outer.lease, "--cpus", 2)


def test_a_waiting_jobs_cpus_can_be_changed(node):
    booking(node, "-g", 0, "--cpus", 12)
    job = submit(node, "true", "--cpus", 8)
    accepted(node, "set", job, "--cpus", 4)
    accepted(node, "wait", job)


def test_a_sweep_runs_as_many_tasks_as_their_cores_allow(node):
    task = "mkdir $ALLOT_CPUS && sleep 0.05 && rmdir $ALLOT_CPUS && echo $ALLOT_CPUS $OMP_NUM_THREADS >>got\n"
    result = node.allot(
        "map", "-g", 0, "--cpus", 8, "-j", 4, "-", input=task * 6, env={"OMP_NUM_THREADS": None}
    )
    assert result.returncode == 0, result.stderr
    assert set((node.dir / "got").read_text().splitlines()) <= {"0-3,8-11 8", "4-7,12-15 8"}


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ("--cpus 17", "asked for 17 CPUs, but this machine has 16"),
        ("--cpus 99999999999", "but this machine has 16"),
        ("--ram 513G", "asked for 513.0 GiB of RAM, but this machine has 524288 MiB"),
        ("--cpus 1.5", "'1.5' is not a number of CPUs"),
        ("--cpus -1", "--cpus"),
        ("--ram 16", "16G"),
    ],
)
def test_what_cannot_be_had_is_refused_at_once(node, request_, words):
    for command in "run", "submit", "map":
        result = node.allot(
            command, *request_.split(), *(["-"] if command == "map" else ["--", "true"]), input="true\n"
        )
        assert result.returncode != 0 and words in result.stderr and "GPU 0" not in result.stderr


@needs_two_cpus
def test_real_cores_are_the_bookers_and_others_start_off_them_while_any_remain(node):
    node.sysroot.write("sys/devices/system/cpu/online", ",".join(map(str, ALL)))
    for cpu in ALL:
        node.sysroot.write(f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", cpu)
    booker = booking(node, "-g", 0, "--cpus", len(ALL) - 1)
    assert os.sched_getaffinity(booker.pid) == set(ALL[:-1])
    beside = booking(node, "-g", 0)
    assert os.sched_getaffinity(beside.pid) == {ALL[-1]}
    assert os.sched_getaffinity(booking(node, "-g", 2).pid) == set(ALL), "one CPU cannot feed every card"
    assert os.sched_getaffinity(booking(node, "-g", 0, "--cpus", 1).pid) == {ALL[-1]}
    assert os.sched_getaffinity(booking(node, "-g", 0).pid) == set(ALL)
    booker.finish()
    wait_until(lambda: os.sched_getaffinity(beside.pid) == set(ALL))


def submitted_threads(node, *request):
    job = submit(node, "echo $OMP_NUM_THREADS", *request, env={"OMP_NUM_THREADS": None})
    accepted(node, "wait", job)
    return int(accepted(node, "logs", job)[-1])


@pytest.mark.parametrize("cards", [1, 2, 0.1])
def test_each_rank_of_a_submitted_job_gets_threads_for_one_card(node, cards):
    assert submitted_threads(node, "-g", cards) == max(len(ALL) // 2, 1)


def test_a_submitted_job_with_no_card_shares_the_cpus_with_those_that_run(node):
    assert submitted_threads(node, "-g", 0) == len(ALL)
    booking(node)
    assert submitted_threads(node, "-g", 0) == max(len(ALL) // 2, 1)
