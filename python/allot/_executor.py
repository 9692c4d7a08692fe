"""A pool of processes, each with devices of its own."""

from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import os
import pickle
import shlex
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _worker
from ._devices import devices
from ._errors import InputError, WorkerError
from ._remote import Remote, UnwantedError, describe_main_module
from ._requests import Request, prepare, spell_request

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
_Task = tuple["Future[Any]", object]


class Executor(concurrent.futures.Executor):
    """Runs calls in fresh processes, each of which leases `request` before it imports any of your code.

    Calls go only to workers that have their devices, so it works with however many are free.
    `max_workers` is by default the number of usable devices.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        **request: Unpack[Request],
    ) -> None:
        if _worker.importing_main:
            raise InputError(
                "the main module makes an Executor whenever it is imported, as each worker does",
                'put that under `if __name__ == "__main__":`',
            )
        if max_workers is not None and (not isinstance(max_workers, int) or max_workers < 1):
            raise InputError(f"max_workers cannot be {max_workers!r}", "give a whole number from 1, or None")
        self._request = {"command": f"worker of {shlex.join(sys.argv)}", **spell_request(request)}
        prepare(self._request)
        self._max_workers = max_workers or len(devices(machine=request.get("machine"))) or 1
        self._setup = describe_main_module(), pickle.dumps((initializer, initargs))
        self._environment = dict(os.environ)

        self._changed = threading.Condition()
        self._pending: deque[_Task] = deque()
        self._running = 0
        self._worker_count = 0
        self._threads: list[threading.Thread] = []
        self._closing = False
        self._failure: BaseException | None = None
        atexit.register(self.shutdown)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        with self._changed:
            if self._closing:
                raise RuntimeError("cannot schedule new futures after shutdown")
            if self._failure:
                raise self._start_error()
            self._pending.append((future, (fn, args, kwargs)))
            self._changed.notify()
            if self._worker_count < min(self._max_workers, len(self._pending) + self._running):
                thread = threading.Thread(target=self._keep_worker, name="allot worker", daemon=True)
                thread.start()
                self._worker_count += 1
                self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        if cancel_futures:
            self._cancel_pending()
        if wait:
            for thread in self._threads:
                thread.join()
            atexit.unregister(self.shutdown)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> Literal[False]:
        try:
            self.shutdown(cancel_futures=kind is KeyboardInterrupt)
        except KeyboardInterrupt:
            self.shutdown(wait=False, cancel_futures=True)
            raise
        return False

    def _cancel_pending(self) -> None:
        with self._changed:
            unstarted = [future for future, _ in self._pending]
        for future in unstarted:
            future.cancel()

    def _has_work(self) -> bool:
        with self._changed:
            while self._pending and self._pending[0][0].cancelled():
                self._pending.popleft()[0].set_running_or_notify_cancel()
            return bool(self._pending)

    def _keep_worker(self) -> None:
        """Runs one worker, and another in its place if it dies, while there are calls for it."""
        while True:
            with self._changed:
                if not self._has_work():
                    self._worker_count -= 1
                    return
            try:
                with contextlib.closing(Remote(self._environment)) as remote:
                    # One that still waits for devices when the calls run out leaves the queue.
                    remote.ask(self._request, wanted=self._has_work)
                    remote.ask(self._setup)
                    while task := self._take(remote):
                        self._run(remote, *task)
                        # An idle worker must not keep its last arguments and result alive.
                        del task
            except UnwantedError:
                continue
            except BaseException as error:
                self._fail_pending(error)

    def _take(self, remote: Remote) -> _Task | None:
        with self._changed:
            while remote.is_alive() and (self._pending or not self._closing):
                if not self._pending:
                    self._changed.wait()
                elif (task := self._pending.popleft())[0].set_running_or_notify_cancel():
                    self._running += 1
                    return task
        return None

    def _run(self, remote: Remote, future: Future[Any], call: object) -> None:
        try:
            try:
                result = remote.ask(call)
            finally:
                # Before the caller hears, or its next call would start a needless worker.
                with self._changed:
                    self._running -= 1
        except BaseException as error:
            # Else this worker could begin its next call before the main thread has handled the same Ctrl-C.
            if isinstance(error, KeyboardInterrupt):
                self._cancel_pending()
            future.set_exception(error)
        else:
            future.set_result(result)

    def _fail_pending(self, failure: BaseException) -> None:
        """The next worker would fail to start in the same way."""
        with self._changed:
            self._failure = failure
            abandoned, self._pending = self._pending, deque()
        for future, _ in abandoned:
            if future.set_running_or_notify_cancel():
                future.set_exception(self._start_error())

    def _start_error(self) -> WorkerError:
        error = WorkerError(f"a worker could not start: {type(self._failure).__name__}: {self._failure}")
        error.__cause__ = self._failure
        return error
