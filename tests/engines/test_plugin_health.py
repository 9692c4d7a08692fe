"""Xids, recovery, and devices that vanish, as a watcher of the plugin sees them."""

import shutil
import time

import grpc
import pytest

from device_plugin import Plugin, health_in
from support import wait_until
from support.mig import MigCard
from support.nvidia import (
    ACTION_DRAIN_P2P,
    ACTION_NONE,
    ACTION_RESET,
    ACTION_UNTOLD,
    GPU_IS_LOST,
    NOT_SUPPORTED,
    RESET_REQUIRED,
)


class Watcher:
    def __init__(self, plugin, devices, resource="nvidia.com/gpu"):
        self._ids = [device.id for device in devices]
        self._lists = plugin.resource(resource).watch()
        self.sees_unhealthy()

    def sees_unhealthy(self, *devices):
        """The very next list has every device, and just these are unhealthy."""
        unhealthy = [device.id for device in devices]
        assert health_in(next(self._lists)) == {id: id not in unhealthy for id in self._ids}


def test_field_report_36_eight_cards_return_to_eight(node):
    cards = node.add_nvidia(8, name="NVIDIA H100 80GB HBM3")
    plugin = Plugin(node)
    watcher = Watcher(plugin, cards)
    for xid in (13, 31, 43, 45, 68, 109, 94):
        node.nvidia.raise_xid(cards[2], xid)
    node.nvidia.raise_xid(cards[5], 119)
    node.nvidia.set(cards[5], recovery_action=ACTION_RESET)
    watcher.sees_unhealthy(cards[5])
    plugin.await_log(f"{cards[2].id} raised Xid 94, which is not critical")
    plugin.await_log("needs a reset")
    with pytest.raises(grpc.RpcError, match="is unhealthy"):
        plugin.resource().allocate(cards[5].id)
    assert plugin.resource().prefer(1, [cards[4].id, cards[5].id]) == {cards[4].id}

    node.nvidia.set(cards[5], recovery_action=ACTION_NONE)
    watcher.sees_unhealthy()
    assert plugin.log().count("nvidia.com/gpu: 8 of 8 healthy") == 2


def test_where_the_driver_cannot_tell_a_card_returns_after_its_quarantine(node):
    cards = node.add_nvidia(2)
    node.nvidia.set(cards[0], recovery_action=ACTION_UNTOLD)
    plugin = Plugin(node, "--quarantine", "2s")
    watcher = Watcher(plugin, cards)
    raised = time.monotonic()
    node.nvidia.raise_xid(cards[0], 119)
    watcher.sees_unhealthy(cards[0])
    assert f"{cards[0].id} is unhealthy: it raised Xid 119" in plugin.log()
    watcher.sees_unhealthy()
    assert time.monotonic() - raised >= 2


def test_a_card_that_still_needs_a_reset_is_unhealthy_from_the_start(node):
    (card,) = node.add_nvidia()
    node.nvidia.set(card, recovery_action=ACTION_RESET)
    assert Plugin(node).resource().health() == {card.id: False}


@pytest.mark.parametrize(
    "told",
    [{"HealthCriticalXid": [94]}, {"HealthCriticalXid": [119], "env": {"XID_CONFIG": "63, 94"}}],
    ids=["file", "variable"],
)
def test_a_list_of_critical_xids_replaces_the_vendors_advice_but_for_48(node, told):
    cards = node.add_nvidia(3)
    watcher = Watcher(Plugin(node, **told), cards)
    node.nvidia.raise_xid(cards[0], 119)
    node.nvidia.raise_xid(cards[1], 94)
    watcher.sees_unhealthy(cards[1])
    node.nvidia.raise_xid(cards[2], 48)
    watcher.sees_unhealthy(cards[1], cards[2])


def test_an_xid_costs_one_partition_if_it_names_one_and_else_all(node):
    card = MigCard(node, "a30", "1g.6gb@0 1g.6gb@1 1g.6gb@2")
    watcher = Watcher(Plugin(node), card.partitions)
    node.nvidia.raise_xid(card.card, 48, card.partitions[1].instance)
    watcher.sees_unhealthy(card.partitions[1])
    node.nvidia.raise_xid(card.card, 119)
    watcher.sees_unhealthy(*card.partitions)


def test_a_card_that_falls_off_the_bus_comes_back_and_is_heard_again(node):
    cards = node.add_nvidia(2)
    plugin = Plugin(node)
    watcher = Watcher(plugin, cards)
    node.nvidia.fail("nvmlDeviceGetHandleByIndex", GPU_IS_LOST, cards[1])
    watcher.sees_unhealthy(cards[1])
    assert "fallen off the bus" in plugin.log()
    node.nvidia.clear_faults()
    watcher.sees_unhealthy()
    node.nvidia.raise_xid(cards[1], 79)
    watcher.sees_unhealthy(cards[1])


def test_a_failed_cards_partitions_keep_their_resource_and_the_others_theirs(node):
    small, large = MigCard(node, "a30", "1g.6gb@0"), MigCard(node, "a30", "2g.12gb@0")
    plugin = Plugin(node)
    watcher = Watcher(plugin, small.partitions, "nvidia.com/mig-1g.6gb")
    node.nvidia.fail("nvmlDeviceGetHandleByIndex", GPU_IS_LOST, small.card)
    watcher.sees_unhealthy(*small.partitions)
    assert plugin.resource("nvidia.com/mig-2g.12gb").health() == {large.partitions[0].id: True}
    assert not plugin.socket().exists()


def test_an_amd_card_whose_node_vanishes_is_unhealthy_until_it_is_back(node):
    cards = node.add_amd(2)
    watcher = Watcher(Plugin(node), cards, "amd.com/gpu")
    aside = cards[0].node.rename(node.dir / "aside")
    watcher.sees_unhealthy(cards[0])
    aside.rename(cards[0].node)
    watcher.sees_unhealthy()


def test_a_hung_driver_holds_up_no_call(node):
    cards = node.add_nvidia(2)
    plugin = Plugin(node, env={"ALLOT_DRIVER_TIMEOUT": "1s"})
    watcher = Watcher(plugin, cards)
    gpu = plugin.resource()
    node.nvidia.hang("nvmlInit")
    delays = []

    def is_given_up():
        start = time.monotonic()
        health = gpu.health()
        delays.append(time.monotonic() - start)
        return not any(health.values())

    wait_until(is_given_up)
    assert max(delays) < 0.8
    watcher.sees_unhealthy(*cards)
    node.nvidia.clear_faults()
    watcher.sees_unhealthy()


def test_cards_are_unhealthy_until_a_container_could_use_them(node):
    (card,) = node.add_nvidia()
    node.nvidia.fail("nvmlDeviceRegisterEvents", NOT_SUPPORTED)
    (node.root / "dev/nvidia-uvm").unlink()
    plugin = Plugin(node)
    assert plugin.resource().health() == {card.id: False}
    assert "nvidia-modprobe" in plugin.log()
    node.sysroot.add_node("nvidia-uvm")
    wait_until(lambda: plugin.resource().health() == {card.id: True})


def test_cards_are_unhealthy_until_the_driver_folder_has_the_libraries(node):
    (card,) = node.add_nvidia()
    plugin = Plugin(node, "--driver-dir", node.dir / "driver")
    assert plugin.resource().health() == {card.id: False}
    assert "correct --driver-dir" in plugin.log()
    shutil.copytree(node.libraries, node.dir / "driver/lib64")
    wait_until(lambda: plugin.resource().health() == {card.id: True})
    assert [each.container_path for each in plugin.resource().allocate(card.id).mounts] == [
        "/usr/local/nvidia"
    ]


def test_a_partition_whose_node_vanishes_renames_no_neighbour(node):
    small, large = MigCard(node, "a30", "1g.6gb@0 2g.12gb@2").partitions
    plugin = Plugin(node)
    watcher = Watcher(plugin, [large], "nvidia.com/mig-2g.12gb")
    large.nodes[1].unlink()
    watcher.sees_unhealthy(large)
    assert plugin.resource("nvidia.com/mig-1g.6gb").health() == {small.id: True}


@pytest.mark.parametrize("call", ["nvmlDeviceRegisterEvents", "nvmlEventSetWait"])
def test_the_log_says_when_xids_cannot_be_heard(node, call):
    node.add_nvidia()
    node.nvidia.fail(call, GPU_IS_LOST)
    plugin = Plugin(node)
    plugin.await_log("are not heard")
    assert "(error 15)" in plugin.log()


def test_cards_return_soon_after_a_short_fault_where_discovery_is_slow(node):
    (card,) = node.add_nvidia()
    node.nvidia.delay("nvmlDeviceGetMemoryInfo", 0.6)
    plugin = Plugin(node)
    watcher = Watcher(plugin, [card])
    node.nvidia.crash("nvmlDeviceGetFieldValues", card)
    watcher.sees_unhealthy(card)
    time.sleep(3)
    node.nvidia.clear_faults()
    wait_until(lambda: plugin.resource().health() == {card.id: True}, 20)


def test_neither_a_new_layout_nor_draining_ends_a_quarantine(node):
    card = MigCard(node, "a30", "1g.6gb@0")
    plugin = Plugin(node)
    watcher = Watcher(plugin, card.partitions)
    node.nvidia.raise_xid(card.card, 119)
    watcher.sees_unhealthy(*card.partitions)
    node.nvidia.set(card.card, recovery_action=ACTION_DRAIN_P2P)
    for count in (2, 4):
        node.allot("mig", "apply", "--device", 0, f"1g.6gb:{count}", check=True)
        wait_until(lambda: len(plugin.resource().health()) == len(card.partitions))
        node.nvidia.set(card.card, recovery_action=ACTION_NONE)
    assert not any(plugin.resource().health().values())
    assert "needs a reset" not in plugin.log()


def test_a_card_is_unhealthy_while_discovery_finds_it_failed(node):
    cards = node.add_nvidia(2)
    plugin = Plugin(node)
    watcher = Watcher(plugin, cards)
    node.nvidia.fail("nvmlDeviceGetTemperature", RESET_REQUIRED, cards[0])
    watcher.sees_unhealthy(cards[0])
    node.nvidia.clear_faults()
    watcher.sees_unhealthy()
    node.nvidia.set(cards[1], remap_failed=True)
    watcher.sees_unhealthy(cards[1])
    plugin.await_log("could not be remapped")
