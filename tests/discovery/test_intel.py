"""Intel GPUs: tiles, Level Zero's order, and its two variables."""

import pytest

from support import GIB
from support.intel import ALDER_LAKE, ARC_A770, MAX_1100, MAX_1550
from support.jobs import Job
from support.nvidia import VERSION_MISMATCH
from views import by_id, hidden, job_variables, listed, only_device, remarks, status_of

COMPOSITE = {"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}


@pytest.fixture
def tiles(node):
    return [tile for _ in range(3) for tile in node.add_intel(tiles=2).ids]


@pytest.mark.parametrize("driver", ["xe", "i915"])
def test_each_tile_is_a_device_with_its_own_memory(node, driver):
    card = node.add_intel(driver=driver, tiles=2, memory=64 * GIB, used=GIB // 4)
    devices = node.ls()["devices"]
    assert [(d["id"], d["kind"], d["parent"]) for d in devices] == [
        (tile, "partition", f"Intel-{card.pci}") for tile in card.ids
    ]
    assert [d["memory"] for d in devices] == [
        {"total": 64 * GIB, "free": 64 * GIB - used, "unified": False, "source": "drm"}
        for used in (GIB // 4, GIB // 2)
    ]
    assert "Max 1550" in devices[0]["name"]


def test_a_driver_that_hides_use_gives_no_free_figure(node):
    node.add_intel(used=0)
    assert only_device(node)["memory"]["free"] is None


@pytest.mark.parametrize("driver", ["xe", "i915"])
def test_a_refused_query_costs_the_memory_alone(node, driver):
    card = node.add_intel(driver=driver)
    card.node.write_text("")
    assert listed(node) == card.ids
    assert "Invalid argument" in remarks(node)[0]


def test_discrete_cards_come_first_unless_bus_order_is_asked_for(node):
    integrated = node.add_intel(driver="i915", integrated=True)
    discrete = node.add_intel()
    assert listed(node) == discrete.ids + integrated.ids
    assert listed(node, env={"ZE_ENABLE_PCI_ID_DEVICE_ORDER": "1"}) == integrated.ids + discrete.ids
    assert by_id(node)[integrated.ids[0]]["memory"]["unified"]


def test_a_card_that_cannot_be_opened_takes_no_index(node):
    absent, granted = node.add_intel(tiles=2), node.add_intel(tiles=2)
    absent.node.unlink()
    assert hidden(node) == dict.fromkeys(absent.ids, "permission")
    assert job_variables(node, "--device", granted.ids[1])["ZE_AFFINITY_MASK"] == "1"


@pytest.mark.parametrize(
    ("hierarchy", "mask", "expected", "warns"),
    [
        (None, "", range(6), False),
        (None, "default", range(6), False),
        (None, "3,0", [0, 3], False),
        (None, "1,1,,0x2", [1, 2], False),
        (None, "9,4", [4], True),
        (None, "0.1", [], True),
        (None, "1,all", [], True),
        ("COMBINED", "5", [5], False),
        ("composite", "1", [1], False),
        ("COMPOSITE", "1", [2, 3], False),
        ("COMPOSITE", "2.1,0.0", [0, 5], False),
        ("COMPOSITE", "0.2,3", [], True),
    ],
)
def test_the_affinity_mask(node, tiles, hierarchy, mask, expected, warns):
    env = {"ZE_AFFINITY_MASK": mask, "ZE_FLAT_DEVICE_HIERARCHY": hierarchy}
    assert listed(node, env=env) == [tiles[i] for i in expected]
    assert any(line.startswith("allot: ZE_") for line in remarks(node, env=env)) == warns


@pytest.mark.parametrize(
    ("selector", "others", "expected"),
    [
        ("level_zero:1,4", {}, [1, 4]),
        ("level_zero:1", {"ZE_AFFINITY_MASK": "4,5"}, [5]),
        ("level_zero:1.*", COMPOSITE, [2, 3]),
        ("*:gpu;!level_zero:0", {}, range(1, 6)),
        ("!*:cpu", {}, range(6)),
        ("opencl:gpu", {}, range(6)),
        ("cuda:*", {}, []),
        ("0", {}, []),
    ],
)
def test_the_device_selector_chooses_among_what_the_mask_left(node, tiles, selector, others, expected):
    assert listed(node, env={"ONEAPI_DEVICE_SELECTOR": selector, **others}) == [tiles[i] for i in expected]


@pytest.mark.parametrize(("env", "mask", "hierarchy"), [({}, "3", "FLAT"), (COMPOSITE, "1.1", "COMPOSITE")])
def test_a_job_gets_the_mask_and_the_hierarchy_that_gives_it_meaning(node, tiles, env, mask, hierarchy):
    variables = job_variables(
        node, "--device", tiles[3], env={"ONEAPI_DEVICE_SELECTOR": "level_zero:1,3", **env}
    )
    assert (variables["ZE_AFFINITY_MASK"], variables["ZE_FLAT_DEVICE_HIERARCHY"]) == (mask, hierarchy)
    assert listed(node, env=variables) == [tiles[3]]


def test_the_tiles_of_a_card_are_leased_apart(node):
    card = node.add_intel(tiles=2)
    assert sorted(Job(node).running().devices + Job(node).running().devices) == card.ids
    assert status_of(node) == 75


def test_an_integrated_gpu_beside_a_real_card_is_given_only_on_request(node):
    node.add_nvidia()
    node.add_intel(integrated=True)
    Job(node).running()
    assert [status_of(node), status_of(node, "--vendor", "intel")] == [75, 0]


def test_it_stands_in_for_no_card_that_is_too_small_or_broken(node):
    node.add_nvidia(memory=24 * GIB)
    node.add_intel(integrated=True)
    assert status_of(node, "--min-gpu-mem", "30G") == 125
    node.nvidia.fail("nvmlInit", VERSION_MISMATCH)
    result = node.allot("run", "--", "true")
    assert result.returncode == 125
    assert "mismatch" in result.stderr
    assert "only with --vendor" in result.stderr


def test_a_line_of_a_list_can_ask_for_it(node):
    (card,) = node.add_nvidia()
    integrated = node.add_intel(integrated=True)
    lines = "printenv ALLOT_DEVICES\n#allot --vendor intel\nprintenv ALLOT_DEVICES\n"
    assert node.allot("map", "--no-log", "-j", 1, "-", input=lines).stdout.split() == [
        card.id,
        *integrated.ids,
    ]


def test_alone_it_is_the_machines_gpu(node):
    integrated = node.add_intel(integrated=True)
    assert [job_variables(node)["ALLOT_DEVICES"]] == integrated.ids


@pytest.mark.parametrize(
    ("model", "hierarchy", "is_valid"),
    [
        (ARC_A770, None, True),
        (ARC_A770, "flat", True),
        (ARC_A770, "FLAT", False),
        (ARC_A770, "COMBINED", False),
        (MAX_1100, None, False),
        (MAX_1100, "COMPOSITE", True),
    ],
)
def test_the_default_hierarchy_is_composite_except_on_max(node, model, hierarchy, is_valid):
    _, second = node.add_intel(model=model), node.add_intel(model=model)
    env = {"ZE_AFFINITY_MASK": "1.0", "ZE_FLAT_DEVICE_HIERARCHY": hierarchy}
    assert listed(node, env=env) == (second.ids if is_valid else [])
    if is_valid:
        assert listed(node, env=job_variables(node, env=env)) == second.ids


@pytest.mark.parametrize(
    ("model", "address", "is_integrated"),
    [
        (ARC_A770, "0000:00:02.0", False),
        (MAX_1550, "0000:00:02.0", False),
        (ALDER_LAKE, "0000:06:10.0", True),
        (0x1234, "0000:00:02.0", True),
        (0x1234, "0000:06:10.0", False),
    ],
)
def test_a_known_model_says_whether_it_is_integrated_wherever_it_sits(node, model, address, is_integrated):
    """A virtual machine may put a card at any address."""
    node.add_intel(model=model, address=address)
    assert only_device(node)["memory"]["unified"] == is_integrated
