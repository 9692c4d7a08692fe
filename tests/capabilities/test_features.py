"""`allot can`: each answer, and what it says."""

import json
import subprocess

import pytest

from support import build_dir
from support.node import REPOSITORY

# A feature, the CUDA version just below its threshold, and the threshold.
CUDA_THRESHOLDS = [
    ("graphs", "9.2", "10.0"),
    ("graph-conditional", "12.2", "12.3"),
    ("graph-conditional-else", "12.7", "12.8"),
    ("graph-conditional-cooperative", "12.5", "12.6"),
    ("cooperative-launch", "8.0", "9.0"),
    ("vmm", "10.1", "10.2"),
    ("async-alloc", "11.1", "11.2"),
    ("managed-memory", "5.5", "6.0"),
    ("clusters", "11.7", "11.8"),
    ("tma", "11.8", "12.0"),
    ("green-contexts", "12.3", "12.4"),
    ("fp16", "8.0", "9.0"),
    ("tf32", "10.2", "11.0"),
    ("bf16", "10.2", "11.0"),
    ("fp8", "11.7", "11.8"),
    ("fp4", "12.7", "12.8"),
    ("wgmma", "11.8", "12.0"),
]

CARD_THRESHOLDS = [
    ("cooperative-launch", 5.3, 6.0),
    ("graph-conditional-cooperative", 5.3, 6.0),
    ("clusters", 8.9, 9.0),
    ("tma", 8.9, 9.0),
    ("green-contexts", 5.3, 6.0),
    ("fp16", 6.2, 7.0),
    ("tf32", 7.5, 8.0),
    ("bf16", 7.5, 8.0),
    ("fp8", 8.7, 8.9),
    ("fp4", 9.0, 10.0),
    ("wgmma", 8.9, 9.0),
    ("wgmma", 10.0, 9.0),
    ("wgmma", 12.0, 9.0),
]


@pytest.mark.parametrize(("feature", "below", "at"), CUDA_THRESHOLDS)
def test_a_feature_comes_with_its_cuda_version(can, node, feature, below, at):
    can.card(cc=10.0 if feature == "fp4" else 9.0, cuda=below)
    refusal = can.ask(feature)
    assert refusal["answer"] == "no"
    assert refusal["reason"].startswith(f"needs CUDA {at}") and f"this is {below}" in refusal["reason"]
    node.nvidia.install(cuda=at)
    assert can.answer(feature) == "yes"


@pytest.mark.parametrize(("feature", "lacking", "having"), CARD_THRESHOLDS)
def test_a_feature_comes_with_its_compute_capability(can, node, feature, lacking, having):
    card = can.card(cc=lacking)
    refusal = can.ask(feature)
    assert refusal["answer"] == "no"
    assert f"capability {having}" in refusal["reason"] and f"this is {lacking}" in refusal["reason"]
    node.nvidia.set(card, capability=having)
    assert can.answer(feature) == "yes"


def test_the_thresholds_cover_the_whole_table(can, node):
    can.card()
    result = node.allot("can", "--json")
    listed = {entry["feature"] for entry in json.loads(result.stdout)["features"]}
    assert listed == {feature for feature, _, _ in CUDA_THRESHOLDS} | {"mig", "unified-memory"}
    assert result.returncode == 0


def test_a_no_names_what_is_needed_what_is_here_and_the_remedy(can, node):
    can.card(cuda="12.5", driver="555.42.02")
    result = node.allot("can", "graph-conditional-cooperative")
    assert result.returncode == 1
    assert result.stdout == (
        "graph-conditional-cooperative  no  needs CUDA 12.6 (driver R560); this is 12.5 (555.42.02): "
        "upgrade the driver or install cuda-compat\n"
    )


@pytest.mark.parametrize(
    ("feature", "attribute"),
    [
        ("cooperative-launch", 95),
        ("graph-conditional-cooperative", 95),
        ("vmm", 102),
        ("async-alloc", 115),
        ("managed-memory", 83),
        ("clusters", 120),
        ("tma", 127),
    ],
)
def test_an_attribute_overrules_the_versions(can, node, feature, attribute):
    node.nvidia.set(can.card(), denied_attribute=attribute)
    entry = can.ask(feature)
    assert (entry["answer"], entry["source"]) == ("no", "attribute")


def test_mps_rules_out_a_cooperative_kernel_in_a_conditional_node_on_any_version(can, node):
    can.card(cuda="13.3")
    node.nvidia.add_quirk("under-mps")
    refusal = can.ask("graph-conditional-cooperative")
    assert refusal["answer"] == "no" and "MPS" in refusal["reason"]
    assert can.answer("graph-conditional") == can.answer("cooperative-launch") == "yes"


def test_mig_is_what_nvml_says(can, node):
    can.card()
    assert can.answer("mig") == "yes"
    node.nvidia.fail("nvmlDeviceGetMigMode", 3)
    assert can.answer("mig") == "no"
    node.remove_library("nvidia-ml")
    assert can.answer("mig") == "unknown"


@pytest.mark.parametrize(("machine", "answer"), [("spark", "yes"), ("a30", "no"), ("mi250x", "no")])
def test_unified_memory(can, machine, answer):
    assert can.answer("unified-memory", "--machine", machine) == answer


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        *[
            (q, "yes")
            for q in ("cuda>=12.6", "cuda>12.5", "cuda=12", "cuda<12.10", "cuda>=12.6.3", "CUDA >= 12")
        ],
        *[(q, "no") for q in ("cuda>=12.7", "cuda>12.6", "cuda<12.6", "cuda>=12.10", "cuda!=12.6")],
        *[(q, "yes") for q in ("cc>=8.6", "cc==8.6", "cc<=8.6", "cc<10.0", "cc=8")],
        *[(q, "no") for q in ("cc>=8.7", "cc>=10.0", "cc>8")],
        *[(q, "yes") for q in ("driver>=560", "driver=560", "driver>=560.35.03", "driver>560.9")],
        *[(q, "no") for q in ("driver>=561", "driver>560", "driver>=560.35.04")],
    ],
)
def test_comparisons_go_by_numbers(can, question, answer):
    can.card(cc=8.6, cuda="12.6", driver="560.35.03")
    assert can.answer(question) == answer


@pytest.mark.parametrize(
    ("toolkit", "cuda", "cc", "answer"),
    [
        ("11.8", "11.0", 8.0, "yes"),
        ("11.8", "10.2", 7.0, "no"),
        ("12.4", "12.0", 8.0, "yes"),
        ("12.4", "11.8", 8.0, "no"),
        ("12.4.1", "13.0", 8.0, "yes"),
        ("13.1", "13.0", 7.5, "yes"),
        ("13.0", "12.9", 8.0, "no"),
        ("13.0", "13.0", 7.0, "no"),
        ("12.0", "12.0", 3.7, "no"),
        ("10.2", "10.1", 7.0, "no"),
        ("10.2", "10.2", 7.0, "yes"),
    ],
)
def test_a_program_starts_on_any_driver_of_its_major_version(can, toolkit, cuda, cc, answer):
    can.card(cc=cc, cuda=cuda)
    assert can.answer(f"runs-cuda={toolkit}") == answer


def test_starting_is_another_question_than_having_the_features(can):
    can.card(cuda="11.4", driver="470.82.01")
    assert "minor-version" in can.ask("runs-cuda=11.8")["reason"]
    assert can.answer("cuda>=11.8") == can.answer("fp8") == "no"


def test_the_answer_is_that_of_the_libcuda_in_use_and_not_of_the_module(can, node):
    can.card(cuda="12.4", driver="550.54.15")
    assert can.answer("graph-conditional-else") == "no"
    node.nvidia.install(driver="550.54.15", cuda="12.8")  # cuda-compat
    assert can.answer("graph-conditional-else") == "yes"
    assert can.answer("driver>=570") == "no"


def test_the_answer_is_for_every_usable_device(can, node):
    can.card(cc=7.0, name="Tesla V100")
    can.card(cc=8.0, name="NVIDIA A100", speed=2)
    entry = can.ask("bf16")
    assert [device["answer"] for device in entry["devices"]] == ["no", "yes"]
    assert entry["answer"] == "no" and entry["reason"].startswith("GPU 0: ") and "V100" in entry["reason"]
    assert can.answer("bf16", "--device", "1") == "yes"
    # In CUDA's default order the faster card is 0.
    assert can.ask("bf16", env={"CUDA_VISIBLE_DEVICES": "0"})["answer"] == "yes"


@pytest.mark.parametrize(
    ("target", "formats"),
    [
        (80003, ""),
        (90006, "fp16"),
        (90008, "fp16 bf16"),
        (90010, "fp16 bf16"),
        (90402, "fp16 tf32 bf16 fp8"),
        (90500, "fp16 bf16 fp8 fp4"),
        (100300, "fp16"),
        (110000, "fp16 bf16"),
        (120001, "fp16 bf16 fp8"),
    ],
)
def test_amd_has_number_formats_by_target(node, target, formats):
    node.add_amd(gfx=target)
    document = json.loads(node.allot("can", "--json", "fp16,tf32,bf16,fp8,fp4").stdout)
    assert {entry["feature"]: entry["answer"] for entry in document["features"]} == {
        name: "yes" if name in formats.split() else "no" for name in ("fp16", "tf32", "bf16", "fp8", "fp4")
    }


def test_what_is_not_known_of_amd_is_unknown_and_what_is_cudas_is_no(can, node):
    node.add_amd(gfx=130000)
    assert can.answer("bf16") == can.answer("graphs") == "unknown"
    assert can.answer("wgmma") == can.answer("cuda>=11") == can.answer("runs-cuda=12.4") == "no"


def test_with_no_device_the_answer_is_no(can):
    assert can.answer("graphs") == "no"


@pytest.mark.parametrize(
    "breakage",
    [
        lambda node: node.remove_library("cuda"),
        lambda node: node.nvidia.fail("cuInit", 803),
        lambda node: node.nvidia.fail("nvmlInit", 18),
        lambda node: node.nvidia.crash("cuInit"),
        lambda node: node.nvidia.hang("cuInit"),
    ],
    ids=["absent", "mismatch", "nvml-mismatch", "crash", "hang"],
)
def test_with_a_driver_that_cannot_be_asked_the_answer_is_unknown(can, node, clock, breakage):
    can.card()
    breakage(node)
    clock.skip_hangs()
    entry = can.ask("graphs")
    assert entry["answer"] == "unknown" and entry["reason"]


def test_a_no_outweighs_an_unknown(can, node):
    can.card(cc=7.0)
    node.remove_library("nvidia-ml")
    assert node.allot("can", "graphs", "mig").returncode == 3
    assert node.allot("can", "mig", "bf16").returncode == 1


@pytest.mark.parametrize(
    ("word", "hint"),
    [
        ("grahps", "did you mean 'graphs'"),
        ("graph_conditional", "did you mean 'graph-conditional'"),
        ("bf61", "did you mean 'bf16'"),
        ("cdua>=12", "did you mean 'cuda'"),
        ("cuda", "in quotes"),
        *[
            (word, "cuda>=12.6")
            for word in ("cuda>=", "cuda=>12", "cuda>=12.", "cuda>=12060", "cuda>=twelve")
        ],
        ("cc>=80", "cc>=8.0"),
        ("driver>=12.6", "driver>=550"),
        ("runs-cuda>=12.4", "runs-cuda=12.4"),
        ("bf16=1", "alone"),
        ("bf16,", "unknown feature"),
    ],
)
def test_what_is_not_understood_is_never_a_no(node, word, hint):
    result = node.allot("can", word)
    assert (result.returncode, result.stdout) == (2, "")
    assert hint in result.stderr and result.stderr.count("\n") == 1


def test_a_snapshot_answers_as_its_machine_did(can, node):
    can.card(cc=8.9, cuda="12.5", driver="555.42.02")
    (node.dir / "snapshot").write_text(node.allot("snapshot").stdout)
    replayed = node.allot("can", "--machine", node.dir / "snapshot")
    assert replayed.stdout == node.allot("can").stdout and "555.42.02" in replayed.stdout


def test_the_manual_has_todays_table():
    page = (REPOSITORY / "docs/capabilities.md").read_text()
    made = subprocess.run(
        [build_dir() / "feature-page"], input=page, text=True, capture_output=True, check=True
    )
    assert made.stdout == page, "run `make docs`"


def test_an_integrated_gpu_that_no_job_would_get_has_no_say(can, node):
    node.add_intel(driver="i915", integrated=True)
    assert can.answer("unified-memory") == "yes"
    can.card()
    assert can.answer("graph-conditional") == can.answer("bf16") == "yes"
    assert can.answer("graph-conditional", "--device", "1") == "no"
    node.nvidia.fail("nvmlInit", 18)
    assert can.answer("graph-conditional") == "unknown"


@pytest.mark.parametrize("add", ["add_amd", "add_intel", "add_tpu"])
def test_each_vendors_devices_answer_for_themselves(can, node, add):
    can.card()
    getattr(node, add)()
    entry = can.ask("graph-conditional", "--probe")
    nvidia, *others = [device["answer"] for device in entry["devices"]]
    assert (entry["answer"], nvidia, set(others)) == ("no", "yes", {"no"})


@pytest.mark.parametrize(
    ("common_node", "options", "needed", "remedy"),
    [
        ("nvgpu/igpu0/ctrl", {"memory": None}, "12.8;", "upgrade JetPack or install cuda-compat"),
        ("dxg", {}, "12.8 (driver R570)", "upgrade the driver in Windows, and install none in WSL"),
        (None, {"name": "NVIDIA GeForce RTX 4090"}, "12.8 (driver R570)", "upgrade the driver"),
    ],
    ids=["jetson", "wsl2", "geforce"],
)
def test_the_remedy_is_one_that_works_on_the_platform(can, node, common_node, options, needed, remedy):
    can.card(cuda="12.6", **options)
    if common_node:
        node.nvidia.use_common_node(common_node)
    entry = can.ask("graph-conditional-else")
    assert entry["reason"].startswith(f"needs CUDA {needed}") and entry["remedy"] == remedy
    assert can.ask("graph-conditional", "--probe")["source"] == "probe"


@pytest.mark.parametrize(
    ("question", "remedy"),
    [
        ("cuda=12.4", "older"),
        ("driver=550", "older"),
        ("cuda<12.6", "older"),
        ("cuda=12.8", "upgrade"),
        ("driver>560", "upgrade"),
    ],
)
def test_the_remedy_points_towards_the_version_that_is_wanted(can, question, remedy):
    can.card(cuda="12.6", driver="560.35.03")
    assert remedy in can.ask(question)["remedy"]


def test_an_old_driver_under_mps_is_told_of_both(can, node):
    can.card(cuda="12.5")
    node.nvidia.add_quirk("under-mps")
    reason = can.ask("graph-conditional-cooperative")["reason"]
    assert "needs CUDA 12.6" in reason and "MPS" in reason
