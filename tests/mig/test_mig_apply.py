"""Changing layouts, and every way in which that can go wrong."""

import signal

import pynvml
import pytest

from partitioning import apply, names
from support.jobs import Job
from support.mig import MODELS, MigCard, Mishap

# From, the command's words, to, and the steps between. Together they have each kind of step.
CHANGES = {
    "on": (None, "apply 3g.20gb 4g.20gb", "4g.20gb@0 3g.20gb@4", 5),
    "over": ("1g.5gb@0 1c+2c.3g.20gb@4", "apply 3g.20gb 4g.20gb", "4g.20gb@0 3g.20gb@4", 7),
    "off": ("2g.10gb@2 3g.20gb@4", "off", None, 5),
}
EVERY_STEP = [(change, step) for change, (*_, steps) in CHANGES.items() for step in range(1, steps + 1)]


@pytest.mark.parametrize("model", MODELS)
def test_any_card_takes_as_many_of_each_profile_as_it_says(node, model):
    gpu = MigCard(node, model, "")
    for profile in gpu.profiles:
        apply(node, f"{profile.name}:max", check=True)
        assert names(gpu.layout) == [profile.name] * profile.most
    assert [device["id"] for device in node.ls()["devices"]] == [partition.id for partition in gpu.partitions]
    node.allot("mig", "off", "--device", 0, check=True)
    assert [device["id"] for device in node.ls()["devices"]] == [gpu.id]


def test_a_list_of_cards_may_have_blanks(node):
    MigCard(node, next(iter(MODELS)), "")
    plain, blank = (node.allot("mig", "show", "--device", cards, check=True) for cards in ("0,0", "0, 0"))
    assert blank.stdout == plain.stdout


@pytest.mark.parametrize("profiles", ["3g.20gb 4g.20gb", "4g.20gb 3g.20gb"])
def test_the_order_of_profiles_does_not_matter(node, profiles):
    gpu = MigCard(node)
    apply(node, *profiles.split(), check=True)
    assert gpu.layout == "4g.20gb@0 3g.20gb@4"


def test_slices_that_add_up_but_do_not_fit_change_nothing(node):
    gpu = MigCard(node, layout="7g.40gb@0")
    result = apply(node, "1g.10gb:4", "1g.5gb:3")
    assert (result.returncode, gpu.changes) == (1, 0)
    reason, _, nearest = result.stderr.partition("the nearest layout that fits is ")
    assert "11 memory slots, and the card has 8" in reason
    apply(node, *nearest.split(), check=True)
    assert len(gpu.partitions) == 5


def test_one_card_that_cannot_comply_keeps_all_from_being_touched(node):
    cards = MigCard(node), MigCard(node, "a30")
    result = apply(node, "1g.5gb", device="all")
    assert "GPU 1" in result.stderr
    assert [gpu.changes for gpu in cards] == [0, 0]


def test_all_means_the_cards_that_have_mig(node):
    node.nvidia.fail("nvmlDeviceGetMigMode", pynvml.NVML_ERROR_NOT_SUPPORTED, node.add_nvidia()[0])
    gpu = MigCard(node)
    assert "has no MIG" in apply(node, "7g.40gb").stderr
    apply(node, "7g.40gb", device="all", check=True, env={"CUDA_VISIBLE_DEVICES": ""})
    assert gpu.layout == "7g.40gb@0"


@pytest.mark.parametrize("change", CHANGES)
def test_a_dry_run_prints_the_very_steps_and_a_second_run_has_none(node, change):
    before, words, after, steps = CHANGES[change]
    gpu = MigCard(node, layout=before)
    command = ["mig", *words.split(), "--device", 0]
    plan = node.allot(*command, "--dry-run", check=True).stdout
    assert (len(plan.splitlines()), gpu.changes) == (steps, 0)
    assert node.allot(*command, check=True).stdout == plan
    assert "nothing to change" in node.allot(*command, check=True).stdout
    assert (gpu.layout, gpu.changes) == (after, steps)


def test_instances_that_can_stay_keep_their_uuids(node):
    gpu = MigCard(node, layout="1g.5gb@1 2g.10gb@2 1g.5gb@5")
    kept = gpu.partitions[:2]
    apply(node, "3g.20gb", "2g.10gb", "1g.5gb", check=True)
    assert set(kept) < set(gpu.partitions)


@pytest.mark.parametrize("user", ["lease", "process"])
def test_an_instance_in_use_is_never_touched(node, user):
    gpu = MigCard(node, layout="1g.5gb@3 3g.20gb@4")
    used = gpu.partitions[0]
    if user == "lease":
        Job(node, "--device", used.id).running()
    else:
        gpu.use(used, 4242)
    for words in (["apply", "4g.20gb", "1g.5gb"], ["apply", "3g.20gb"], ["off"]):
        result = node.allot("mig", *words, "--device", 0, env={"CUDA_VISIBLE_DEVICES": ""})
        assert (result.returncode, gpu.changes) == (1, 0)
        assert "1g.5gb at slot 3 is in use" in result.stderr
    apply(node, "2g.10gb:2", "1g.5gb:max", check=True)
    assert used in gpu.partitions
    assert names(gpu.layout) == ["1g.5gb"] * 3 + ["2g.10gb"] * 2


@pytest.mark.parametrize(
    ("before", "wanted", "after"),
    [
        ("1c+1c+1c.3g.20gb@4", "1c.3g.20gb:3 2c.3g.20gb", "2c.3g.20gb@0 1c+1c+1c.3g.20gb@4"),
        ("1c.3g.20gb@0 1c.3g.20gb@4", "1c.3g.20gb:3", "1c+1c.3g.20gb@0 1c.3g.20gb@4"),
    ],
)
def test_parts_in_use_keep_their_grouping(node, before, wanted, after):
    gpu = MigCard(node, layout=before)
    used = gpu.partitions
    for partition in used:
        gpu.use(partition, 4242)
    apply(node, *wanted.split(), check=True)
    assert gpu.layout == after
    assert set(used) < set(gpu.partitions)


def test_the_mode_is_not_changed_under_a_job(node):
    gpu = MigCard(node)
    Job(node).running()
    result = apply(node, "1g.5gb")
    assert (result.returncode, gpu.changes) == (1, 0)
    assert "in use" in result.stderr


@pytest.mark.parametrize(
    ("activation", "advice"),
    [(pynvml.NVML_ERROR_IN_USE, "DCGM"), (pynvml.NVML_ERROR_RESET_REQUIRED, "reboot")],
)
def test_a_pending_mode_says_what_to_do_and_is_finished_after_the_reset(node, activation, advice):
    gpu = MigCard(node)
    gpu.behave(activation=activation)
    for _ in range(2):
        result = apply(node, "7g.40gb")
        assert (result.returncode, gpu.layout) == (75, None)
        assert advice in result.stderr
    assert "pending" in node.allot("doctor").stdout
    gpu.reset()
    apply(node, "7g.40gb", check=True)
    assert gpu.layout == "7g.40gb@0"


def test_off_calls_a_pending_mode_off(node):
    gpu = MigCard(node)
    gpu.behave(activation=pynvml.NVML_ERROR_RESET_REQUIRED)
    apply(node, "7g.40gb")
    node.allot("mig", "off", "--device", 0, check=True)
    gpu.reset()
    assert gpu.layout is None


def test_profiles_that_are_told_only_once_mig_is_on_are_planned_then(node):
    gpu = MigCard(node)
    gpu.behave(silent_when_off=True)
    assert (apply(node, "3g.20gb:3").returncode, gpu.layout) == (1, None)
    apply(node, "3g.20gb:2", check=True)
    assert gpu.layout == "3g.20gb@0 3g.20gb@4"


@pytest.mark.parametrize("mishap", [Mishap.REFUSED, Mishap.CRASH], ids=["refused", "crashed"])
@pytest.mark.parametrize(("change", "step"), EVERY_STEP)
def test_a_failure_at_any_step_puts_the_layout_back(node, change, step, mishap):
    before, words, *_ = CHANGES[change]
    gpu = MigCard(node, layout=before)
    gpu.behave(mishap=(step, mishap))
    result = node.allot("mig", *words.split(), "--device", 0)
    assert (result.returncode, gpu.layout) == (1, before)
    assert "as it was before" in result.stderr


def test_a_failure_on_one_card_puts_the_others_back_too(node):
    first, second = (MigCard(node, layout="2g.10gb@2") for _ in range(2))
    first.behave(silent_when_off=True)
    second.behave(mishap=(2, Mishap.REFUSED))
    assert node.allot("mig", "off", "--device", "all").returncode == 1
    assert first.layout == second.layout == "2g.10gb@2"


def test_a_layout_that_cannot_be_put_back_is_not_said_to_be(node):
    MigCard(node, layout="7g.40gb@0")
    node.nvidia.fail("nvmlDeviceCreateGpuInstanceWithPlacement", pynvml.NVML_ERROR_UNKNOWN)
    result = apply(node, "1g.5gb")
    assert result.returncode == 1
    assert "could not be put back" in result.stderr


@pytest.mark.parametrize(("change", "step"), EVERY_STEP)
def test_after_a_kill_at_any_step_running_it_again_finishes(node, change, step):
    before, words, after, steps = CHANGES[change]
    gpu = MigCard(node, layout=before)
    gpu.behave(mishap=(step, Mishap.CALLER_KILLED))
    command = ["mig", *words.split(), "--device", 0]
    assert node.allot(*command).returncode == -signal.SIGKILL
    node.allot(*command, check=True)
    assert (gpu.layout, gpu.changes) == (after, steps)


@pytest.mark.parametrize(("layout", "privilege"), [(None, "CAP_SYS_ADMIN"), ("7g.40gb@0", "mig/config")])
def test_a_missing_privilege_is_named(node, layout, privilege):
    gpu = MigCard(node, layout=layout)
    gpu.behave(unprivileged=True)
    result = apply(node, "1g.5gb")
    assert (result.returncode, gpu.layout) == (1, layout)
    assert privilege in result.stderr
