"""--table: a task for each row, however the table was saved."""

import pytest

from sweeping import text_of

pytestmark = pytest.mark.usefixtures("cards")

CLEAN = "name,lr\nsmall,0.1\ncafé b,1e-3\n"
COMMAND = ["train", "--lr", "{lr}", "--out", "runs/{name}"]
TASKS = ["train --lr 0.1 --out runs/small", "train --lr 1e-3 --out 'runs/café b'"]

SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "quoted": '"name","lr"\n"small","0.1"\n"café b","1e-3"\n',
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "empty rows": "\n,\n" + CLEAN.replace("\n", "\n,\n\n"),
    "title": 'Runs, for "the paper"\n\n' + CLEAN,
    "blanks and case": CLEAN.replace("name,lr", " Name , LR "),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "header twice": CLEAN.replace("café", "name,lr\ncafé"),
    "no last newline": CLEAN.rstrip(),
}


def with_table(node, content, *words, options=("--dry-run",)):
    (node.dir / "runs.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return node.allot("map", *options, "--table", "runs.csv", "--", *words)


@pytest.mark.parametrize("form", SAVED_AS)
def test_table_gives_the_same_tasks_however_it_was_saved(node, form):
    result = with_table(node, SAVED_AS[form], *COMMAND)
    assert result.stdout.splitlines() == TASKS
    assert "runs.csv" not in result.stderr


def test_cells_become_arguments_as_typed(node):
    cells = ["007", "1.10", "$(touch ran); *", 'say "a, b"', "two\nlines", "{value}"]
    table = "value\n" + "".join('"{}"\n'.format(cell.replace('"', '""')) for cell in cells)
    assert with_table(node, table, "printf", "%s", "{value}", options=("--log", "logs")).returncode == 0
    assert [text_of(node, f"logs/{task + 1}.log") for task in range(len(cells))] == cells


def test_rows_combine_with_lists_which_vary_fastest(node):
    result = with_table(node, CLEAN, "train", "{lr}", "{1}", ":::", "a", "b")
    assert result.stdout.splitlines() == [f"train {lr} {seed}" for lr in ("0.1", "1e-3") for seed in "ab"]


def test_doubled_braces_are_the_commands_own(node):
    assert with_table(node, "lr\n1\n", "awk", "{{print}}", "{lr}").stdout == "awk '{print}' 1\n"


@pytest.mark.parametrize(
    ("table", "phrases"),
    [
        ("name,lrr\na,1\n", ["'lr'", "'lrr'"]),
        (CLEAN + "large\n", ["line 4", "1 cell"]),
        (CLEAN + "large,0,5\n", ["line 4", "3 cells", "decimals with a point"]),
        ("name;lr\nsmall;0,1\n", ["line 2", "decimal comma"]),
        ("name,lr,lr\na,1,2\n", ["2 columns are named 'lr'"]),
        (CLEAN + '"large,1\n', ["line 4", "quote"]),
        ("", ["empty"]),
    ],
)
def test_bad_table_is_refused_with_its_cause(node, table, phrases):
    result = with_table(node, table, *COMMAND, options=())
    assert result.returncode == 2
    assert [phrase for phrase in phrases if phrase not in result.stderr] == [], result.stderr
    assert not (node.dir / "allot-logs").exists()


def test_row_of_totals_gets_a_warning(node):
    assert "line 4: the row 'Total'" in with_table(node, CLEAN + "Total,0.101\n", *COMMAND).stderr
