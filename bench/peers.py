"""The other launchers, each running the same list four at a time."""

from pathlib import Path

from measure import seconds
from support import Node

SLOTS = "4"


def xargs_with_sh(node: Node, tasks: Path) -> float:
    return seconds(node, ["xargs", "-P", SLOTS, "-n1", "-d", "\n", "sh", "-c"], tasks)


def xargs_alone(node: Node, tasks: Path) -> float:
    """No shell, no lease and no record: about the least that starting these processes can cost."""
    return seconds(node, ["xargs", "-P", SLOTS, "-L1", "-a", str(tasks.with_suffix(".values")), "/bin/true"])


def gnu_parallel(node: Node, tasks: Path) -> float:
    return seconds(node, ["env", f"PARALLEL_HOME={node.dir}", "parallel", "--will-cite", "-j", SLOTS], tasks)


def task_spooler(node: Node, tasks: Path) -> float:
    tsp = ["env", f"TS_SOCKET={node.dir}/tsp.socket", f"TS_SLOTS={SLOTS}"]
    submit = (
        'while read -r line; do tsp -n $line; done; while tsp | grep -qE "queued|running"; do tsp -w; done'
    )
    try:
        return seconds(node, [*tsp, "sh", "-c", submit], tasks)
    finally:
        node.run([*tsp, "tsp", "-K"])
