"""allot.use(), waits that only a holder can end, interruptions and asyncio."""

import subprocess

import pytest

from support import wait_until
from support.jobs import Job, leases


def test_use_keeps_one_lease_and_replaces_it_until_cuda_starts(node, python):
    node.add_nvidia(2)
    assert python.run("""
        before = dict(os.environ)
        first = allot.use()
        assert allot.use(gpus=1, wait="5m") is first and os.environ["ALLOT_LEASE"] == first.id
        for kind, request in (allot.ImpossibleError, {"gpus": 3}), (allot.InputError, {"gpu": 2}):
            with raises(kind, ""):
                allot.use(**request)
            assert allot.leases() == [first] and os.environ["ALLOT_LEASE"] == first.id
        second = allot.use(gpus=2, wait=0)
        assert first.closed and allot.leases() == [second] and len(allot.devices()) == 2
        second.release()
        assert os.environ == before
        third = allot.use(gpus=2)
        assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
        assert allot.use(gpus=2) is third
        with raises(allot.CudaInitializedError, third.id):
            allot.use(gpus=1)
        print(allot.leases() == [third])
        """) == ["True"]


@pytest.mark.parametrize("cause", ["devices", "limit"])
def test_a_wait_for_ones_own_lease_warns_and_goes_on(node, python, cause):
    node.add_nvidia(1 if cause == "devices" else 2)
    (node.dir / "rules").write_text("max-gpus-per-user = 1" if cause == "limit" else "")
    assert python.run(
        """
        import warnings
        first = allot.lease()

        def show(message, category, file, *_):
            print(category.__name__, file == __file__, "own leases" in str(message), first.id in str(message))
            first.release()

        warnings.showwarning = show
        print(allot.lease().closed)
        """,
        ALLOT_CONFIG=node.dir / "rules",
    ) == ["AllotWarning True True True", "False"]


def test_holders_that_each_want_more_are_warned_of_each_other_and_not_before(node, python):
    node.add_nvidia(2)
    script = """
        import logging, warnings
        logging.basicConfig(stream=sys.stdout)
        warnings.showwarning = lambda message, *_: print(message)
        print(allot.lease().id)
        input()
        with raises(allot.BusyError, ""):
            allot.lease(wait=1.5 if input() else None)
        print("gave up")
        input()
        allot.lease()
        """
    first, second = programs = [python.start(script, stdin=subprocess.PIPE) for _ in range(2)]
    held = [program.stdout.readline().strip() for program in programs]
    print("\nbriefly\n", file=first.stdin, flush=True)
    said = [first.stdout.readline() for _ in range(3)]
    assert [line[:25] for line in said] == [
        "WARNING:allot:waiting for",
        "gave up\n",
        "WARNING:allot:waiting for",
    ]
    print("\n", file=second.stdin, flush=True)
    second.stdout.readline()
    for program in programs:
        warning = program.stdout.readline()
        assert "each wait for what another holds" in warning and all(each in warning for each in held)
    second.kill()
    assert first.wait(30) == 0


# A trace function can raise wherever a signal handler can: as a function starts, and as a call returns.
INTERRUPTED_EVERYWHERE = """
    import itertools
    sys.unraisablehook = lambda _: None
    before = dict(os.environ)

    def interrupt_at(number):
        events = itertools.count()

        def hook(frame, event, _):
            if event in ("call", "c_return") and frame.f_globals.get("__package__") == "allot":
                if next(events) == number:
                    raise KeyboardInterrupt
        sys.setprofile(hook)
        return events

    def block():
        with allot.lease() as lease:
            lease.activate()

    def cell():
        allot.use(gpus=0.5)
        allot.use()

    tracebacks = []
    for number in itertools.count():
        events = interrupt_at(number)
        try:
            {0}()
        except KeyboardInterrupt as error:
            tracebacks.append(error)
        sys.setprofile(None)
        if {0} is cell:
            with allot.use(wait=0) as lease:
                assert os.environ["ALLOT_LEASE"] == lease.id
        assert not allot.leases() and os.environ == before, number
        allot.lease(wait=0).release()
        if next(events) <= number:
            break
    print(len(tracebacks))
    """


@pytest.mark.parametrize("code", ["block", "cell"])
def test_no_interruption_leaks_a_lease_although_its_traceback_is_kept(node, python, code):
    (count,) = python.run(INTERRUPTED_EVERYWHERE.format(code), timeout=120, ALLOT_MACHINE="spark")
    assert int(count) > 100


def test_a_lease_that_its_caller_never_received_is_released(node, python):
    node.add_nvidia()
    assert python.run("""
        import asyncio, gc, inspect, itertools

        # The lease is dropped during the call that asked for it, as when an interrupt comes with its return.
        with raises(TypeError, ""):
            sum(itertools.starmap(allot.lease, [()]))
        assert not allot.leases()

        async def cancel():
            with allot.lease(wait=0) as held:
                inspect.getmembers(held)
                assert not held.closed
                with raises(asyncio.TimeoutError, ""):
                    await asyncio.wait_for(asyncio.to_thread(allot.lease), 0.05)

        asyncio.run(cancel())
        with contextlib.ExitStack() as stack:
            stack.enter_context(allot.lease(wait=0))
            gc.collect()
            print(len(allot.leases()))
        print(len(allot.leases()))
        """) == ["1", "0"]


def test_async_tasks_take_turns_and_a_cancelled_one_leaves_the_queue(node, python):
    node.add_nvidia(2)
    job = Job(node).running()
    program = python.start(
        """
        import asyncio
        inside = set()

        async def work(**request):
            async with allot.lease_async(**request) as lease:
                assert lease.devices not in inside
                inside.add(lease.devices)
                await asyncio.to_thread(time.sleep, 0.01)
                inside.remove(lease.devices)

        async def main():
            await asyncio.gather(*(work() for _ in range(12)))
            with raises(allot.BusyError, "2 GPUs"):
                await work(gpus=2, wait="10ms")
            task = asyncio.create_task(work(gpus=2))
            print("waiting")
            await asyncio.to_thread(input)
            task.cancel()
            await asyncio.wait([task])
            print(task.cancelled())
            await asyncio.to_thread(input)

        asyncio.run(main())
        """,
        stdin=subprocess.PIPE,
    )
    assert program.stdout.readline() == "waiting\n", program.stderr.read()
    wait_until(lambda: len(leases(node)) == 2)
    print(file=program.stdin, flush=True)
    assert program.stdout.readline() == "True\n"
    assert list(leases(node)) == [job.lease]
