"""allot export hq and gres. tests/engines gives the lines to a real Slurm."""

import shutil

import pytest

from support import wait_until
from support.mig import MigCard

DETECT = "--detect-resources=cpus,mem"


def export(node, *args, **options):
    return node.allot("export", *args, check=True, **options).stdout


def gres_lines(node, *args):
    comment, *lines = export(node, "gres", *args).splitlines()
    return comment.rpartition("Gres=")[2], [dict(word.split("=") for word in line.split()) for line in lines]


def test_hq_gets_usable_devices_by_numa_node_under_their_runtimes_names(node):
    node.add_nvidia(5, numa=[1, 0, 1, 0, 0])
    node.add_amd(2, numa=[2, 3])
    words = export(node, "hq", env={"CUDA_VISIBLE_DEVICES": "0,1,2,4", "HIP_VISIBLE_DEVICES": "0,1"}).split()
    assert words == [DETECT, "--resource=gpus/nvidia=[[0,2],[1,4]]", "--resource=gpus/amd=[[0],[1]]"]


def test_hq_names_follow_a_cgroups_numbering_and_are_uuids_for_partitions(node):
    assert export(node, "hq", "--machine", "a100x4-slurm").split()[1] == "--resource=gpus/nvidia=[[0],[1]]"
    first, second = MigCard(node, "a30", "2g.12gb@0 2g.12gb@2").partitions
    assert export(node, "hq").split()[1] == f"--resource=gpus/nvidia=[[{first.id},{second.id}]]"


def test_hq_remarks_on_what_its_variables_cannot_do(node):
    node.add_amd(3)
    result = node.allot("export", "hq", env={"HIP_VISIBLE_DEVICES": "1,2"})
    assert result.stdout.split()[1] == "--resource=gpus/amd=[[1,2]]"
    assert "start the worker without HIP_VISIBLE_DEVICES" in result.stderr
    node.add_tpu(count=4)
    assert "must copy HQ_RESOURCE_VALUES_gpus_google to TPU_VISIBLE" in node.allot("export", "hq").stderr


@pytest.mark.skipif(
    not shutil.which("hq"), reason="hq is not on PATH, and neither Debian nor conda-forge has it"
)
def test_hyperqueues_tasks_get_exactly_the_usable_cards(node):
    cards = node.add_nvidia(4, numa=[0, 0, 1, 1])
    node.env.update(
        HQ_SERVER_DIR=str(node.dir / "hq"), ALLOT_MACHINE=str(node.root), CUDA_VISIBLE_DEVICES="1,2,3"
    )
    node.spawn(["hq", "server", "start", "--host", "127.0.0.1"])
    wait_until(lambda: node.run(["hq", "server", "info"]).returncode == 0)
    node.spawn(["sh", "-c", "exec hq worker start --cpus 3 $(allot export hq)"])
    meet = "cuda-devices >>seen; until [ $(wc -l <seen) -ge 3 ]; do sleep .05; done"
    node.run(
        ["hq", "submit", "--wait", "--array=1-3", "--resource=gpus/nvidia=1", "sh", "-c", meet], check=True
    )
    seen = (node.dir / "seen").read_text()
    assert [card.uuid in seen for card in cards] == [False, True, True, True]


def test_gres_counts_cores_by_whole_sockets_and_links_in_bus_order(node):
    node.sysroot.set_cores(sockets=2, cores=4, threads=2)
    cards = node.add_nvidia(3, minor=[2, 0, 1], cpus=["6-7,14-15", "0-3,8-11", "0-15"])
    node.nvlink(cards[0], cards[2], links=12)
    node.env["CUDA_VISIBLE_DEVICES"] = "2,1,0"
    setting, lines = gres_lines(node)
    common = {"Name": "gpu", "Type": "nvidia_a100-sxm4-40gb", "Flags": "nvidia_gpu_env"}
    assert setting == "gpu:nvidia_a100-sxm4-40gb:3"
    assert lines == [
        {**common, "File": "/dev/nvidia2", "Cores": "4-7", "Links": "-1,0,12"},
        {**common, "File": "/dev/nvidia0", "Cores": "0-3", "Links": "0,-1,0"},
        {**common, "File": "/dev/nvidia1", "Cores": "0-7", "Links": "12,0,-1"},
    ]


def test_gres_for_amd(node):
    _, lines = gres_lines(node, "--machine", "mi250x")
    assert [line["File"] for line in lines] == [f"/dev/dri/renderD{128 + die}" for die in range(8)]
    assert (lines[2]["Links"], lines[2]["Flags"]) == ("1,1,-1,4,1,1,1,1", "amd_gpu_env")


def test_gres_gives_a_partition_its_card_and_two_capabilities(node):
    MigCard(node, "a30", "2g.12gb@0 1g.6gb@2 1g.6gb@3")
    setting, lines = gres_lines(node)
    assert sorted(setting.split(",")) == ["gpu:nvidia_a30_mig_1g.6gb:2", "gpu:nvidia_a30_mig_2g.12gb:1"]
    files = [line["MultipleFiles"].split(",") for line in lines]
    assert [card for card, _, _ in files] == ["/dev/nvidia0"] * 3
    assert len({name for names in files for name in names if (node.root / name[1:]).exists()}) == 7


def test_gres_keeps_an_odd_name_one_word_and_leaves_out_unknown_cores(node):
    node.add_nvidia(1, name="Odd #1, (x=2): \x1b!")
    _, [line] = gres_lines(node)
    assert line["Type"] == "odd_1_x_2"
    assert "Cores" not in line


def test_gres_refuses_two_vendors_since_slurmd_would(node):
    node.add_nvidia()
    node.add_amd()
    result = node.allot("export", "gres")
    assert (result.returncode, result.stdout) == (2, "")
    assert "--vendor nvidia or --vendor amd" in result.stderr
    assert [line["Flags"] for line in gres_lines(node, "--vendor", "amd")[1]] == ["amd_gpu_env"]


def test_gres_lists_amd_cards_as_rocr_counts_them(node):
    cards = node.add_amd(3, pci=["0000:c1:00.0", "0000:03:00.0", "0000:83:00.0"])
    node.env["ROCR_VISIBLE_DEVICES"] = "2,1,0"
    _, lines = gres_lines(node)
    assert [line["File"] for line in lines] == [f"/dev/dri/renderD{card.minor}" for card in cards]
    assert [line["Links"].split(",").index("-1") for line in lines] == [0, 1, 2]


@pytest.mark.parametrize(("tiles", "remarks"), [(1, 0), (2, 1)])
def test_gres_says_that_cards_with_tiles_need_composite(node, tiles, remarks):
    node.add_intel(tiles=tiles)
    node.add_intel(tiles=tiles)
    result = node.allot("export", "gres", check=True)
    assert result.stdout.count("Flags=intel_gpu_env") == 2
    assert result.stderr.count("ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE") == remarks


def test_hq_names_the_only_chip_of_a_host(node):
    node.add_tpu(count=1)
    assert export(node, "hq").split()[1] == "--resource=gpus/google=[[0]]"
