"""Which devices a job gets, and `allot topo`."""

import json

import pytest

from support import GIB, MIB
from support.jobs import Job, devices_given


def ids(*cards):
    return [card.id for card in cards]


def test_ties_go_to_the_highest_index(node):
    cards = node.add_nvidia(3)
    assert [Job(node).running().devices[0] for _ in cards] == ids(*reversed(cards))


def test_more_capable_card_goes_first(node):
    """ollama/ollama#7531: a 16 GiB card, and after it an old one of 3 GiB."""
    cards = node.add_nvidia(2, name=["RTX 4060 Ti", "GTX 1060"], memory=[16 * GIB, 3 * GIB])
    assert [Job(node).running().devices[0] for _ in cards] == ids(*cards)


def test_alike_cards_that_differ_by_a_few_megabytes_tie(node):
    cards = node.add_nvidia(2, memory=[40 * GIB, 40 * GIB - 6 * MIB])
    assert devices_given(node) == ids(cards[1])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--vendor nvidia", [2]),
        ("--vendor AMD", [3]),
        ("--model a100", [1]),
        ("--model A10", [0]),
        ("--min-gpu-mem 70G", [2]),
        ("-m 70G", [2]),
        ("--device 0,1", [1]),
        ("--device 0-1 -g all", [0, 1]),
        ("--device 0,1,3 --vendor nvidia --min-gpu-mem 30G", [1]),
        ("-g all", [0, 1, 2]),
    ],
)
def test_options_narrow_the_choice(node, options, expected):
    names = ["NVIDIA A10", "NVIDIA A100", "NVIDIA H100"]
    cards = node.add_nvidia(3, name=names, memory=[24 * GIB, 40 * GIB, 80 * GIB]) + node.add_amd()
    assert devices_given(node, *options.split()) == [cards[index].id for index in expected]


def test_device_is_named_by_id_or_its_start(node):
    cards = node.add_nvidia(3)
    assert devices_given(node, "-g", 2, "--device", f"{cards[0].id},{cards[1].id[:12]}") == ids(*cards[:2])


def test_job_waits_rather_than_mix_vendors(node):
    node.add_nvidia(2)
    amd = node.add_amd(2)
    Job(node, "--vendor", "nvidia").running()
    holder = Job(node, "--vendor", "amd").running()
    waiter = Job(node, "-g", 2).waiting()
    holder.finish()
    assert waiter.running().devices == ids(*amd)


def test_one_model_outranks_links(node):
    cards = node.add_nvidia(3, name=["A100", "A100", "H100"])
    node.nvlink(cards[1], cards[2])
    assert devices_given(node, "-g", 2) == ids(*cards[:2])


def test_nvlink_outranks_a_switch_which_outranks_a_numa_node(node):
    cards = node.add_nvidia(8, numa=[0, 1, 2, 2, 3, 3, 4, 5])
    node.nvlink(cards[0], cards[1])
    node.pcie_switch(cards[2:4])
    pairs = [Job(node, "-g", 2).running().devices for _ in range(4)]
    assert pairs == [ids(*cards[first : first + 2]) for first in range(0, 8, 2)]


def test_more_nvlinks_are_better(node):
    cards = node.add_nvidia(4)
    node.nvlink(cards[0], cards[2], links=2)
    node.nvlink(cards[1], cards[3], links=1)
    assert devices_given(node, "-g", 2) == ids(cards[0], cards[2])


def test_amd_job_stays_within_a_hive(node):
    cards = node.add_amd(5)
    node.xgmi(cards[:3])
    node.xgmi(cards[3:])
    assert devices_given(node, "-g", 3) == ids(*cards[:3])


@pytest.mark.parametrize("integrated_first", [True, False])
def test_discrete_card_goes_before_an_integrated_one_of_the_same_size(node, integrated_first):
    discrete = {"name": "Radeon RX 7900 XT", "gfx": 110000, "device_id": 0x744C}
    integrated = {"name": "Radeon Graphics", "gfx": 100306, "device_id": 0x164E, "carve_out": 512 * MIB}
    kinds = [integrated, discrete] if integrated_first else [discrete, integrated]
    cards = [node.add_amd(memory=20 * GIB, **kind)[0] for kind in kinds]
    best_first = reversed(cards) if integrated_first else cards
    assert [Job(node).running().devices[0] for _ in cards] == ids(*best_first)


@pytest.fixture
def linked(node):
    cards = node.add_nvidia(4, numa=[0, 0, 1, 1])
    node.nvlink(cards[0], cards[1], links=4)
    node.pcie_switch(cards[2:])
    return cards


def test_topo_shows_the_matrix_with_each_devices_cpus(node, linked):
    lines = node.allot("topo").stdout.splitlines()
    assert [line.split() for line in lines[1:6]] == [
        ["GPU", "0", "1", "2", "3", "NUMA", "CPUS"],
        ["0", "-", "NVLink*4", "system", "system", "0", "0-15"],
        ["1", "NVLink*4", "-", "system", "system", "0", "0-15"],
        ["2", "system", "system", "-", "switch", "1", "16-31"],
        ["3", "system", "system", "switch", "-", "1", "16-31"],
    ]
    assert [line.split(":")[0] for line in lines[7:]] == ["NAME*N", "switch", "system"]


def test_topo_json_follows_the_inherited_mask(node, linked):
    result = node.allot("topo", "--json", env={"CUDA_VISIBLE_DEVICES": "1,3,0"})
    devices = json.loads(result.stdout)["devices"]
    assert [device["id"] for device in devices] == ids(linked[1], linked[3], linked[0])
    assert devices[0]["links"] == [
        {"kind": "self", "width": None},
        {"kind": "system", "width": None},
        {"kind": "fabric", "width": 4},
    ]


def test_topo_without_devices_offers_a_simulation(node):
    result = node.allot("topo")
    assert (result.returncode, result.stdout) == (0, "")
    assert "--machine" in result.stderr
