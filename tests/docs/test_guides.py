"""The guides' commands give the output that the guides show. `make docs` renews that output."""

import contextlib
import os

import pytest

from support import wait_until
from support.guides import GUIDES, essence, needs_root, new_reader
from support.jobs import PATIENCE


def output_of(reader, step):
    outputs = []

    def is_as_shown():
        outputs.append(reader.run(step))
        return essence(outputs[-1]) == essence(step.output) or not step.only_looks

    with contextlib.suppress(AssertionError):
        wait_until(is_as_shown, PATIENCE)
    return outputs[-1]


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_commands_give_the_output_that_is_shown(guide):
    if needs_root(guide) and os.geteuid() != 0:
        pytest.skip("acting as other users takes root")
    with new_reader() as reader:
        for step in reader.steps(guide.read_text()):
            assert essence(output_of(reader, step)) == essence(step.output), step.command
