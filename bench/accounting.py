"""What it costs to add up a long usage history."""

import json
import statistics

from measure import MB, Results, gpu_node, seconds
from support import Node, build_dir
from support.accounting import ledger_name

LEASES = 1_000_000
RUNS = 5
COMMANDS = (
    "usage --since 366d",
    "usage --since 366d --by device",
    "usage --since 366d --by day",
    "export prometheus",
)


def _peak_mb(node: Node, argv: list[str]) -> float:
    """A child of Python starts with Python's own peak, so a small program is put between them."""
    report = node.run(["time", "--format=%M", *argv], check=True).stderr
    return int(report.split()[-1]) * 1024 / MB


def accounting(results: Results) -> None:
    results.heading(f"A year's history of a million leases, median of {RUNS}")
    with gpu_node(8) as node:
        node.env["ALLOT_DATA_DIR"] = str(node.dir)
        node.run([build_dir() / "bench/year_of_history", ledger_name(node), LEASES], check=True)
        counted = json.loads(node.allot("usage", "--since", "366d", "--json").stdout)["total"]["jobs"]
        if counted != LEASES:
            raise RuntimeError(f"allot usage counted {counted} leases")
        for command in COMMANDS:
            argv = node.command(*command.split())
            results.target(command, statistics.median(seconds(node, argv) for _ in range(RUNS)), "s", 1)
            results.target(f"{command}: peak RSS", _peak_mb(node, argv), "MB", 32)
