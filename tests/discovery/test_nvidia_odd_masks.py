"""Values of CUDA_VISIBLE_DEVICES that libcuda 550.163.01 reads in ways that no manual states."""

import pytest

from support.mig import MigCard
from views import cuda_sees, listed


def assert_both_see(node, mask, expected):
    env = {"CUDA_VISIBLE_DEVICES": mask, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    assert cuda_sees(node, env=env) == expected
    assert listed(node, env=env) == expected


@pytest.mark.parametrize(
    "form", ["GPU-{digits} ", "GPU-{digits}xyz", "GPU-{bare}", "GPU--{bare:.9}-", "MIG-{digits}"]
)
def test_odd_spellings_of_a_uuid(node, form):
    first, second = node.add_nvidia(2)
    digits = second.uuid.removeprefix("GPU-")
    entry = form.format(digits=digits, bare=digits.replace("-", ""))
    assert_both_see(node, f"{entry},{first.uuid}", [second.uuid, first.uuid])


def test_a_tail_after_part_of_a_uuid_ends_the_list(node):
    first, second = node.add_nvidia(2)
    assert_both_see(node, f"{first.uuid},{second.uuid[:12]} ", [first.uuid])


@pytest.mark.parametrize("index", [0, 1])
def test_a_mig_card_with_no_instance_takes_no_index(node, index):
    MigCard(node, "a100", "")
    cards = node.add_nvidia(2)
    assert_both_see(node, str(index), [cards[index].uuid])
