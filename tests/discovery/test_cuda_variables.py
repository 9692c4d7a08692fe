"""allot and the libcuda stand-in must each read CUDA's variables as the real runtime is known to."""

import pytest

from views import by_id, cuda_job_sees, cuda_sees, hidden, ids, listed

UUIDS = [
    f"GPU-{start}-7b4e-d1a2-55c8-0e9b6a7d4f21"
    for start in ("a1000000", "b2000000", "1c000000", "d3000000", "d4000000", "e5000000")
]

TABLE = [
    (None, [0, 1, 2, 3, 4, 5]),
    ("", []),
    ("2,1", [2, 1]),
    # An invalid entry ends the list.
    ("-1", []),
    ("0,2,-1,1", [0, 2]),
    ("1,9,0", [1]),
    ("9", []),
    ("6", []),
    ("4,3,two,one", [4, 3]),
    ("one,two,3,4", []),
    ("0,1,", [0, 1]),
    ("0,,1", [0]),
    (",0", []),
    ("all", []),
    ("none", []),
    ("void", []),
    ('"0"', []),
    ("NoDevFiles", []),
    # A duplicate voids it, if it is reached.
    ("0,0", []),
    ("0,1,2,1", []),
    ("0,-1,0", [0]),
    # Numbers are read as by strtoul.
    ("1, 0", [1, 0]),
    ("1 ,0", [1, 0]),
    ("2, +3, -0, 5", [2, 3, 0, 5]),
    ("+1", [1]),
    ("1gpu2,2ampere", [1, 2]),
    ("0 1", [0]),
    ("0-3", [0]),
    # UUIDs, and prefixes that fit one card.
    (UUIDS[3], [3]),
    (f"{UUIDS[5]},{UUIDS[0]}", [5, 0]),
    ("GPU-1", [2]),
    ("GPU-d4,GPU-d3", [4, 3]),
    ("GPU-a1,GPU-ff,GPU-b2", [0]),
    ("GPU-a1,GPU-d,GPU-b2", [0]),
    ("GPU-a1,GPU-a10", []),
    (f"{UUIDS[0]}0", [0]),
    # The first entry fixes the kind.
    ("GPU-a1,2", [0]),
    ("0,GPU-b2", [0]),
    ("0,GPU-a1", [0]),
]


@pytest.mark.parametrize(("value", "expected"), TABLE, ids=[repr(value) for value, _ in TABLE])
def test_visible_devices(node, value, expected):
    cards = node.add_nvidia(6, uuid=UUIDS, minor=[4, 5, 0, 1, 3, 2])
    env = {"CUDA_VISIBLE_DEVICES": value}
    visible = [cards[i].id for i in expected]

    assert cuda_sees(node, env=env) == visible
    assert listed(node, env=env) == visible
    assert hidden(node, env=env) == {card.id: "masked" for card in cards if card.id not in visible}


@pytest.mark.parametrize(
    ("value", "entry"), [("NoDevFiles", "NoDevFiles"), ("all", "all"), ("0,two", "two"), ("1,9", "9")]
)
def test_an_entry_that_cuda_cannot_read_is_named(node, value, entry):
    node.add_nvidia(2)
    result = node.allot("ls", env={"CUDA_VISIBLE_DEVICES": value})
    assert result.returncode == 0
    assert "CUDA_VISIBLE_DEVICES" in result.stderr
    assert entry in result.stderr


@pytest.mark.parametrize("value", ["0,0", "0 1", "0-1"])
def test_a_value_that_surely_meant_more_gets_a_warning(node, value):
    node.add_nvidia(2)
    assert "CUDA_VISIBLE_DEVICES" in node.allot("ls", env={"CUDA_VISIBLE_DEVICES": value}).stderr


@pytest.mark.parametrize("value", ["1,0", "0,1,", "0, 1"])
def test_a_sound_value_gets_no_warning(node, value):
    node.add_nvidia(2)
    assert node.allot("ls", env={"CUDA_VISIBLE_DEVICES": value}).stderr == node.allot("ls").stderr


def test_a_masked_card_names_the_variable(node):
    masked, _ = node.add_nvidia(2)
    assert "CUDA_VISIBLE_DEVICES" in by_id(node, env={"CUDA_VISIBLE_DEVICES": "1"})[masked.id]["detail"]


@pytest.mark.parametrize("value", ["void", "none", "1", "7"])
def test_the_container_runtimes_variable_is_only_a_leftover(node, value):
    cards = node.add_nvidia(2)
    assert listed(node, env={"NVIDIA_VISIBLE_DEVICES": value}) == ids(cards)


@pytest.mark.parametrize(("value", "expected"), [("0,2", [0, 2]), ("3,1", [3, 1]), ("GPU-d3,GPU-b2", [3, 1])])
def test_a_childs_mask_is_drawn_from_the_parents_entries_not_their_positions(node, value, expected):
    cards = node.add_nvidia(6, uuid=UUIDS)
    env = {"CUDA_VISIBLE_DEVICES": value}
    for position, card in enumerate(expected):
        assert cuda_job_sees(node, "--device", position, env=env) == [cards[card].uuid]
    assert sorted(cuda_job_sees(node, "-g", 2, env=env)) == sorted(cards[i].uuid for i in expected)


@pytest.fixture
def unlike_cards(node):
    """The slowest comes first on the bus, so CUDA's default order is not NVML's."""
    return node.add_nvidia(3, name=["NVIDIA RTX PRO 2000", "NVIDIA GB300", "NVIDIA L4"], speed=[1, 9, 5])


@pytest.mark.parametrize(
    ("order", "value", "expected"),
    [
        (None, "0", [1]),
        (None, "2,1", [0, 2]),
        ("FASTEST_FIRST", "0", [1]),
        ("PCI_BUS_ID", "0", [0]),
        ("PCI_BUS_ID", "2,1", [2, 1]),
    ],
)
def test_indices_follow_the_device_order(node, unlike_cards, order, value, expected):
    env = {"CUDA_DEVICE_ORDER": order, "CUDA_VISIBLE_DEVICES": value}
    visible = [unlike_cards[i].id for i in expected]
    assert cuda_sees(node, env=env) == visible
    assert listed(node, env=env) == visible
    assert cuda_job_sees(node, "--device", 0, env=env) == visible[:1]


def test_with_no_mask_unlike_cards_are_listed_as_nvidia_smi_lists_them(node, unlike_cards):
    assert listed(node) == ids(unlike_cards)


@pytest.mark.parametrize("naming", ["auto", "index", "uuid"])
@pytest.mark.parametrize("order", [None, "FASTEST_FIRST", "PCI_BUS_ID"])
def test_a_job_gets_the_intended_one_of_unlike_cards(node, unlike_cards, order, naming):
    for card in unlike_cards:
        seen = cuda_job_sees(node, "--ids", naming, "--device", card.id, env={"CUDA_DEVICE_ORDER": order})
        assert seen == [card.uuid]


def test_an_index_that_only_libcuda_could_resolve_is_not_guessed_in_silence(node, unlike_cards):
    node.remove_library("cuda")
    result = node.allot("ls", env={"CUDA_VISIBLE_DEVICES": "0"})
    assert "CUDA_VISIBLE_DEVICES" in result.stderr
    assert "libcuda" in result.stderr
