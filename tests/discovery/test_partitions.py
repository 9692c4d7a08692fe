"""MIG partitions as devices: listed, masked, confined and handed to jobs."""

import json
import shutil

import pytest

from support import GIB
from support.jobs import Job, can_start, devices_given
from support.mig import CAPABILITIES, MigCard
from views import by_id, cuda_job_sees, cuda_sees, hidden, ids, listed

OLD_DRIVER = "535.104.05"
MIXED = "1g.5gb@0 1g.10gb@2 3g.20gb@4"


def mask(value):
    return {"env": {"CUDA_VISIBLE_DEVICES": value}}


def test_a_partition_has_its_own_memory_profile_and_parent(node):
    gpu = MigCard(node, layout=MIXED)
    listing = node.allot("ls", "--json")
    found = [
        (each["id"], each["kind"], each["profile"], each["parent"], each["pci"], each["memory"]["total"])
        for each in json.loads(listing.stdout)["devices"]
    ]
    assert found == [(p.id, "partition", p.profile, gpu.id, gpu.card.pci, p.memory) for p in gpu.partitions]
    assert listing.stderr == ""
    assert hidden(node) == {gpu.id: "partitioned"}


def test_a_driver_that_names_no_profile_has_it_worked_out(node):
    gpu = MigCard(node, layout="1g.10gb@0 1c+2c.3g.20gb@4")
    gpu.behave(nameless=True)
    assert [each["profile"] for each in node.ls()["devices"]] == ["1g.10gb", "1c.3g.20gb", "2c.3g.20gb"]


def test_a_card_without_partitions_is_never_handed_out(node):
    MigCard(node, layout="")
    refused = node.allot("run", "--", "true")
    assert refused.returncode == 125
    assert "'allot mig apply' or 'allot run --mig'" in refused.stderr


def test_a_partitioned_card_needs_no_mending(node):
    MigCard(node, layout=MIXED)
    assert "no problems found" in node.allot("doctor").stdout


def test_a_mask_that_holds_a_slices_uuid_gives_that_slice(node):
    _, wanted = MigCard(node, "h100", "3g.40gb@4 2g.20gb@0").partitions
    assert listed(node, **mask(wanted.id)) == [wanted.id]
    assert cuda_job_sees(node, **mask(wanted.id)) == [wanted.id]


def test_every_form_of_mask_is_read_as_libcuda_reads_it(node):
    (whole,) = node.add_nvidia()
    MigCard(node, layout="")
    gpu = MigCard(node, layout=MIXED)
    a, b, c = ids(gpu.partitions)
    by_numbers = f"/{gpu.partitions[1].instance}/0"
    for value, expected in {
        f"{c},{a}": [c, a],
        b[:12]: [b],
        f"MIG-{gpu.id}{by_numbers}": [b],
        f"MIG-{gpu.id[:10]}{by_numbers},{a}": [b, a],
        f"MIG-{gpu.id}/14/0,{a}": [],
        f"MIG-{gpu.id}": [],
        f"MIG-{whole.id}/0/0": [],
        "MIG-": [],
        f"{a},MIG-0123,{b}": [a],
        f"{b},MIG-{gpu.id}{by_numbers}": [],
        f"{a},0": [a],
        gpu.id: [a],
        f"{whole.id},{c}": [whole.id, c],
        "1": [a],
        "1,0": [a, whole.id],
        "2": [],
    }.items():
        assert listed(node, **mask(value)) == expected, value
        assert cuda_sees(node, **mask(value)) == expected, value


def test_a_slice_is_listed_although_its_parent_refuses_its_memory(node):
    gpu = MigCard(node, "h100", "1g.10gb@0 1g.10gb@1 1g.10gb@2")
    gpu.behave(unprivileged=True)
    other, *granted = gpu.partitions
    shutil.rmtree(node.root / CAPABILITIES / f"gpu0/mig/gi{other.instance}")
    other.nodes[1].unlink()
    devices = by_id(node)
    assert devices.pop(gpu.id)["memory"]["total"] is None
    assert {key: each["memory"]["total"] for key, each in devices.items()} == {
        p.id: p.memory for p in granted
    }


@pytest.mark.parametrize("capability", [0, 1], ids=["gpu-instance", "compute-instance"])
def test_a_partition_whose_capability_a_cgroup_denies_is_hidden(node, confine, capability):
    gpu = MigCard(node, layout=MIXED)
    denied, *allowed = gpu.partitions
    inside = confine([denied.nodes[capability]])
    assert listed(node, **inside) == ids(allowed)
    (device,) = (each for each in by_id(node, **inside).values() if each["reason"] == "permission")
    assert device["parent"] == gpu.id
    assert denied.nodes[capability].name in device["detail"]


def test_partitions_are_hidden_with_their_cards_node(node):
    MigCard(node, layout=MIXED).card.node.unlink()
    assert list(hidden(node).values()) == ["permission"] * 4


def test_capabilities_need_only_be_readable(node, unprivileged):
    gpu = MigCard(node, layout=MIXED)
    assert listed(node, **unprivileged) == ids(gpu.partitions)


def test_a_driver_that_hangs_on_a_partition_leaves_none_usable_unseen(node, clock):
    MigCard(node, layout=MIXED)
    node.nvidia.hang("nvmlDeviceGetAttributes")
    clock.skip_hangs()
    reasons = hidden(node)
    assert list(reasons.values()).count("driver") >= 3


def test_without_nvml_partitions_go_by_their_numbers(node):
    gpu = MigCard(node, layout=MIXED)
    node.remove_library("nvidia-ml")
    assert [cuda_job_sees(node, "--device", index) for index in range(3)] == [[p.id] for p in gpu.partitions]


def test_without_nvml_a_card_that_libcuda_leaves_out_is_still_known_to_be_partitioned(node):
    cards = [MigCard(node, layout="7g.40gb@0") for _ in range(2)]
    node.nvidia.install(OLD_DRIVER)
    node.remove_library("nvidia-ml")
    assert hidden(node) == dict.fromkeys(ids(cards), "partitioned")


def test_without_nvml_a_lone_slice_has_its_memory_from_cuda(node):
    (only,) = MigCard(node, layout="3g.20gb@4").partitions
    node.remove_library("nvidia-ml")
    (device,) = node.ls()["devices"]
    assert (device["id"], device["profile"], device["memory"]["source"]) == (only.id, "3g.20gb", "cuda")


def test_each_partition_is_leased_apart(node):
    gpu = MigCard(node, layout=MIXED)
    jobs = [Job(node).running() for _ in gpu.partitions]
    assert sorted(job.devices[0] for job in jobs) == sorted(ids(gpu.partitions))
    assert not can_start(node)


@pytest.mark.parametrize("layout", [MIXED, "1c+1c+1c.3g.20gb@0"])
def test_a_process_makes_only_its_own_partition_busy(node, layout):
    gpu = MigCard(node, layout=layout)
    gpu.use(gpu.partitions[1], 4242, 5 * GIB)
    assert [can_start(node, "--device", index) for index in range(3)] == [True, False, True]


def test_a_model_means_exactly_that_profile(node):
    gpu = MigCard(node, layout="1g.5gb@0 1g.5gb+me@1 1c+2c.3g.20gb@4")
    for partition in gpu.partitions:
        assert devices_given(node, "--model", partition.profile.upper()) == [partition.id]
    assert node.allot("run", "--model", "3g.20gb", "--", "true").returncode == 125


def test_a_sweep_uses_every_partition_of_its_model(node):
    gpu = MigCard(node, layout="1g.10gb@0 1g.10gb@2 3g.20gb@4")
    result = node.allot("map", "--no-log", "--model", "1g.10gb", "--each", "--", "cuda-devices")
    assert sorted(result.stdout.split()) == sorted(ids(gpu.partitions[:2]))


def test_a_job_gets_several_partitions_only_of_distinct_instances(node):
    first, _, other = MigCard(node, layout="1c+2c.3g.20gb@0 3g.20gb@4").partitions
    assert cuda_job_sees(node, "-g", 2) == cuda_job_sees(node, "-g", "all") == [first.id, other.id]
    assert node.allot("run", "-g", 3, "--", "true").returncode == 125


@pytest.mark.parametrize("count", [2, "all"])
def test_an_old_driver_gives_a_job_only_one_partition(node, count):
    gpu = MigCard(node, layout=MIXED)
    node.nvidia.install(OLD_DRIVER)
    refusal = node.allot("run", "-g", count, "--", "true")
    assert refusal.returncode == 125
    assert "R570" in refusal.stderr
    assert listed(node, **mask(",".join(ids(gpu.partitions)))) == ids(gpu.partitions)
    assert cuda_job_sees(node, "-g", "all", **mask(gpu.id)) == [gpu.partitions[0].id]


@pytest.mark.parametrize("driver", [OLD_DRIVER, None])
def test_whole_cards_are_not_mixed_with_partitions(node, driver):
    MigCard(node, layout="7g.40gb@0")
    whole = node.add_nvidia(2)
    node.nvidia.install(driver)
    assert cuda_job_sees(node, "-g", 2) == ids(whole)
    assert node.allot("run", "-g", 3, "--", "true").returncode == 125


@pytest.mark.parametrize("driver", [OLD_DRIVER, None])
def test_capabilities_and_the_selftest_reach_every_partition(node, driver):
    node.add_nvidia()
    MigCard(node, layout="1c+2c.3g.20gb@4")
    last = MigCard(node, "a30", "4g.24gb@0").partitions[0]
    node.nvidia.install(driver)
    assert node.allot("can", "bf16").returncode == 0
    assert node.allot("can", "--probe", "--device", last.id, "graphs").returncode == 0
    assert devices_given(node, "--need", "cc>=8.0", "--model", "4g.24gb") == [last.id]
    selftest = node.allot("selftest")
    assert selftest.returncode == 0, selftest.stdout


@pytest.mark.parametrize("quirk", [{}, {"unprivileged": True}, {"nameless": True, "unprivileged": True}])
def test_a_profile_has_the_suffix_that_the_partitions_name_leaves_out(node, quirk):
    card = MigCard(node, "h100", "1g.10gb@0 1g.10gb+me@1 1g.20gb@2")
    card.behave(**quirk)
    assert [device["profile"] for device in node.ls()["devices"]] == [
        each.profile for each in card.partitions
    ]


@pytest.mark.parametrize(("unprivileged", "graphics"), [(False, "1g.24gb+gfx"), (True, "1g.24gb")])
def test_profiles_with_the_same_engines_are_told_apart_only_with_privilege(node, unprivileged, graphics):
    MigCard(node, "rtx6000", "1g.24gb+gfx@0 1g.24gb-me@3 1g.24gb@6").behave(unprivileged=unprivileged)
    assert [device["profile"] for device in node.ls()["devices"]] == [graphics, "1g.24gb-me", "1g.24gb"]
