"""Cards that drive a display."""

import pytest

from support import GIB
from views import cuda_job_sees, ids, listed, status_of


def test_a_windows_desktop_does_not_keep_jobs_off_the_only_card(node):
    """XuehaiPan/nvitop#49"""
    (card,) = node.add_nvidia(memory=8 * GIB, reserved=0)
    node.nvidia.use_common_node("dxg")
    node.use(card, memory=int(2.8 * GIB))
    assert status_of(node) == 75
    node.nvidia.set(card, display_active=True)
    assert cuda_job_sees(node) == [card.id]


def test_a_dgx_stations_display_card_is_given_only_on_request(node):
    """NVIDIA/deepops#1304"""
    large = node.add_nvidia(3)
    (display,) = node.add_nvidia(name="NVIDIA DGX Display", memory=4 * GIB)
    large += node.add_nvidia()
    assert listed(node).index(display.id) == 3
    assert cuda_job_sees(node, "-g", "all") == ids(large)
    assert status_of(node, "-g", 5) == 125
    assert cuda_job_sees(node, "--device", 3) == [display.id]
    assert cuda_job_sees(node, env={"CUDA_VISIBLE_DEVICES": display.id}) == [display.id]


@pytest.mark.parametrize(
    ("gigabytes", "display", "given"), [(4, "nvml", 1), (4, "sysfs", 1), (4, None, 2), (24, "nvml", 2)]
)
def test_a_card_is_kept_back_if_it_has_a_display_and_is_far_smaller(node, gigabytes, display, given):
    cards = node.add_nvidia(2, memory=[40 * GIB, gigabytes * GIB])
    node.nvidia.set(cards[1], display_active=display == "nvml")
    node.sysroot.write(f"sys/bus/pci/devices/{cards[1].pci}/boot_vga", str(int(display == "sysfs")))
    assert cuda_job_sees(node, "-g", "all") == ids(cards[:given])
