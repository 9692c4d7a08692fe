"""What `bind` costs a rank, and how fast one sweep dispatches to many nodes."""

import json
import os
import time
from pathlib import Path

from measure import Results, gpu_node, median_milliseconds
from support import Node, build_dir

NODES = 256

SCONTROL = f"""#!/bin/sh
case $3 in
job) printf 'JobId=1 JobName=bench\\n  Nodes=n[1-{NODES}] GRES=\\n' ;;
*) seq -f n%g {NODES} ;;
esac
"""

# In place of srun and the network, each node is a process here, with lease state of its own.
REAL_AGENT = """#!/bin/sh
until [ "$1" = --nodelist ]; do shift; done
export ALLOT_STATE_DIR="$ALLOT_STATE_DIR/$2"
shift 2
exec "$@"
"""


def binding(results: Results) -> None:
    results.heading("One of 8 ranks on 8 cards; medians of 300")
    with gpu_node(8) as node:
        node.env.update(MPI_LOCALRANKID="5", MPI_LOCALNRANKS="8")
        alone, bound = median_milliseconds(node, [["true"], node.command("bind", "--", "true")], 300)
    results.target("allot bind -- true, less true alone", bound - alone, "ms", 5)


def _install(folder: Path, name: str, script: str) -> None:
    (folder / name).write_text(script)
    (folder / name).chmod(0o755)


def _deal(results: Results, node: Node, name: str, srun: str, tasks: int) -> None:
    _install(node.binary.parent, "srun", srun)
    (node.dir / name).write_text("".join(f"/bin/true {n}\n" for n in range(tasks)))
    options = ["--machine", "a100x4", "--slurm", "--log", f"{name}.logs", name]
    start = time.perf_counter()
    sweep = node.start("map", *options, env={"SLURM_JOB_ID": 1})
    os.waitid(os.P_PID, sweep.pid, os.WEXITED | os.WNOWAIT)
    wall = time.perf_counter() - start
    own_cpu = int(Path(f"/proc/{sweep.pid}/schedstat").read_text().split()[0]) / 1e9
    report = json.loads(node.run([node.binary, "report", "--json", f"{name}.logs"]).stdout)
    used = {lane["node"] for lane in report["devices"] if lane["timeline"]}
    if sweep.wait() != 0 or report["succeeded"] != tasks or len(used) != NODES:
        raise RuntimeError(f"{report['succeeded']} tasks on {len(used)} nodes: {sweep.communicate()}")
    results.note(
        f"{tasks} tasks, {name}",
        f"{tasks / wall:7.0f} tasks/s with the start; the sweep's CPU: {1e6 * own_cpu / tasks:.0f} us each",
    )


def dispatching(results: Results) -> None:
    results.heading(
        f"allot map --slurm with a journal, on {NODES} simulated nodes of 4 cards; no Slurm, no network"
    )
    with gpu_node(1) as node:
        _install(node.binary.parent, "scontrol", SCONTROL)
        _deal(
            results,
            node,
            "agents that only answer",
            f"#!/bin/sh\nexec {build_dir()}/bench/instant_agent\n",
            200_000,
        )
        _deal(results, node, "real agents and processes", REAL_AGENT, 20_000)
