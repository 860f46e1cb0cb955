"""Completion, typed into real shells on a terminal."""
import itertools
import os
import pty
import select
import subprocess

import pytest

from harness import BUILD, ROOT, TIMEOUT, environment, need
from helptext import commands, help_of, options_of

SCRIPTS = ROOT / "packaging/completion"
BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"
PROMPT = b"ready>"
# Each binds Ctrl-O to "insert every match".
BASH_SETUP = f"source {SCRIPTS}/hugepagectl; bind '\"\\C-o\": insert-completions'"
SHELLS = {
    "bash": (["bash", "--norc", "-i"], BASH_SETUP),
    "bash-completion": (["bash", "--norc", "-i"], f"source {BASH_COMPLETION}; {BASH_SETUP}"),
    "zsh": (["zsh", "-fi"],
            f"fpath=({SCRIPTS} $fpath); autoload compinit; compinit -u -D; bindkey -e;"
            "zle -C all complete-word _generic; bindkey '^O' all;"
            "zstyle ':completion:all::::' completer _all_matches _complete;"
            "zstyle ':completion:all:*' insert true"),
}


class Shell:
    def __init__(self, master, answer):
        self.master, self.answer = master, answer

    def enter(self, keys):
        os.write(self.master, keys.encode() + b"\n")
        shown = b""
        while b"finished" not in shown or PROMPT not in shown.split(b"finished")[-1]:
            assert select.select([self.master], [], [], TIMEOUT)[0], shown
            shown += os.read(self.master, 4096)

    def type(self, line, key):
        """The words on the command line after `key`."""
        self.enter(f"{line}{key}\x01printf '%s\\n' \x05 >{self.answer}; echo fini''shed")
        return self.answer.read_text().splitlines()

    def offers(self, line):
        return set(self.type(line, "\x0f")[len(line.split(" ")) - 1:])


@pytest.fixture(params=SHELLS)
def shell(request, work):
    argv, setup = SHELLS[request.param]
    need(argv[0], "setsid")
    if BASH_COMPLETION in setup and not os.path.exists(BASH_COMPLETION):
        pytest.skip("bash-completion is not installed")
    (work / "files/directory").mkdir(parents=True)
    (work / "files/lib one.so").touch()
    master, terminal = pty.openpty()
    env = environment({"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "HOME": work, "TERM": "vt100"})
    child = subprocess.Popen(["setsid", "--ctty", *argv], stdin=terminal, stdout=terminal,
                             stderr=terminal, env=env, cwd=work / "files")
    os.close(terminal)
    try:
        started = Shell(master, work / "answer")
        started.enter(f"{setup}; PS1=rea''dy'>'; echo fini''shed")
        yield started
    finally:
        child.kill()
        child.wait()
        os.close(master)


def test_offered_options_are_those_of_help(shell):
    for words in [["hugepageedit"], ["hugepagectl"]] + [["hugepagectl", c] for c in commands()]:
        offered = {word.rstrip("=") for word in shell.offers(" ".join(words) + " -")}
        assert offered == options_of(*words), words


def test_offered_commands_and_actions_are_those_of_help(shell):
    assert shell.offers("hugepagectl ") == set(commands())
    assert shell.offers("hugepagectl pool ") == {"show", "reserve", "release"}
    assert shell.offers("hugepagectl cache ") == {"list", "prune", "warm"}


@pytest.mark.parametrize("option, separator, count", [
    ("--align", ", or ", 2), ("--backend", ",", 4), ("--segments", ",", 3)])
def test_offered_values_are_those_of_help(shell, option, separator, count):
    [line] = [line for line in help_of("hugepagectl", "run").splitlines() if f" {option} " in line]
    offered = {word.rstrip(",") for word in shell.offers(f"hugepagectl run {option} ")}
    assert len(offered) == count
    assert any(separator.join(order) in line for order in itertools.permutations(offered))


@pytest.mark.parametrize("typed, completed", [
    ("hugepageedit -x li", "lib one.so"),
    ("hugepageedit lib.so --una", "--unalign"),
    ("hugepagectl plan li", "lib one.so"),
    ("hugepagectl check --rules li", "lib one.so"),
    ("hugepagectl pool show --sysroot d", "directory"),
    ("hugepagectl run --align=a", "--align=auto"),
    ("hugepagectl run --backend pool,t", "pool,thp"),
    ("hugepagectl run --backend thp hugepageed", "hugepageedit"),
    ("hugepagectl run --marked -- hugepageed", "hugepageedit"),
    ("hugepagectl bench -n 6 -- cat li", "lib one.so"),
    ("hugepagectl profile --method pt", "ptrace"),
    ("hugepagectl profile --seconds 1 -- hugepageed", "hugepageedit"),
    ("hugepagectl run --profile li", "lib one.so"),
    ("hugepagectl run true --mark", "--mark"),
])
def test_tab_completes_what_belongs_there(shell, typed, completed):
    assert shell.type(typed, "\t")[-1].rstrip("/,") == completed
