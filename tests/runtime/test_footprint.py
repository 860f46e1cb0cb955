"""The runtime is a guest in the program's stack, descriptors and locked memory."""
import resource

import pytest

import seccomp
from harness import CTL, FIXTURES, MIB, NOBODY, as_user, need, need_shm, run
from host import AREA, BIG, HOST, SMALL, build, reasons, runtime
from jobs import Job, copies, need_job_cache
from sparse import code_library

FOOTPRINT = FIXTURES / "footprint"
MAX_STACK = 1024
MAX_LOCKED_KIB = 400
BACKENDS = ["pool", "shm", "copy"]


def stack_used(start, call, library, env=None, backend=None):
    host = start(FOOTPRINT, "stack", call, library, env=env)
    if backend:
        assert host.huge(backend) >= AREA
    return int(host.greeting if call == "dlopen" else host.do(""))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("call", [
    "dlopen", "dlclose", "dl_iterate_phdr", "mprotect", "syscall", "madvise", "mlock", "munmap",
    "mremap", "mmap-over", "mmap-code", "prctl", "fork"])
def test_a_hook_takes_at_most_a_kib_more_of_the_stack(pool, work, start, call, backend):
    env = runtime(pool, BACKEND=backend, SEGMENTS="code,rodata,data", DATA="pool", LOG=work / "log")
    assert stack_used(start, call, BIG, env, backend) <= stack_used(start, call, BIG) + MAX_STACK


def test_so_does_the_load_that_wakes_the_host_wide_runtime(system, start):
    plain = stack_used(start, "dlopen", BIG)
    run(CTL, "enable")
    assert stack_used(start, "dlopen", BIG, {"HUGEPAGE_COPIES": None}) <= plain + MAX_STACK


def test_valgrind_knows_the_stack_of_the_runtime(start):
    need("valgrind")
    host = start("valgrind", HOST, env=runtime(BACKEND="thp,shm", LOG="stderr", INHERIT=1)).open()
    status, text = host.finish()
    assert status == 0 and reasons(text) and "switching stacks" not in text


@pytest.mark.parametrize("variables", [{"BACKEND": "pool"}, {"BACKEND": "pool", "CACHE": "/"},
                                       {"BACKEND": "shm"}, {"BACKEND": "copy"}], ids=str)
def test_no_write_to_closed_stdio_reaches_a_file_of_ours(pool, dev_shm, work, start, variables):
    env = runtime(pool, SEGMENTS="code", LOG=work / "log", COPIES=None, **variables)
    host = start(FOOTPRINT, "stdio", BIG, env=env)
    assert host.greeting == "0" and host.huge(variables["BACKEND"]) >= AREA


def test_nor_the_cache_of_the_job(work, start):
    need_job_cache()
    host = Job(start).add(FOOTPRINT, "stdio", code_library(work / "liblarge.so", 16).path)
    assert host.greeting == "0" and sum(copies(host.pid).values()) == 32 * MIB


@pytest.mark.parametrize("needs", [[], [SMALL]], ids=["alone", "with-a-dependency"])
def test_a_small_program_can_still_lock_its_memory(prefix, work, start, needs):
    """A library that needs another one could be large, and would get plugs."""
    def limit():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (8 * MIB,) * 2)

    if b"__asan_init" in CTL.read_bytes():
        pytest.skip("a sanitized runtime has more code")
    run("cp", FOOTPRINT, SMALL, work)
    library = build(work / "libplugin.so", "-shared", "-Wl,--no-as-needed",
                    *[work / each.name for each in needs], source="int plugin;")
    command, options = [work / "footprint", "lock", library], as_user(NOBODY)
    plain = int(start(*command, preexec_fn=limit, **options).greeting)
    ours = int(start(prefix / "bin/hugepagectl", "run", "--", *command, preexec_fn=limit,
                     **options).greeting)
    assert 0 < plain < ours <= plain + MAX_LOCKED_KIB


@pytest.mark.parametrize("cache", [None, "/"], ids=["job", "private"])
def test_a_filter_that_kills_for_memfd_create_spares_a_job_under_run(start, cache):
    need_shm()
    host = start(CTL, "run", "--backend=shm", "--", HOST,
                 env={"HUGEPAGE_LOG": "stderr", "HUGEPAGE_CACHE": cache},
                 **seccomp.under(seccomp.killing("memfd_create"))).open()
    assert host.huge("shm") == 0 and host.finish()[0] == 0
    assert "refused" in reasons(host.stderr())
