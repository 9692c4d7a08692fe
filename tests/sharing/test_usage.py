"""allot usage."""

import csv
import os
import shutil
import time
from datetime import datetime

import pytest

from support import wait_until
from support.accounting import DAY, HOUR, record, usage, with_names, write_history
from support.jobs import ALICE, BOB, Job, as_user, kill
from support.needs import needs_namespaces, needs_two_users
from support.node import REPOSITORY
from support.terminal import Terminal

NOW = int(time.time())
UTC = {"TZ": "UTC0"}


def figures(row):
    return row["gpu_seconds"], row["idle_seconds"], row["jobs"]


def rows(node, by, *args, **options):
    return {row[by]: figures(row) for row in usage(node, "--by", by, *args, **options)[f"{by}s"]}


def total(node, *args):
    return figures(usage(node, *args)["total"])


def at(moment):
    return int(datetime.fromisoformat(moment).timestamp())


def test_format_1_is_still_read(node, clock):
    clock.set_date("2027-01-01T00:00+00:00")  # a lease that lies in the future would count as damage
    write_history(node, (REPOSITORY / "tests/fixtures/history-1").read_bytes())
    expected = (1.004525459, 0.794143289, 1)
    (user,) = usage(node, "--since", "2020-01-01")["users"]
    assert (user["uid"], figures(user)) == (os.getuid(), expected)
    assert rows(node, "day", "--since", "2020-01-01", env=UTC) == {"2026-12-25": expected}
    assert rows(node, "device", "--since", "2020-01-01") == {"gone-c882bbf23cc5452d": expected}


def test_machine_without_a_history(node):
    assert usage(node)["users"] == []
    assert total(node) == (0, None, 0)
    assert "no job has held a device since" in node.allot("usage", check=True).stdout
    assert not node.state.exists()


@needs_two_users
def test_real_jobs_count_by_their_size(node):
    node.add_nvidia(2)
    started = time.time()
    node.allot("run", "-g", 2, "--", "sleep", 0.5, check=True, **as_user(ALICE))
    for _ in range(2):
        node.allot("run", "-g", 0.25, "--", "sleep", 0.2, check=True, **as_user(BOB))
    wait_until(lambda: total(node)[2] == 3)
    taken = time.time() - started
    alice, bob = usage(node, **as_user(BOB))["users"]
    assert (alice["user"], alice["jobs"], bob["user"], bob["jobs"]) == (str(ALICE), 1, str(BOB), 2)
    assert alice["gpu_seconds"] >= 1 and bob["gpu_seconds"] >= 0.1
    assert alice["gpu_seconds"] / 2 + bob["gpu_seconds"] * 4 <= taken
    devices = rows(node, "device")
    assert list(devices) == [device["id"] for device in node.ls()["devices"]]
    assert sum(row[0] for row in devices.values()) == pytest.approx(total(node)[0])


def test_every_one_of_many_jobs_that_end_together_is_counted(node):
    node.add_nvidia(8)
    jobs = [node.start("run", "-g", 0.25, "--", "sleep", 0.1) for _ in range(100)]
    assert [job.wait(60) for job in jobs] == [0] * 100
    wait_until(lambda: total(node)[2] == 100)


def test_running_lease_counts_up_to_now_and_inner_ones_and_waiters_do_not(node, clock):
    node.add_nvidia()
    before = clock.now()
    job = Job(node, script=f"allot run --sysroot {node.root} -- sh -c 'echo in; read _; true'").running()
    after = clock.now()
    job.line(1)
    Job(node).waiting()
    clock.advance(20)
    asked = clock.now()
    seconds, _, jobs = total(node)
    assert jobs == 1
    assert asked - after <= seconds <= clock.now() - before


def test_running_lease_that_has_a_record_counts_once(node, clock):
    node.add_nvidia()
    before = clock.now()
    job = Job(node).running()
    clock.advance(50)
    wait_until(lambda: any(path.stat().st_size for path in node.state.glob("*.history-1.*")))
    clock.advance(10)
    running, _, jobs = total(node)
    assert jobs == 1
    assert 60 <= running <= clock.now() - before
    kill(job.launcher.pid, job.keeper, job.pid)
    lived = clock.now() - before
    clock.advance(100)
    recorded, _, jobs = total(node)
    assert jobs == 1
    assert 50 <= recorded <= lived


def test_later_record_of_a_lease_replaces_the_unfinished_one(node):
    write_history(
        node,
        record(NOW - HOUR, 40, has_ended=False),
        record(NOW - HOUR, 5, lease=2),
        record(NOW - HOUR, 100),
    )
    assert total(node) == (105, None, 2)


def test_idle_time_of_a_real_job(node):
    node.add_nvidia()
    job = Job(node, script="cuda-task alloc=512 sleep=600000 & read _; kill $!").running()
    wait_until(lambda: (job.entry()["idle"] or 0) >= 1)
    assert job.finish() == 0
    wait_until(lambda: total(node)[1])
    seconds, idle, _ = total(node)
    assert 1 <= idle <= seconds


def test_unknown_idle_time_is_not_zero(node):
    write_history(node, record(NOW - HOUR, 100, devices=[1]), record(NOW - HOUR, 50, idle=0, devices=[2]))
    assert list(rows(node, "device").values()) == [(100, None, 1), (50, 0, 1)]
    lines = node.allot("usage", "--by", "device", "--csv").stdout.splitlines()
    assert [line.partition(",")[2] for line in lines[1:]] == ["100.000,,1,,", "50.000,0.000,1,,"]
    table = node.allot("usage", "--by", "device").stdout.splitlines()
    assert [line.split()[2] for line in table[-3:-1]] == ["-", "0.00"]


def test_lease_is_divided_between_days_and_devices(node):
    write_history(
        node, record(at("2024-02-28T18:00+00:00"), 36 * HOUR, gpus=2, idle=18 * HOUR, devices=[1, 2])
    )
    assert rows(node, "day", "--since", "2024-01-01", env=UTC) == {
        "2024-02-28": (12 * HOUR, 6 * HOUR, 1),
        "2024-02-29": (48 * HOUR, 24 * HOUR, 1),
        "2024-03-01": (12 * HOUR, 6 * HOUR, 1),
    }
    assert (
        list(rows(node, "device", "--since", "2024-02-29", env=UTC).values())
        == [(30 * HOUR, 15 * HOUR, 1)] * 2
    )
    assert rows(node, "day", "--since", "2024-03-02", env=UTC) == {}


def test_days_are_the_local_ones(node):
    write_history(node, record(at("2024-03-30T00:00+01:00"), 47 * HOUR))
    assert rows(node, "day", "--since", "2024-03-30", env={"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}) == {
        "2024-03-30": (24 * HOUR, None, 1),
        "2024-03-31": (23 * HOUR, None, 1),
    }


def test_period_cuts_a_lease(node, clock):
    clock.stop()
    now = clock.now()
    write_history(node, record(now - 8 * DAY, 2 * DAY), record(now - 40 * DAY, HOUR, lease=2))
    assert total(node, "--since", "7d") == (pytest.approx(DAY, abs=1), None, 1)
    assert total(node) == (2 * DAY, None, 1)
    assert total(node, "--since", "1900-01-01") == (2 * DAY + HOUR, None, 2)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--since", "7"], "such as 7d"),
        (["--since", "2024-02-30"], "neither a time nor a date"),
        (["--since", "24-02-03"], "neither a time nor a date"),
        (["--since", "9999-01-01"], "in the future"),
        (["--by", "users"], "'user'"),
        (["--json", "--csv"], "give one of them"),
        (["alice"], "unexpected"),
    ],
)
def test_bad_usage(node, args, message):
    result = node.allot("usage", *args)
    assert result.returncode == 2 and message in result.stderr
    assert message in result.stdout if "--json" in args else result.stdout == ""


def test_damage_costs_only_the_records_that_it_hits(node):
    good = [record(NOW - HOUR, 1, lease=n, later_fields=bytes(8 * (n % 3))) for n in range(9000)]
    damage = [
        b"\xff" * 13,
        good[0][:30],
        good[0][:40] + b"\x01" + good[0][41:],
        b"HL" * 999,
        bytes(300_000),
        record(NOW - HOUR, 1, gpus=2),
        record(NOW - HOUR, -1),
        record(NOW - HOUR, DAY),
        record(NOW - HOUR, 1, devices=[]),
    ]
    for n, junk in enumerate(damage):
        write_history(node, junk, *good[1000 * n : 1000 * (n + 1)])
    write_history(node, good[0][:-1])
    assert total(node) == (9000, None, 9000)


def test_only_history_files_of_this_machine_count(node):
    path = write_history(node, record(NOW - HOUR, 10))
    shutil.copy(path, f"{path}.bak")
    path.with_suffix(".2020-01").symlink_to(path)
    os.mkfifo(path.with_suffix(".2020-02"))
    path.with_suffix(".2020-03").mkdir()
    assert total(node) == (10, None, 1)
    assert total(node, "--machine", "a100x4") == (0, None, 0)


@needs_two_users
def test_file_counts_for_its_owner_whatever_its_name(node):
    os.chown(write_history(node, record(NOW - HOUR, 10), user=ALICE), BOB, BOB)
    assert rows(node, "user") == {str(BOB): (10, None, 1)}


def test_data_folder_that_cannot_be_read_is_not_taken_for_empty(node):
    (node.dir / "data").write_text("a file in its place")
    result = node.allot("usage", env={"ALLOT_DATA_DIR": node.dir / "data"})
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot read the usage history" in result.stderr


@needs_two_users
@needs_namespaces
def test_names_stay_text(node):
    names = dict(enumerate([b"=1+1", b"@SUM(A1)", b'a,"b"', b"a;=1", b"\x1b[2J\xff"], ALICE))
    for uid in names:
        write_history(node, record(NOW - HOUR, 10), user=uid)
    command = [*with_names(node, names), *node.command("usage")]
    _, *cells = csv.reader(node.run([*command, "--csv"], check=True).stdout.splitlines())
    assert cells == [
        [name, "10.000", "", "1", "", ""] for name in ("'=1+1", "'@SUM(A1)", 'a,"b"', "a;=1", r"\x1b[2J\xff")
    ]
    assert r"\x1b[2J\xff" in node.run(command, check=True).stdout


def test_bars_are_drawn_only_on_a_terminal(node):
    write_history(node, record(NOW - DAY, 2 * HOUR, devices=[1]), record(NOW - DAY, HOUR, devices=[2]))
    terminal = Terminal(node, node.command("usage", "--by", "device"), {"LC_ALL": "C"})
    terminal.expect(r"2\.00 +- +1 +- +-  #{20}\n.*1\.00 +- +1 +- +-  #{10}\.{10}\n")
    assert "#" not in node.allot("usage", "--by", "device", env={"LC_ALL": "C"}).stdout
