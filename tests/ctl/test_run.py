"""hugepagectl run, status and plan."""
import json
import os
import re
import shutil
import signal
import sys

import pytest

from harness import (CTL, EDIT, FIXTURES, HUGE, NOBODY, PRELOAD, as_user, need, need_root, need_thp,
                     run)
from host import AREA, BIG, HOST, HOST_OBJECTS, LINKED, OTHER, PROGRAM, build, runtime

MODES = pytest.mark.parametrize("mode", [[], ["--report"]], ids=["exec", "report"])
SPAWN = "import subprocess, sys; subprocess.run(sys.argv[1:])"


def status(*words):
    return json.loads(run(CTL, "status", "--json", *words).stdout)["processes"]


def file_named(process, name):
    return next(each for each in process["files"] if each["path"].endswith(name))


def plan(*words, **options):
    return json.loads(run(CTL, "plan", "--json", *words, **options).stdout)


def test_run_reaches_programs_and_libraries_of_grandchildren_code_only(pool, start):
    host = start(CTL, "run", "--", sys.executable, "-c", SPAWN, PROGRAM, env=pool.env).open(OTHER)
    python, child = status("--tree", host.pid)
    assert file_named(child, "host-big")["huge_bytes"] >= AREA
    assert file_named(child, "libother.so")["huge_bytes"] >= AREA
    assert pool.used() * HUGE == python["huge_bytes"] + child["huge_bytes"]
    host.finish()


def test_run_marked_takes_marks_only(pool, work, start):
    marked = shutil.copy(BIG, work)
    run(EDIT, marked)
    host = start(CTL, "run", "--marked", "--segments", "code,rodata", "--", HOST,
                 env={"LD_HUGEPAGE_LIB": 1, **pool.env}).open(OTHER).open(marked)
    assert host.huge() == host.huge(name="libbig") >= AREA and host.huge(perms="r--p") >= AREA


def test_run_keeps_the_users_own_loader_variables(start):
    own = {"LD_PRELOAD": OTHER, "LD_AUDIT": "/none.so", "GLIBC_TUNABLES": "glibc.malloc.check=0"}
    host = start(CTL, "run", "--", CTL, "run", "--", HOST,
                 env={**own, "ASAN_OPTIONS": "verify_asan_link_order=0"})
    for name, value in own.items():
        words = host.do("getenv", name).split(":")
        assert words[0] == str(value) and len(words) == (2 if name == "LD_PRELOAD" else 1)


def test_run_replaces_an_inherited_runtime_that_is_not_there(pool, start):
    env = {**pool.env, "LD_PRELOAD": f"/absent/{PRELOAD.name} libm.so.6",
           "ASAN_OPTIONS": "verify_asan_link_order=0"}
    host = start(CTL, "run", "--", LINKED, env=env)
    assert host.huge() >= AREA
    assert host.do("getenv", "LD_PRELOAD") == f"libm.so.6:{PRELOAD.resolve()}"
    report = run(CTL, "run", "--report", "--", LINKED, env=env).stderr
    assert re.search(r"pool shared .*libbig", report) and "sudo" not in report
    assert plan("--", LINKED, env=env)["pool_pages"] >= AREA // HUGE


@pytest.mark.parametrize("words", [
    ["--skip", "libx.so,libother.so"], ["--skip", "'libx.so': 'libother.so'"],
    ["--skip=libother.so", "--skip=libx.so"], ["--only=libbig.so", "--only=libx.so"],
    ["--only=libx.so libbig.so", "--backend", '"pool: shm"', "--segments", "rodata, Code"]],
    ids=" ".join)
def test_run_takes_lists_as_people_type_them(pool, start, words):
    host = start(CTL, "run", *words, "--", HOST, env=pool.env).open().open(OTHER)
    assert host.huge() == host.huge(name="libbig") >= AREA


def test_run_takes_the_mount_from_hugetlb_path(pool, start):
    host = start(CTL, "run", "--", HOST, env={"HUGETLB_PATH": pool.mount})
    assert host.do("getenv", "HUGEPAGE_CACHE") == str(pool.mount)


@MODES
def test_run_passes_the_exit_status_and_the_fatal_signal_through(mode):
    run(CTL, "run", *mode, "--", "sh", "-c", "exit 42", status=42)
    run(CTL, "run", *mode, "--", "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)
    assert "No such file" in run(CTL, "run", *mode, "--", "/none", status=127).stderr
    run(CTL, "run", *mode, "--", "/etc/passwd", status=126)


def test_only_a_command_that_ran_gets_a_report():
    assert len(run(CTL, "run", "--report", "--", "/none", status=127).stderr.splitlines()) == 1
    assert "report for" in run(CTL, "run", "--report", "--", "sh", "-c", "/none", status=127).stderr


@MODES
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2])
def test_run_passes_signals_on(start, mode, number):
    """Python does not run a handler for a signal that comes just before a call that waits."""
    script = (f"import signal as s; one = [{int(number)}]; s.pthread_sigmask(s.SIG_BLOCK, one);"
              "print(flush=True); s.sigwait(one); exit(9)")
    host = start(CTL, "run", *mode, "--", sys.executable, "-c", script)
    host.process.send_signal(number)
    assert host.process.wait(60) == 9


@pytest.mark.parametrize("words", [
    [], ["--segments", "text", "true"], ["--backend", "", "true"], ["--align=yes", "true"],
    ["--nonsense", "true"], ["--skip=lib{a,b}*", "true"]])
def test_run_refuses_bad_usage(words):
    assert "--help" in run(CTL, "run", *words, status=2).stderr


def test_run_says_in_one_line_that_there_is_no_pool(pool):
    command = (CTL, "run", "--backend=pool", "--", LINKED)
    pool.leave(0)
    lines = run(*command, env=pool.env).stderr.splitlines()
    assert len(lines) == 1 and "hugepagectl pool reserve" in lines[0]
    pool.leave(5)
    assert run(*command, env=pool.env).stderr == ""
    assert run(*command, env=pool.env).stderr == ""


def test_run_says_nothing_of_the_pool_when_another_backend_works(pool):
    need_thp()
    pool.leave(0)
    assert run(CTL, "run", "--backend=pool,copy", "--", LINKED, env=pool.env).stderr == ""


def test_with_a_pool_run_says_nothing_of_alignment(pool, container):
    assert run(CTL, "run", "--", container("one") / LINKED.name, env=pool.env).stderr == ""


def test_run_starts_no_program_but_the_command(pool, container, work):
    need("strace")
    run("strace", "-f", "-o", work / "trace", "-e", "trace=execve", CTL, "run", "--",
        container("one") / LINKED.name, env={**pool.env, "ASAN_OPTIONS": "detect_leaks=0"})
    calls = re.findall(r"^\d+ +(\w+)\(", (work / "trace").read_text(), re.M)
    assert calls == ["execve", "execve"]


def test_the_report_covers_the_tree_with_reasons_and_remedies(pool, work):
    pool.leave(5)
    script = f"{LINKED}; {LINKED}; printf 'open\\t{BIG}\\nopen\\t{OTHER}\\n' | {HOST}"
    done = run(CTL, "run", "--report", "--backend=pool", "--", "sh", "-c", script,
               env={"HUGEPAGE_LOG": work / "log", "TMPDIR": work, **pool.env})
    assert re.search(rf" {pool.used()} +\S+ MiB +code +pool shared +3 +{BIG}", done.stderr)
    assert re.search(rf"pool-short: .*\n.*{OTHER}\n +Remedy: .*pool reserve", done.stderr)
    assert "no-whole-page" in done.stderr and "report" not in done.stdout
    assert "reason=pool-short" in (work / "log").read_text()
    assert not list(work.glob("hugepagectl-*"))


def test_a_static_and_a_set_id_program_each_have_a_reason(work, mount, prefix):
    static = build(work / "static", "-static", source="int main(void) { return 0; }")
    assert "a static program ignores" in run(CTL, "run", "--", static).stderr
    privileged = mount("tmpfs", "suid", "mode=755") / "host"
    shutil.copy(HOST, privileged)
    privileged.chmod(0o4755)
    done = run(prefix / "bin" / CTL.name, "run", "--", privileged, **as_user(NOBODY))
    assert "a set-id program" in done.stderr


@pytest.mark.parametrize("variables, backend, shared", [
    ({}, "pool", True), ({"CACHE": "/"}, "pool", False), ({"BACKEND": "copy"}, "copy", False),
    ({"EDGES": 1}, "pool", True), ({"BACKEND": "shm"}, "shm", False),
    ({"BACKEND": "shm", "EDGES": 1}, "shm", False)])
def test_status_equals_smaps(pool, start, variables, backend, shared):
    host = start(PROGRAM, env=runtime(pool, ELF=1, **variables)).open(BIG)
    process, = status(host.pid)
    files = [file_named(process, name) for name in ("host-big", "libbig.so")]
    assert sum(each["huge_bytes"] for each in files) == host.huge(backend)
    for each in files:
        assert (each["backend"], each["shared"]) == (backend, shared)
        assert AREA <= each["huge_bytes"] <= each["code_bytes"]
    assert re.search(rf"MiB +\[#+\.*\] +\d+% +{backend} .*libbig.so",
                     run(CTL, "status", host.pid).stdout)


def test_status_credits_no_backend_in_a_plain_process(start):
    library = file_named(status(start(LINKED).pid)[0], "libbig.so")
    assert library["backend"] in ("none", "kernel") and library["code_bytes"] >= 10 << 20


def test_status_names_what_is_wrong(prefix):
    assert "there is no process" in run(CTL, "status", 2**31 - 1, status=2).stderr
    assert "must be a number" in run(CTL, "status", "x", status=2).stderr
    if os.geteuid() == 0:
        done = run(prefix / "bin" / CTL.name, "status", os.getpid(), status=2, **as_user(NOBODY))
        assert "as root" in done.stderr


@pytest.mark.parametrize("program", [LINKED, PROGRAM], ids=["library", "program"])
@pytest.mark.parametrize("options, env", [
    ([], {}), (["--edges"], {}), (["--segments=code,rodata,data"], {}), (["--marked"], {}),
    (["--segments=code,data"], {"HUGEPAGE_DATA": "pool"}), (["--skip=*big*"], {}),
    (["--backend=copy"], {})])
def test_the_plan_equals_what_the_run_takes(pool, start, program, options, env):
    env = {**env, **pool.env}
    planned = plan(*options, "--processes", 3, program, env=env)
    for _ in range(3):
        start(CTL, "run", *options, "--", program, env=env)
    assert planned["pool_pages"] == pool.used() and planned["exact"]
    assert sum(each["pool_pages"] for each in planned["files"]) == pool.used()
    assert pool.used() > 0 or options[0] in ("--marked", "--skip=*big*", "--backend=copy")


def test_the_plan_of_a_pie_program_is_a_bound_for_each_process(pool, work, start):
    program = build(work / "pie", "-pie", FIXTURES / "big.o", *HOST_OBJECTS)
    planned = plan("--processes=3", program)
    for _ in range(3):
        start(CTL, "run", "--", program, env=pool.env)
    assert 0 <= planned["pool_pages"] - pool.used() <= 3
    assert "hugepageedit --align" in run(CTL, "plan", program).stdout


def test_plan_executes_no_file_but_learns_from_a_command(pool, work):
    script = work / "script"
    script.write_text(f"#!{LINKED}\n")
    script.chmod(0o755)
    assert plan(script)["pool_pages"] == plan(BIG)["pool_pages"] >= AREA // HUGE
    assert "errno" not in run(CTL, "plan", HOST).stdout
    assert "either" in run(CTL, "plan", HOST, "--", HOST, status=2).stderr

    typed = {"input": f"open\t{BIG}\nopen\t{OTHER}\n", "env": pool.env}
    planned = plan("--skip=libother.so", "--", HOST, **typed)
    assert pool.used() == 0
    run(CTL, "run", "--skip=libother.so", "--", HOST, **typed)
    assert planned["pool_pages"] == pool.used() >= AREA // HUGE


def test_plan_names_what_is_wrong(work):
    assert "No such file" in run(CTL, "plan", work / "none", status=2).stderr
    assert "not a program" in run(CTL, "plan", "/etc/passwd", status=2).stderr
    assert "failed" in run(CTL, "plan", "--", "false", status=2).stderr
    assert "libbig.so was not found" in run(CTL, "plan", shutil.copy(LINKED, work)).stderr


def test_run_works_from_a_moved_prefix_and_says_when_the_runtime_is_missing(prefix):
    tool = prefix / "bin" / CTL.name
    assert str(prefix) in run(tool, "run", "--", HOST, input="getenv\tLD_PRELOAD\n").stdout
    (prefix / "lib" / PRELOAD.name).unlink()
    assert PRELOAD.name in run(tool, "run", "--", HOST, status=2).stderr


@pytest.mark.parametrize("mode, owner", [(0o777, NOBODY), (0o775, NOBODY), (0o755, 0)])
def test_a_path_that_needs_a_symlink_is_refused_if_others_could_change_that(prefix, work, mode,
                                                                            owner):
    need_root()
    moved = prefix.rename(work / "my env")
    (work / "home/.cache").mkdir(parents=True)
    os.chown(work / "home", NOBODY, NOBODY)
    os.chown(work / "home/.cache", owner, owner)
    (work / "home/.cache").chmod(mode)
    done = run(moved / "bin/hugepagectl", "run", "--", "true", env={"HOME": work / "home"},
               status=2, **as_user(NOBODY))
    assert "move libhp, or set HOME" in done.stderr and not any((work / "home/.cache").iterdir())
