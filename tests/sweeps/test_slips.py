"""Slips and other launchers' habits are never passed over in silence."""

import os
import subprocess

import pytest

from sweeping import dry_run, sweep, text_of, words_of

pytestmark = pytest.mark.usefixtures("cards")

AWKWARD = ["two\nlines", "tab\tand\x1b[0m", "it's \\n", "last\n", "caf\udce9", "!x $a *"]
SAVE_ARGUMENT = ["sh", "-c", 'printf %s "$0" >value$1; test -e mended', "{}", "{#}"]


@pytest.mark.parametrize(
    ("words", "status", "phrase"),
    [
        (["--", "train", ":::", "0.1", "--retries", "1"], 0, "'--retries' is taken as a value"),
        (["--", "train", "{lr}", ":::", "0.1"], 0, "--table"),
        (["--halt", "now,fail=1", "train", ":::", "0.1"], 2, "--halt takes no value"),
    ],
)
def test_slip_on_the_command_line_is_named(node, words, status, phrase):
    result = node.allot("map", "--dry-run", *words)
    assert result.returncode == status
    assert phrase in result.stderr


@pytest.mark.parametrize(
    ("line", "status", "phrase"),
    [
        ("#SBATCH -p gpu", 0, "ignores #SBATCH"),
        ("#DISBATCH BARRIER", 2, "#allot wait"),
        ("#DISBATCH PREFIX cd runs;", 2, "--setup"),
        ("echo $LAUNCHER_JID", 0, "$ALLOT_TASK"),
        ("echo ${DISBATCH_TASKID}", 0, "$ALLOT_TASK"),
    ],
)
def test_other_launchers_words_are_named(node, line, status, phrase):
    result = dry_run(node, f"{line}\ntrue\n")
    assert result.returncode == status
    assert phrase in result.stderr


def paste(node, commands):
    for path in node.dir.glob("value*"):
        path.unlink()
    folder = os.path.dirname(node.binary)
    node.run(["bash", "-c", commands], env={"PATH": f"{folder}:{os.environ['PATH']}"})
    return [os.fsdecode((node.dir / f"value{n + 1}").read_bytes()) for n in range(len(AWKWARD))]


def test_dry_run_gives_the_same_arguments_when_pasted(node):
    assert (
        paste(node, node.allot("map", "--dry-run", "--", *SAVE_ARGUMENT, ":::", *AWKWARD).stdout) == AWKWARD
    )


def test_resume_command_gives_the_same_arguments_when_pasted(node):
    summary = node.allot("map", "--log", "logs", "--", *SAVE_ARGUMENT, ":::", *AWKWARD).stdout
    for printed in (summary, node.allot("report", "logs").stdout):
        assert paste(node, printed.split("to resume: ")[1].splitlines()[0]) == AWKWARD


def test_tasks_get_unbuffered_python_and_their_part_of_the_cores(node):
    unset = {"PYTHONUNBUFFERED": None, "OMP_NUM_THREADS": None}
    sweep(node, ["echo $PYTHONUNBUFFERED $OMP_NUM_THREADS"] * 2, env=unset)
    assert words_of(node, "logs/1.log") == ["1", str(max(len(os.sched_getaffinity(0)) // 2, 1))]


def test_tasks_keep_the_users_own_settings(node):
    own = {"PYTHONUNBUFFERED": "0", "OMP_NUM_THREADS": "37"}
    sweep(node, ["echo $PYTHONUNBUFFERED $OMP_NUM_THREADS"], env=own)
    assert text_of(node, "logs/1.log") == "0 37\n"


def test_nothing_more_starts_once_the_reader_of_the_output_has_gone(node):
    (node.dir / "jobs.txt").write_text("echo >>started; echo out\n" * 200)
    reader, writer = os.pipe()
    os.close(reader)
    process = node.spawn(
        node.command("map", "--no-log", "jobs.txt"), stdout=writer, stderr=subprocess.DEVNULL
    )
    os.close(writer)
    assert process.wait(30) != 0
    assert len(text_of(node, "started")) < 10
