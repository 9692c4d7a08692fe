"""What a job and its ranks get under a real Slurm, Open MPI and MPICH."""

import json
import re

import pytest

from slurm import RELEASES, two_nodes
from support.mig import MigCard
from support.needs import needs_namespaces
from support.node import REPOSITORY
from sweeping import eventually, results, words_of, write_list

pytestmark = needs_namespaces

# Each line is what the stand-in for CUDA shows the process.
SAY_CARDS = """sh -c 'echo "cards $(cuda-devices | xargs)"'"""
# Otherwise Slurm signals every process of a job by itself, srun included.
tracked_by_cgroup = pytest.mark.parametrize("cluster", ["confined"], indirect=True)
MPIRUNS = ["mpirun.openmpi --allow-run-as-root --oversubscribe", "mpirun.mpich"]


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module", params=["confined", "unconfined"])
def cluster(request, release):
    with two_nodes(release, confined=request.param == "confined") as started:
        yield started


@pytest.fixture
def slurm(cluster):
    cluster.clear()
    return cluster


@pytest.fixture
def cards(slurm):
    return [card.uuid for card in slurm.front.nvidia.cards]


def cards_seen(output):
    return sorted(re.findall(r"GPU-[-0-9a-f]+", line) for line in re.findall(r"(?m)^cards .*", output))


def test_job_given_cards_2_and_3_lists_and_uses_exactly_those(slurm, cards):
    slurm.submit("echo holding; sleep 300", "--nodelist=n1", "--gres=gpu:2").says("holding")
    script = f"""
        allot ls --all --json >listing
        allot run -g all -- {SAY_CARDS}
        allot map --no-log --each -- {SAY_CARDS}
        ! allot run -g 3 -- true
    """
    output = slurm.batch(script, "--nodelist=n1", "--gres=gpu:2")
    reasons = {
        each["id"]: each["reason"] for each in json.loads((slurm.dir / "listing").read_text())["devices"]
    }
    hidden = "permission" if slurm.confined else "masked"
    assert [reasons[card] for card in cards] == [hidden, hidden, None, None]
    assert cards_seen(output) == [[cards[2]], cards[2:], [cards[3]]]
    assert "only 2 are usable here" in output


@pytest.mark.parametrize("launcher", [*MPIRUNS, "srun"])
def test_four_ranks_in_a_batch_job_get_four_cards(slurm, cards, launcher):
    """Each rank of an mpirun inherits the batch script's SLURM_LOCALID=0."""
    output = slurm.batch(f"{launcher} -n 4 allot bind -- {SAY_CARDS}", "--nodelist=n1", "-n4", "--gres=gpu:4")
    assert cards_seen(output) == [[card] for card in cards]


def test_ranks_that_fall_unevenly_on_two_nodes(slurm):
    output = slurm.batch(
        f"srun -n 6 --distribution=plane=4 allot bind -- {SAY_CARDS}", "-N2", "--exclusive", "--gres=gpu:4"
    )
    first, second = ([card.uuid for card in node.nvidia.cards] for node in slurm.nodes.values())
    assert cards_seen(output) == [*([card] for card in first), second[:2], second[2:]]


@pytest.mark.parametrize("mpi", ["none", "cray_shasta"])
def test_cards_that_srun_has_dealt_are_kept(slurm, cards, mpi):
    output = slurm.batch(
        f"srun --mpi={mpi} -n2 --gpus-per-task=2 allot bind -- {SAY_CARDS}",
        "--nodelist=n1",
        "-n2",
        "--gpus=4",
    )
    assert cards_seen(output) == [cards[:2], cards[2:]]


@pytest.mark.parametrize(
    ("launch", "expected"),
    [
        ("-n2 env CUDA_VISIBLE_DEVICES=0,1", [0, 1]),
        ("-n4 env CUDA_VISIBLE_DEVICES=0,1", [0, 0, 1, 1]),
        ("-n4 --gpu-bind=mask_gpu:3,3,0xc,0xc", [0, 1, 2, 3]),
    ],
)
def test_ranks_that_see_the_same_part_of_the_jobs_cards_divide_it(slurm, cards, launch, expected):
    output = slurm.batch(f"srun {launch} allot bind -- {SAY_CARDS}", "--nodelist=n1", "-n4", "--gres=gpu:4")
    assert cards_seen(output) == [[cards[i]] for i in expected]


@tracked_by_cgroup
def test_signal_to_the_job_reaches_each_task_of_a_sweep_once(slurm):
    task = "trap 'echo $ALLOT_TASK >>told' USR1; echo up >>up; until [ -e go ]; do sleep .05; done"
    job = slurm.submit(f"allot map --slurm {write_list(slurm, [task] * 4)}", "-N2", "--gres=gpu:2")
    eventually(lambda: len(words_of(slurm, "up")) == 4)
    slurm.check("scancel", "--signal=USR1", job.id)
    eventually(lambda: len(words_of(slurm, "told")) >= 4)
    (slurm.dir / "go").touch()
    assert job.status() == 0
    assert sorted(words_of(slurm, "told")) == ["1", "2", "3", "4"]


@tracked_by_cgroup
def test_cancelled_sweep_gives_its_tasks_time_to_save(slurm):
    task = "trap 'sleep 1; echo $ALLOT_TASK >>saved; exit' TERM; echo up >>up; sleep 300 & wait"
    job = slurm.submit(
        f"exec allot map --slurm --log logs {write_list(slurm, [task] * 4)}", "-N2", "--gres=gpu:2"
    )
    eventually(lambda: len(words_of(slurm, "up")) == 4)
    slurm.check("scancel", job.id)
    job.says("4 unfinished")
    eventually(lambda: len(words_of(slurm, "saved")) == 4)
    assert results(slurm) == {task: ["interrupted"] for task in range(1, 5)}


def test_sweep_has_every_card_of_an_uneven_job(slurm):
    output = slurm.batch(f"allot map --slurm --no-log --each -g all -- {SAY_CARDS}", "-N2", "--gpus=5")
    assert sorted(map(len, cards_seen(output))) == [1, 4]


def test_batch_script_is_no_rank(slurm):
    job = slurm.submit("allot bind -- true", "--gres=gpu:1")
    assert job.status() == 125
    assert "SLURM_LOCALID with SLURM_STEP_TASKS_PER_NODE" in job.output


def test_scripts_of_the_manual(slurm):
    every_card = sorted([card.uuid] for node in slurm.nodes.values() for card in node.nvidia.cards)
    ranks, sweep = re.findall(
        r"(?s)```sh\n#!/bin/bash\n(.*?)```", (REPOSITORY / "docs/clusters.md").read_text()
    )
    (slurm.dir / "app").write_text(f"#!/bin/sh\n{SAY_CARDS}\n")
    (slurm.dir / "app").chmod(0o755)
    (slurm.dir / "jobs.txt").write_text(
        "./app >>seen; until [ $(wc -l <seen) = 8 ]; do sleep .05; done\n" * 8
    )
    outputs = [
        slurm.batch(f"({script})", *" ".join(re.findall("#SBATCH (.*)", script)).split())
        for script in (ranks, sweep)
    ]
    assert cards_seen(outputs[0]) == cards_seen((slurm.dir / "seen").read_text()) == every_card


def export_gres(node):
    node.sysroot.set_cores(sockets=2, cores=2, threads=2)
    node.nvlink(*node.nvidia.cards[:2], links=12)
    return node.allot("export", "gres", check=True).stdout


def check_gres(slurm, count):
    result = slurm.sandbox.run("slurmd", "-G", "-N", "n1")
    # The test's nodes claim more CPUs than the machine has.
    lines = [
        line for line in (result.stdout + result.stderr).splitlines() if "differs from hardware" not in line
    ]
    assert result.returncode == 0
    assert [line.startswith("slurmd: Gres Name=gpu ") for line in lines] == [True] * count, lines
    return lines


def test_exported_gres_gives_jobs_the_cards_that_slurm_means(release):
    """Minors run against the bus here, as they often do."""
    cpus = ["0-1,4-5"] * 2 + ["2-3,6-7"] * 2
    with two_nodes(release, confined=False, make_gres=export_gres, minor=[3, 2, 1, 0], cpus=cpus) as slurm:
        lines = check_gres(slurm, 4)
        assert re.search("File=/dev/nvidia3 Cores=0-1 .*Links=-1,12,0,0", lines[0])
        assert re.search("File=/dev/nvidia0 Cores=2-3 .*Links=0,0,0,-1", lines[3])
        script = f"allot run -g all -- {SAY_CARDS}; allot map --slurm --no-log --each -g all -- {SAY_CARDS}"
        output = slurm.batch(script, "--nodelist=n1", "--gres=gpu:nvidia_a100-sxm4-40gb:2")
        assert cards_seen(output) == [[card.uuid for card in slurm.front.nvidia.cards[:2]]] * 2


def test_exported_gres_with_partitions_is_accepted(release):
    def with_partitions(node):
        MigCard(node, "a30", "2g.12gb@0 1g.6gb@2 1g.6gb@3")
        return export_gres(node)

    with two_nodes(release, confined=False, make_gres=with_partitions, cpus="0-7") as slurm:
        assert sum("nvidia-caps" in line for line in check_gres(slurm, 7)) == 3
