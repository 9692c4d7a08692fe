"""The chaos, while Alice keeps two cards again and again, by a reservation or a job, and works --in them."""

import json
import subprocess
import time
from collections import Counter
from fractions import Fraction

from chaos import Chaos
from support.jobs import ALICE, BOB, as_user

# One with no request runs beside the others.
INSIDE = [("", 2, Fraction(0)), ("-g 1", 1, Fraction(1)), ("-g 0.4", 1, Fraction(2, 5))]
HOLD = "echo $ALLOT_LEASE; cat >/dev/null"
LIFE = 0.3


class InsideChaos(Chaos):
    def __init__(self, node, jobs):
        super().__init__(node, jobs=jobs)
        self.rounds = Counter()
        self.users = []
        self.joined = Counter()
        self.process = self.place = None
        self.inside = set()

    def allot(self, *words):
        return self.node.allot(*words, check=True, **as_user(ALICE)).stdout

    def ask_for_place(self):
        self.kind = ["reserve", "run"][self.rounds.total() % 2]
        words = ["--for", "1h"] if self.kind == "reserve" else ["--", "sh", "-c", HOLD]
        self.answer = self.node.dir / f"place-{self.rounds.total()}"
        with self.answer.open("w") as answer:
            self.process = self.node.start(
                self.kind, "-g", 2, *words, stdin=subprocess.PIPE, stdout=answer, **as_user(ALICE)
            )

    def open_place(self):
        self.place = self.answer.read_text().strip()
        listing = json.loads(self.allot("ps", "--json"))
        (self.cards,) = (
            set(each["devices"])
            for each in listing["reservations"] + listing["leases"]
            if each["id"] == self.place
        )
        assert len(self.cards) == 2
        self.inside = set()
        self.closes_at = time.monotonic() + LIFE

    def close_place(self):
        """The jobs that are in it go on."""
        if self.kind == "reserve":
            self.allot("cancel", self.place)
        self.process.stdin.close()
        self.rounds[self.kind] += 1
        self.process = self.place = None

    def tick(self):
        if not self.process and self.wants_more():
            self.ask_for_place()
        elif self.process and not self.place and self.answer.read_text().endswith("\n"):
            self.open_place()
        elif self.place and not self.takes_more() and self.all_have_entered():
            self.close_place()

    def all_have_entered(self):
        return all(victim.devices for victim in self.active if victim.number in self.inside)

    def run(self):
        super().run()
        while self.process:
            self.tick()
            time.sleep(0.01)

    def wants_more(self):
        """On a busy machine the jobs could run out before each kind of place has had its turn."""
        has_had_both = self.tally["in reserve"] and self.tally["in run"]
        return super().wants_more() or self.rounds.total() < (2 if has_had_both else 10)

    def has_room(self):
        return super().has_room() or (self.takes_more() and len(self.inside) < 6)

    def takes_more(self):
        return self.place and time.monotonic() < self.closes_at

    def choose_request(self):
        if self.takes_more() and (len(self.inside) < 6 or self.choices.random() < 0.5):
            options, count, share = self.choices.choice(INSIDE)
            self.inside.add(len(self.victims))
            request = f"--in {self.place} {options}", count, share, ALICE
        else:
            request = super().choose_request()
        self.users.append(request[-1])
        return request

    def note(self, event, victim, facts):
        had_ended = victim.ended
        super().note(event, victim, facts)
        if victim.share == 0 and not had_ended:
            self.joined.update(dict.fromkeys(victim.devices, 1 if event == "begin" else -1))
        if event != "begin":
            return
        if self.users[victim.number] == BOB:
            assert not any(self.joined[card] for card in victim.devices), f"{victim} met a job of Alice's"
            assert not (self.place and self.cards & set(victim.devices)), f"{victim} took a kept card"
        elif self.place and victim.number in self.inside:
            assert self.cards >= set(victim.devices), f"{victim} left the cards of its --in"
            self.tally[f"in {self.kind}"] += 1
