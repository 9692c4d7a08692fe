"""The libcuda stand-in's habits. Its reading of the variables is in test_cuda_variables.py."""

import ctypes
from uuid import UUID

import pytest

from support.nvidia import Loss

NOT_INITIALIZED = 3
NO_DEVICE = 100
INVALID_DEVICE = 101
PCI_BUS_ID = 33


@pytest.fixture
def cuda(node, monkeypatch):
    monkeypatch.setenv("STANDIN_MACHINE", node.env["STANDIN_MACHINE"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return ctypes.CDLL(str(node.libraries / "libcuda.so.1"))


def device_count(cuda):
    count = ctypes.c_int()
    assert cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
    return count.value


def test_the_variable_is_read_once(node, cuda, monkeypatch):
    node.add_nvidia(3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    assert cuda.cuInit(0) == 0
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert cuda.cuInit(0) == 0
    assert device_count(cuda) == 2


@pytest.mark.parametrize(("value", "error"), [("", NO_DEVICE), ("7", NO_DEVICE), ("0,0", INVALID_DEVICE)])
def test_init_fails_when_nothing_is_visible(node, cuda, monkeypatch, value, error):
    node.add_nvidia()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert cuda.cuInit(0) == error
    assert cuda.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == NOT_INITIALIZED


def test_a_device_is_described_by_its_ordinal(node, cuda, monkeypatch):
    _, card = node.add_nvidia(2, name=["First", "Second"], pci=["0000:0a:00.0", "0000:cb:00.0"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    text = ctypes.create_string_buffer(64)
    number = ctypes.c_int()
    size = ctypes.c_size_t()
    assert cuda.cuInit(0) == 0

    assert (cuda.cuDeviceGetName(text, len(text), 0), text.value) == (0, b"Second")
    assert (cuda.cuDeviceGetPCIBusId(text, len(text), 0), text.value) == (0, b"0000:CB:00.0")
    assert (cuda.cuDeviceGetUuid(text, 0), f"GPU-{UUID(bytes=text.raw[:16])}") == (0, card.uuid)
    assert (cuda.cuDeviceGetAttribute(ctypes.byref(number), PCI_BUS_ID, 0), number.value) == (0, 0xCB)
    assert (cuda.cuDeviceTotalMem_v2(ctypes.byref(size), 0), size.value) == (0, card.memory - card.reserved)
    assert cuda.cuDeviceGet(ctypes.byref(number), 1) == INVALID_DEVICE


@pytest.mark.parametrize("loss", Loss, ids=lambda loss: loss.name)
def test_a_lost_card_shifts_the_later_indices_until_it_returns(node, loss):
    cards = node.add_nvidia(3)
    second = {"CUDA_VISIBLE_DEVICES": 1}
    node.nvidia.lose(cards[0], loss)
    assert node.run(["cuda-devices"], second).stdout.split() == [cards[2].uuid]
    assert cards[0].node.exists() == (loss is not Loss.GONE)
    node.nvidia.restore(cards[0])
    assert node.run(["cuda-devices"], second).stdout.split() == [cards[1].uuid]
    assert [device["id"] for device in node.ls()["devices"]] == [card.id for card in cards]
