"""Tasks made from one command: with values after ":::", or one for each device."""

import pytest

from sweeping import Held, journal, text_of, words_of, write_list

pytestmark = pytest.mark.usefixtures("cards")


def commands(node, *words, **how):
    result = node.allot("map", "--dry-run", "--", *words, **how)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("p ::: a b ::: x y", ["p a x", "p a y", "p b x", "p b y"]),
        ("p {2} --n={1} ::: a b ::: x", ["p x --n=a", "p x --n=b"]),
        ("p {} end ::: a ::: x", ["p a x end"]),
        ("p in{} ::: a ::: x", ["p 'ina x'"]),
        ("p {#} ::: a b", ["p 1 a", "p 2 b"]),
        ("p {.} {/} {//} {1/.} ::: d.1/f.tar.gz", ["p d.1/f.tar f.tar.gz d.1 f.tar"]),
        ("p ${1} {x} {0} ::: a", ["p '${1}' '{x}' '{0}' a"]),
        ("p {1} {2} ::: {2} ::: {#}", ["p '{2}' '{#}'"]),
    ],
)
def test_placeholders(node, typed, expected):
    assert commands(node, *typed.split()) == expected


@pytest.mark.parametrize("setup", [[], ["--setup", "true"]])
def test_values_reach_the_command_as_they_are(node, setup):
    values = ["a b", "$(touch ran)", "`touch ran`; touch ran", "it's \"", "*", "", "-n", "é\n\t\\"]
    result = node.allot("map", "--log", "logs", *setup, "--", "printf", "[%s]", ":::", *values)
    assert result.returncode == 0
    assert [text_of(node, f"logs/{task + 1}.log") for task in range(len(values))] == [
        f"[{v}]" for v in values
    ]
    assert not (node.dir / "ran").exists()


def test_position_is_the_tasks_number(node):
    node.allot("map", "--log", "logs", "--", "sh", "-c", "echo {#} $ALLOT_TASK $0", ":::", "a", "b")
    assert [text_of(node, f"logs/{task}.log") for task in (1, 2)] == ["1 1 a\n", "2 2 b\n"]


@pytest.mark.parametrize(
    "content",
    [
        "café b\n#2\n".encode(),
        "\r\ncafé b\r\n\r\n#2".encode("utf-8-sig"),
        "café b\r\n#2\r\n".encode("utf-16"),
        "  café b \n \n#2\t\n".encode(),
    ],
    ids=["clean", "notepad", "powershell", "blanks"],
)
def test_value_file_gives_the_same_values_however_it_was_saved(node, content):
    (node.dir / "values").write_bytes(content)
    assert commands(node, "p", "::::", "values") == ["p 'café b'", "p '#2'"]


def test_odd_name_of_a_file_that_exists_is_left_alone(node):
    names = [b"trailing ", b"caf\xe9"]
    for name in names:
        (node.dir / name.decode(errors="surrogateescape")).touch()
    (node.dir / "values").write_bytes(b"\n".join(names))
    assert node.allot("map", "--", "test", "-e", "::::", "values").returncode == 0


def test_each_value_file_is_a_list_of_its_own(node):
    write_list(node, ["a", "b"], "first")
    assert commands(node, "p", "::::", "first", "-", ":::", "z", input="x\n") == ["p a x z", "p b x z"]


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ([":::", "a"], "command is missing"),
        (["p", ":::"], "list 1 of values is empty"),
        (["p", ":::", "a", "::::", "/dev/null"], "list 2 of values is empty"),
        (["p", "::::", "nowhere"], "'nowhere'"),
        (["p", "{2}", ":::", "a"], "{2}"),
        (["p", "--gpu", "{%}", ":::", "a"], "slot number"),
        (["p", ":::", "a", ":::+", "b"], "':::+'"),
        (["python a.py {}", ":::", "a"], "words apart"),
        (["CUDA_VISIBLE_DEVICES={}", "p", ":::", "0"], "not leased"),
        (["env", "CUDA_VISIBLE_DEVICES={}", "p", ":::", "0"], "not leased"),
        (["sh", "-c", "CUDA_VISIBLE_DEVICES={} p", ":::", "0"], "not leased"),
        (["p", "{1}", "{1}", ":::", "a", "x" * 60_000], "task 2 is longer than 100 KiB"),
        (["p", *[":::", *"0123456789"] * 8], "more than 10000000"),
    ],
)
def test_bad_combinations_are_refused(node, words, phrase):
    result = node.allot("map", "--", *words)
    assert result.returncode == 2
    assert phrase in result.stderr
    assert not (node.dir / "allot-logs").exists()


def test_each_device_gets_one_copy_however_short_they_are(node, cards):
    cards += node.add_nvidia(2)
    assert node.allot("map", "--each", "-j", 1, "--", "sh", "-c", "echo $ALLOT_DEVICES >>got").returncode == 0
    assert sorted(words_of(node, "got")) == sorted(card.id for card in cards)


def test_copies_of_several_devices_run_side_by_side(node, cards):
    cards += node.add_nvidia(3)
    write_list(node, [])
    running = node.start("map", "--each", "-g", 2, "--", "sh", "hold", "copy{#}")
    copies = [Held(node, "copy1"), Held(node, "copy2")]
    assert len({*copies[0].devices, *copies[1].devices}) == 4
    for copy in copies:
        copy.finish()
    assert "2 tasks" in running.communicate()[0]


def test_copy_is_retried_on_its_own_device(node):
    node.allot("map", "--log", "logs", "--each", "--retries", 1, "--", "sh", "-c", "test $ALLOT_ATTEMPT = 2")
    rows = journal(node)
    assert len(rows) == 8
    assert len({(row["task"], row["devices"]) for row in rows}) == 2
