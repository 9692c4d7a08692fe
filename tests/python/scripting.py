"""Runs programs that use the checkout's package on a stand-in node."""

import itertools
import os
import sys
import textwrap

from support import build_dir
from support.node import COMMAND_TIMEOUT, REPOSITORY

PRELUDE = """\
import contextlib, ctypes, functools, os, subprocess, sys, time
import allot

# Beside real GPUs, the variable alone does not get a simulated lease.
for name in "lease", "lease_async", "use", "Executor":
    setattr(allot, name, functools.partial(getattr(allot, name), machine=os.environ["ALLOT_MACHINE"]))

@contextlib.contextmanager
def raises(kind, words):
    try:
        yield
    except kind as error:
        assert type(error) is kind and words in str(error), repr(error)
    else:
        raise AssertionError(f"no {kind.__name__}")

"""


class Python:
    """ALLOT_TEST_PYTHON names another interpreter, such as the oldest that the package supports."""

    def __init__(self, node):
        self._node = node
        self._numbers = itertools.count()
        self.executable = os.environ.get("ALLOT_TEST_PYTHON", sys.executable)
        self.env = {
            "PYTHONPATH": REPOSITORY / "python",
            "PYTHONUNBUFFERED": 1,
            "ALLOT_LIBRARY": build_dir() / "liballot.so.0",
            "ALLOT_MACHINE": node.root,
        }

    def _write(self, code):
        path = self._node.dir / f"program{next(self._numbers)}.py"
        path.write_text(PRELUDE + textwrap.dedent(code))
        return path

    def run(self, code, *args, **env):
        """The lines printed by a program that must succeed."""
        return self.run_file(self._write(code), *args, **env)

    def run_file(self, path, *args, timeout=COMMAND_TIMEOUT, **env):
        result = self._node.run([self.executable, path, *args], self.env | env, timeout=timeout)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    def start(self, code, **options):
        return self._node.spawn([self.executable, self._write(code)], self.env, **options)
