"""mig-parted's and GKE's configuration files."""

import textwrap

import pytest

from partitioning import names
from support.mig import MigCard
from support.nvidia import GPU_IS_LOST

CONFIG = """\
version: v1
mig-configs:
  all-disabled:
    - devices: all
      mig-enabled: false
  all-enabled:
    - devices: all
      mig-enabled: true
      mig-devices: {}
  by-model:
    - &a100
      device-filter: ["0x20B010DE", "0x20B510DE"]
      devices: all
      mig-enabled: true
      mig-devices:
        "1g.5gb": 2
        "1c.3g.20gb": 3
    - <<: *a100
      device-filter: "0x20B710DE"
      mig-devices: {2g.12gb: 1, 1g.6gb+me: 1, 4g.24gb: 0}
  second-only:
    - devices: [1, 7]
      mig-enabled: true
      mig-devices: {4g.24gb: 1}
"""
ENTRY = "version: v1\nmig-configs:\n  one:\n    - devices: all\n      mig-enabled: true\n"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))


def apply_file(node, contents, *words):
    path = node.dir / "config"
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return node.allot("mig", "apply", "-f", path, *words)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("all-disabled", [None, None]),
        ("all-enabled", [[], []]),
        ("by-model", [["1c+1c+1c.3g.20gb", "1g.5gb", "1g.5gb"], ["1g.6gb+me", "2g.12gb"]]),
        ("second-only", [["7g.40gb"], ["4g.24gb"]]),
    ],
)
def test_a_configuration_reaches_the_cards_that_it_matches(node, name, expected):
    cards = MigCard(node, layout="7g.40gb@0"), MigCard(node, "a30")
    assert apply_file(node, CONFIG, "-c", name).returncode == 0
    assert [None if gpu.layout is None else names(gpu.layout) for gpu in cards] == expected


def test_the_device_option_narrows_a_file(node):
    cards = MigCard(node), MigCard(node)
    assert apply_file(node, CONFIG, "-c", "all-enabled", "--device", 1).returncode == 0
    assert [gpu.layout for gpu in cards] == [None, ""]


@pytest.mark.parametrize(
    "contents",
    [
        '{"GPUPartitionSize": "1g.10gb"}',
        '\ufeff{\r\n\t"gpupartitionsize": "1g.10gb",\r\n\t"GPUSharingConfig": {}\r\n}\r\n',
        "\ufeff" + (ENTRY + "      mig-devices: {1g.10gb: 4}\n").replace("\n", "\r\n"),
        '{"GPUPartitionSize":"1g.10gb"}'.encode("utf-16"),
    ],
    ids=["gke", "gke-from-windows", "yaml-from-windows", "utf-16"],
)
def test_a_file_is_read_however_it_was_saved(node, contents):
    gpu = MigCard(node)
    assert apply_file(node, contents).returncode == 0
    assert names(gpu.layout) == ["1g.10gb"] * 4


@pytest.mark.parametrize("contents", ["{}", '{"GPUPartitionSize": ""}', '{"MaxTimeSharedClientsPerGPU": 2}'])
def test_a_gke_file_that_names_no_size_changes_nothing(node, contents):
    gpu = MigCard(node, layout="7g.40gb@0")
    assert (apply_file(node, contents).returncode, gpu.changes) == (0, 0)


def test_the_yaml_that_show_prints_brings_the_layouts_back(node):
    cards = MigCard(node, layout="1g.5gb+me@0 1c+2c.3g.20gb@4"), MigCard(node, "a30", ""), MigCard(node)
    saved = node.allot("mig", "show", "--yaml", check=True).stdout
    node.allot("mig", "off", "--device", "all", check=True)
    node.allot("mig", "apply", "-f", "-", input=saved, check=True)
    assert names(cards[0].layout) == ["1c+2c.3g.20gb", "1g.5gb+me"]
    assert [gpu.layout for gpu in cards[1:]] == ["", None]


BAD_FILES = {
    "empty": ("", "is empty"),
    "version": (ENTRY.replace("v1", "v2"), "line 1: version"),
    "misspelt-key": (ENTRY + "      mig-device: {}\n", "line 6: unknown key 'mig-device'"),
    "missing-key": (ENTRY, "line 4: mig-devices"),
    "repeated-key": (ENTRY + "      devices: [0]\n", "line 6: devices"),
    "negative-count": (ENTRY + "      mig-devices:\n        1g.5gb: -1\n", "line 7: 1g.5gb"),
    "unknown-profile": (
        ENTRY + "      mig-devices: {9g.1gb: 1}\n",
        "line 4: GPU 0: unknown profile '9g.1gb'",
    ),
    "bad-filter": (ENTRY + "      device-filter: A100\n", "line 6: device-filter"),
    "tab": (ENTRY + "\tmig-devices: {}\n", "line 6"),
    "no-name": (CONFIG, "-c: all-disabled, all-enabled"),
    "misspelt-gke-key": ('{\n"GPUPartitonSize": "1g.5gb"}', "line 2: unknown key"),
    "binary": (b"\x7fELF\x02\x00\xff", "line 1"),
    "deep": ("[" * 500_000, "32 levels"),
    "large": ("#" * (1 << 20) + "\n", "1 MiB"),
    "aliases": (LAUGHS, "aliases"),
    "anchors": ("".join(f"- &a{n} x\n" for n in range(300)), "255 anchors"),
    "loop": ("a: &a [*a]", "*a"),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_file_is_refused_with_its_line_and_key(node, fault):
    contents, complaint = BAD_FILES[fault]
    gpu = MigCard(node)
    result = apply_file(node, contents)
    assert (result.returncode, gpu.changes) == (2, 0)
    assert complaint in result.stderr


def test_skip_failed_lays_out_the_cards_that_answer(node):
    sound, lost = MigCard(node, "a30", ""), MigCard(node, "a30", "")
    node.nvidia.fail("nvmlDeviceGetHandleByIndex", GPU_IS_LOST, lost.card)
    (node.dir / "gpu_config.json").write_text('{"GPUPartitionSize": "2g.12gb"}')
    apply = ("mig", "apply", "-f", "gpu_config.json")
    assert (node.allot(*apply).returncode, sound.layout) == (1, "")
    assert node.allot(*apply, "--skip-failed", "--device", 1).returncode == 1
    result = node.allot(*apply, "--skip-failed")
    assert (result.returncode, sound.layout) == (0, "2g.12gb@0 2g.12gb@2")
    assert "GPU 1 is left out: NVML cannot tell its layout" in result.stderr


def in_config_map(contents):
    heading = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: layouts\ndata:\n  config.yaml: |\n"
    return heading + textwrap.indent(contents, "    ")


@pytest.mark.parametrize(
    ("contents", "words", "layout"),
    [
        (CONFIG, ["-c", "by-model"], ["1g.6gb+me", "2g.12gb"]),
        ('{"GPUPartitionSize": "2g.12gb"}', [], ["2g.12gb"] * 2),
    ],
    ids=["mig-parted", "gke"],
)
def test_a_configuration_is_read_from_a_config_map(node, contents, words, layout):
    """As in assets/state-mig-manager/0400_configmap.yaml of NVIDIA/gpu-operator."""
    card = MigCard(node, "a30")
    result = apply_file(node, in_config_map(contents), *words)
    assert result.returncode == 0, result.stderr
    assert names(card.layout) == layout


@pytest.mark.parametrize(
    ("contents", "said"),
    [
        (in_config_map(ENTRY + "      mig-devices: {1g.6gb: many}\n"), "line 12: 1g.6gb"),
        (in_config_map(""), "line 6: the value is empty"),
        (in_config_map(CONFIG) + "  other.yaml: x\n", "data: expected one key"),
        ("kind: ConfigMap\n", "data: expected one key"),
    ],
    ids=["count", "empty", "two values", "no data"],
)
def test_a_mistake_in_a_config_map_is_named(node, contents, said):
    MigCard(node, "a30")
    result = apply_file(node, contents)
    assert result.returncode == 2
    assert said in result.stderr
