"""allot export cdi. tests/engines gives such a spec to Podman."""

import json
import shutil

import pytest

from support.mig import MigCard

VERSION = "580.82.07"


def export(node, *args, **options):
    result = node.allot("export", "cdi", *args, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def paths(edits):
    return [each["path"] for each in edits["deviceNodes"]]


def devices(spec):
    return {each["name"]: paths(each["containerEdits"]) for each in spec["devices"]}


def mounts(spec):
    return {each["containerPath"]: each["hostPath"] for each in spec["containerEdits"]["mounts"]}


def test_cards_are_named_by_index_and_id_with_their_own_minors(node):
    first, second = node.add_nvidia(2, minor=[5, 2])
    node.sysroot.add_node("nvidia-modeset")
    spec = export(node)
    assert (spec["cdiVersion"], spec["kind"]) == ("0.5.0", "nvidia.com/gpu")
    assert devices(spec) == {
        "0": ["/dev/nvidia5"],
        first.id: ["/dev/nvidia5"],
        "1": ["/dev/nvidia2"],
        second.id: ["/dev/nvidia2"],
        "all": ["/dev/nvidia5", "/dev/nvidia2"],
    }
    assert paths(spec["containerEdits"]) == ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-modeset"]


def test_a_partition_has_its_cards_node_and_its_two_capabilities(node):
    card = MigCard(node, "a30", "2g.12gb@0 1c+1c.2g.12gb@2")
    found = devices(export(node))
    for partition in card.partitions:
        assert found[partition.id] == [
            "/dev/nvidia0",
            *(f"/dev/nvidia-caps/{n.name}" for n in partition.nodes),
        ]
    assert card.id not in found
    assert len(found["all"]) == len(set(found["all"])) == 1 + 2 + 3


def test_the_driver_is_whatever_lies_beside_nvml_with_its_version(node):
    node.add_nvidia()
    nvml = (node.libraries / "libnvidia-ml.so.1").rename(node.libraries / f"libnvidia-ml.so.{VERSION}")
    (node.libraries / "libnvidia-ml.so.1").symlink_to(nvml.name)
    for name in (
        f"libnvidia-new.so.{VERSION}",
        "libnvidia-new.so.535.1.2",
        "libz.so.1",
        "libnvidia-nvvm70.so.4",
    ):
        (node.libraries / name).touch()
    smi = shutil.copy("/bin/true", node.binary.parent / "nvidia-smi")
    libraries = {
        "libnvidia-ml.so.1": nvml,
        nvml.name: nvml,
        "libnvidia-nvvm70.so.4": node.libraries / "libnvidia-nvvm70.so.4",
        "libcuda.so.1": node.libraries / "libcuda.so.1",
        f"libnvidia-new.so.{VERSION}": node.libraries / f"libnvidia-new.so.{VERSION}",
    }
    assert mounts(export(node)) == {
        "/usr/bin/nvidia-smi": str(smi),
        **{f"/usr/{lib}/{name}": str(path) for lib in ("lib", "lib64") for name, path in libraries.items()},
    }


def test_an_images_own_request_for_all_cards_is_overridden(node):
    node.add_nvidia()
    node.add_amd()
    assert export(node, "--vendor", "nvidia")["containerEdits"]["env"] == ["NVIDIA_VISIBLE_DEVICES=void"]
    assert "env" not in export(node, "--vendor", "amd")["containerEdits"]


def test_the_sockets_of_the_drivers_daemons_are_mounted_where_they_exist(node):
    node.add_nvidia()
    before = mounts(export(node))
    sockets = ["/run/nvidia-persistenced/socket", "/run/nvidia-fabricmanager/socket"]
    for path in [*sockets, "/tmp/nvidia-mps/control"]:
        node.sysroot.write(path[1:], "")
    assert mounts(export(node)) == before | {path: path for path in [*sockets, "/tmp/nvidia-mps"]}


def test_a_link_in_place_of_the_mps_folder_is_not_mounted(node):
    node.add_nvidia()
    (node.root / "tmp").mkdir(exist_ok=True)
    (node.root / "tmp/nvidia-mps").symlink_to(node.dir)
    assert "/tmp/nvidia-mps" not in mounts(export(node))


def test_a_spec_is_of_one_vendor(node):
    node.add_nvidia()
    (card,) = node.add_amd()
    refused = node.allot("export", "cdi")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "--vendor amd" in refused.stderr
    spec = export(node, "--vendor", "amd")
    assert spec["kind"] == "amd.com/gpu"
    assert devices(spec) == {name: ["/dev/dri/renderD128"] for name in ("1", card.id, "all")}
    assert (paths(spec["containerEdits"]), mounts(spec)) == (["/dev/kfd"], {})


def test_a_tpu_chip_has_a_node_for_each_core(node):
    node.add_tpu("7x", 2)
    spec = export(node)
    assert spec["kind"] == "google.com/tpu"
    assert [len(devices(spec)[name]) for name in ("0", "1", "all")] == [2, 2, 4]
    assert paths(spec["containerEdits"]) == ["/dev/vfio/vfio"]


def test_a_simulated_machine_says_that_it_has_no_libraries(node):
    result = node.allot("export", "cdi", "--machine", "a100x4")
    assert devices(json.loads(result.stdout))["0"] == ["/dev/nvidia3"]
    assert "simulated machine a100x4" in result.stderr
    assert "libraries are left out" in result.stderr


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda node: (node.root / "dev/nvidia-uvm").unlink(), "nvidia-modprobe"),
        (lambda node: (node.root / "dev/nvidia0").unlink(), "nothing to export"),
        (lambda node: [node.remove_library(name) for name in ("cuda", "nvidia-ml")], "LD_LIBRARY_PATH"),
    ],
    ids=["no uvm", "no card", "no libraries"],
)
def test_no_spec_is_written_that_could_not_work(node, spoil, said):
    node.add_nvidia()
    spoil(node)
    result = node.allot("export", "cdi")
    assert (result.returncode, result.stdout) == (1, "")
    assert said in result.stderr


@pytest.mark.parametrize(("args", "said"), [([], "cdi"), (["cid"], "cdi"), (["cdi", "more"], "'more'")])
def test_bad_usage(node, args, said):
    result = node.allot("export", *args)
    assert (result.returncode, result.stdout) == (2, "")
    assert said in result.stderr


def test_a_device_that_is_left_out_is_remarked_on(node):
    hidden, _ = node.add_nvidia(2)
    for name in ("cdi", "gres"):
        result = node.allot("export", name, env={"CUDA_VISIBLE_DEVICES": "1"}, check=True)
        assert f"{hidden.id} is left out: " in result.stderr
        assert "CUDA_VISIBLE_DEVICES" in result.stderr
