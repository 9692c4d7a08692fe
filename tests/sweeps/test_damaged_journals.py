"""What a power cut, a full disk or a slip of the hand leaves of a sweep's records."""

import re
import shutil
import subprocess

import pytest

from sweeping import Held, Sweep, counts, holds, report, sweep, words_of, write_list

pytestmark = pytest.mark.usefixtures("cards")

LINES = [f"echo {n} >>ran" for n in (1, 2, 3)]


def swept_journal(node):
    sweep(node, LINES, "-j", 1)
    (node.dir / "ran").unlink()
    path = node.dir / "logs/journal.tsv"
    return path, path.read_bytes()


@pytest.mark.parametrize(("lost_from", "run_again"), [(b"\n3\t1\t", ["3"]), (b"#allot-journal", list("123"))])
def test_resume_from_a_journal_that_ends_in_zeros(node, lost_from, run_again):
    path, content = swept_journal(node)
    kept = content.index(lost_from) + lost_from.count(b"\n")
    path.write_bytes(content[:kept].ljust(len(content), b"\0"))
    assert sweep(node, LINES, "-j", 1, "--resume").returncode == 0
    assert words_of(node, "ran") == run_again
    assert counts(node) == {"succeeded": 3}


def test_cut_before_the_newline_of_a_running_line_invents_no_task(node):
    path, content = swept_journal(node)
    path.write_bytes(content[: content.index(b"\n", content.rindex(b"\trunning\t"))])
    assert report(node)["tasks"] == 3
    assert sweep(node, LINES, "--resume").returncode == 0
    assert counts(node) == {"succeeded": 3}


def test_journal_is_synced_after_its_last_line(node):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    trace = ["strace", "-f", "-y", "-o", "trace", "-e", "trace=write,pwrite64,fdatasync,fsync"]
    node.run([*trace, *node.command("map", "--log", "logs", write_list(node, LINES))])
    calls = re.findall(r"(\w+)\(\d+<[^>]*journal\.tsv>", (node.dir / "trace").read_text())
    assert calls[-1].endswith("sync")


def test_deleted_journal_fails_the_sweep(node):
    running = Sweep(node, holds("a"))
    task = Held(node, "a")
    (node.dir / "logs/journal.tsv").unlink()
    task.finish()
    assert running.status() == 1
    assert "journal" in running.output


def test_summary_that_cannot_be_written_fails_the_sweep(node):
    with open("/dev/full", "w") as full:
        process = node.spawn(
            node.command("map", write_list(node, LINES)), stdout=full, stderr=subprocess.PIPE
        )
    assert "cannot write the summary" in process.communicate(timeout=30)[1]
    assert process.returncode == 1


@pytest.mark.parametrize("hours", [3, -3])
def test_step_of_the_calendar_changes_no_duration(node, clock, hours):
    running = Sweep(node, [*holds("a"), "date +%s"], "-j", 1)
    task = Held(node, "a")
    clock.step_calendar(hours * 3600)
    task.finish()
    assert running.status() == 0
    document = report(node)
    assert abs(int(words_of(node, "logs/2.log")[0]) - document["started"]) > 10_000
    assert 0 < document["elapsed"] < 1000
