"""`allot run` typed at an interactive bash."""

import os
import shlex
import signal
import sys

import pytest

from support import is_running, signal_counter, wait_until
from support.jobs import Job, can_start, leases, process_state, stop_between_updates
from support.terminal import CTRL_BACKSLASH, CTRL_C, CTRL_Z, PROMPT, Terminal


@pytest.fixture(autouse=True)
def card(node):
    return node.add_nvidia()[0]


@pytest.fixture
def shell(node):
    with Terminal.shell(node) as terminal:
        yield terminal


def run_line(node, *command):
    return shlex.join(node.command("run", "--", *command))


def launcher_pid(node):
    (lease,) = leases(node).values()
    return lease["pid"]


@pytest.mark.parametrize("mode", ["--same-group", "--own-group"])
def test_keys_and_resizing_signal_the_job_once(node, shell, mode):
    shell.type(run_line(node, *signal_counter.COMMAND, mode) + "\n")
    shell.expect(r"counting.*\n")
    shell.type(CTRL_C)
    shell.expect("got SIGINT")
    shell.type(CTRL_BACKSLASH)
    shell.expect("got SIGQUIT")
    shell.resize(30, 150)
    shell.expect("got SIGWINCH")
    os.kill(launcher_pid(node), signal_counter.LAST)
    shell.expect("done")
    assert shell.output.count("got ") == 3


def test_ctrl_c_ends_a_shell_loop(node, shell):
    shell.type(f"for i in 1 2; do {run_line(node, 'sh', '-c', 'echo started; exec sleep 600')}; done\n")
    shell.expect("started")
    shell.type(CTRL_C)
    shell.expect(PROMPT)
    assert shell.ask("echo $?") == "130\n"
    assert can_start(node)


def test_ctrl_z_stops_and_fg_resumes_with_the_lease_kept(node, shell):
    shell.type(run_line(node, "sh", "-c", "echo pid $$; sed -u 's/^/heard /; /last/q3'") + "\n")
    job = int(shell.expect(r"pid (\d+)\n")[1])
    for word in ("first", "last"):
        shell.type("ping\n")
        shell.expect("heard ping")
        shell.type(CTRL_Z)
        shell.expect(f"(?s)Stopped.*{PROMPT}")
        assert process_state(job) == "T"
        assert not can_start(node)
        shell.type(f"fg\n{word}\n")
        shell.expect(f"heard {word}")
    shell.expect(PROMPT)
    assert shell.ask("echo $?") == "3\n"


def test_ctrl_z_works_before_the_keeper_has_noticed_fg(node, shell):
    shell.type(run_line(node, "sh", "-c", "echo pids $$ $PPID; exec sed -u 's/^/heard /'") + "\n")
    job, keeper = map(int, shell.expect(r"pids (\d+) (\d+)\n").groups())
    shell.type(CTRL_Z)
    shell.expect(f"(?s)Stopped.*{PROMPT}")
    launcher = launcher_pid(node)
    stop_between_updates(node, keeper)
    shell.type("fg\nping\n")
    shell.expect("heard ping")
    wait_until(lambda: process_state(launcher) == "S")
    shell.type(CTRL_Z)
    # The launcher has dealt with the signal once it no longer wants a CPU.
    wait_until(lambda: process_state(job) == "T" and process_state(launcher) != "R")
    os.kill(keeper, signal.SIGCONT)
    shell.expect(f"(?s)Stopped.*{PROMPT}")
    shell.type("fg\nagain\n")
    shell.expect("heard again")


def test_background_job_that_reads_the_terminal_stops_until_fg(node, shell):
    shell.ask(run_line(node, "sed", "s/^/heard /; q") + " &")
    wait_until(lambda: "Stopped" in shell.ask("jobs"))
    shell.type("fg\nhello\n")
    assert shell.expect("(?m)^heard (.*)\n")[1] == "hello"


def test_waiter_can_be_suspended_resumed_and_interrupted(node, shell):
    holder = Job(node).running()
    shell.type(run_line(node, "touch", "ran") + "\n")
    shell.expect("waiting for")
    shell.type(CTRL_Z)
    shell.expect(f"(?s)Stopped.*{PROMPT}")
    shell.type("fg\n")
    wait_until(lambda: all(process_state(lease["pid"]) != "T" for lease in leases(node).values()))
    shell.type(CTRL_C)
    shell.expect(PROMPT)
    assert list(leases(node)) == [holder.lease]
    assert not (node.dir / "ran").exists()


def test_debugger_has_the_terminal(node, shell):
    (node.dir / "train.py").write_text("loss = 41\nbreakpoint()\nprint('trained', loss)\n")
    shell.type(run_line(node, sys.executable, "-I", "train.py") + "\n")
    shell.expect(r"\(Pdb\)")
    shell.type("!loss += 1\n")
    shell.expect(r"\(Pdb\)")
    shell.type("continue\n")
    assert shell.expect(r"trained (\d+)")[1] == "42"


def test_interactive_shell_as_the_job_has_job_control(node, shell):
    shell.ask(f"PS1='{PROMPT}' " + run_line(node, "bash", "--norc", "--noediting", "-i"))
    shell.type("sh -c 'echo started; exec sleep 600'\n")
    shell.expect("started")
    shell.type(CTRL_Z)
    shell.expect(f"(?s)Stopped.*{PROMPT}")
    assert shell.ask("echo ${#ALLOT_LEASE}") == "8\n"


def test_hang_up_ends_an_ordinary_job_and_its_lease(node, shell):
    shell.type(run_line(node, "sh", "-c", "echo pid $$; exec sleep 600") + "\n")
    job = int(shell.expect(r"pid (\d+)\n")[1])
    shell.hang_up()
    wait_until(lambda: not is_running(job))
    assert can_start(node, "--wait", "20s")


def test_lease_of_a_server_that_ignores_hang_up_outlasts_the_connection(node, shell):
    shell.type(run_line(node, "sh", "-c", "trap '' HUP; echo pid $$; exec sleep 600") + "\n")
    server = int(shell.expect(r"pid (\d+)\n")[1])
    shell.hang_up()
    shell.process.wait(20)
    assert not can_start(node, "--wait", "300ms")
    os.kill(launcher_pid(node), signal.SIGTERM)
    assert can_start(node, "--wait", "20s")
    assert not is_running(server)


def test_hang_up_reaches_the_job_of_a_launcher_that_leads_the_session(node):
    with Terminal(node, node.command("run", "--", "sh", "-c", "echo started; exec sleep 600")) as terminal:
        terminal.expect("started")
    assert terminal.process.wait(20) == -signal.SIGHUP
