"""What planning a MIG layout and making a slice cost."""

import subprocess

from measure import Results, gpu_node, median_milliseconds
from support import build_dir
from support.mig import CARDS, MigCard

RUNS = 40


def planning(results: Results) -> None:
    results.heading("The slowest MIG plan, of every multiset of profiles and of random layouts in use")
    report = subprocess.run(
        [build_dir() / "bench/plan_times", CARDS], capture_output=True, text=True, check=True
    )
    for line in report.stdout.splitlines():
        count, mean, longest, card = line.split(maxsplit=3)
        results.target(card, float(longest), "ms", 10, f"mean {float(mean):.3f} ms of {count} plans")


def slices(results: Results) -> None:
    results.heading("Making a slice, beyond taking one that exists. The stand-in driver's time is included")
    for count in (1, 8):
        with gpu_node(0) as node:
            gpus = [MigCard(node, layout="") for _ in range(count)]
            run = [
                node.command("run", "--mig", name, "--device", 0, "--", "true")
                for name in ("7g.40gb", "4g.20gb")
            ]
            # The two profiles overlap, so the first of each pair destroys one slice and makes another.
            making, taking, *_ = median_milliseconds(node, [run[0], run[0], run[1]], RUNS)
            if gpus[0].changes != 8 * RUNS - 2:
                raise RuntimeError(f"the driver made {gpus[0].changes} changes")
            detail = f"{making:.1f} ms against {taking:.1f} ms"
            results.target(
                f"destroying one and making one, {count} in MIG mode", making - taking, "ms", 20, detail
            )
