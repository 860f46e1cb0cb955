"""hugepagectl enable and disable: on a tree with --root, and live in a mount namespace."""
import json
import os
import platform
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from advice import follow
from harness import CTL, NOBODY, PRELOAD, as_user, environment, need, need_root, run
from host import build
from hostwide import CONF, DIRECTORY, ENTRY, LIST, check

OTHERS = ["", "/lib/a.so\n", "/lib/a.so", "/lib/a.so /lib/b.so:/lib/c.so\n\n",
          "# a comment without a newline", f"# {ENTRY}\n/lib/a.so\n", "/lib/a.so # why\n",
          f"{ENTRY}.old\n"]


@pytest.fixture
def root(work):
    for name in ("etc", "usr/lib"):
        (work / "root" / name).mkdir(parents=True)
    return work / "root"


def state(top):
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
    return {path: (path.lstat().st_mode, content(path)) for path in top.rglob("*")}


def entries(text):
    return [word for line in text.splitlines()
            for word in line.split("#")[0].replace(":", " ").split()]


def has_runtime():
    return f"{DIRECTORY}/libhp-preload.so" in run("cat", "/proc/self/maps").stdout


@pytest.mark.parametrize("others", OTHERS)
def test_disable_restores_the_tree_byte_for_byte_and_both_can_be_repeated(root, others):
    listed = root / "etc/ld.so.preload"
    if others:
        listed.write_text(others)
        listed.chmod(0o444)
    before = state(root)
    run(CTL, "enable", "--root", root)
    once = state(root)
    assert entries(listed.read_text()) == [*entries(others), ENTRY]
    assert "already enabled" in run(CTL, "enable", "--root", root).stdout and state(root) == once
    run(CTL, "disable", "--root", root)
    assert state(root) == before
    assert "not enabled" in run(CTL, "disable", "--root", root).stdout and state(root) == before


@pytest.mark.parametrize("text, rest", [
    (f"/a.so {ENTRY} /b.so\n", "/a.so /b.so\n"), (f"{ENTRY}:/b.so\n", "/b.so\n"),
    (f"# why\n{ENTRY}\n/b.so\n{ENTRY}\n", "# why\n/b.so\n"), (f"/a.so {ENTRY}\n", "/a.so\n")])
def test_disable_keeps_what_was_added_beside_our_entry(root, text, rest):
    (root / "etc/ld.so.preload").write_text(text)
    run(CTL, "disable", "--root", root)
    assert (root / "etc/ld.so.preload").read_text() == rest


def test_a_dry_run_names_the_changes_and_makes_none(root):
    for command in ("enable", "disable"):
        before = state(root)
        planned = run(CTL, command, "--dry-run", "--root", root).stdout.splitlines()
        assert state(root) == before and f"{root}/etc/ld.so.preload" in "".join(planned)
        done = run(CTL, command, "--root", root).stdout.splitlines()
        assert planned == [f"would {line}" for line in done[:len(planned)]]


def test_an_edited_conf_is_never_written_over_or_removed(root):
    (root / "etc/libhp.conf").write_text("HUGEPAGE_ELF=1\n")
    for command in ("enable", "disable"):
        run(CTL, command, "--root", root)
        assert (root / "etc/libhp.conf").read_text() == "HUGEPAGE_ELF=1\n"


def test_every_user_can_read_the_files_whatever_the_umask(root):
    run(CTL, "enable", "--root", root, umask=0o077)
    modes = {stat.S_IMODE(mode) for mode, _ in state(root).values() if not stat.S_ISLNK(mode)}
    assert modes == {0o755, 0o644}


@pytest.mark.parametrize("name", ["etc", "usr/lib", "usr/lib/libhp", "etc/ld.so.preload"])
def test_no_symlink_leads_out_of_the_tree(root, work, name):
    (work / "outside").mkdir()
    shutil.rmtree(root / name, ignore_errors=True)
    (root / name).symlink_to(work / "outside")
    assert name in run(CTL, "enable", "--root", root, status=2).stderr
    assert not any((work / "outside").iterdir())


@pytest.mark.parametrize("source", [
    "", "__attribute__((constructor)) void f(void) { __builtin_trap(); }"])
def test_a_runtime_that_fails_its_trial_is_not_installed(root, prefix, source):
    run(CTL, "enable", "--root", root)
    build(prefix / "lib/libhp-preload.so", "-shared", source=source + " int nothing;")
    for command in ("true", "disable"):
        if command == "disable":
            run(CTL, "disable", "--root", root)
        before = state(root)
        assert "does not work" in run(prefix / "bin/hugepagectl", "enable", "--root", root,
                                      status=2).stderr
        assert state(root) == before


def test_the_trial_runs_inside_the_tree_when_that_has_a_shell(root):
    need_root()
    (root / "bin").mkdir()
    build(root / "bin/sh", "-static", source="int main(void) { return 0; }")
    assert "did not start" in run(CTL, "enable", "--root", root, status=2).stderr
    assert not (root / "etc/ld.so.preload").exists()


def test_refresh_renews_the_copy_and_enables_nothing(root):
    run(CTL, "enable", "--refresh", "--root", root)
    assert not any((root / "etc").iterdir())
    run(CTL, "enable", "--root", root)
    enabled = state(root)
    (root / "usr/lib/libhp/libhp-preload.so").write_text("an older release")
    run(CTL, "enable", "--refresh", "--root", root)
    assert state(root) == enabled


def test_it_needs_root_but_a_dry_run_does_not(system, prefix):
    ctl = prefix / "bin/hugepagectl"
    assert "needs root" in run(ctl, "enable", status=2, **as_user(NOBODY)).stderr
    assert f"would write {LIST}" in run(ctl, "enable", "--dry-run", **as_user(NOBODY)).stdout
    assert not LIST.exists()


def test_the_entry_outlives_the_installation_that_it_came_from(system, prefix):
    run(prefix / "bin/hugepagectl", "enable")
    shutil.rmtree(prefix)
    assert has_runtime() and run("true", **as_user(NOBODY)).stderr == ""
    run(CTL, "disable")
    assert not has_runtime() and not any(path.exists() for path in (LIST, CONF, DIRECTORY))


@pytest.mark.parametrize("command", ["enable", "disable"])
def test_a_kill_at_any_change_leaves_every_program_starting_cleanly(system, command):
    need("strace")
    other = {"enable": "disable", "disable": "enable"}[command]
    call = {"enable": "/^renameat", "disable": "unlinkat"}[command]
    for count in range(1, 100):
        run(CTL, other)
        done = run("strace", "-o/dev/null", f"-einject={call}:signal=KILL:when={count}", CTL,
                   command, env={"ASAN_OPTIONS": "detect_leaks=0"}, status=None)
        assert run("true").stderr == ""
        if done.returncode != -signal.SIGKILL:
            break
    assert count > 5 and done.returncode == 0


def test_simultaneous_calls_leave_one_entry(system):
    calls = [subprocess.Popen([CTL, "enable"], env=environment(), stdout=subprocess.DEVNULL)
             for _ in range(6)]
    assert [each.wait() for each in calls] == [0] * 6 and LIST.read_text() == f"{ENTRY}\n"


def test_a_32_bit_program_stays_silent_and_keeps_its_stack_unexecutable(enabled):
    program = Path("/lib32/libc.so.6")
    if platform.machine() != "x86_64" or not program.exists():
        pytest.skip("no 32-bit C library is installed")
    assert run(program).stderr == ""
    assert f"{DIRECTORY}/lib32/libhp-host.so" in run(program, env={"LD_DEBUG": "files"}).stderr
    need("readelf")
    [stack] = [line for line in run("readelf", "-lW", DIRECTORY / "lib32/libhp-host.so")
               .stdout.splitlines() if "GNU_STACK" in line]
    assert "RW " in stack


def test_the_libraries_of_other_programs_keep_all_their_randomness(enabled):
    def libc_offset():
        maps = run("cat", "/proc/self/maps").stdout
        return int(next(line for line in maps.splitlines() if "libc." in line).split("-")[0], 16)
    assert len({libc_offset() % (2 << 20) for _ in range(20)}) > 10


def test_check_notices_another_build_and_its_fix_works(enabled):
    assert check("host-wide")["ok"] and check("preload", env={"LD_HUGEPAGE_LIB": 1})["ok"]
    (DIRECTORY / "new").write_bytes(PRELOAD.read_bytes())
    (DIRECTORY / "new").rename(DIRECTORY / "libhp-preload.so")
    follow(check("host-wide")["fix"])
    assert check("host-wide")["ok"]


def test_dump_has_the_mode_and_the_conf(system):
    def dumped():
        return json.loads(run(CTL, "dump").stdout)["settings"].get("host_wide")
    assert dumped() is None
    run(CTL, "enable")
    CONF.write_text("HUGEPAGE_EDGES=1\n[a:b]\nHUGEPAGE_ELF=1\n")
    assert dumped() == {"enabled": True, "conf": {"HUGEPAGE_EDGES": "1", "[a:b] HUGEPAGE_ELF": "1"}}
    CONF.write_text("nonsense\n")
    assert "conf_error" in dumped()
