"""Choosing a mode, and choosing a device, by features."""

import pytest

LADDER = ["full_graph=graph-conditional-cooperative", "no_while_loops=graphs", "no_graphs"]


@pytest.mark.parametrize(
    ("cuda", "label"), [("12.6", "full_graph"), ("12.5", "no_while_loops"), ("9.2", "no_graphs")]
)
def test_pick_prints_the_first_label_that_holds_and_says_why_not_the_others(can, node, cuda, label):
    can.card(cuda=cuda)
    result = node.allot("pick", *LADDER)
    assert (result.returncode, result.stdout) == (0, f"{label}\n")
    passed_over = [line for line in result.stderr.splitlines() if "passing over" in line]
    assert len(passed_over) == [alternative.split("=")[0] for alternative in LADDER].index(label)
    assert all(f"this is {cuda}" in line for line in passed_over)


def test_pick_passes_over_what_is_unknown(can, node):
    can.card()
    node.remove_library("cuda")
    result = node.allot("pick", *LADDER)
    assert result.stdout == "no_graphs\n" and "is unknown" in result.stderr


def test_an_alternative_needs_all_of_its_features(can, node):
    can.card(cc=8.0)
    assert node.allot("pick", "a=bf16,fp8", "b=bf16,cc>=8.0,runs-cuda=12.4").stdout == "b\n"
    result = node.allot("pick", "a=bf16,fp8")
    assert (result.returncode, result.stdout) == (1, "")


@pytest.mark.parametrize("alternatives", [["plain", "later=grahps"], ["cuda>=12.6"], ["=bf16"], ["a="], []])
def test_a_bad_alternative_is_refused_even_after_one_that_holds(node, alternatives):
    result = node.allot("pick", *alternatives)
    assert (result.returncode, result.stdout) == (2, "")


@pytest.fixture
def a100(can):
    """Beside a V100, which has the higher index and so would be chosen."""
    card = can.card(cc=8.0, name="NVIDIA A100")
    can.card(cc=7.0, name="Tesla V100")
    return card


def test_a_bf16_job_never_lands_on_a_v100(node, a100):
    assert node.allot("run", "--", "cuda-devices").stdout.split() != [a100.uuid]
    assert node.allot("run", "--need", "bf16", "--", "cuda-devices").stdout.split() == [a100.uuid]
    assert node.allot("run", "-g", "all", "--need", "bf16", "--", "cuda-devices").stdout.split() == [
        a100.uuid
    ]


def test_it_waits_for_a_capable_card_rather_than_take_another(node, a100):
    node.use(a100, pid=1, memory=1 << 30)
    assert node.allot("run", "--need", "bf16", "--wait", "0", "--", "true").returncode == 75


@pytest.mark.parametrize(
    "options", [["--need", "fp8"], ["-g", "2", "--need", "bf16"], ["--need", "bf16", "--need", "cc<8"]]
)
def test_a_need_that_too_few_meet_is_refused_with_the_reason(node, a100, options):
    result = node.allot("run", *options, "--", "touch", "ran")
    assert result.returncode == 125 and "--need" in result.stderr and "this is" in result.stderr
    assert not (node.dir / "ran").exists()


def test_unknown_does_not_meet_a_need(node, a100):
    node.remove_library("cuda")
    result = node.allot("run", "--need", "bf16", "--", "true")
    assert result.returncode == 125 and "libcuda" in result.stderr


def test_a_misspelt_need_is_bad_usage(node):
    result = node.allot("run", "--need", "bf61", "--", "true")
    assert result.returncode == 125 and "did you mean 'bf16'" in result.stderr


def test_a_line_of_a_list_adds_to_the_needs_of_the_command_line(node, a100):
    (node.dir / "list").write_text("#allot --need bf16\n" + "cuda-devices\n" * 6)
    assert node.allot("map", "--no-log", "list").stdout.split() == [a100.uuid] * 6
    result = node.allot("map", "--no-log", "--need", "cc<8", "list")
    assert result.returncode == 2 and "line 1" in result.stderr
