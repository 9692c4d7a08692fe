"""Lists as people save them, and what a line of one means."""

import pytest

from sweeping import Held, Sweep, dry_run, eventually, results, sweep, text_of, words_of, write_list

pytestmark = pytest.mark.usefixtures("cards")

CLEAN = "python train.py --name 'café €' --lr 0.1\n#allot -g 2\npython eval.py > out.txt\n"

SAVED_AS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "files joined with their boms": "".join(f"\ufeff{line}\n" for line in CLEAN.splitlines()),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "no last newline": CLEAN.rstrip(),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\t\n\n"),
    "comments": CLEAN.replace("\n", "\n# it's a note \\\n#SBATCH -p gpu\n#allotted\n"),
    "indentation": "  " + CLEAN.replace("\n", "\n\t "),
    "trailing blanks": CLEAN.replace("\n", " \t\n"),
    "shebang": "#!/bin/bash\n" + CLEAN,
    "continuations": CLEAN.replace(" --", " \\\n    --"),
    "continuations with crlf and blanks": CLEAN.replace(" --", " \\ \n\t--").replace("\n", "\r\n"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_list_gives_the_same_tasks_however_it_was_saved(node, form):
    result = dry_run(node, SAVED_AS[form])
    assert (result.returncode, result.stdout) == (0, CLEAN)


@pytest.mark.parametrize("name", [b"caf\xe9.txt", "実験.txt".encode("shift-jis")])
def test_bytes_that_are_not_utf_8_reach_the_shell_as_they_are(node, name):
    (node.dir / name.decode(errors="surrogateescape")).write_text("found\n")
    (node.dir / "jobs.txt").write_bytes(b"cat '%s'\ncat '%s' | cat\n" % (name, name))
    result = node.allot("map", "--log", "logs", "jobs.txt")
    assert [text_of(node, f"logs/{task}.log") for task in (1, 2)] == ["found\n"] * 2
    assert result.stderr.count("not UTF-8") == 1


def test_utf_16_without_a_bom_is_refused_by_name(node):
    result = dry_run(node, CLEAN.encode("utf-16-le"))
    assert result.returncode == 2
    assert "UTF-16" in result.stderr


def test_characters_survive_the_edges_of_reads(node):
    lines = "".join(f"echo {'😀' * (number % 50)}é\r\n" for number in range(4000))
    for encoding in ("utf-8", "utf-16"):
        assert dry_run(node, lines.encode(encoding)).stdout == lines.replace("\r", "")


def test_dry_run_starts_nothing_and_keeps_nothing(node):
    assert dry_run(node, "touch ran\n").stdout == "touch ran\n"
    assert [path.name for path in node.dir.iterdir()] == ["jobs.txt"]


@pytest.mark.parametrize("source", ["jobs.txt", "-"])
def test_list_without_tasks_says_so_and_makes_no_folder(node, source):
    write_list(node, ["# nothing yet"])
    result = node.allot("map", source, input="# nothing yet\n")
    assert result.returncode == 0
    assert "no tasks" in result.stderr
    assert not (node.dir / "allot-logs").exists()


def test_lines_are_bash(node):
    lines = ["echo {a,b}$((1 + 2))", "[[ x == x ]] && cat <(echo yes)", "A=1 printenv A", "echo -e 'a\\tb'"]
    assert sweep(node, lines).returncode == 0
    assert [text_of(node, f"logs/{task}.log") for task in (1, 2, 3, 4)] == [
        "a3 b3\n",
        "yes\n",
        "1\n",
        "a\tb\n",
    ]


def test_plain_line_is_started_without_a_shell(node):
    assert sweep(node, ["printenv SHLVL", "printenv 'SHLVL'"], env={"SHLVL": None}).returncode == 1
    assert results(node) == {1: ["1"], 2: ["0"]}


def test_exported_function_can_be_a_task(node):
    assert sweep(node, ["greet you"], env={"BASH_FUNC_greet%%": '() { echo "hello $1"; }'}).returncode == 0
    assert text_of(node, "logs/1.log") == "hello you\n"


def test_command_that_cannot_run_fails_as_in_a_shell(node):
    result = sweep(node, ["no-such-program 1", "./hold"])
    assert results(node) == {1: ["127"], 2: ["126"]}
    assert "'no-such-program': command not found" in result.stdout


def test_setup_runs_in_the_shell_of_each_line(node):
    (node.dir / "sub").mkdir()
    setup = "cd sub # it's here\nfor n in 1; do # once\nexport A=$ALLOT_TASK\ndone\nfunction f { echo f; }"
    assert sweep(node, ["printenv A", "echo ${PWD##*/} $A", "f"], "--setup", setup).returncode == 0
    assert [text_of(node, f"logs/{task}.log") for task in (1, 2, 3)] == ["1\n", "sub 2\n", "f\n"]


def test_failed_setup_fails_the_task_before_its_line(node):
    assert sweep(node, ["touch ran"], "--setup", "cd nowhere").returncode == 1
    assert not (node.dir / "ran").exists()


def test_lines_of_a_pipe_start_as_they_arrive(node):
    running = Sweep(node, None)
    running.feed("sh hold a")
    Held(node, "a").finish()
    running.feed("sh hold b")
    Held(node, "b").finish()
    assert running.status() == 0
    assert "2 succeeded" in running.output


def test_task_cannot_eat_the_list_from_stdin(node):
    running = Sweep(node, None, "-j", 1)
    running.feed("cat")
    eventually(lambda: results(node))
    running.feed("echo second")
    assert running.status() == 0
    assert (text_of(node, "logs/1.log"), text_of(node, "logs/2.log")) == ("", "second\n")


def test_file_that_is_edited_meanwhile_runs_as_it_was_checked(node):
    padding = ["# " + "x" * 1000] * 200
    running = Sweep(node, ["sh hold a", "true", *padding, "echo old >>ran"], "-j", 1)
    first = Held(node, "a")
    write_list(node, ["sh hold a", "true", *padding, "echo new >>ran"], "logs.txt")
    first.finish()
    assert running.status() == 0
    assert words_of(node, "ran") == ["old"]


def test_options_may_follow_the_list(node):
    assert node.allot("map", write_list(node, ["true"]), "--log", "logs").returncode == 0
    assert results(node) == {1: ["0"]}


def test_task_that_hands_its_work_to_a_server_gets_one_remark(node):
    result = sweep(node, ["true || sbatch a.sh", "true || sbatch b.sh", "echo tmux new"])
    assert result.stderr.count("outside the lease") == 1
