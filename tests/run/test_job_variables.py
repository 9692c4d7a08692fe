"""What a job is told of its devices, CPUs and port."""

import os
import socket

import pytest

from support import GIB
from support.jobs import Job, job_variables

SHARE_VARIABLES = {
    "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.2354",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": "0=10240M",
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": "25",
}


def seen_by_cuda(node, *request, **options):
    return node.allot("run", *request, "--", "cuda-devices", **options).stdout.split()


def test_nvidia_job_gets_indices_in_pci_order(node):
    cards = node.add_nvidia(4, minor=[2, 3, 0, 1])
    variables = job_variables(node, "-g", 2)
    assert variables["CUDA_VISIBLE_DEVICES"] == "2,3"
    assert variables["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"
    assert variables["ALLOT_DEVICES"] == f"{cards[2].id},{cards[3].id}"
    assert len(variables["ALLOT_LEASE"]) == 8
    assert not variables.keys() & {"ROCR_VISIBLE_DEVICES", *SHARE_VARIABLES}


def test_other_variables_are_left_alone(node):
    node.add_nvidia()
    odd = {"EMPTY": "", "LINES_OF_TEXT": "a\nb=c"}
    assert {**node.env, **odd}.items() <= job_variables(node, env=odd).items()


@pytest.mark.parametrize("ids", ["auto", "index", "uuid"])
def test_cuda_sees_the_leased_card_whatever_its_own_order(node, ids):
    for card in node.add_nvidia(3, name=["T400", "H100", "A100"], speed=[1, 9, 5], minor=[1, 2, 0]):
        assert seen_by_cuda(node, "--ids", ids, "--device", card.id) == [card.uuid]


def test_uuids_on_request(node):
    cards = node.add_nvidia(2)
    assert job_variables(node, "--ids", "uuid")["CUDA_VISIBLE_DEVICES"] == cards[1].uuid


def test_mask_is_drawn_from_the_inherited_entries_not_their_positions(node):
    cards = node.add_nvidia(4)
    inherited = {"CUDA_VISIBLE_DEVICES": "2,0"}
    assert seen_by_cuda(node, "--device", 0, env=inherited) == [cards[2].uuid]
    assert seen_by_cuda(node, "-g", "all", env=inherited) == [cards[2].uuid, cards[0].uuid]


def test_amd_job_is_filtered_once(node):
    cards = node.add_amd(4)
    variables = job_variables(node, "-g", 2, env={"CUDA_VISIBLE_DEVICES": "1,3"})
    assert variables["ROCR_VISIBLE_DEVICES"] == "1,3"
    assert variables["HIP_VISIBLE_DEVICES"] == "0,1"
    assert variables["ALLOT_DEVICES"] == f"{cards[1].id},{cards[3].id}"
    assert "CUDA_VISIBLE_DEVICES" not in variables


def test_amd_uuids_on_request(node):
    cards = node.add_amd(2)
    assert job_variables(node, "--ids", "uuid")["ROCR_VISIBLE_DEVICES"] == cards[1].uuid


def test_uuid_that_does_not_exist_is_refused(node):
    node.add_amd(unique_id=0)
    result = node.allot("run", "--ids", "uuid", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "--ids auto" in result.stderr


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_job_on_a_mixed_machine_sees_its_own_device_alone(node, vendor):
    cards = {"nvidia": node.add_nvidia(2), "amd": node.add_amd(2)}
    inside = node.ls(env=job_variables(node, "--vendor", vendor))
    assert [device["id"] for device in inside["devices"]] == [cards[vendor][1].id]


def test_job_with_no_gpu_sees_none(node):
    node.add_nvidia()
    node.add_amd()
    variables = job_variables(node, "-g", 0)
    assert variables["ALLOT_DEVICES"] == ""
    assert node.ls(env=variables)["devices"] == []


def test_job_is_told_its_share(node):
    node.add_nvidia(memory=40 * GIB, reserved=0)
    assert SHARE_VARIABLES.items() <= job_variables(node, "-g", "0.25").items()


def test_booking_memory_does_not_cap_compute(node):
    node.add_nvidia(memory=40 * GIB)
    variables = job_variables(node, "-m", "10G")
    told = {name: variables.get(name) for name in SHARE_VARIABLES}
    assert told == {**SHARE_VARIABLES, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": None}


@pytest.mark.parametrize(("booked", "pool"), [(10240, 9640), (2048, 1448), (512, 256)])
def test_jax_leaves_room_in_the_booking_for_its_context(node, booked, pool):
    node.add_nvidia(memory=40 * GIB)
    fraction = float(job_variables(node, "-m", f"{booked}M")["XLA_PYTHON_CLIENT_MEM_FRACTION"])
    assert fraction * 40 * 1024 == pytest.approx(pool, abs=3)


def test_jax_never_gets_both_of_its_fractions(node):
    """trymirai/lalamo#311"""
    node.add_nvidia()
    newer = "XLA_CLIENT_MEM_FRACTION"
    nested = node.allot(
        "run", "-g", "0.5", "--", "env", f"{newer}=0.1", *node.command("run", "-g", "0.25", "--", "env")
    )
    for names in (
        job_variables(node, "-g", "0.25", env={newer: "0.1"}),
        [line.partition("=")[0] for line in nested.stdout.splitlines()],
    ):
        assert [name for name in names if name.startswith("XLA_")] == [newer]


def test_share_variables_that_the_user_set_are_kept(node):
    node.add_nvidia()
    own = dict.fromkeys(SHARE_VARIABLES, "mine")
    assert own.items() <= job_variables(node, "-g", "0.25", env=own).items()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="binding shows only with two CPUs")
def test_binding_is_on_request_and_within_the_inherited_cpus(node):
    inherited = sorted(os.sched_getaffinity(0))
    node.add_nvidia(2, cpus=[f"{inherited[0]},4000", "4000"])

    def cpus_of(*request):
        job = Job(node, *request).running()
        cpus = sorted(os.sched_getaffinity(job.pid))
        job.finish()
        return cpus, "is near" in job.remarks

    assert cpus_of("--device", 0) == (inherited, False)
    assert cpus_of("--device", 0, "--bind", "none") == (inherited, False)
    assert cpus_of("--device", 0, "--bind", "near") == (inherited[:1], False)
    assert cpus_of("--device", 1, "--bind", "near") == (inherited, True)


def test_jobs_get_ports_of_their_own(node):
    jobs = [Job(node, "-g", 0, script="echo $ALLOT_PORT ${MASTER_PORT-unset}; read _") for _ in range(8)]
    ports, master_ports = zip(*(job.line(1).split() for job in jobs), strict=True)
    assert len(set(ports)) == len(jobs)
    assert set(master_ports) == {"unset"}
    with socket.socket() as server:
        server.bind(("127.0.0.1", int(ports[0])))
