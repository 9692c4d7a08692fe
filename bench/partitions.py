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


def _time_making(results: Results, title: str, cards: int, clearing: list[str], changes: int) -> None:
    """Each round clears the way with that command, makes a slice, and then takes the same slice again."""
    with gpu_node(0) as node:
        gpus = [MigCard(node, layout="") for _ in range(cards)]
        clear = node.command(clearing[0], "--device", 0, *clearing[1:])
        run = node.command("run", "--device", 0, "--mig", "7g.40gb", "true")
        node.run(run, check=True)
        before = gpus[0].changes
        _, making, taking = median_milliseconds(node, [clear, run, run], RUNS)
        if gpus[0].changes - before != changes * RUNS:
            raise RuntimeError(f"the driver made {gpus[0].changes - before} changes, not {changes * RUNS}")
        detail = f"{making:.1f} ms against {taking:.1f} ms"
        results.target(f"{title}, MIG cards: {cards}", making - taking, "ms", 20, detail)


def slices(results: Results) -> None:
    results.heading("Making a slice, beyond taking one that exists. The stand-in driver's time is included")
    for cards in (1, 8):
        _time_making(results, "in free slots", cards, ["mig", "apply", "none"], changes=4)
        _time_making(
            results, "in place of an idle one", cards, ["run", "--mig", "4g.20gb", "true"], changes=8
        )
