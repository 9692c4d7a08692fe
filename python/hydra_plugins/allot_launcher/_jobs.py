"""Hydra's jobs, as calls of an allot.Executor."""

from __future__ import annotations

import contextlib
import logging
import pickle
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import allot
from allot._pickling import dumps
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, configure_log, filter_overrides, run_job, setup_globals
from omegaconf import open_dict

log = logging.getLogger("allot")


@dataclass
class _Task:
    """A task function. Its name belongs to the wrapper that hydra.main made, so it travels inside that."""

    wrapper: Any
    depth: int

    @classmethod
    def of(cls, function: Callable[..., Any]) -> _Task:
        module = sys.modules.get(getattr(function, "__module__", ""))
        wrapper = inner = getattr(module, getattr(function, "__name__", ""), None)
        depth = 0
        while inner is not None and inner is not function:
            inner, depth = getattr(inner, "__wrapped__", None), depth + 1
        return cls(function, 0) if inner is None else cls(wrapper, depth)

    def unwrap(self) -> Any:
        function = self.wrapper
        for _ in range(self.depth):
            function = function.__wrapped__
        return function


def _save_state() -> tuple[bytes, dict[str, bytes]]:
    """Resolvers can be pickled only by cloudpickle. A worker has those that its imports register anyway."""
    state = Singleton.get_state()
    resolvers = {}
    for name, resolver in state["omegaconf_resolvers"].items():
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
            resolvers[name] = dumps(resolver)
    return dumps(state["instances"]), resolvers


def _restore_state(instances: bytes, resolvers: dict[str, bytes]) -> None:
    setup_globals()
    own = Singleton.get_state()["omegaconf_resolvers"]
    sent = {name: pickle.loads(resolver) for name, resolver in resolvers.items() if name not in own}
    Singleton.set_state({"instances": pickle.loads(instances), "omegaconf_resolvers": own | sent})


def _run_job(context: Any, task: _Task, config: Any) -> JobReturn:
    outcome = run_job(
        hydra_context=context,
        task_function=task.unwrap(),
        config=config,
        job_dir_key="hydra.sweep.dir",
        job_subdir_key="hydra.sweep.subdir",
    )
    # An exception goes back without its traceback, so that is put into the job's log.
    if outcome.status == JobStatus.FAILED:
        log.error("job #%d failed", config.hydra.job.num, exc_info=outcome._return_value)
    return outcome


def _outcome_of(future: Future[JobReturn], overrides: Sequence[str]) -> JobReturn:
    """A job that was killed has failed like any other, and the sweeper decides what follows."""
    try:
        return future.result()
    except Exception as error:
        return JobReturn(overrides=filter_overrides(overrides), status=JobStatus.FAILED, _return_value=error)


@dataclass
class Sweep:
    context: Any
    task_function: Callable[..., Any]
    config: Any
    options: dict[str, Any]

    def run(self, jobs: Sequence[Sequence[str]], first_number: int) -> list[JobReturn]:
        setup_globals()
        configure_log(self.config.hydra.hydra_logging, self.config.hydra.verbose)
        task = _Task.of(self.task_function)
        with allot.Executor(
            initializer=_restore_state, initargs=_save_state(), max_tasks_per_child=1, **self.options
        ) as pool:
            Path(str(self.config.hydra.sweep.dir)).mkdir(parents=True, exist_ok=True)
            log.info("Launching %d jobs with allot", len(jobs))
            configs = [
                self._configure(overrides, number) for number, overrides in enumerate(jobs, first_number)
            ]
            futures = [pool.submit(_run_job, self.context, task, config) for config in configs]
            return list(map(_outcome_of, futures, jobs))

    def _configure(self, overrides: Sequence[str], number: int) -> Any:
        log.info("\t#%d : %s", number, " ".join(filter_overrides(overrides)))
        config = self.context.config_loader.load_sweep_config(self.config, list(overrides))
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number
        return config
