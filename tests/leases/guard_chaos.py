"""The chaos of chaos.py under a guard that gives no grace, and is itself stopped and killed.

Every job computes, and so do a third user's processes, which bypass allot.
"""

import re
import signal
import time

from chaos import CARDS, Chaos
from support.guard import NO_LOGIN, Guard, logged_in, on_card

CAROL = 60003
EXEMPT = 60004
RULES = f"guard = strict\nguard-exempt = {EXEMPT}"
MOST_OUTSIDERS = 2


class GuardChaos(Chaos):
    prelude = "cuda-task alloc=10 until=spared-$JOB &"

    def __init__(self, node, jobs):
        super().__init__(node, jobs=jobs)
        self.guards = [Guard(node, RULES)]
        # A fast machine may be through its jobs before luck has brought one of each.
        self.outsiders = [self.bypass(CAROL, CAROL, 600000)]
        self.innocents = [self.bypass(EXEMPT, EXEMPT, 200)]
        self.next_mischief = 0

    def spare(self, victim):
        super().spare(victim)
        (self.node.dir / f"spared-{victim.number}").touch()

    def bypass(self, user, login, milliseconds):
        """Each is brief, since it keeps jobs off its card."""
        card = self.node.nvidia.cards[self.timing.randrange(CARDS)]
        command = on_card(card, ["cuda-task", "alloc=10", f"sleep={milliseconds}"])
        return self.node.spawn([*logged_in(user, login), *command], stdout=None, stderr=None)

    def tick(self):
        if time.monotonic() < self.next_mischief:
            return
        self.next_mischief = time.monotonic() + 0.02
        guard, luck = self.guards[-1], self.timing.random()
        guard.signal(signal.SIGSTOP if luck < 0.05 else signal.SIGCONT)
        guard.signal(signal.SIGHUP)
        if luck > 0.99:
            guard.signal(signal.SIGKILL)
            guard.process.wait()
            self.guards.append(Guard(self.node, None))
        elif not self.wants_more():
            return
        elif luck > 0.96:
            self.innocents.append(self.bypass(*self.timing.choice([(EXEMPT, EXEMPT), (0, NO_LOGIN)]), 200))
        elif luck > 0.9 and sum(process.poll() is None for process in self.outsiders) < MOST_OUTSIDERS:
            self.outsiders.append(self.bypass(CAROL, CAROL, 600000))

    def named_pids(self):
        return {int(pid) for guard in self.guards for pid in re.findall(r"\(pid (\d+) of", guard.log)}
