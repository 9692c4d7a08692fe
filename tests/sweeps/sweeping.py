"""Sweeps whose tasks end when a test says so, and the records that they leave."""

import itertools
import json
import os
import signal
import subprocess

from support import is_running, wait_until
from support.measuring import run_measured
from support.processes import PATIENCE

# A list's line "sh hold NAME" runs until it is given its exit status.
HOLD = """
attempt=$1.${ALLOT_ATTEMPT:-1}
echo "$1" >>starts
rm -f "$attempt.gate"; mkfifo "$attempt.gate"; exec 3<>"$attempt.gate"
echo "output of $attempt"
echo "$$ $PPID $ALLOT_LEASE $ALLOT_DEVICES" >"$attempt.running"
read -r status <&3
exit "$status"
"""

_numbers = itertools.count()


def eventually(predicate):
    return wait_until(predicate, PATIENCE)


def text_of(node, name):
    path = node.dir / name
    return path.read_text() if path.exists() else ""


def words_of(node, name):
    return text_of(node, name).split()


def _provide_hold(node):
    """Writing it a second time would empty it under a shell that is reading it."""
    if not (node.dir / "hold").exists():
        (node.dir / "hold").write_text(HOLD)


def write_list(node, lines, name="jobs.txt"):
    _provide_hold(node)
    (node.dir / name).write_text("".join(f"{line}\n" for line in lines))
    return name


def holds(names):
    return [f"sh hold {name}" for name in names]


def sweep(node, lines, *options, **how):
    """Runs a list to its end, with its logs in `logs`."""
    return node.allot("map", "--log", "logs", *options, write_list(node, lines), **how)


def measured_sweep(node, lines, *options, log="logs", **how):
    """Like `sweep`, for lines that have cuda-task's step `measured`."""
    return run_measured(node, "map", "--log", log, *options, write_list(node, lines), **how)


def dry_run(node, content, *options):
    (node.dir / "jobs.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return node.allot("map", "--dry-run", *options, "jobs.txt")


def kill(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_running, pids)))


def journal(node, folder="logs"):
    """Its attempts' lines, as a user's script would read them."""
    lines = text_of(node, f"{folder}/journal.tsv").split("\n")[:-1]
    header, *rows = [line.split("\t") for line in lines if not line.startswith("#")] or [[]]
    return [dict(zip(header, row, strict=True)) for row in rows if len(row) == len(header)]


def results(node, folder="logs"):
    """For each task, the statuses of its attempts."""
    statuses = {}
    for row in journal(node, folder):
        if row["status"] != "running":
            statuses.setdefault(int(row["task"]), []).append(row["status"])
    return statuses


def report(node, folder="logs"):
    return json.loads(node.run([node.binary, "report", "--json", folder]).stdout)


def counts(node, folder="logs"):
    document = report(node, folder)
    # The released version has no "pending".
    keys = ("succeeded", "failed", "running", "pending", "unfinished")
    return {key: document[key] for key in keys if document.get(key)}


def leases(node, state):
    document = json.loads(node.allot("ps", "--json").stdout)
    return [lease for lease in document["leases"] if lease["state"] == state]


class Held:
    """One attempt at a line "sh hold NAME". Making it waits for that to run."""

    def __init__(self, node, name, attempt=1):
        stem = f"{name}.{attempt}"
        eventually(lambda: text_of(node, f"{stem}.running").endswith("\n"))
        pid, keeper, self.lease, *devices = words_of(node, f"{stem}.running")
        self.pid, self.keeper = int(pid), int(keeper)
        self.devices = devices[0].split(",") if devices else []
        self._gate = node.dir / f"{stem}.gate"

    def finish(self, status=0):
        gate = os.open(self._gate, os.O_WRONLY | os.O_NONBLOCK)
        os.write(gate, f"{status}\n".encode())
        os.close(gate)
        eventually(lambda: not is_running(self.pid))


def hold_devices(node, name, *request, **how):
    """An `allot run` that a sweep has to live beside. Held(node, name) waits for it to run."""
    _provide_hold(node)
    return node.start("run", *request, "--", "sh", "hold", name, **how)


class Sweep:
    """A sweep in the background. With no lines, it reads those that `feed` gives it."""

    def __init__(self, node, lines, *options, log="logs", **how):
        self._node = node
        self._output = f"sweep{next(_numbers)}.out"
        name = write_list(node, lines or [], f"{log or 'jobs'}.txt")
        where = ["--log", log] if log else ["--no-log"]
        command = node.command("map", *where, *options, "-" if lines is None else name)
        with open(node.dir / self._output, "w") as output:
            self.process = node.spawn(
                # A test runner started in the background hands down ignored signals.
                ["env", "--default-signal", *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                **how,
            )

    @property
    def output(self):
        return text_of(self._node, self._output)

    def says(self, phrase):
        eventually(lambda: phrase in self.output)

    def feed(self, *lines):
        self.process.stdin.write("".join(f"{line}\n" for line in lines))
        self.process.stdin.flush()

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        kill(self.process.pid)

    def status(self):
        self.process.stdin.close()
        return self.process.wait(PATIENCE)
