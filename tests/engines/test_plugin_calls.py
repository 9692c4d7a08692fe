"""Each call of the device plugin API, made by grpcio with the real kubelet's own descriptor."""

import re
import shutil
import signal
from pathlib import Path

import grpc
import pytest

from device_plugin import Plugin, health_in
from kubelet_api import PLUGINS, POD_RESOURCES, compile_proto, description
from support import MIB, wait_until
from support.mig import MigCard
from support.node import REPOSITORY
from support.nvidia import EXCLUSIVE_MODE

CONTROL = ["/dev/nvidiactl", "/dev/nvidia-uvm"]


def sharing(count):
    return {"GPUSharingConfig": {"GPUSharingStrategy": "time-sharing", "MaxSharedClientsPerGPU": count}}


def ids_of(devices):
    return [device.id for device in devices]


def test_the_proto_agrees_with_the_kubelets(node):
    def shape(field):
        kind = field.message_type.name if field.message_type else field.type
        return field.name.lower().replace("_", ""), kind, field.is_repeated

    theirs = {
        **description(POD_RESOURCES).message_types_by_name,
        **description(PLUGINS).message_types_by_name,
    }
    ours = compile_proto(node, REPOSITORY / "src/kubelet/kubelet.proto").message_types_by_name
    assert "RegisterRequest" in ours
    for name, message in ours.items():
        for field in message.fields:
            assert shape(field) == shape(theirs[name].fields_by_number[field.number]), field.full_name


def test_options(node):
    node.add_nvidia()
    options = Plugin(node).resource().call("GetDevicePluginOptions")
    assert (options.get_preferred_allocation_available, options.pre_start_required) == (True, False)


def test_the_list_has_each_cards_numa_node(node):
    cards = node.add_nvidia(3, numa=[0, 5, -1])
    listing = next(Plugin(node).resource().watch())
    assert [(each.ID, each.health, [n.ID for n in each.topology.nodes]) for each in listing.devices] == [
        (card.id, "Healthy", numa) for card, numa in zip(cards, [[0], [5], []], strict=True)
    ]


def test_allocate_gives_the_nodes_and_gkes_mounts(node):
    cards = node.add_nvidia(3, minor=[4, 0, 2])
    node.sysroot.add_node("nvidia-uvm-tools")
    driver = node.dir / "driver"
    shutil.copytree(node.libraries, driver / "lib64")
    (driver / "vulkan/icd.d").mkdir(parents=True)
    given = Plugin(node, "--driver-dir", driver).resource().allocate(cards[2].id, cards[0].id)
    assert [(each.host_path, each.container_path, each.permissions) for each in given.devices] == [
        (path, path, "mrw") for path in ["/dev/nvidia4", "/dev/nvidia2", *CONTROL, "/dev/nvidia-uvm-tools"]
    ]
    assert [(each.host_path, each.container_path, each.read_only) for each in given.mounts] == [
        (str(driver), "/usr/local/nvidia", True),
        (f"{driver}/vulkan/icd.d", "/etc/vulkan/icd.d", True),
    ]


def test_a_pod_gets_no_further_cards_from_nvidias_runtime(node):
    (card,) = node.add_nvidia()
    (amd,) = node.add_amd()
    node.sysroot.write("run/nvidia-persistenced/socket", "")
    plugin = Plugin(node)
    given = plugin.resource().allocate(card.id)
    assert dict(given.envs) == {"NVIDIA_VISIBLE_DEVICES": "void"}
    assert "/run/nvidia-persistenced/socket" in [each.container_path for each in given.mounts]
    assert not plugin.resource("amd.com/gpu").allocate(amd.id).envs


def test_with_no_driver_folder_it_mounts_the_libraries_that_it_finds(node):
    (card,) = node.add_nvidia()
    mounts = {
        each.container_path: each.host_path for each in Plugin(node).resource().allocate(card.id).mounts
    }
    assert mounts["/usr/lib/libcuda.so.1"] == str(node.libraries / "libcuda.so.1")


def test_each_container_of_a_request_gets_its_own_answer(node):
    requests = [{"devices_ids": [card.id]} for card in node.add_nvidia(2)]
    answers = Plugin(node).resource().call("Allocate", container_requests=requests).container_responses
    assert [answer.devices[0].host_path for answer in answers] == ["/dev/nvidia0", "/dev/nvidia1"]


def test_the_preferred_cards_are_the_best_linked(node):
    a, b, c, d = cards = node.add_nvidia(4)
    node.nvlink(a, c, 4)
    node.nvlink(b, d, 2)
    gpu = Plugin(node).resource()
    assert gpu.prefer(1, ids_of(cards)) == {d.id}
    assert gpu.prefer(2, ids_of(cards)) == {a.id, c.id}
    assert gpu.prefer(2, ids_of([a, b, d])) == {b.id, d.id}
    assert gpu.prefer(2, ids_of(cards), required=[b.id]) == {b.id, d.id}
    assert gpu.prefer(2, ids_of(cards), required=[a.id, b.id]) == {a.id, b.id}
    assert gpu.prefer(2, [a.id, "GPU-gone"]) == {a.id}


def test_partitions_of_one_size_are_gpus_even_on_a_card_that_no_table_has(node):
    card = MigCard(node, "invented", "")
    smallest = min(card.profiles, key=lambda profile: profile.memory).name
    assert node.allot("mig", "apply", "--device", 0, f"{smallest}:max").returncode == 0
    gpu = Plugin(node, GPUPartitionSize=smallest).resource()
    assert list(gpu.health()) == ids_of(card.partitions)
    chosen = card.partitions[1]
    capabilities = [f"/dev/nvidia-caps/{path.name}" for path in chosen.nodes]
    assert gpu.nodes(chosen.id) == ["/dev/nvidia0", *capabilities, *CONTROL]


def test_mixed_partitions_and_other_vendors_have_resources_of_their_own(node):
    large, small, media = MigCard(node, "a30", "2g.12gb@0 1g.6gb@2 1g.6gb+me@3").partitions
    (whole,) = node.add_nvidia()
    (amd,) = node.add_amd()
    expected = {
        "nvidia.com/gpu": whole,
        "nvidia.com/mig-2g.12gb": large,
        "nvidia.com/mig-1g.6gb": small,
        "nvidia.com/mig-1g.6gb.me": media,
        "amd.com/gpu": amd,
    }
    plugin = Plugin(node)
    for name, device in expected.items():
        assert plugin.resource(name).health() == {device.id: True}
    assert plugin.sockets() == set(map(plugin.socket, expected))
    assert plugin.resource("amd.com/gpu").nodes(amd.id) == ["/dev/dri/renderD128", "/dev/kfd"]
    assert not plugin.resource("amd.com/gpu").allocate(amd.id).mounts
    with pytest.raises(grpc.RpcError, match="has no device"):
        plugin.resource().allocate(small.id)


def test_tpu_chips_are_preferred_in_the_groups_that_libtpu_takes(node):
    chips = node.add_tpu("v5e", 4)
    tpu = Plugin(node).resource("google.com/tpu")
    assert tpu.prefer(2, ids_of(chips[:3])) == set(ids_of(chips[:2]))
    assert tpu.nodes(chips[0].id) == ["/dev/vfio/7", "/dev/vfio/vfio"]


def test_the_tiles_of_an_intel_card_go_together(node):
    card = node.add_intel(driver="i915", tiles=2)
    plugin = Plugin(node)
    assert plugin.resource("gpu.intel.com/i915").health() == {card.ids[0]: True}
    assert f"{card.ids[1]} is not offered: it goes with {card.ids[0]}" in plugin.log()


def test_one_vendor_can_be_chosen(node):
    node.add_nvidia()
    node.add_amd()
    plugin = Plugin(node, "--vendor", "amd")
    plugin.resource("amd.com/gpu")
    assert plugin.sockets() == {plugin.socket("amd.com/gpu")}


def test_what_is_not_of_the_stated_size_is_not_offered(node):
    large, *small = MigCard(node, "a30", "2g.12gb@0 1g.6gb@2 1g.6gb@3").partitions
    (whole,) = node.add_nvidia()
    plugin = Plugin(node, gpupartitionsize="1g.6gb")
    assert list(plugin.resource().health()) == ids_of(small)
    for device, kind in ((large, "2g.12gb"), (whole, "a whole card")):
        assert f"{device.id} is not offered: GPUPartitionSize is 1g.6gb, and this is {kind}" in plugin.log()


def test_shares_are_spread_and_several_are_of_distinct_cards(node):
    a, b = node.add_nvidia(2)
    gpu = Plugin(node, **sharing(3)).resource()
    free = list(gpu.health())
    assert free == [f"{card.id}::{share}" for card in (a, b) for share in range(3)]
    assert gpu.prefer(2, free) == {f"{a.id}::0", f"{b.id}::0"}
    assert gpu.nodes(f"{b.id}::2", f"{a.id}::1") == ["/dev/nvidia0", "/dev/nvidia1", *CONTROL]
    for expected in (f"{b.id}::0", f"{a.id}::0", f"{b.id}::1"):
        assert gpu.prefer(1, free) == {expected}
        free.remove(expected)
    with pytest.raises(grpc.RpcError, match="ask for fewer") as refusal:
        gpu.allocate(f"{a.id}::1", f"{a.id}::2")
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    for unknown in (a.id, f"{a.id}::3", f"{a.id}::"):
        with pytest.raises(grpc.RpcError, match="has no device"):
            gpu.allocate(unknown)


def test_the_deprecated_count_wins_and_an_exclusive_card_is_not_shared(node):
    shared, exclusive = node.add_nvidia(2)
    node.nvidia.set(exclusive, compute_mode=EXCLUSIVE_MODE)
    gpu = Plugin(node, MaxTimeSharedClientsPerGPU=2, **sharing(5)).resource()
    assert list(gpu.health()) == [f"{shared.id}::0", f"{shared.id}::1", exclusive.id]


def test_a_list_larger_than_any_window_arrives_whole(node):
    node.add_nvidia(16)
    assert len(Plugin(node, **sharing(1000)).resource().health()) == 16000


def test_a_new_layout_is_picked_up_and_the_old_resource_is_emptied_first(node):
    card = MigCard(node, "a30")
    plugin = Plugin(node)
    lists = plugin.resource().watch()
    assert health_in(next(lists)) == {card.id: True}
    assert node.allot("mig", "apply", "--device", 0, "2g.12gb", "1g.6gb:2").returncode == 0
    assert [health_in(listing) for listing in lists][-1] == {}
    assert lists.code() == grpc.StatusCode.OK
    small = {each.id: True for each in card.partitions if each.profile == "1g.6gb"}
    wait_until(lambda: plugin.resource("nvidia.com/mig-1g.6gb").health() == small)
    assert not plugin.socket().exists()

    assert node.allot("mig", "off", "--device", 0).returncode == 0
    wait_until(lambda: plugin.sockets() == {plugin.socket()})
    wait_until(lambda: plugin.resource().health() == {card.id: True})


def test_it_waits_for_a_driver_that_comes_later(node):
    plugin = Plugin(node)
    plugin.await_log("no device to offer")
    (card,) = node.add_nvidia()
    wait_until(lambda: plugin.resource().health() == {card.id: True})


def test_a_second_plugin_waits_for_the_first_which_leaves_nothing_behind(node):
    node.add_nvidia()
    first = Plugin(node)
    lists = first.resource().watch()
    next(lists)
    second = Plugin(node)
    second.await_log("another allot-kubelet serves")
    assert lists.is_active()
    first.process.send_signal(signal.SIGTERM)
    assert first.process.wait(5) == 0
    assert second.resource().health()
    second.process.send_signal(signal.SIGTERM)
    assert (second.process.wait(5), second.sockets()) == (0, set())


def test_the_idle_plugin_and_its_helper_stay_under_8_mb(node):
    def resident(pid):
        tasks = Path(f"/proc/{pid}/task").iterdir()
        children = [child for task in tasks for child in (task / "children").read_text().split()]
        kibibytes = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
        return [int(kibibytes) * 1024, *(size for child in children for size in resident(child))]

    def at_rest():
        try:
            sizes = resident(plugin.process.pid)
        except (OSError, TypeError):
            return None  # a helper for discovery has just ended
        return len(sizes) == 2 and sizes

    cards = node.add_nvidia(8)
    plugin = Plugin(node)
    gpu = plugin.resource()
    lists = gpu.watch()
    for _ in range(500):
        gpu.allocate(*gpu.prefer(4, ids_of(cards)))
    assert len(next(lists).devices) == 8
    sizes = wait_until(at_rest)
    print("plugin and helper, in MiB:", [round(size / MIB, 1) for size in sizes])
    assert sum(sizes) < 8_000_000
