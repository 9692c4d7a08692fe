"""What it costs to leave `allot top` open."""

import time

from measure import Results, children, cpu_seconds, gpu_node, memory_mb
from support.terminal import Terminal

SECONDS = 30


def watching(results: Results) -> None:
    results.heading(f"allot top at 160x50 with 8 cards, 16 jobs and 16 waiters, over {SECONDS} s")
    with gpu_node(8) as node:
        for _ in range(32):
            node.allot("submit", "-g", "0.5", "--", "cuda-task", "alloc=4000", "until=stop", check=True)
        with Terminal(node, node.command("top"), {"LC_ALL": "C.UTF-8"}, rows=50, columns=160) as terminal:
            terminal.expect(r"(?s)16 running.*?\d+W")
            pids = [terminal.process.pid, *children(terminal.process.pid)]
            before, started = sum(map(cpu_seconds, pids)), time.monotonic()
            while time.monotonic() < started + SECONDS:
                terminal.expect("q quit")
            percent = 100 * (sum(map(cpu_seconds, pids)) - before) / (time.monotonic() - started)
            results.target("top and its helper, of a core", percent, "%", 1, f"{memory_mb(pids[0]):.1f} MB")
