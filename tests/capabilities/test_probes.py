"""`--probe`, against a stand-in that follows graphs and refuses as real drivers are reported to."""

import importlib.metadata
import os
import subprocess

import pytest

from support import is_running, wait_until

HARD_ONE = "graph-conditional-cooperative"
PROBED = ["graphs", "graph-conditional", "graph-conditional-else", HARD_ONE, "cooperative-launch"]


def probe(can, feature=HARD_ONE, **options):
    entry = can.ask(feature, "--probe", **options)
    return entry["answer"], entry["source"]


@pytest.mark.parametrize("feature", PROBED)
def test_each_probe_works_on_a_new_driver(can, feature):
    can.card()
    assert probe(can, feature) == ("yes", "probe")
    assert can.modules_loaded()


def test_nothing_is_tried_without_the_flag(can):
    can.card()
    assert can.ask(HARD_ONE)["source"] == "table"
    assert not can.modules_loaded()


@pytest.mark.parametrize(
    ("cuda", "working"),
    [
        ("12.2", {"graphs", "cooperative-launch"}),
        ("12.5", {"graphs", "cooperative-launch", "graph-conditional"}),
        ("12.6", {"graphs", "cooperative-launch", "graph-conditional", HARD_ONE}),
    ],
)
def test_an_older_driver_refuses_just_what_it_lacks(can, cuda, working):
    can.card(cuda=cuda)
    assert {feature: probe(can, feature) for feature in PROBED} == {
        feature: ("yes" if feature in working else "no", "probe") for feature in PROBED
    }


def test_a_refusal_keeps_the_tables_remedy_and_adds_the_drivers_error(can):
    can.card(cuda="12.5", driver="555.42.02")
    entry = can.ask(HARD_ONE, "--probe")
    assert "needs CUDA 12.6" in entry["reason"] and "invalid argument" in entry["reason"]
    assert "cuda-compat" in entry["remedy"]


@pytest.mark.parametrize(
    ("cuda", "since", "table", "probed"), [("12.5", 12050, "no", "yes"), ("12.8", 12090, "yes", "no")]
)
def test_a_probe_overrules_the_table_and_selftest_reports_it(can, node, cuda, since, table, probed):
    can.card(cuda=cuda)
    node.nvidia.add_quirk("cooperative-bodies-since", since)
    assert (can.answer(HARD_ONE), probe(can)) == (table, (probed, "probe"))
    result = node.allot("selftest")
    [difference] = [line for line in result.stdout.splitlines() if line.startswith("FAIL")]
    assert result.returncode == 1 and HARD_ONE in difference and f"the table says {table}" in difference


def test_selftest_tries_every_probe_afresh(can, node):
    can.card(cuda="12.5")
    probe(can, "graphs")
    result = node.allot("selftest")
    assert [line.split()[0] for line in result.stdout.splitlines() if " probe " in line] == ["ok"] * len(
        PROBED
    )
    node.nvidia.fail("cuGraphLaunch", 801)
    assert node.allot("selftest").returncode == 1


def test_a_wrong_result_is_a_no(can, node):
    can.card()
    node.nvidia.add_quirk("miscomputes")
    entry = can.ask("graph-conditional", "--probe")
    assert entry["answer"] == "no" and "computed 1 instead of 3" in entry["reason"]


@pytest.mark.parametrize(("fault", "said"), [("hang", "did not answer"), ("crash", "crashed")])
def test_a_probe_that_hangs_or_crashes_is_unknown_and_is_not_remembered(can, node, clock, fault, said):
    can.card()
    getattr(node.nvidia, fault)("cuGraphLaunch")
    clock.skip_hangs()
    entry = can.ask(HARD_ONE, "--probe")
    assert entry["answer"] == "unknown" and said in entry["reason"] and "cuGraphLaunch" in entry["reason"]
    node.nvidia.clear_faults()
    assert probe(can) == ("yes", "probe")


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("cuDevicePrimaryCtxRetain", 46),
        ("cuMemAlloc", 2),
        ("cuModuleLoadData", 221),
        ("cuGraphInstantiateWithFlags", 2),
    ],
)
def test_a_probe_that_could_not_run_is_not_a_no(can, node, call, code):
    can.card()
    node.nvidia.fail(call, code)
    entry = can.ask(HARD_ONE, "--probe")
    assert (entry["answer"], entry["source"]) == ("yes", "table") and "could not be tried" in entry["reason"]
    node.nvidia.clear_faults()
    assert probe(can) == ("yes", "probe")


def test_a_probe_keeps_off_another_jobs_card_but_runs_inside_its_own(can, node):
    can.card()
    job = node.start("run", "--", "sh", "-c", "read go; allot can --probe graphs", stdin=subprocess.PIPE)
    wait_until(lambda: node.ls()["devices"][0]["leases"])
    assert "leased to another job" in can.ask("graphs", "--probe")["reason"]
    assert not can.modules_loaded()
    assert "worked" in job.communicate("go\n", timeout=30)[0]


def test_each_card_is_probed_itself(can, node):
    can.card()
    node.nvidia.fail("cuGraphLaunch", 801, can.card(speed=2))
    assert [device["answer"] for device in can.ask("graphs", "--probe")["devices"]] == ["yes", "no"]


@pytest.mark.parametrize(
    "change",
    [
        lambda node: node.nvidia.install(driver="580.95.05"),
        lambda node: node.nvidia.install(cuda="13.1"),
        lambda node: os.utime(node.libraries / "libcuda.so.1", (1, 1)),
        lambda node: node.nvidia.add_quirk("under-mps"),
        lambda node: node.add_nvidia(),
        lambda node: [path.write_text(path.read_text()[:-2]) for path in node.dir.glob("cache/allot/*")],
    ],
    ids=["driver", "cuda", "libcuda", "mps", "device", "torn"],
)
def test_a_result_is_remembered_until_what_it_rests_on_changes(can, node, change):
    can.card()
    assert probe(can, "graphs") == probe(can, "graphs") == ("yes", "probe")
    assert len(can.modules_loaded()) == 1
    change(node)
    assert probe(can, "graphs") == ("yes", "probe")
    assert len(can.modules_loaded()) == 2


def test_a_refusal_is_remembered_with_its_cause(can, node):
    can.card()
    node.nvidia.fail("cuGraphLaunch", 801)
    assert can.ask("graphs", "--probe") == can.ask("graphs", "--probe")
    assert len(can.modules_loaded()) == 1


def test_a_probe_works_with_nowhere_to_remember_it(can):
    can.card()
    assert probe(can, env={"XDG_CACHE_HOME": "/dev/null/cache"}) == ("yes", "probe")
    assert probe(can, env={"XDG_CACHE_HOME": None, "HOME": None}) == ("yes", "probe")


def test_a_built_in_machine_never_claims_a_probe(can):
    entry = can.ask("graphs", "--probe", "--machine", "a30")
    assert entry["source"] == "table" and "simulated" in entry["reason"]


def test_pick_probes_too(can, node):
    can.card()
    node.nvidia.add_quirk("miscomputes")
    assert node.allot("pick", "--probe", f"full={HARD_ONE}", "small=graphs", "none").stdout == "small\n"


@pytest.mark.parametrize("target", ["sm_75", "sm_90", "sm_120"])
def test_nvidias_assembler_takes_the_ptx_that_the_driver_is_given(can, node, target):
    try:
        files = importlib.metadata.files("nvidia-cuda-nvcc")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("ptxas comes with the Python package nvidia-cuda-nvcc, which is not installed")
    ptxas = next(file.locate() for file in files if file.name == "ptxas")
    can.card()
    node.allot("can", "--probe")
    modules = set(can.modules_loaded())
    assert len(modules) == 2
    for module in modules:
        (node.dir / "probe.ptx").write_text(module)
        result = node.run(
            [ptxas, "--warning-as-error", "--gpu-name", target, "probe.ptx", "-o", "probe.cubin"]
        )
        assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("command", "call", "only_last_card"),
    [
        ("can", "cuInit", False),
        ("can", "cuDevicePrimaryCtxRetain", False),
        ("can", "cuGraphLaunch", False),
        ("can", "cuDeviceGetAttribute", True),
        ("can", "nvmlDeviceGetMemoryInfo", True),
        ("selftest", "cuGraphLaunch", False),
    ],
)
def test_a_hung_driver_costs_one_deadline_however_many_cards_and_probes(
    can, node, clock, command, call, only_last_card
):
    cards = [can.card() for _ in range(8)]
    node.nvidia.hang(call, cards[-1] if only_last_card else None)
    clock.skip_hangs()
    result = node.allot(command, *["--probe"] * (command == "can"))
    assert len(node.nvidia.stalls) == result.stderr.count("slow to answer") == 1
    assert "did not answer" in result.stdout or "has just hung" in result.stdout


@pytest.mark.parametrize("fault", ["hang", "crash"])
def test_trouble_at_a_later_card_leaves_the_earlier_ones_answer(can, node, clock, fault):
    can.card()
    getattr(node.nvidia, fault)("cuDeviceGetAttribute", can.card())
    clock.skip_hangs()
    entry = can.ask("bf16")
    assert [device["answer"] for device in entry["devices"]] == ["yes", "unknown"]


@pytest.mark.parametrize(
    "code", [214, 304, 702, 719, 999], ids=["ecc", "os", "watchdog", "launch", "unknown"]
)
def test_a_fault_of_the_card_is_unknown_and_is_not_remembered(can, node, code):
    can.card()
    node.nvidia.fail("cuGraphLaunch", code)
    entry = can.ask("graphs", "--probe")
    assert entry["answer"] == "unknown" and f"error {code}" in entry["reason"]
    node.nvidia.clear_faults()
    assert probe(can, "graphs") == ("yes", "probe")


def test_selftest_corrects_a_remembered_result(can, node):
    can.card()
    node.nvidia.fail("cuGraphLaunch", 801)
    assert probe(can, "graphs") == ("no", "probe")
    node.nvidia.clear_faults()
    assert node.allot("selftest").returncode == 0
    assert probe(can, "graphs") == ("yes", "probe")


def test_a_relative_cache_folder_is_ignored(can, node):
    can.card()
    probe(can, "graphs", env={"XDG_CACHE_HOME": "here", "HOME": node.dir / "home"})
    assert list(node.dir.glob("home/.cache/allot/*")) and not (node.dir / "here").exists()


@pytest.mark.parametrize("request_", [["-g", "0.25"], ["-g", "0.005"], ["-m", "300M"]], ids=" ".join)
def test_a_probe_runs_inside_a_share_of_any_size(can, node, request_):
    can.card()
    assert "worked" in node.allot("run", *request_, "--", "allot", "can", "--probe", "graphs").stdout


def test_a_probe_finds_its_card_where_libcuda_counts_otherwise(can, node):
    """As under an MPS daemon that was given only the second card."""
    withheld, _ = can.card(), can.card()
    node.remove_library("nvidia-ml")
    node.nvidia.set(withheld, excluded=True)
    devices = can.ask("graphs", "--probe")["devices"]
    assert [(device["answer"], device["source"]) for device in devices] == [
        ("unknown", None),
        ("yes", "probe"),
    ]


def test_a_hung_probe_does_not_outlive_the_command(can, node):
    can.card()
    node.nvidia.hang("cuGraphLaunch")
    asker = node.start("can", "--probe", "graphs")
    # Once it hangs it writes no more, so no broken pipe would end it.
    (helper,) = wait_until(lambda: node.nvidia.stalls)
    assert is_running(helper)
    asker.kill()
    wait_until(lambda: not is_running(helper))


def test_a_card_that_was_tried_does_not_speak_for_one_that_was_not(can, node):
    can.card()
    node.nvidia.fail("cuDevicePrimaryCtxRetain", 46, can.card())
    entry = can.ask("graphs", "--probe")
    assert (entry["answer"], entry["source"]) == ("yes", "table")
    assert entry["reason"].startswith("GPU 1: it could not be tried")
