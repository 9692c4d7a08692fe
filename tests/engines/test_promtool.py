"""Prometheus's own checker accepts what `allot export prometheus` prints."""

import time

import pytest

from support.accounting import record, with_names, write_history
from support.jobs import ALICE, Job
from support.needs import needs_namespaces, needs_two_users
from support.nvidia import Loss


def check(node, command):
    metrics = node.run(command, check=True).stdout
    result = node.run(["promtool", "check", "metrics"], input=metrics)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
    # promtool lets a repeated series pass, but node_exporter does not.
    series = [line.rpartition(" ")[0] for line in metrics.splitlines() if not line.startswith("#")]
    assert len(series) == len(set(series)) > 0


def test_checker_refuses_bad_metrics(node):
    assert node.run(["promtool", "check", "metrics"], input='allot_devices{user="a"b"} 1\n').returncode != 0


@pytest.mark.parametrize("machine", ["a100x4", "a100x4-slurm", "mi250x", "a30", "spark"])
def test_simulated_machines(node, machine):
    check(node, node.command("export", "prometheus", "--machine", machine))


def test_machine_without_devices(node):
    check(node, node.command("export", "prometheus"))


def test_busy_machine_with_a_drained_and_a_lost_card(node):
    cards = node.add_nvidia(3)
    node.allot("run", "--", "true", check=True)
    node.allot("drain", 1, "--reason", "ECC errors", check=True)
    node.nvidia.lose(cards[2], Loss.OFF_THE_BUS)
    Job(node, "--device", 0).running()
    Job(node, "--device", 0).waiting()
    check(node, node.command("export", "prometheus"))


@needs_two_users
@needs_namespaces
def test_odd_and_repeated_names(node):
    names = dict(enumerate([b'a"} 1 \\', b"\x1b\xff", b"twin", b"twin"], ALICE))
    for uid in names:
        write_history(node, record(time.time() - 2, 1), user=uid)
    check(node, [*with_names(node, names), *node.command("export", "prometheus")])
