"""Two users submit, chain, bump and cancel, while keepers and jobs are killed and stopped at random."""

import contextlib
import os
import random
import signal
from collections import Counter

from support import wait_until
from support.jobs import ALICE, BOB, PATIENCE, Job, as_user, can_start, leases
from support.needs import needs_two_users
from support.submitting import accepted, jobs, keeper_of, submit

pytestmark = needs_two_users

SUBMISSIONS = int(os.environ.get("ALLOT_SOAK_JOBS", "1200")) // 10
FINAL_STATES = {"succeeded", "failed", "cancelled", "skipped", "lost"}
# The lock shows a second job on the card, whatever allot believes.
WORK = "echo $ALLOT_LEASE >>runs; flock -n -E 99 card-$ALLOT_DEVICES sleep 0.03 || echo $? >>trouble"


class User:
    def __init__(self, node, uid):
        self.node = node
        self.home = node.dir / f"home{uid}"
        self.how = {"env": {"XDG_STATE_HOME": self.home}, "umask": 0, **as_user(uid)}
        self.ids = []
        self.needs = {}
        self.first_ends = {}

    def signal_keeper(self, job, *numbers):
        with contextlib.suppress(OSError):
            keeper = keeper_of(self.node, job, next(self.home.glob("allot/*/*/jobs-1")))
            with open(f"/proc/{keeper}/environ", "rb") as variables:
                if os.fsencode(self.home) in variables.read():
                    for number in numbers:
                        os.kill(keeper, number)

    def act(self, choices):
        options = ["-g", choices.choice("1112")]
        earlier = choices.choice(self.ids[-5:]) if self.ids else None
        kind = choices.choice(["--after", "--after-any", None, None]) if earlier else None
        script = (
            f"{WORK.replace('$ALLOT_DEVICES', '${ALLOT_DEVICES%%,*}')}; exit {choices.choice([0] * 5 + [1])}"
        )
        self.ids.append(submit(self.node, script, *options, *([kind, earlier] if kind else []), **self.how))
        self.needs[self.ids[-1]] = earlier if kind == "--after" else None
        victim = choices.choice(self.ids[-4:])
        blow = choices.random()
        if blow < 0.3:
            self.signal_keeper(
                victim,
                *choices.choice([[signal.SIGKILL], [signal.SIGTERM], [signal.SIGSTOP, signal.SIGCONT]]),
            )
        elif blow < 0.5:
            self.node.allot(choices.choice(["cancel", "bump"]), victim, **self.how)
            if self.first_ends.get(victim) in ("lost", "skipped"):
                del self.first_ends[victim]

    def all_have_ended(self):
        """A job's first final state is its last, unless it is dismissed with `cancel`."""
        states = {key: job["state"] for key, job in jobs(self.node, **self.how).items()}
        for key, state in states.items():
            if state in FINAL_STATES or key in self.first_ends:
                assert self.first_ends.setdefault(key, state) == state, key
        assert list(states) == self.ids
        return set(states.values()) <= FINAL_STATES


def test_each_job_ends_in_exactly_one_state_and_none_runs_twice_unasked(node):
    node.add_nvidia(3)
    choices = random.Random(int(os.environ.get("ALLOT_SOAK_SEED", "1")))
    users = [User(node, ALICE), User(node, BOB)]
    # The first jobs cannot start, so the blows that are meant for them cannot come too late.
    holder = Job(node, "-g", "all").running()
    for count in range(SUBMISSIONS):
        if count == SUBMISSIONS // 3:
            holder.finish()
        choices.choice(users).act(choices)
        if count % 10 == 9:
            choices.choice(users).all_have_ended()
    for user in users:
        wait_until(user.all_have_ended, PATIENCE)
        user.ids += accepted(node, "submit", "--again", "lost", **user.how)
        wait_until(user.all_have_ended, PATIENCE)
    runs = Counter((node.dir / "runs").read_text().split())
    assert set(runs.values()) == {1}
    for user in users:
        for key, state in user.first_ends.items():
            assert (key in runs) == (state != "skipped") or state in ("cancelled", "lost")
        assert all(
            user.first_ends[need] == "succeeded" for key, need in user.needs.items() if need and key in runs
        )
    assert {state for user in users for state in user.first_ends.values()} == FINAL_STATES
    assert "99" not in (trouble.read_text().split() if (trouble := node.dir / "trouble").exists() else [])
    assert leases(node) == {}
    assert can_start(node, "-g", "all")
