"""pytest's marks and options. The library is loaded only once a run uses one of them."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from ._capabilities import Answer, can
from ._pytest_leases import Leases

_MARKS = {"allot_skip_unless": pytest.mark.skip, "allot_xfail_unless": pytest.mark.xfail}
_answers: dict[tuple[str, ...], Answer] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("allot")
    group.addoption(
        "--allot-gpus",
        metavar="N",
        help="lease N GPUs, or a share such as 0.25, for the run or each xdist worker",
    )
    group.addoption(
        "--allot-wait",
        metavar="TIME",
        help="give up if none is free within a time such as 5m (default: wait)",
    )


# Before conftest.py, which may start CUDA, and before output is captured, which would hide a wait's message.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    options = early_config.known_args_namespace
    if options.allot_gpus is not None:
        leases = Leases(early_config, options)
        early_config.pluginmanager.register(leases)
        if not any(
            vars(options).get(name) for name in ("numprocesses", "tx", "collectonly", "help", "version")
        ):
            leases.activate()
    yield


def pytest_configure(config: pytest.Config) -> None:
    for name, mark in _MARKS.items():
        config.addinivalue_line("markers", f"{name}(*features): {mark.name} unless every usable GPU has them")


# First, so that pytest's own hook finds the marks that this one adds.
@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    for name, outcome in _MARKS.items():
        for mark in item.iter_markers(name):
            if mark.args not in _answers:
                _answers[mark.args] = can(*mark.args)
            if not (answer := _answers[mark.args]):
                item.add_marker(outcome(**{"reason": f"{', '.join(mark.args)}: {answer}", **mark.kwargs}))
