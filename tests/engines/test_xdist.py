"""pytest --allot-gpus, with and without pytest-xdist."""

import sys

import pytest

from python_tools import use_package
from support.jobs import Job, leases

CONFTEST = """
import os, subprocess
seen = subprocess.check_output("cuda-devices", text=True).split()
with open(f"seen-{os.environ.get('PYTEST_XDIST_WORKER', 'main')}", "w") as file:
    print(*seen, file=file)
"""
TESTS = """
import os, pytest

@pytest.mark.parametrize("number", range(6))
def test_passes(number):
    assert "ALLOT_LEASE" in os.environ

def test_crashes():
    if "CRASH" in os.environ:
        os._exit(1)
"""


def run_pytest(node, *args, **env):
    use_package(node)
    (node.dir / "conftest.py").write_text(CONFTEST)
    (node.dir / "test_suite.py").write_text(TESTS)
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "PYTEST_XDIST_WORKER": None}
    plugins = "-p", "xdist.plugin", "-p", "allot._pytest_plugin"
    return node.run([sys.executable, "-m", "pytest", *plugins, *args], env, timeout=120)


def seen_by(node, pattern):
    """The cards that each process saw as it imported conftest.py."""
    return sorted(path.read_text().strip() for path in node.dir.glob(f"seen-{pattern}"))


@pytest.mark.parametrize("workers", ["4", "auto"])
def test_there_is_a_worker_for_each_free_card(node, workers):
    cards = node.add_nvidia(3)
    job = Job(node).running()
    result = run_pytest(node, "-n", workers, "--allot-gpus", "1")
    assert "7 passed" in result.stdout, result.stdout + result.stderr
    assert f"devices for 2 of {4 if workers == '4' else 3} workers" in result.stdout
    assert seen_by(node, "gw*") == sorted(card.uuid for card in cards if card.id not in job.devices)
    assert list(leases(node)) == [job.lease]


def test_a_crashed_workers_replacement_has_its_card(node):
    cards = node.add_nvidia(2)
    result = run_pytest(node, "-n", "1", "--allot-gpus", "1", CRASH=1)
    assert "1 failed, 6 passed" in result.stdout
    first, second = seen_by(node, "gw*")
    assert first == second in [card.uuid for card in cards]


def test_workers_lose_the_variables_that_the_lease_unsets(node):
    node.add_amd(2)
    (node.libraries / "../bin/cuda-devices").write_text(
        "#!/bin/sh\necho $ROCR_VISIBLE_DEVICES $CUDA_VISIBLE_DEVICES"
    )
    result = run_pytest(node, "-n", "2", "--allot-gpus", "0.25", CUDA_VISIBLE_DEVICES="0,1")
    assert result.returncode == 0, result.stdout + result.stderr
    first, second = seen_by(node, "gw*")
    assert first != second and " " not in first + second


def test_a_run_without_workers_leases_for_itself(node):
    node.add_nvidia(3)
    assert run_pytest(node, "--allot-gpus", "2").returncode == 0
    assert len(seen_by(node, "main")[0].split()) == 2


def test_refusals_and_waits_are_explained(node):
    node.add_nvidia()
    job = Job(node).running()
    for words, *args in [
        ("waiting for 1 GPU", "--allot-gpus=1", "--allot-wait=1s"),
        (job.lease, "--allot-gpus=1", "--allot-wait=0", "-n2"),
        ("not a number of GPUs", "--allot-gpus=one", "-nauto"),
    ]:
        result = run_pytest(node, *args)
        assert (result.returncode, "Traceback" in result.stderr) == (4, False)
        assert words in result.stderr.splitlines()[0]
    assert run_pytest(node, "--allot-gpus=1", "--collect-only").returncode == 0
