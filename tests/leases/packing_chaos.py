"""The chaos of chaos.py, with each user's sweep of `-m auto` among the jobs, while monitors are killed.

A task's lines in the journal are those of a guess: it may share its card only with its user's other guesses.
"""

import signal
import subprocess
from collections import Counter

from chaos import Chaos
from support.jobs import ALICE, BOB, PATIENCE, as_user
from support.measuring import signal_monitors
from support.sysroot import write_file

TASKS_FOR_EACH_USER = 16
# Some grow by more than their neighbours have left.
TASK = """
    echo "guess 0 $1 $ALLOT_DEVICES 1" >>journal
    cuda-task alloc=$3 work=1300:5 alloc=$4 work=100:5
    status=$?
    echo "guess 0 $1 $ALLOT_DEVICES -1" >>journal
    exit $status
"""


class PackingChaos(Chaos):
    """Every ordinary job takes a card from the sweeps, so there are few at a time."""

    def __init__(self, node):
        super().__init__(node, jobs=60)
        self.guesses = Counter()
        self.most_packed = 0
        self.sweeps = []
        write_file(node.dir / "task.sh", TASK)

    def start_sweep(self, user, remarks):
        sizes = [
            (self.choices.choice([3000, 6000]), self.choices.choice([10, 10, 10, 25000]))
            for _ in range(TASKS_FOR_EACH_USER)
        ]
        lines = [f"sh task.sh {user} {n} {size} {more}" for n, (size, more) in enumerate(sizes)]
        write_file(self.node.dir / f"{user}.txt", "\n".join(lines))
        return self.node.start(
            *("map", "-m", "auto", "--log", f"logs{user}", f"{user}.txt"),
            env={"XDG_STATE_HOME": self.node.dir / f"home{user}"},
            stdout=subprocess.DEVNULL,
            stderr=remarks,
            **as_user(user),
        )

    def has_room(self):
        return len(self.active) < 2

    def launch(self, remarks):
        super().launch(remarks)
        self.sweeps = self.sweeps or [self.start_sweep(user, remarks) for user in (ALICE, BOB)]

    def wants_more(self):
        return super().wants_more() and (
            not self.sweeps or any(sweep.poll() is None for sweep in self.sweeps)
        )

    def tick(self):
        if self.timing.random() < 0.003:
            self.tally["SIGKILL monitor"] += signal_monitors(self.node, signal.SIGKILL)

    def note(self, event, victim, facts):
        if event == "guess":
            user, device, change = facts
            self.guesses[device, user] += int(change)
            self.most_packed = max(self.most_packed, self.guesses[device, user])
        else:
            super().note(event, victim, facts)
        devices = [device for device, _ in +self.guesses]
        assert len(devices) == len(set(devices)), f"two users' guesses share a card: {self.guesses}"
        assert not any(self.booked[device] for device in devices), f"a guess shares a card: {self.booked}"

    def finish_sweeps(self):
        return [sweep.wait(2 * PATIENCE) for sweep in self.sweeps]
