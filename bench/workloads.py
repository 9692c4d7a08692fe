"""Seeded lists of stand-in training runs, and a packing of them that knows every peak beforehand."""

import os
import random
import subprocess
import time
from dataclasses import dataclass

from support import MIB, Node

TASKS = 200
START_UP_MS = 500


@dataclass(frozen=True)
class Task:
    """Sizes are in MiB. A late allocation comes after two thirds of the work."""

    number: int
    size: int
    milliseconds: int
    percent: int
    late_size: int = 0

    @property
    def peak(self) -> int:
        return self.size + self.late_size

    @property
    def words(self) -> list[str]:
        early = 2 * self.milliseconds // 300 * 100 if self.late_size else self.milliseconds
        late = [f"alloc={self.late_size}", f"work={self.milliseconds - early}:{self.percent}"]
        return [
            *("cuda-task", f"task{self.number}", f"sleep={START_UP_MS}", f"alloc={self.size}"),
            *(f"work={early}:{self.percent}", *(late if self.late_size else [])),
        ]


def _length(choices: random.Random) -> int:
    return 100 * choices.randint(80, 120)


def alike() -> list[Task]:
    """Each uses about a tenth of a card's memory."""
    choices = random.Random(1)
    return [Task(n, choices.randint(4000, 4200), _length(choices), 7) for n in range(TASKS)]


def mixed() -> list[Task]:
    choices = random.Random(2)
    return [Task(n, choices.randint(2048, 20480), _length(choices), 7) for n in range(TASKS)]


def peaking_late() -> list[Task]:
    """One in ten triples its memory."""
    late = set(random.Random(3).sample(range(TASKS), TASKS // 10))
    return [
        Task(t.number, t.size, t.milliseconds, t.percent, 2 * t.size * (t.number in late)) for t in alike()
    ]


def saturating() -> list[Task]:
    return [Task(task.number, task.size, task.milliseconds // 200 * 100, 100) for task in alike()]


def run_perfectly(node: Node, tasks: list[Task]) -> float:
    """With no allot and no margin: the largest task that fits always takes the emptiest card."""
    room = {card.uuid: ((card.memory or 0) - card.reserved) // MIB for card in node.nvidia.cards}
    waiting = sorted(tasks, key=lambda task: -task.peak)
    running: dict[subprocess.Popen[str], tuple[str, Task]] = {}
    start = time.perf_counter()
    while waiting or running:
        card = max(room, key=room.__getitem__)
        if task := next((task for task in waiting if task.peak <= room[card]), None):
            waiting.remove(task)
            room[card] -= task.peak
            process = node.spawn(task.words, {"CUDA_VISIBLE_DEVICES": card}, stdout=None, stderr=None)
            running[process] = card, task
            continue
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        for process in [process for process in running if process.poll() is not None]:
            if process.returncode != 0:
                raise RuntimeError("a task failed under the perfect packing")
            card, task = running.pop(process)
            room[card] += task.peak
    return time.perf_counter() - start
