import pytest


@pytest.fixture
def card(node):
    (only,) = node.add_nvidia()
    return only
