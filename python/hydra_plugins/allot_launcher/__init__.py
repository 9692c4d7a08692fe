"""hydra/launcher=allot. Hydra imports this in every application, so the work is in a module that it skips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from allot._requests import Request
from hydra.core.config_store import ConfigStore
from hydra.plugins.launcher import Launcher

ConfigStore.instance().store(
    group="hydra/launcher",
    name="allot",
    provider="allot",
    node={
        "_target_": f"{__name__}.AllotLauncher",
        "_convert_": "all",
        "max_workers": None,
        **dict.fromkeys(Request.__annotations__),
        "gpus": 1,
    },
)


class AllotLauncher(Launcher):  # type: ignore[misc]
    """Runs each job in a fresh process with a lease of its own. The options are those of allot.Executor."""

    def __init__(self, **options: Any) -> None:
        self._options = options

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        from ._jobs import Sweep

        self._sweep = Sweep(hydra_context, task_function, config, self._options)

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[Any]:
        return self._sweep.run(job_overrides, initial_job_idx)
