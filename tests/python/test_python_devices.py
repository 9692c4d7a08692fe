"""Devices, memory and capabilities."""

import json

from support import GIB, MIB
from support.mig import MigCard

FIELDS = "id index vendor kind name uuid arch pci numa cpus parent profile usable reason detail remedy"


def test_devices_are_those_of_ls(node, python):
    node.add_nvidia(3, numa=[0, 1, 1])
    node.add_amd(1)
    (line,) = python.run(
        """
        import dataclasses, json
        every = allot.devices(all=True)
        assert allot.devices() == [device for device in every if device.usable] != every
        assert all(device.simulated for device in every)
        print(json.dumps([[{name: getattr(device, name) for name in sys.argv[1:]} for device in every],
                          dataclasses.asdict(every[0].memory()), allot.__version__]))
        """,
        *FIELDS.split(),
        CUDA_VISIBLE_DEVICES="2,0",
        HIP_VISIBLE_DEVICES="0",
    )
    devices, memory, version = json.loads(line)
    listed = node.ls("--all", env={"CUDA_VISIBLE_DEVICES": "2,0", "HIP_VISIBLE_DEVICES": "0"})["devices"]
    assert devices == [{name: device[name] for name in FIELDS.split()} for device in listed]
    assert memory == listed[0]["memory"]
    assert version in node.run([node.binary, "--version"]).stdout.split()


def test_an_ordinal_follows_cudas_order_and_the_mask(node, python):
    slow, fast = node.add_nvidia(2, name=["NVIDIA T4", "NVIDIA H100"], speed=[1, 9])
    assert python.run("""
        print(allot.device(cuda=0).id)
        os.environ["CUDA_VISIBLE_DEVICES"] = "1"
        print(allot.device(cuda=0).id)
        """) == [fast.id, slow.id]


def test_memory_is_fresh_and_starts_no_process_after_the_first_call(node, python):
    (card,) = node.add_nvidia()
    program = python.start(
        """
        import gc, resource

        def processes():
            # A child that has ended shows in the totals, and one that has not in the list.
            children = open(f"/proc/self/task/{os.getpid()}/children").read()
            return children, resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt

        device = allot.devices()[0]
        gc.collect()
        print(device.memory().free)
        allot.device(cuda=0).memory()
        before = processes()
        input()
        print(*{each.memory().free for _ in range(20) for each in (device, allot.device(cuda=0))})
        assert processes() == before
        """,
        stdin=-1,
    )
    assert int(program.stdout.readline()) == 40 * GIB - 604 * MIB
    node.use(card, memory=GIB)
    assert program.communicate("\n", 30) == (f"{39 * GIB - 604 * MIB}\n", "")


def test_a_fork_and_threads_can_ask_for_memory(node, python):
    node.add_nvidia()
    assert python.run("""
        from concurrent.futures import ThreadPoolExecutor
        device = allot.devices()[0]
        first = device.memory()
        child = os.fork()
        with ThreadPoolExecutor(3) as pool:
            assert set(pool.map(lambda _: device.memory(), range(20))) == {first}
        if child:
            print(os.waitpid(child, 0)[1], device.memory() == first)
        """) == ["0 True"]


def test_mig_profiles(node, python):
    card = MigCard(node, layout="3g.20gb@4")
    node.add_nvidia(name="NVIDIA T4")
    (line,) = python.run("""
        import dataclasses, json
        partition, plain = sorted(allot.devices(), key=lambda device: device.profile is None)
        (card,) = (device for device in allot.devices(all=True) if device.id == partition.parent)
        assert plain.profiles() == [] and card.profiles() == partition.profiles()
        print(json.dumps({profile.name: dataclasses.asdict(profile) for profile in card.profiles()}))
        """)
    profiles = json.loads(line)
    assert {name: (each["memory"], each["slices"], each["most"]) for name, each in profiles.items()} == {
        each.name: (each.memory, each.slices, each.most) for each in card.profiles
    }
    assert [profiles["3g.20gb"][name] for name in ("multiprocessors", "slots", "starts")] == [42, 4, [0, 4]]


def test_a_remark_is_a_warning_at_the_callers_line(node, python):
    node.add_nvidia(2)
    (line,) = python.run(
        """
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            allot.devices()
        (warning,) = caught
        assert (warning.category, warning.filename) == (allot.AllotWarning, __file__), warning
        print(warning.message)
        """,
        CUDA_VISIBLE_DEVICES="0 1",
    )
    assert "CUDA_VISIBLE_DEVICES" in line


def test_answers_and_picks(node, python):
    _, old = node.add_nvidia(2)
    node.nvidia.set(old, capability=7.0)
    node.nvidia.install("555.42.02", "12.5")
    (line,) = python.run("""
        new, old = allot.devices()
        assert allot.can("graphs", "cuda>=12", probe=True).verdict == "yes"
        assert allot.can("bf16", device=new) and not allot.can("bf16", device=old) and not allot.can("bf16")
        unknown = allot.can("graphs", machine="mi250x")
        assert not unknown and unknown.verdict == "unknown"
        with allot.lease(need="bf16") as lease:
            assert lease.devices == (new,) and allot.can("bf16", device=lease.devices[0])
        assert allot.pick(best="fp8,graphs", good="graphs", plain=None) == "good"
        assert allot.pick(best="fp8", plain=None) == "plain"
        with raises(allot.ImpossibleError, "best: no"):
            allot.pick(best="fp8")
        answer = allot.can("graph-conditional-cooperative")
        print(answer.verdict, answer.reason, answer.remedy)
        """)
    assert line.startswith("no needs CUDA 12.6")
    assert "upgrade the driver" in line


def test_bad_input(node, python):
    node.add_nvidia()
    assert python.run("""
        import pickle
        for words, call in [
            ("grpahs", lambda: allot.can("grpahs")),
            ("feature", lambda: allot.can()),
            ("feature cannot be None", lambda: allot.can(None)),
            ("NUL", lambda: allot.can("graphs\\0fp8")),
            ("not a Device", lambda: allot.can("graphs", device=0)),
            ("either", lambda: allot.can("graphs", device=allot.devices()[0], machine="a30")),
            ("grpahs", lambda: allot.pick(first="graphs", never_reached="grpahs")),
            ("labels", lambda: allot.pick()),
            ("no CUDA device 1", lambda: allot.device(cuda=1)),
            ("no CUDA device -1", lambda: allot.device(cuda=-1)),
            ("ordinal", lambda: allot.device(cuda=2**32)),
            ("ordinal", lambda: allot.device(cuda="0")),
            ("nonesuch", lambda: allot.devices(machine="nonesuch")),
            ("machine cannot be 3", lambda: allot.devices(machine=3)),
        ]:
            with raises(allot.InputError, words):
                call()
        with raises(TypeError, "device.id"):
            pickle.dumps(allot.devices()[0])
        print("survived")
        """) == ["survived"]


def test_a_missing_library_is_named_at_first_use(python):
    code = """
        with raises(allot.MachineError, "set ALLOT_LIBRARY"):
            allot.devices()
        print("explained")
        """
    assert python.run(code, ALLOT_LIBRARY=None) == ["explained"]
