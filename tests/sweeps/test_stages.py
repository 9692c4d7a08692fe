"""'#allot wait', and other ways to keep tasks apart."""

import itertools

import pytest

from sweeping import Held, Sweep, counts, dry_run, holds, journal, results, sweep, text_of, words_of

pytestmark = pytest.mark.usefixtures("cards")


@pytest.mark.parametrize("options", [[], ["--any-order"]])
def test_stage_starts_when_all_before_it_have_succeeded(node, options):
    running = Sweep(node, [*holds("ab"), "#allot wait", "true"], *options)
    first, second = Held(node, "a"), Held(node, "b")
    first.finish()
    second.finish()
    assert running.status() == 0
    times = {row["task"]: row for row in journal(node)}
    assert float(times["3"]["start"]) >= float(times["2"]["end"])


def test_stage_after_a_failure_stays_unfinished_for_the_resume(node):
    lines = ["test -e mended", "true", "#allot wait", "true", "#allot wait", "true"]
    assert sweep(node, lines).returncode == 1
    assert counts(node) == {"succeeded": 1, "failed": 1, "unfinished": 2}
    (node.dir / "mended").touch()
    assert sweep(node, lines, "--resume").returncode == 0
    assert results(node) == {1: ["1", "0"], 2: ["0"], 3: ["0"], 4: ["0"]}


def test_retry_that_succeeds_lets_the_next_stage_start(node):
    assert sweep(node, ["test $ALLOT_ATTEMPT = 2", "#allot wait", "true"], "--retries", 1).returncode == 0


def test_stage_keeps_the_request_of_the_line_before(node):
    sweep(node, ["#allot -g 2", "true", "#allot wait", "echo $ALLOT_DEVICES"])
    assert text_of(node, "logs/2.log").count(",") == 1


def test_dry_run_keeps_the_stages(node):
    assert dry_run(node, "a\n#allot wait\nb\n").stdout == "a\n#allot wait\nb\n"


def test_delay_is_kept_between_starts(node):
    assert sweep(node, ["true"] * 3, "--delay", "0.2s").returncode == 0
    starts = sorted({float(row["start"]) for row in journal(node)})
    assert len(starts) == 3
    assert min(later - earlier for earlier, later in itertools.pairwise(starts)) >= 0.199


def test_port_placeholder_is_the_tasks_own_port(node):
    sweep(node, ["echo {port} $ALLOT_PORT"])
    node.allot("map", "--log", "words", "--", "sh", "-c", "echo $0 $ALLOT_PORT", "{port}", ":::", "a")
    for log in ("logs/1.log", "words/1.log"):
        placeholder, variable = words_of(node, log)
        assert int(placeholder) == int(variable)
