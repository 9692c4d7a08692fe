"""The installed completions in the real shells: bash and zsh at a terminal, fish through `complete -C`."""

import contextlib
import re
import shlex

import pytest

from manuals import commands_of, install_manuals, options_of
from support.terminal import Terminal

pytestmark = pytest.mark.installs

# Ctrl-T completes as Tab does, except that it inserts every match. Ctrl-G then prints the line and clears it.
BASH = r"""
bind '"\C-t": insert-completions'
bind -x '"\C-g": echo "<<$READLINE_LINE>>"; READLINE_LINE='
PS1='ready> '
"""
ZSH = r"""
autoload -U compinit && compinit -u -D
bindkey -e
zle -C insert-all complete-word _generic
zstyle ':completion:insert-all:*' completer _all_matches _complete
zstyle ':completion:insert-all:*' insert true
show() { print -r -- "<<$BUFFER>>"; BUFFER= }
zle -N show
bindkey '^T' insert-all '^G' show
PS1='ready> '
"""


def typist(terminal):
    def complete(line):
        terminal.type(f"{line}\x14\x07")
        return set(terminal.expect(r"<<(.*)>>")[1].split()[line.count(" ") :])

    terminal.expect("ready> ")
    return complete


@pytest.fixture(params=["bash", "bash-completion", "zsh", "fish"])
def complete(request, node):
    """Gives the words that the shell offers for the end of a line."""
    share = install_manuals(node)
    home = node.dir.parent / "home"
    home.mkdir()
    (node.dir / "jobs.txt").touch()
    (node.dir / "journals").mkdir()
    env = {"HOME": home, "ZDOTDIR": home, "TERM": "dumb", "XDG_DATA_DIRS": share, "INPUTRC": "/dev/null"}
    env |= {"XDG_CONFIG_HOME": home, "XDG_DATA_HOME": home, "XDG_CACHE_HOME": home}

    def ask_fish(line):
        result = node.run(["fish", "-c", "complete -C $argv[1]", line], env, check=True)
        assert result.stderr == ""
        return set(re.findall(r"(?m)^[^\t\n]+", result.stdout))

    with contextlib.ExitStack() as stack:
        if request.param == "fish":
            ask = ask_fish
        elif request.param == "zsh":
            (home / ".zshrc").write_text(f"fpath+=({shlex.quote(str(share))}/zsh/site-functions){ZSH}")
            ask = typist(stack.enter_context(Terminal(node, ["zsh", "-d", "-i"], env)))
        else:
            source = f". {shlex.quote(str(share))}/bash-completion/completions/allot"
            if request.param == "bash-completion":
                # It finds allot's file by itself.
                source = ". /usr/share/bash-completion/bash_completion"
            (home / "rc").write_text(source + BASH)
            ask = typist(stack.enter_context(Terminal(node, ["bash", "--rcfile", home / "rc", "-i"], env)))
        yield lambda line: {word.rstrip("/=,") for word in ask(line)}


def test_every_command_and_just_its_own_options(node, complete):
    commands = commands_of(node)
    assert complete("allot ") == set(commands)
    for command in commands:
        assert complete(f"allot {command} --") == options_of(node, command)


def test_values_operands_and_jobs(node, complete):
    expected = {
        "allot --machine a30 sn": {"snapshot"},
        "allot help sn": {"snapshot"},
        "allot --machine=a30 ls --no": {"--no-header"},
        "allot ls --machine a100": {"a100x4", "a100x4-slurm"},
        "allot ls --machine job": {"jobs.txt"},
        "allot ls -o index,uu": {"index,uuid"},
        "allot run --ids ": {"auto", "index", "uuid"},
        "allot run --ids=u": {"--ids=uuid"},
        "allot run -g 2 --need bf": {"bf16"},
        "allot run --wait 01:30:00 --bind ne": {"near"},
        "allot can cooper": {"cooperative-launch"},
        "allot map jo": {"jobs.txt", "journals"},
        "allot map --log jo": {"journals"},
        "allot report jo": {"journals"},
        "allot run -g 2 -- cuda-dev": {"cuda-devices"},
        "allot map --each -- cuda-devices job": {"jobs.txt"},
        "allot mig ": {"profiles", "show", "apply", "off"},
        "allot mig apply -f job": {"jobs.txt"},
    }
    assert {line: complete(line) for line in expected} == expected
    assert "--gpus" not in complete("allot run -- cuda-devices --gp")


def test_ids_and_names_of_your_jobs(node, complete):
    first = node.run(["allot", "submit", "-g", "0", "--name", "train", "true"], check=True).stdout.strip()
    node.run(["allot", "submit", "-g", "0", "--name", "$(touch ran)", "true"], check=True)
    node.run(["allot", "wait", "--mine"], check=True)
    assert complete("allot logs tr") == complete("allot submit --after tr") == {"train"}
    assert complete(f"allot cancel {first[:-1]}") == {first}
    assert not (node.dir / "ran").exists()
