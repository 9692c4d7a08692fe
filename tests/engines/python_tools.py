"""What the tests of Python's tools have in common."""

import itertools

from support import build_dir
from support.node import REPOSITORY


def use_package(node):
    """Lets programs find the checkout's package, and the node's cards."""
    node.env.update(
        HOME=str(node.dir),
        PYTHONPATH=str(REPOSITORY / "python"),
        ALLOT_LIBRARY=str(build_dir() / "liballot.so.0"),
        ALLOT_MACHINE=str(node.root),
    )


def assert_apart(tasks):
    """No two tasks that ran at the same time had a card in common."""
    for one, other in itertools.combinations(tasks, 2):
        if one["start"] < other["end"] and other["start"] < one["end"]:
            assert not set(one["cards"]) & set(other["cards"]), (one, other)
