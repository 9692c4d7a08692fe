"""allot doctor: what was found, what is wrong and how to fix it, all on stdout."""

import pytest

from support.nvidia import CUDA_STUB, DRIVER_VERSION, GPU_IS_LOST, VERSION_MISMATCH


def problems(node, *args, **options):
    """Each problem with its fix. The exit status must agree with them."""
    result = node.allot("doctor", *args, **options)
    found = [part.split("\n\n")[0] for part in result.stdout.split("problem: ")[1:]]
    assert (result.returncode, result.stderr) == (1 if found else 0, "")
    assert all("\n    fix: " in problem for problem in found)
    return found


def assert_names(problem, *words):
    assert [word for word in words if word not in problem] == []


def test_a_sound_machine_is_described_and_left_as_it_was(node):
    (card,) = node.add_nvidia()
    assert problems(node) == []
    assert_names(node.allot("doctor").stdout, card.name, DRIVER_VERSION, str(node.state), "no problems found")
    assert not node.state.exists()


@pytest.mark.parametrize("machine", ["a100x4", "a100x4-slurm", "mi250x", "a30", "spark"])
def test_nothing_is_wrong_with_a_built_in_machine(node, machine):
    assert problems(node, "--machine", machine) == []


def test_no_gpu_is_nothing_to_mend(node):
    assert problems(node) == []
    assert "no GPU found" in node.allot("doctor").stdout


def test_a_mask_that_hides_everything_is_one_problem(node):
    node.add_nvidia(4)
    (problem,) = problems(node, env={"CUDA_VISIBLE_DEVICES": ""})
    assert_names(problem, "CUDA_VISIBLE_DEVICES=''", "3 more", "unset")
    assert problems(node, env={"CUDA_VISIBLE_DEVICES": "2"}) == []


def test_the_masks_of_a_lease_are_no_problem(node):
    node.add_nvidia()
    node.add_amd()
    assert node.allot("run", "--", "allot", "doctor").returncode == 0


def test_rocr_and_hip_filtering_twice(node):
    node.add_amd(4)
    found = problems(node, env={"ROCR_VISIBLE_DEVICES": "2", "HIP_VISIBLE_DEVICES": "2"})
    assert any("both filter" in problem and "alone" in problem for problem in found)


def test_a_user_outside_the_render_group(node, unprivileged):
    for card in node.add_amd(2):
        card.node.chmod(0)
    (problem,) = problems(node, **unprivileged)
    assert_names(problem, "/dev/dri/renderD128", "usermod -aG render")


def test_a_container_without_its_nodes(node):
    for card in node.add_nvidia(2):
        card.node.unlink()
    (problem,) = problems(node)
    assert_names(problem, "/dev/nvidia0", "--gpus")


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        ("nvmlInit", VERSION_MISMATCH, ["mismatch", DRIVER_VERSION, "reboot"]),
        ("nvmlDeviceGetHandleByIndex", GPU_IS_LOST, ["fallen off the bus", "dmesg"]),
        ("cuInit", CUDA_STUB, ["stub", "LD_LIBRARY_PATH"]),
        ("cuInit", 999, ["error 999", "nvidia-uvm"]),
    ],
)
def test_a_driver_fault(node, call, code, words):
    node.add_nvidia(2)
    node.nvidia.fail(call, code)
    (problem,) = problems(node)
    assert_names(problem, *words)


@pytest.mark.parametrize("library", ["nvidia-ml", "cuda"])
def test_a_missing_library(node, library):
    node.add_nvidia()
    node.remove_library(library)
    (problem,) = problems(node)
    assert_names(problem, f"lib{library}.so.1", "install")


def test_persistence_mode_off_is_only_the_doctors_business(node):
    for card in node.add_nvidia(2):
        node.nvidia.set(card, persistent=False)
    (problem,) = problems(node)
    assert_names(problem, "persistence", "nvidia-smi -pm 1")
    assert node.allot("ls", "--json").stderr == ""


def test_a_state_folder_that_others_cannot_use(node):
    node.state.mkdir()
    node.state.chmod(0o755)
    (problem,) = problems(node)
    assert_names(problem, str(node.state), "chmod 1777")
    node.state.chmod(0o1777)
    assert problems(node) == []


@pytest.mark.parametrize("made", [True, False])
def test_a_state_folder_that_others_cannot_reach(node, made):
    state = node.dir / "home/state"
    state.parent.mkdir(mode=0o700)
    if made:
        state.mkdir()
        state.chmod(0o1777)
    (problem,) = problems(node, env={"ALLOT_STATE_DIR": state})
    assert f"{state.parent} is closed" in problem


def test_a_state_folder_that_cannot_be_made(node):
    (problem,) = problems(node, env={"ALLOT_STATE_DIR": node.dir / "no/such"})
    assert "cannot be made" in problem
