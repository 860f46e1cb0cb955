"""hugepagectl perf-map and run --perf-map, with real perf where there is one."""
import json
import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

import smaps
from harness import CTL, EDIT, NOBODY, TIMEOUT, as_user, environment, need, need_root, run
from host import BIG, LINKED, PROGRAM, build, runtime
from profiles import SPIN, other_thread

# Spins in the middle of 8 MiB of code, after it has read a byte; with an argument, in a child.
SPINNER = r"""
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
__asm__(".text; .zero 4 << 20");
static void hot_function(void)
{
    while (clock() < CLOCKS_PER_SEC / 5)
        for (volatile int i = 0; i < 1000000; i++);
}
__asm__(".text; .type no_size, %function; no_size: .zero 4 << 20");
int main(int argc, char **argv)
{
    if (argc > 1 && fork())
        return wait(NULL) < 0;
    printf("%d\n", argc > 1 ? getppid() : getpid());
    fflush(stdout);
    getchar();
    hot_function();
}
"""


@pytest.fixture
def map_of():
    """map_of(pid) is the path of the map, which is removed when the test ends."""
    paths = []

    def remember(pid):
        paths.append(Path(f"/tmp/perf-{int(pid)}.map"))
        return paths[-1]

    yield remember
    for path in paths:
        path.unlink(missing_ok=True)


@pytest.fixture
def host(pool, start, map_of):
    """A process with libbig.so on the pool; its map does not exist yet."""
    started = start(LINKED, env=runtime(pool, SEGMENTS="code"))
    started.map = map_of(started.pid)
    started.map.unlink(missing_ok=True)
    return started


@pytest.fixture
def spinner(work):
    need("perf")
    if run("perf", "record", "-e", "cpu-clock:u", "-o", work / "probe", "-N", "true",
           status=None).returncode:
        pytest.skip("perf cannot sample here")
    return build(work / "spinner", "-O0", source=SPINNER)


def entries(path):
    lines = (line.split(" ", 2) for line in path.read_text().splitlines())
    return [(int(start, 16), int(size, 16), name) for start, size, name in lines]


def code_at(pid, path, name):
    """The bytes in the process of the function `name`, as the map has it."""
    (start, size), = [(start, size) for start, size, each in entries(path) if each == name]
    assert any(each.start <= start < each.end and each.perms == "r-xp" and "libbig" not in each.path
               for each in smaps.read(pid))
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, start)


def is_call_back(code):
    """Only big_call_back has these bytes; the code around it is filler."""
    return BIG.read_bytes().count(code) == 1 and len(set(code)) > 4


def record(work):
    return ["perf", "record", "--quiet", "-N", "-e", "cpu-clock:u", "-o", work / "perf.data"]


def hottest(work):
    report = run("perf", "report", "-i", work / "perf.data", "--stdio", "--quiet", "--sort", "sym")
    return report.stdout.split()[2]


@pytest.mark.parametrize("program", [LINKED, PROGRAM])
@pytest.mark.parametrize("backend", ["shared", "private", "shm", "copy"])
def test_a_function_is_listed_where_it_is(pool, work, start, map_of, program, backend):
    settings = {"shared": {}, "private": {"CACHE": work}}.get(backend, {"BACKEND": backend})
    host = start(program, env=runtime(pool, ELF=1, SEGMENTS="code", **settings))
    assert host.huge(settings.get("BACKEND", "pool")) > 0
    path = map_of(host.pid)
    data = json.loads(run(CTL, "perf-map", "--json", host.pid).stdout)
    assert data == {"maps": [{"pid": host.pid, "path": str(path), "symbols": len(entries(path))}]}
    assert is_call_back(code_at(host.pid, path, "big_call_back"))
    assert f"[{'libbig.so' if program == LINKED else program.name}]" in path.read_text()


def test_a_process_whose_main_thread_has_ended_gets_its_map(pool, start, map_of):
    job = start(SPIN, "leave", f"open:{BIG}", "say", "jit:0", env=runtime(pool, SEGMENTS="code"))
    path = map_of(job.pid)
    run(CTL, "perf-map", job.pid)
    assert is_call_back(code_at(other_thread(job.pid), path, "big_call_back"))


def test_a_private_copy_comes_with_a_word_on_attaching(pool, work, start, host, map_of):
    private = start(LINKED, env=runtime(pool, SEGMENTS="code", CACHE=work))
    map_of(private.pid)
    assert "libbig.so is a private copy" in run(CTL, "perf-map", private.pid).stderr
    assert run(CTL, "perf-map", host.pid).stderr == ""


def test_a_jits_entries_survive_and_repeating_adds_nothing(host):
    with open(host.map, "a", buffering=1) as jit:
        jit.write("1000 10 early\n")
        run(CTL, "perf-map", host.pid)
        jit.write("2000 10 late\n")
    once = host.map.read_text()
    run(CTL, "perf-map", host.pid)
    assert host.map.read_text() == once
    assert re.fullmatch(r"1000 10 early\n.* big_call_back\n.*2000 10 late\n", once, re.DOTALL)


@pytest.mark.parametrize("kind", ["symlink", "hard link", "third user"])
def test_a_map_that_is_not_the_users_own_file_is_refused(host, map_of, kind):
    victim = map_of(host.pid + 10**8)
    victim.write_text("precious")
    if kind == "symlink":
        host.map.symlink_to(victim)
    elif kind == "hard link":
        os.link(victim, host.map)
    else:
        os.chown(victim.rename(host.map), NOBODY, NOBODY)
    assert "remove it" in run(CTL, "perf-map", host.pid, status=2).stderr
    assert host.map.read_text() == "precious"


def test_root_leaves_the_map_to_the_processs_user_alone(host):
    assert host.do("setuid", NOBODY) == "ok"
    for _ in range(2):
        run(CTL, "perf-map", host.pid)
    assert (host.map.stat().st_uid, stat.S_IMODE(host.map.stat().st_mode)) == (NOBODY, 0o600)


def test_another_users_process_is_an_error(host, prefix):
    done = run(prefix / "bin/hugepagectl", "perf-map", host.pid, status=2, **as_user(NOBODY))
    assert "as root" in done.stderr and not host.map.exists()


def test_a_replaced_library_gives_no_wrong_names(pool, work, start, map_of):
    library = Path(shutil.copy(BIG, work))
    host = start(env=runtime(pool, SEGMENTS="code")).open(library)
    library.unlink()
    shutil.copy(BIG, work)
    assert "restart the process" in run(CTL, "perf-map", host.pid, status=2).stderr
    assert not map_of(host.pid).exists()


def test_a_process_without_moved_code_is_a_finding(start, map_of):
    host = start(LINKED)
    assert "needs no map" in run(CTL, "perf-map", host.pid, status=1).stderr
    assert not map_of(host.pid).exists()


@pytest.mark.parametrize("arguments, message", [
    ([], "one PID"), (["1", "2"], "one PID"), (["self"], "must be a number"),
    (["2147483647"], "no process"), (["--all", "1"], "--help"),
])
def test_bad_arguments_are_errors(arguments, message):
    assert message in run(CTL, "perf-map", *arguments, status=2).stderr


def test_a_container_gets_the_map_under_its_own_pid_with_names_from_its_debug_files(
        pool, work, start, map_of):
    need_root()
    need("unshare", "objcopy", "readelf", "cc")
    if not os.path.isdir("/usr/lib/debug"):
        pytest.skip("there is no /usr/lib/debug to mount over")
    program = build(work / "stripped", "-O0", "-Wl,--build-id", source=SPINNER)
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    debug = work / f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", program)
    # The scratch directory becomes the container's /tmp.
    script = (f"mount --bind {work}/debug /usr/lib/debug && mount --rbind {work} /tmp && "
              "exec /tmp/bin/hugepagectl run --backend pool -- /tmp/stripped")
    for name in ("bin", "lib"):
        shutil.copytree(CTL.parents[1] / name, work / name, symlinks=True)
    container = start("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c",
                      script, env={"HUGEPAGE_CACHE": "/tmp/huge"})
    assert container.greeting == "1"

    done = run(CTL, "perf-map", "--tree", "--json", container.pid)
    outer, inner = json.loads(done.stdout)["maps"]
    assert inner["path"].endswith("/root/tmp/perf-1.map")
    sizes = {name: size for _, size, name in entries(map_of(outer["pid"]))}
    assert 0 < sizes["hot_function"] < 4096 and sizes["no_size"] >= 4 << 20
    assert (work / "perf-1.map").read_text() == map_of(outer["pid"]).read_text()


def test_run_writes_the_map_of_a_process_that_has_ended(pool, map_of):
    done = run(CTL, "run", "--perf-map", "--backend", "pool", "--", "sh", "-c",
               '"$0" >/dev/null & wait; echo $!', LINKED, env=pool.env)
    assert [name for _, _, name in entries(map_of(done.stdout))].count("big_call_back") == 1


@pytest.mark.parametrize("forks", [False, True])
@pytest.mark.parametrize("backend", ["shared", "private", "shm", "copy"])
def test_perf_names_the_hot_function_under_run(pool, work, spinner, map_of, backend, forks):
    done = run(*record(work), "--", CTL, "run", "--perf-map", "--backend",
               backend if backend in ("shm", "copy") else "pool", "--", "sh", "-c",
               'exec "$@"', "sh", spinner, *["fork"] * forks,
               env={"HUGEPAGE_CACHE": work if backend == "private" else pool.mount})
    path = map_of(done.stdout)
    assert hottest(work) == "hot_function"
    path.unlink()
    assert hottest(work).startswith("hot_function" if backend in ("shm", "copy") else "0x")


@pytest.mark.parametrize("backend", ["pool", "copy"])
def test_perf_names_the_hot_function_of_a_process_that_it_attached_to(pool, work, spinner, start,
                                                                      map_of, backend):
    mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()
              if line.split()[2] == "hugetlbfs"]
    if backend == "pool" and mounts[0] != str(pool.mount):
        pytest.skip("perf attaches with knowledge of the first hugetlbfs mount only")
    run(EDIT, "--align", spinner)
    host = start(spinner, env=runtime(pool, ELF=1, BACKEND=backend))
    map_of(host.pid)
    run(CTL, "perf-map", host.pid)
    # perf starts its own command once it has attached; that one lets the spinner go.
    subprocess.run([*record(work), "-p", str(host.pid), "--", "sh", "-c", "echo; exec cat >&2"],
                   stdout=host.process.stdin, stdin=host.process.stdout, env=environment(),
                   timeout=TIMEOUT)
    assert hottest(work) == "hot_function"
