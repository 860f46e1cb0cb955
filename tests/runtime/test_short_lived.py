"""Copying stops for a command whose runs keep ending before a copy has paid."""
import os
import shutil
import time

import pytest

from harness import CTL, MIB, NOBODY, as_user, run
from host import AREA, BIG, HOST, build, reasons, runtime
from jobs import Job
from sparse import code_library

SIZE = 64 * MIB
NEW_FILE_SECONDS = 10
# Far more copies of that size than fit into that time.
MAX_RUNS = 1000
# Unpacks the library argv[1] to a new name in argv[2], loads it, and deletes it.
UNPACKER = r"""
    #include <dlfcn.h>
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/sendfile.h>
    #include <unistd.h>
    int main(int argc, char **argv)
    {
        char path[4096];
        int from = open(argv[1], O_RDONLY), to;
        snprintf(path, sizeof(path), "%s/libbig-XXXXXX", argv[2]);
        for (to = mkstemp(path); sendfile(to, from, NULL, 1 << 30) > 0;)
            ;
        close(to);
        puts(dlopen(path, RTLD_NOW) ? "ok" : "failed");
        unlink(path);
        fflush(stdout);
        return getchar() != EOF;
    }"""


@pytest.fixture
def job(dev_shm, work, start):
    """job(argument...) starts a host that loads a large library, with the default rule."""
    library = code_library(work / "liblarge.so", SIZE // (2 * MIB))

    def start_job(*arguments, **variables):
        settings = {"BACKEND": "shm", "SEGMENTS": "code", "LOG": "stderr", "COPIES": None}
        return start(HOST, *arguments, env=runtime(**{**settings, **variables})).open(library.path)

    return start_job


def is_stopped(host, name="liblarge"):
    """Ends the host at once."""
    host.finish()
    found = reasons(host.stderr(), name)
    host.kill()
    return "short-lived" in found


def until_stopped(start_run):
    """The number of runs that have made a copy."""
    return next(count for count in range(MAX_RUNS) if is_stopped(start_run(count)))


@pytest.mark.parametrize("backend", ["shm", "copy", "pool"])
def test_copying_stops_and_the_log_says_why(job, pool, backend):
    assert until_stopped(lambda _: job(BACKEND=backend, CACHE="/")) > 0
    host = job(BACKEND=backend, CACHE="/")
    assert host.huge(backend) == 0 and is_stopped(host)


def test_a_few_short_runs_do_not_stop_it(dev_shm, work, start):
    """As with initdb before the server: together they have wasted next to nothing."""
    small = code_library(work / "libsmall.so", 1)
    env = runtime(BACKEND="shm", LOG="stderr", COPIES=None)
    for _ in range(3):
        host = start(env=env).open(small.path)
        assert host.huge("shm") == 2 * MIB and not is_stopped(host, "libsmall")


def test_arguments_that_vary_among_the_short_runs_do_not_matter(job):
    until_stopped(lambda count: job("-c", f"file{count}.c"))
    assert is_stopped(job("-c", "another.c"))


def test_the_reason_does_not_blame_a_command_that_has_never_run(job):
    until_stopped(lambda count: job(f"short{count}.py"))
    host = job("long.py")
    host.finish()
    assert "short-lived: recent runs of this program, with similar arguments" in host.stderr()


@pytest.mark.parametrize("arguments", [["server.js", "f0"], ["lint.js"], ["lint.js", "f0", "-w"]])
def test_another_command_of_the_same_program_gets_its_copy(job, arguments):
    until_stopped(lambda count: job("lint.js", f"f{count}"))
    assert job(*arguments).huge("shm") == SIZE
    assert is_stopped(job("lint.js", "g"))


def test_the_same_command_gets_its_copy_once_the_short_runs_have_ended(job):
    until_stopped(lambda _: job())
    time.sleep(2)
    assert job().huge("shm") == SIZE


def test_processes_that_stay_all_get_their_copy(job):
    hosts = [job() for _ in range(16)]
    assert all(each.huge("shm") == SIZE for each in hosts)


def test_a_process_that_loads_and_unloads_in_a_loop_stops_too(job, work):
    host = job()
    assert any(host.do("close") and not host.open(work / "liblarge.so").huge("shm")
               for _ in range(MAX_RUNS))


def test_copies_always_goes_on(job):
    until_stopped(lambda _: job())
    assert job(COPIES="always").huge("shm") == SIZE


def test_prune_forgets_the_history(job, dev_shm):
    until_stopped(lambda _: job())
    run(CTL, "cache", "prune")
    assert not list(dev_shm.glob("*/*")) and job().huge("shm") == SIZE


def test_an_image_that_exists_is_always_used(job, pool):
    job(BACKEND="pool", CACHE=pool.mount).finish()
    until_stopped(lambda _: job())
    assert job(BACKEND="pool", CACHE=pool.mount).huge() == SIZE


@pytest.fixture
def under_run(dev_shm, work, start):
    """under_run() starts a job with the default rule. Its library counts as an old file."""
    library = code_library(work / "liblarge.so", SIZE // (2 * MIB)).path
    time.sleep(NEW_FILE_SECONDS)
    return lambda: (Job(start, env={"HUGEPAGE_COPIES": None}), library)


def test_short_jobs_stop_it_but_short_processes_of_one_job_do_not(under_run):
    job, library = under_run()
    for _ in range(40):
        host = job.add().open(library)
        assert host.huge("shm") == SIZE and not is_stopped(host)
    assert until_stopped(lambda _: under_run()[0].leader.open(library)) > 0
    late, _ = under_run()
    assert is_stopped(late.add().open(library))
    assert job.add().open(library).huge("shm") == SIZE
    # The short jobs go on, but this one has lasted by now.
    began = time.monotonic()
    while time.monotonic() - began < 2:
        assert is_stopped(under_run()[0].leader.open(library))
    assert late.add().open(library).huge("shm") == SIZE


def test_a_history_that_another_user_could_write_is_not_used(job, dev_shm):
    run("mkdir", "-m", 777, dev_shm / "libhp-0", **as_user(NOBODY))
    assert job().huge("shm") == SIZE and not list(dev_shm.glob("*/*"))


def test_a_library_that_a_process_unpacks_leaves_no_image_and_counts_as_short(dev_shm, pool, work,
                                                                              start):
    if not os.path.exists("/proc/self/io"):
        pytest.skip("this kernel does not count what a process writes")
    words = [build(work / "unpacker", source=UNPACKER), BIG, work]
    env = runtime(pool, SEGMENTS="code", LOG="stderr", COPIES=None)
    host = start(*words, env=env)
    assert host.huge() >= AREA and reasons(host.stderr()) == ["temporary-file"]
    host.finish()
    words[1] = code_library(work / "liblarge.so", SIZE // (2 * MIB)).path
    assert any(is_stopped(start(*words, env=env), "libbig") for _ in range(MAX_RUNS))
    assert pool.used() == 0


def test_the_image_of_a_library_that_a_parent_unpacked_goes_with_the_next_one(pool, work, start):
    for count in range(4):
        path = shutil.copy(BIG, work / f"libbig-{count}.so")
        host = start(env=runtime(pool, SEGMENTS="code")).open(path)
        assert host.huge() >= AREA and len(pool.images()) == 1
        host.finish()
        os.unlink(path)
