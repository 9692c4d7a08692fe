"""Marks for tests that not every machine or user can run."""

import os
import subprocess
from pathlib import Path
from typing import Any

import pytest

from .jobs import ALICE, as_user


def _can_unshare(*options: str, **how: Any) -> bool:
    command = " ".join(["unshare", *options, "true"])
    return subprocess.run(command, shell=True, capture_output=True, check=False, **how).returncode == 0


needs_two_users = pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users takes root")
needs_namespaces = pytest.mark.skipif(
    not _can_unshare("--mount", "--pid", "--fork"), reason="namespaces of the test's own take CAP_SYS_ADMIN"
)
needs_user_namespaces = pytest.mark.skipif(
    os.geteuid() != 0 or not _can_unshare("--user", "--map-root-user", cwd="/", **as_user(ALICE)),
    reason="this takes root, and user namespaces that other users may make",
)
needs_time_namespaces = pytest.mark.skipif(
    not _can_unshare("--time", "--monotonic", "1", "--fork"),
    reason="a time namespace takes Linux 5.6, util-linux 2.36 and CAP_SYS_ADMIN",
)
needs_containers = pytest.mark.skipif(
    os.geteuid() != 0
    or not _can_unshare("--user", "--mount", "--pid", "--fork")
    or " cgroup2 " not in Path("/proc/self/mounts").read_text(),
    reason="a container host of the test's own takes root, user namespaces and a mounted cgroup2",
)
