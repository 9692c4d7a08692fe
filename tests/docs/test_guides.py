"""The guides' commands give the output that the guides show. `make docs` renews that output."""

import contextlib
import os
import re

import pytest

from support import wait_until
from support.guides import GUIDES, essence, needs_root, new_reader
from support.jobs import PATIENCE

# What tells the built-in machine from the stand-in driver's, and is of no concern to a reader.
IDENTITY = re.compile(r"GPU-[-\w]+|0000:\w\w:00\.0|NVIDIA driver .*\n|will be kept|are kept")


def without_identity(output):
    return essence(IDENTITY.sub("", output))


def output_of(reader, step, reduce):
    outputs = []

    def is_as_shown():
        outputs.append(reduce(reader.run(step)))
        return outputs[-1] == reduce(step.output) or not step.only_looks

    with contextlib.suppress(AssertionError):
        wait_until(is_as_shown, PATIENCE)
    return outputs[-1]


def follow(reader, text, reduce):
    for step in reader.steps(text):
        assert output_of(reader, step, reduce) == reduce(step.output), step.command


@pytest.fixture(params=GUIDES, ids=lambda path: path.stem)
def guide(request):
    if needs_root(request.param) and os.geteuid() != 0:
        pytest.skip("acting as other users takes root")
    return request.param.read_text()


def test_commands_give_the_output_that_is_shown(guide):
    with new_reader() as reader:
        follow(reader, guide, essence)
        # A job that is left running would change the output of the next guide.
        follow(reader, "$ allot ps -o id --no-header\n", essence)


def test_reader_without_a_gpu_gets_that_output_too_unless_the_section_warns(guide):
    sections = [text for text in guide.split("\n## ") if "needs an NVIDIA card" not in " ".join(text.split())]
    with new_reader() as reader:
        follow(reader, "$ export ALLOT_MACHINE=a100x4\n```\n" + "\n".join(sections), without_identity)
