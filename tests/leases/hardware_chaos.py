"""The chaos of chaos.py, with two sweeps among the jobs, while cards are lost, restored and repartitioned.

Each job and task first asks libcuda what it sees. That must be what it leased, unless the hardware changed
between the moment at which allot could last have looked and that question.
"""

import contextlib
import math
import subprocess
import time
from dataclasses import dataclass

from chaos import CARDS, LONG_STOP, PLAIN, REQUESTS, Chaos
from support import GIB
from support.jobs import ALICE, BOB, PATIENCE, READING_LIFE, as_user, leases
from support.mig import MigCard
from support.nvidia import Loss
from support.sysroot import write_file

ASK_CUDA = """
    started=$(date +%s.%N)
    seen=$(cuda-devices)
    echo saw $JOB $ALLOT_LEASE $started $(date +%s.%N) $ALLOT_DEVICES $seen >>journal
"""
# From allot's last look at the machine to its granting a lease, on a busy machine.
GRANT_TIME = 0.5
CHECKS_BETWEEN_CHANGES = 15
# While a change excuses them, jobs end at this pace, so that few are excused and waiters outlast it.
SLOW_PACE = 0.1
# Each gives the card other partitions than it had, and the last makes it whole again.
MIG_COMMANDS = [("apply", "3g.20gb:2"), ("apply", "4g.20gb", "2g.10gb"), ("off",)]


@dataclass
class Change:
    """Its times are those of the calendar, as the jobs' are."""

    what: str
    began: float
    # Until then, a job may start on what allot knew before the change.
    excuses_until: float = math.inf
    noticed_by: float = math.inf
    # The leases that were held when the excuse ran out. Their jobs may take any time to begin.
    leases: frozenset[str] = frozenset()


class HardwareChaos(Chaos):
    # What `-g all` comes to depends on the moment. The others can be met with any one card missing.
    requests = tuple(request for request in REQUESTS if request[0] != "-g all")
    prelude = ASK_CUDA

    def __init__(self, node):
        super().__init__(node)
        self.cards = node.add_nvidia(CARDS, memory=40 * GIB)
        self.mig = MigCard(node)
        self.changes = []
        self.checked = []
        self.excused = []
        self.sweeps = []
        self.is_repartitioning = False
        self.is_done = False
        self.next_end_at = 0
        self.steps = self.change_hardware()
        write_file(node.dir / "task", f"JOB=$1; {ASK_CUDA}{PLAIN}")

    def wants_more(self):
        return not self.is_done

    def has_room(self):
        """With a steady supply of jobs, the card would never be idle enough to repartition."""
        return super().has_room() and not self.is_repartitioning

    def start_sweep(self, user, remarks):
        pipes = {"stdin": subprocess.PIPE, "stdout": remarks, "stderr": remarks}
        return self.node.start("map", "--no-log", "-", start_new_session=True, **pipes, **as_user(user))

    def finish_sweeps(self):
        for sweep in self.sweeps:
            sweep.stdin.close()
        return [sweep.wait(PATIENCE) for sweep in self.sweeps]

    def launch(self, remarks):
        self.sweeps = self.sweeps or [self.start_sweep(user, remarks) for user in (ALICE, BOB)]
        options, count, share = self.choices.choice(self.requests)
        # To a sweep, index 0 is for ever the same card, and a line that names a lost card is a bad line.
        if self.choices.random() < 0.6 or "--device" in options:
            super().launch(remarks)
            return
        number = len(self.victims)
        (self.node.dir / f"doomed-{number}").touch()
        print(f"#allot {options}\nsh task {number}", file=self.choices.choice(self.sweeps).stdin, flush=True)
        self.enlist(count, share)

    def may_end(self, victim):
        if not super().may_end(victim) or not victim.devices:
            return False
        now = time.time()
        if self.is_repartitioning or not self.changes or now > self.changes[-1].excuses_until:
            return True
        if now < self.next_end_at:
            return False
        self.next_end_at = now + SLOW_PACE
        return True

    def note(self, event, victim, facts):
        if event != "saw":
            super().note(event, victim, facts)
            return
        lease, started, asked = facts[0], float(facts[1]), float(facts[2])
        leased, seen = facts[3].split(","), facts[4:]
        # A stopped process may have been this job's own launcher, or may have held up its start.
        stops = [stop for stop in self.long_stops if stop < started < stop + LONG_STOP + GRANT_TIME]
        since = min([started, *stops])
        earlier = [change for change in self.changes if change.began < asked]
        if any(since < change.excuses_until or lease in change.leases for change in earlier):
            self.excused.append(victim)
            return
        history = [f"{change.what} {started - change.began:.2f} s before" for change in self.changes[-3:]]
        assert sorted(seen) == sorted(leased), (
            f"job {victim.number} leased {leased} and saw {seen}; {history}"
        )
        self.checked.append(victim)

    def tick(self):
        assert all(sweep.poll() is None for sweep in self.sweeps), f"a sweep ended:\n{self.last_remarks()}"
        for change in self.changes:
            if change.noticed_by < time.time() < change.excuses_until:
                held = (key for key, lease in leases(self.node).items() if lease["state"] == "running")
                change.leases, change.excuses_until = frozenset(held), time.time()
        next(self.steps, None)

    @contextlib.contextmanager
    def changing(self, what, loss=None):
        change = Change(what, time.time())
        self.changes.append(change)
        yield
        unnoticed_for = READING_LIFE if loss in (Loss.OFF_THE_BUS, Loss.UNLISTED) else 0
        change.noticed_by = time.time() + unnoticed_for + GRANT_TIME

    def let_jobs_be_checked(self):
        """Waits until some more have been checked, and clearly more than were excused."""
        so_far = len(self.checked)
        while len(self.checked) < max(so_far, len(self.excused)) + CHECKS_BETWEEN_CHANGES:
            yield

    def repartition(self, verb, *profiles):
        """allot must not touch a leased device, so a refusal is right, and the command is repeated."""
        self.is_repartitioning = True
        while True:
            steps_before = self.mig.changes
            with self.changing(" ".join(["mig", verb, *profiles])):
                command = self.node.start("mig", verb, "--device", self.mig.id, *profiles)
                while command.poll() is None:
                    yield
            _, said = command.communicate()
            if command.returncode == 0:
                break
            assert (command.returncode, self.mig.changes) == (1, steps_before), said
            self.changes.pop()
        self.is_repartitioning = False

    def change_hardware(self):
        """Yields whenever it has to wait, so that the jobs are looked after meanwhile."""
        while not self.changes or len(self.victims) < self.jobs:
            for loss, command in zip(Loss, MIG_COMMANDS, strict=True):
                # Not the last, whose loss would shift no other whole card's index.
                card = self.timing.choice(self.cards[:-1])
                yield from self.let_jobs_be_checked()
                with self.changing(f"{card.id} lost ({loss.name})", loss):
                    self.node.nvidia.lose(card, loss)
                yield from self.let_jobs_be_checked()
                with self.changing(f"{card.id} restored", loss):
                    self.node.nvidia.restore(card)
                yield from self.let_jobs_be_checked()
                yield from self.repartition(*command)
            yield from self.let_jobs_be_checked()
        self.is_done = True

    def report(self, took):
        super().report(took)
        print(f"{len(self.changes)} changes; {len(self.checked)} jobs checked, {len(self.excused)} excused")
