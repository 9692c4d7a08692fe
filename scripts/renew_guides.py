"""Puts the output of today's build into the guides. `make docs` runs it."""

import os
import time
from pathlib import Path

from support.guides import GUIDES, essence, needs_root, new_reader

# Long enough for the jobs before a command to start and be measured.
SETTLING_TIME = 2.5


def renew(guide: Path) -> None:
    text = guide.read_text()
    renewed, copied = "", 0
    with new_reader() as reader:
        for step in reader.steps(text):
            time.sleep(SETTLING_TIME if step.only_looks else 0)
            renewed += text[copied : step.span[0]] + reader.run(step)
            copied = step.span[1]
    renewed += text[copied:]
    # A guide is left alone unless more than ids and times have changed.
    if essence(renewed) != essence(text):
        guide.write_text(renewed)


if __name__ == "__main__":
    for path in GUIDES:
        if needs_root(path) and os.geteuid() != 0:
            print(f"{path.name} is left as it is, since acting as other users takes root")
        else:
            renew(path)
