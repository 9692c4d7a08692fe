"""Devices that a section of the configuration declares: finding them, and refusing a bad section."""

import json

import pytest

from support import GIB
from support.declared import (
    WIDGET,
    add_ascend,
    add_gaudi,
    add_neuron,
    add_widgets,
    configure,
    section_of_manual,
)
from support.jobs import Job, job_variables
from views import by_id, hidden, listed


def variable_of(node, name, *request, **options):
    return job_variables(node, *request, **options).get(name)


def test_number_is_the_one_that_ends_the_name(node):
    add_widgets(node, [10, 2, 0, "_control0", "3a", ""], "memory = 8G\nmodel = Widget\u00a0Mk2\n")
    assert listed(node) == ["widget-0", "widget-2", "widget-10"]
    device = by_id(node)["widget-10"]
    assert (device["vendor"], device["kind"], device["name"]) == ("widget", "accelerator", "Widget Mk2")
    assert (device["index"], device["node"], device["memory"]["total"]) == (2, "/dev/widget10", 8 * GIB)
    assert variable_of(node, "WIDGET_VISIBLE", "-g", "all") == "0,2,10"


@pytest.mark.parametrize(
    ("value", "numbers", "warns"),
    [
        ("3,1", [1, 3], False),
        (" 0, 2-3 ", [0, 2, 3], False),
        ("", [], False),
        ("1,9", [1], True),
        ("all", [], True),
        ("0 1", [], True),
        ("0  1", [], True),
    ],
)
def test_inherited_value_narrows_them(node, value, numbers, warns):
    add_widgets(node, range(4))
    result = node.allot("ls", "--json", env={"WIDGET_VISIBLE": value})
    assert [device["id"] for device in json.loads(result.stdout)["devices"]] == [
        f"widget-{n}" for n in numbers
    ]
    assert (f"allot: WIDGET_VISIBLE='{value}': " in result.stderr) == warns


def test_mode_of_a_node_narrows_them(node, unprivileged):
    add_widgets(node, range(2))[0].chmod(0)
    assert hidden(node, **unprivileged) == {"widget-0": "permission"}


def test_cgroup_narrows_them_and_leaves_their_numbers(node, confine):
    inside = confine(add_widgets(node, range(2), "units = 2\n")[:1])
    assert listed(node, **inside) == ["widget-1-u0", "widget-1-u1"]
    assert variable_of(node, "WIDGET_VISIBLE", "-g", "all", **inside) == "2,3"


def test_node_whose_number_is_unreadable_or_repeated_has_failed(node):
    add_widgets(node, range(4), "number-file = /sys/class/widget/widget*/id\n")
    for name, number in enumerate([5, 5, "none", 4096]):
        node.sysroot.write(f"sys/class/widget/widget{name}/id", number)
    assert listed(node) == ["widget-5"]
    assert hidden(node) == {f"widget-widget{name}": "failed" for name in (1, 2, 3)}


def test_node_of_a_built_in_vendor_is_not_declared_again(node):
    (card,) = node.add_amd(1)
    node.sysroot.add_node("dri/renderD200")
    configure(node, WIDGET.replace("/dev/widget", "/dev/dri/renderD"))
    assert listed(node) == [card.id, "widget-200"]


def test_snapshot_has_the_sections_and_nothing_else_of_the_file(node):
    add_gaudi(node.sysroot, [1, 0, 3, 2])
    config = node.dir / "site.conf"
    config.write_text("# ask alice\nmax-gpus-per-user = 1\n" + section_of_manual("gaudi"))
    env = {"ALLOT_CONFIG": config, "HABANA_VISIBLE_MODULES": "1-3"}
    snapshot = node.dir / "node.snapshot"
    snapshot.write_text(node.allot("snapshot", env=env, check=True).stdout)
    assert "alice" not in snapshot.read_text()
    assert node.ls("--all", "--machine", snapshot) == node.ls("--all", env=env)
    assert variable_of(node, "HABANA_VISIBLE_MODULES", "--machine", snapshot, "-g", "all") == "1,2,3"


def test_neuron_section_of_the_manual(node):
    add_neuron(node.sysroot, chips=4)
    configure(node, section_of_manual("neuron"))
    assert [device["memory"]["total"] for device in node.ls()["devices"]] == [16 * GIB] * 8
    Job(node, "--device", "neuron-3-u1").running()
    assert variable_of(node, "NEURON_RT_VISIBLE_CORES", "-g", 2) == "4,5"
    assert (
        variable_of(node, "NEURON_RT_VISIBLE_CORES", "-g", 3, env={"NEURON_RT_VISIBLE_CORES": "1-3,5"})
        == "1,2,3"
    )


def test_gaudi_section_of_the_manual(node):
    add_gaudi(node.sysroot, [2, 6, 0, 7, 3, 4, 1, 5])
    configure(node, section_of_manual("gaudi"))
    assert list(by_id(node)) == [f"gaudi-{module}" for module in range(8)]
    assert [by_id(node)["gaudi-6"][key] for key in ("node", "numa")] == ["/dev/accel/accel1", 1]
    Job(node, "--device", "gaudi-7").running()
    one, two = job_variables(node), job_variables(node, "-g", 2)
    assert (one["HABANA_VISIBLE_MODULES"], one["HLS_MODULE_ID"]) == ("6", "6")
    assert (two["HABANA_VISIBLE_MODULES"], two.get("HLS_MODULE_ID")) == ("4,5", None)
    assert listed(node, env={"HLS_MODULE_ID": 3}) == ["gaudi-3"]


def test_ascend_section_of_the_manual_counts_from_0_in_a_container(node):
    add_ascend(node.sysroot, [2, 5, 7])
    configure(node, section_of_manual("ascend"))
    assert list(by_id(node)) == ["ascend-2", "ascend-5", "ascend-7"]
    assert variable_of(node, "ASCEND_RT_VISIBLE_DEVICES", "-g", 2, "--device", "ascend-7,ascend-2") == "0,2"
    assert listed(node, env={"ASCEND_RT_VISIBLE_DEVICES": 1}) == ["ascend-5"]


@pytest.mark.parametrize(
    ("name", "add", "cards"),
    [("neuron", add_neuron, 8), ("gaudi", add_gaudi, range(8)), ("ascend", add_ascend, range(8))],
)
def test_doctor_points_to_the_section_until_it_is_there(node, name, add, cards):
    add(node.sysroot, cards)
    before = node.allot("doctor")
    assert before.returncode == 1
    assert "the bus has 8 " in before.stdout
    assert f"[devices {name}] from docs/declared-devices.md" in before.stdout
    assert "1 problem to fix" in before.stdout
    configure(node, section_of_manual(name))
    assert "no problems found" in node.allot("doctor").stdout


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + WIDGET.replace("\n", "\r\n"),
        WIDGET.replace(" ", "\u00a0"),
        'max-time = 1h\n; ours\n [ Devices "Widget" ] # new\n\n'
        'Variable="WIDGET_VISIBLE"\n\tNODES = /dev/widget[0-9]*',
        "[later]\nnodes = 3\n" + WIDGET + "[devices absent]\nnodes = /dev/absent/*\nvariable = ABSENT\n",
    ],
)
def test_section_reads_the_same_however_it_was_typed(node, content):
    add_widgets(node, [3])
    configure(node, content)
    assert variable_of(node, "WIDGET_VISIBLE", "--vendor", "widget") == "3"


def with_variable(name):
    return WIDGET.replace("WIDGET_VISIBLE", name)


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        *(
            (with_variable(name), 3, "may not set")
            for name in ("PATH", "LD_PRELOAD", "GLIBC_TUNABLES", "NODE_OPTIONS", "ALLOT_LEASE")
        ),
        (WIDGET + "single-variable = LD_AUDIT", 4, "may not set"),
        (with_variable("CUDA_VISIBLE_DEVICES"), 3, "chooses the"),
        (with_variable("NVIDIA_VISIBLE_DEVICES"), 3, "chooses the nvidia"),
        (with_variable("A=B"), 3, "not a variable's name"),
        (WIDGET.replace("widget]", "NVIDIA]"), 1, "built-in vendor"),
        (WIDGET.replace(" widget]", "]"), 1, "no name"),
        (WIDGET.replace("devices", "device"), 1, "'devices'"),
        (WIDGET.replace("]", ""), 1, "']'"),
        (WIDGET.replace("*", "0"), 2, "/dev/widget*"),
        (WIDGET.replace("/dev/", "/dev/../dev/"), 2, "/dev/widget*"),
        (WIDGET + WIDGET, 4, "earlier section"),
        (WIDGET + "[devices other]\nnodes = /dev/widget*", 5, "are the widget devices"),
        ("\n[devices widget]\nnodes = /dev/widget*\n[later]", 2, "has no variable"),
        (WIDGET + "nodes = /dev/other*", 4, "already"),
        (WIDGET + "adjacnet = yes", 4, "'adjacent'"),
        (WIDGET + "max-time = 1h", 4, "before the first section"),
        (WIDGET + "units = 0", 4, "from 1 to 64"),
        (WIDGET + "memory = 16", 4, "memory"),
        (WIDGET + "memory = 0G", 4, "memory"),
        (WIDGET + "number-file = /etc/id*", 4, "/sys"),
        (
            "".join(f"[devices w{n}]\nnodes = /dev/w{n}_*\nvariable = W{n}\n" for n in range(9)),
            25,
            "more than 8",
        ),
    ],
    ids=lambda value: value if isinstance(value, int) else value[-24:],
)
def test_bad_section_is_refused_with_its_line(node, content, line, words):
    add_widgets(node, [0])
    configure(node, content)
    result = node.allot("run", "--", "true")
    assert result.returncode == 125
    assert result.stderr.count(f"/etc/allot.conf, line {line}: ") == 1
    assert words in result.stderr


def test_commands_that_only_look_work_in_spite_of_a_bad_section(node):
    (card,) = node.add_nvidia(1)
    add_widgets(node, [0], "memory =\n")
    listing, doctor = node.allot("ls", "-o", "id", "--no-header"), node.allot("doctor")
    assert (listing.returncode, listing.stdout.split()) == (1, [card.id])
    assert "line 4" in listing.stderr
    assert "remove the line" in listing.stderr
    assert (doctor.returncode, doctor.stdout.count("line 4")) == (1, 1)
    assert node.allot("ps").returncode == 0
