"""hugepagectl check --env-script, sourced by real shells."""
import shutil

import pytest

from harness import CTL, PRELOAD, need, run
from trees import Tree

AWKWARD = "a 'b' \"c\" $(touch ran) `touch ran` \\ * ~ !x\n=d\n"
SHELLS = ["bash", "zsh", "dash"]


@pytest.fixture
def script(work):
    tree = Tree(work / "tree").ready()

    def write(rules="[A]\nsuggested=new", env=None):
        (work / "rules.ini").write_text(rules)
        tree.run("check", "--rules", work / "rules.ini", "--env-script", work / "hp.env", env=env,
                 status=1)
    return write


def in_shell(shell, work, commands, env=None):
    """`apply` and `restore` work in dash too, whose dot command takes no arguments."""
    need(shell)
    functions = "apply() { . ./hp.env; }; restore() { source ./hp.env 0; }; "
    if shell == "dash":
        functions += "restore() { set -- 0; . ./hp.env; }; "
    done = run(shell, "-euc", functions + commands, cwd=work, env=env)
    assert done.stderr == "" and not (work / "ran").exists()
    return done.stdout


@pytest.mark.parametrize("shell", SHELLS)
def test_sourcing_puts_the_whole_process_tree_under_the_runtime(script, work, shell):
    script()
    seen = in_shell(shell, work, "apply; sh -c 'sh -c env'").splitlines()
    assert {f"LD_PRELOAD={PRELOAD.resolve()}", "HUGEPAGE_LIB=1", "A=new"} <= set(seen)


@pytest.mark.parametrize("shell", SHELLS)
def test_restoring_brings_back_unset_empty_unexported_and_awkward_values(script, work, shell):
    script("".join(f"[{name}]\nsuggested=new\n" for name in "ABCD"))
    show = "env | grep -v '^_=' | sort; echo \"${C-unset} ${D-unset}\"; echo ---"
    before, after, _ = in_shell(shell, work, f"C=mine; {show}; apply; apply; restore; {show}",
                                {"A": AWKWARD, "B": "", "LD_HUGEPAGE_LIB": "0"}).split("---\n")
    assert after == before and before.endswith("mine unset\n")


@pytest.mark.parametrize("shell", SHELLS)
def test_values_stay_text(script, work, shell):
    value = "$(touch ran) `touch ran` it's \\ * ~ !x"
    script(f"[A]\nsuggested={value}", {"HUGEPAGE_ONLY": AWKWARD})
    assert in_shell(shell, work, 'apply; printf "%s|%s" "$A" "$HUGEPAGE_ONLY"') == (
        f"{value}|{AWKWARD}")


@pytest.mark.parametrize("shell", SHELLS)
def test_the_preloads_of_the_sourcing_shell_are_kept_and_ours_is_added_once(script, work, shell):
    script(env={"LD_PRELOAD": ""})
    assert in_shell(shell, work, 'apply; apply; echo "$LD_PRELOAD"; restore; echo "$LD_PRELOAD"',
                    {"LD_PRELOAD": "libm.so.6"}) == f"libm.so.6:{PRELOAD.resolve()}\nlibm.so.6\n"


def test_the_script_exports_what_run_exports(work):
    run(CTL, "check", "--env-script", work / "hp.env", status=None)
    sourced, under_run = (set(in_shell("dash", work, words).splitlines())
                          for words in ("apply; env", f"'{CTL}' run -- env -u LIBHP_JOB"))
    assert sourced == under_run and "HUGEPAGE_LIB=1" in sourced


def test_restoring_without_applying_changes_nothing(script, work):
    script()
    assert in_shell("bash", work, 'restore; echo "$A"', {"A": "old"}) == "old\n"


def test_a_callers_own_argument_of_0_does_not_mean_restore(script, work):
    script()
    assert in_shell("bash", work, 'set -- 0; source ./hp.env; echo "$A"') == "new\n"


def test_restoring_works_after_the_script_was_written_anew(script, work):
    script("[B]\nsuggested=new")
    shutil.move(work / "hp.env", work / "first.env")
    script()
    assert in_shell("bash", work, '. ./first.env; restore; echo "${B-unset}"') == "unset\n"


def test_the_script_mends_what_check_found_in_the_environment(script, work):
    env = {"HUGEPAGE_EDGES": "maybe", "LD_HUGEPAGE_LIB": "1", "B": "9",
           "ASAN_OPTIONS": "verify_asan_link_order=0"}
    script("[A]\nsuggested=1\n[B]\nallowed=1", env)
    assert "[NOK]" not in in_shell(
        "bash", work, f"apply; '{CTL}' check --sysroot tree --rules rules.ini", env)


def test_a_script_that_cannot_be_written_is_an_error(work):
    done = Tree(work).ready().run("check", "--env-script", "/dev/full", status=2)
    assert "cannot write /dev/full" in done.stderr
