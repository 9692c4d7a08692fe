import pytest

from support import release


@pytest.fixture(params=["released-first", "current-first"])
def versions(node, request):
    """The node as the released allot and as the current one see it, in either order."""
    if reason := release.why_unavailable():
        pytest.skip(reason)
    released = node.with_allot(release.released_allot())
    return (released, node) if request.param == "released-first" else (node, released)
