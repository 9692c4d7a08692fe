"""Going on with a sweep: after failures, edits, kill -9 and damage to the journal."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from support import is_running
from support.jobs import can_start
from sweeping import (
    Held,
    Sweep,
    counts,
    eventually,
    holds,
    journal,
    kill,
    leases,
    report,
    results,
    sweep,
    text_of,
    words_of,
    write_list,
)

pytestmark = pytest.mark.usefixtures("cards")

FORMAT_1 = Path(__file__).parents[1] / "fixtures/journal-format-1"


def noted(name):
    """Fails for as long as there is a file NAME.broken."""
    return f"echo {name} >>ran; test ! -e {name}.broken"


def ran(node):
    names = sorted(words_of(node, "ran"))
    (node.dir / "ran").unlink(missing_ok=True)
    return names


def is_asleep(pid):
    return "(sleeping)" in Path(f"/proc/{pid}/status").read_text()


def test_resume_runs_what_has_not_succeeded(node):
    lines = [noted(name) for name in "abc"]
    (node.dir / "b.broken").touch()
    sweep(node, lines)
    ran(node)
    assert sweep(node, lines, "--resume", "--dry-run").stdout == noted("b") + "\n"
    (node.dir / "b.broken").unlink()
    result = sweep(node, lines, "--resume")
    assert (result.returncode, ran(node)) == (0, ["b"])
    assert "3 succeeded (2 of them earlier)" in result.stdout
    assert (sweep(node, lines, "--resume").returncode, ran(node)) == (0, [])


@pytest.mark.parametrize(
    "arguments",
    [["it's a list"], ["--log", "my logs", "it's a list"], ["--", "sh", "-c", ":::", noted("a"), noted("b")]],
)
def test_command_that_is_offered_for_resuming_works(node, arguments):
    write_list(node, [noted("a"), noted("b")], "it's a list")
    (node.dir / "b.broken").touch()
    result = node.allot("map", *arguments)
    for _ in range(2):
        ran(node)
        result = node.run(["sh", "-c", result.stdout.partition("to resume: ")[2]])
        assert ran(node) == ["b"]


def test_resume_without_log_takes_this_lists_newest_folder(node):
    node.allot("map", write_list(node, [noted("a")]))
    node.allot("map", write_list(node, [noted("b")]))
    node.allot("map", write_list(node, [noted("a")], "other.txt"))
    ran(node)
    assert node.allot("map", "--resume", "./" + write_list(node, [noted("a"), noted("b")])).returncode == 0
    assert ran(node) == ["a"]


@pytest.mark.parametrize("where", [[], ["--log", "mistyped"]])
def test_resume_with_nothing_to_resume_starts_afresh_and_says_so(node, where):
    result = node.allot("map", "--resume", *where, write_list(node, [noted("a")]))
    assert (result.returncode, ran(node)) == (0, ["a"])
    assert "starts at the beginning" in result.stderr


def test_task_is_known_by_its_text_so_the_list_may_be_edited(node):
    sweep(node, [noted("a"), "false misspelt", noted("c")])
    ran(node)
    result = sweep(
        node, ["# mended", noted("new"), noted("c"), noted("mended"), "  " + noted("a")], "--resume"
    )
    assert (result.returncode, ran(node)) == (0, ["mended", "new"])
    assert counts(node) == {"succeeded": 4}
    assert len({(row["task"], row["command"]) for row in journal(node) if row["command"]}) == len(
        results(node)
    )


def test_repeated_lines_are_counted(node):
    line = "echo $ALLOT_TASK >>ran; test $ALLOT_TASK.$ALLOT_ATTEMPT != 2.1"
    sweep(node, [line] * 3)
    assert ran(node) == ["1", "2", "3"]
    assert sweep(node, [line] * 5, "--resume").returncode == 0
    assert ran(node) == ["2", "4", "5"]


def test_line_that_was_taken_out_and_put_back_is_run(node):
    (node.dir / "b.broken").touch()
    sweep(node, [noted("a"), noted("b")])
    sweep(node, [noted("a")], "--resume")
    assert counts(node) == {"succeeded": 1}
    sweep(node, [noted("a"), noted("b")], "--resume")
    assert ran(node) == ["a", "b", "b"]
    assert counts(node) == {"succeeded": 1, "failed": 1}


def test_pipe_can_be_resumed(node):
    (node.dir / "b.broken").touch()
    for options, expected in (([], ["a", "b"]), (["--resume"], ["b"])):
        result = node.allot("map", *options, "-", input=f"{noted('a')}\n{noted('b')}\n")
        assert ran(node) == expected
        assert "2 tasks" in result.stdout


def test_odd_text_is_recognised_again(node):
    values = ["tab\there", "line\nbreak", "back\\nslash", "\x1b[2J", "\udcff", "\r", "\\x41", "A"]
    for options in ([], ["--resume"]):
        node.allot("map", "--log", "logs", *options, "--", "sh", "-c", "echo x >>ran", ":::", *values)
    assert len(ran(node)) == len(values)


def test_tasks_of_a_killed_sweep_run_on_keep_their_devices_and_are_recorded(node):
    first = Sweep(node, holds("abc"))
    a, b = Held(node, "a"), Held(node, "b")
    first.kill()
    assert node.allot("run", "--wait", 0, "--", "true").returncode == 75
    assert counts(node) == {"running": 2, "unfinished": 1}
    a.finish()
    b.finish(3)
    eventually(lambda: not is_running(a.keeper) and not is_running(b.keeper))
    assert results(node) == {1: ["0"], 2: ["3"]}
    assert sorted(words_of(node, "starts")) == ["a", "b"]


def test_resume_takes_the_results_of_tasks_that_still_run(node):
    first = Sweep(node, holds("abc"))
    a, b = Held(node, "a"), Held(node, "b")
    first.kill()
    second = Sweep(node, holds("abc"), "--resume")
    second.says("still running")
    a.finish()
    Held(node, "c").finish()
    b.finish(3)
    assert second.status() == 1
    assert "2 succeeded, 1 failed" in second.output
    assert sorted(words_of(node, "starts")) == ["a", "b", "c"]


@pytest.mark.parametrize(("status", "summary"), [(0, "4 succeeded (simulated"), (3, "3 succeeded, 1 failed")])
def test_task_that_ends_before_the_resume_reaches_its_line_is_counted_once(node, status, summary):
    first = Sweep(node, holds("ab"))
    a, b = Held(node, "a"), Held(node, "b")
    first.kill()
    second = Sweep(node, [*holds("a"), *holds("x"), "true", *holds("b")], "--resume", "-j", 1)
    second.says("still running")
    b.finish(status)
    eventually(lambda: 2 in results(node))
    a.finish()
    Held(node, "x").finish()
    assert second.status() == (status != 0)
    assert summary in second.output
    assert "earlier)" not in second.output
    assert sorted(words_of(node, "starts")) == ["a", "b", "x"]


def test_running_task_whose_line_was_out_for_one_resume_is_not_started_twice(node):
    first = Sweep(node, holds("a"))
    task = Held(node, "a")
    first.kill()
    assert sweep(node, ["true"], "--resume").returncode == 0
    third = Sweep(node, holds("a"), "--resume")
    third.says("still running")
    task.finish()
    assert third.status() == 0


def test_task_whose_keeper_is_killed_keeps_its_device_and_ends_as_lost(node):
    running = Sweep(node, holds("ab"), "--device", 0)
    a = Held(node, "a")
    kill(a.keeper)
    running.says("keeper of task 1 was killed")
    assert not can_start(node, "--device", 0)
    assert words_of(node, "starts") == ["a"]
    a.finish()
    Held(node, "b").finish()
    assert running.status() == 1
    assert results(node) == {1: ["lost"], 2: ["0"]}


def test_lost_task_is_not_retried_while_it_may_be_running(node):
    running = Sweep(node, holds("a"), "--retries", 1, log=None)
    task = Held(node, "a")
    kill(task.keeper)
    running.says("keeper of task 1 was killed")
    task.finish()
    assert running.status() == 1
    assert words_of(node, "starts") == ["a"]


def test_killed_keeper_that_was_only_waiting_costs_nothing(node):
    running = Sweep(node, None, "-j", 1)
    running.feed(*holds("a"))
    a = Held(node, "a")
    a.finish()
    eventually(lambda: not leases(node, "running"))
    kill(a.keeper)
    running.feed("true")
    assert running.status() == 0
    assert results(node) == {1: ["0"], 2: ["0"]}


def test_task_that_outlives_sweep_and_keeper_is_waited_for_and_then_run_again(node):
    lines = ["exec sh hold a >/dev/null 2>&1"]
    first = Sweep(node, lines)
    task = Held(node, "a")
    first.kill()
    kill(task.keeper)
    second = Sweep(node, lines, "--resume")
    second.says("still running")
    assert words_of(node, "starts") == ["a"]
    task.finish()
    Held(node, "a", attempt=2).finish()
    assert second.status() == 0
    assert results(node) == {1: ["lost", "0"]}


def test_resume_after_everything_was_killed(node):
    first = Sweep(node, [noted("done"), *holds("a")], "-j", 1)
    task = Held(node, "a")
    first.kill()
    kill(task.keeper, task.pid)
    assert counts(node) == {"succeeded": 1, "unfinished": 1}
    second = Sweep(node, [noted("done"), *holds("a")], "--resume")
    Held(node, "a", attempt=2).finish()
    assert (second.status(), ran(node)) == (0, ["done"])


def test_sweep_killed_again_and_again_at_full_speed_runs_each_task_once(node):
    lines = [f"echo {number} >>ran" for number in range(400)]
    for reached in range(20, len(lines), 20):
        running = Sweep(node, lines, "--resume", "-g", 0.25)
        eventually(lambda reached=reached: len(words_of(node, "ran")) >= reached)
        running.process.kill()
        running.process.wait()
    assert sweep(node, lines, "--resume").returncode == 0
    assert ran(node) == sorted(str(number) for number in range(400))
    assert counts(node) == {"succeeded": 400}


def test_slow_keeper_of_a_killed_sweep_does_not_spoil_the_resumes_work(node):
    lines = ["sh hold a", "echo done"]
    first = Sweep(node, lines, "-j", 1)
    task = Held(node, "a")
    first.signal(signal.SIGSTOP)
    task.finish(1)
    eventually(lambda: results(node) and is_asleep(task.keeper) and not leases(node, "running"))
    os.kill(task.keeper, signal.SIGSTOP)
    first.signal(signal.SIGCONT)
    first.says("task 1 failed")
    eventually(lambda: is_asleep(first.process.pid))
    first.kill()

    assert sweep(node, ["echo done"], "--resume").returncode == 0
    os.kill(task.keeper, signal.SIGCONT)
    eventually(lambda: not is_running(task.keeper))
    assert counts(node) == {"succeeded": 1}
    assert [path.read_text() for path in (node.dir / "logs").glob("2.*")] == ["done\n"]


def test_journal_torn_anywhere_loses_only_what_was_cut_off(node):
    lines = [noted("a"), noted("b")]
    sweep(node, lines, "-j", 1)
    path = node.dir / "logs/journal.tsv"
    whole = path.read_bytes()
    a_ends, b_ends = [whole.rindex(line.encode()) + len(line) for line in lines]
    for size in [0, 5, 17, *range(30, len(whole), 41), a_ends - 1, a_ends + 1, b_ends - 1]:
        path.write_bytes(whole[:size])
        ran(node)
        assert sweep(node, lines, "--resume").returncode == 0
        assert ran(node) == (["b"] if size >= a_ends else ["a", "b"]), size
        assert counts(node) == {"succeeded": 2}, size


def test_result_written_straight_after_a_torn_line_counts(node):
    first = Sweep(node, holds("a"))
    task = Held(node, "a")
    first.kill()
    with open(node.dir / "logs/journal.tsv", "a") as torn:
        torn.write("7\t1\thost\tGPU-1\t17000")
    task.finish()
    eventually(lambda: counts(node) == {"succeeded": 1})


def test_damaged_line_is_never_taken_for_a_success(node):
    sweep(node, ["echo x >>ran; exit 10"])
    path = node.dir / "logs/journal.tsv"
    path.write_bytes(path.read_bytes().replace(b"\t10\t", b"\t0\t") + b"\0" * 300)
    sweep(node, ["echo x >>ran; exit 10"], "--resume")
    assert ran(node) == ["x", "x"]


def test_journal_of_format_1_opens_for_report_and_resume(node):
    shutil.copytree(FORMAT_1, node.dir, dirs_exist_ok=True)
    assert counts(node) == {"succeeded": 3, "failed": 2, "unfinished": 2}
    failures = {failure["task"]: failure["status"] for failure in report(node)["failures"]}
    assert failures == {3: "signal-9", 4: "timeout"}
    (node.dir / "mended").touch()
    assert node.allot("map", "--log", "logs", "--resume", "jobs.txt").returncode == 0
    assert ran(node) == ["3", "4", "6", "7"]
    assert counts(node) == {"succeeded": 7}


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("#allot-journal\t2\tjobs.txt\n", "version 2"),
        ("my\tnotes\n", "not a journal"),
        ("notes", "not a journal"),
    ],
)
def test_unknown_version_or_foreign_file_is_refused_and_left_alone(node, content, phrase):
    (node.dir / "logs").mkdir()
    (node.dir / "logs/journal.tsv").write_text(content)
    for result in (sweep(node, [noted("a")], "--resume"), node.run([node.binary, "report", "logs"])):
        assert result.returncode == 2
        assert phrase in result.stderr
    assert (text_of(node, "logs/journal.tsv"), ran(node)) == (content, [])
