"""Hostile surroundings: failing system calls, restrictions, threads and odd hosts."""
import ctypes.util
import shutil

import pytest

import seccomp
from harness import CTL, FIXTURES, HUGE, MIB, NOBODY, PRELOAD, need_shm
from host import (AREA, BIG, DONTNEED, HOST_OBJECTS, INJECT, LINKED, MIDDLE, OTHER, build, reasons,
                  runtime)

BIG_OBJECT = FIXTURES / "big.o"
RLIMIT_FSIZE, RLIMIT_NOFILE = 1, 7
PR_SET_MDWE = 65


def mapped_bytes(host):
    return sum(each.end - each.start for each in host.smaps() if each.path[:1] != "[")


@pytest.mark.parametrize("variables", [
    {"SEGMENTS": "code"}, {"SEGMENTS": "code", "CACHE": "/"}, {"SEGMENTS": "data"},
    {"SEGMENTS": "code", "BACKEND": "copy"}, {"SEGMENTS": "code", "BACKEND": "thp"},
    {"SEGMENTS": "code", "BACKEND": "shm"}, {"SEGMENTS": "data", "DATA": "pool"}],
    ids=lambda each: "-".join(each.values()))
def test_each_system_call_of_a_remap_fails_in_turn(pool, work, start, variables):
    env = runtime(pool, LD_PRELOAD=INJECT, **variables)
    mapped = []

    def outcome(extra):
        host = start(LINKED, env={**env, **extra})
        seen = [host.do("signals"), host.descriptors()]
        mapped.append(mapped_bytes(host))
        seen += [host.do("peek", area, slot) for area in ("code", "data", "bss")
                 for slot in range(0, 160, 16)]
        pages = host.huge() + host.huge(perms="rw-p")
        seen += [host.do("call", MIDDLE), host.finish()]
        host.kill()
        kept = sum(image.stat().st_size for image in pool.images())
        assert pool.used() * HUGE == kept
        shutil.rmtree(pool.mount / "libhp-0", ignore_errors=True)
        return seen, pages

    expected, _ = outcome({"LD_HUGEPAGE_LIB": ""})
    counted = start(LINKED, env={**env, "CALL_LOG": work / "calls"})
    nr_calls = len((work / "calls").read_text().split())
    counted.finish()
    shutil.rmtree(pool.mount / "libhp-0", ignore_errors=True)
    assert nr_calls > 20
    sizes = set()
    for call in range(1, nr_calls + 2):
        seen, pages = outcome({"FAIL_CALL": call})
        assert seen == expected, f"call {call}"
        sizes.add(pages)
    # All that may stay is the runtime's stack and tables, which are smaller than any copy.
    assert mapped[0] == min(mapped) and max(mapped) == mapped[-1] < mapped[0] + MIB
    if variables.get("BACKEND", "pool") == "pool" and variables != {"SEGMENTS": "data"}:
        assert 0 in sizes and max(sizes) >= AREA


@pytest.mark.parametrize("backend", ["pool", "shm", "copy"])
def test_mdwe(pool, twins, backend):
    pair = twins(runtime(pool, BACKEND=backend))
    refused = pair.do("prctl", PR_SET_MDWE, 1) == "ok"
    pair.open().do("sum")
    assert (pair.huge(backend) >= AREA) == (backend != "copy" or not refused)
    assert pair.do("advise", "code", MIDDLE, DONTNEED) == "ok"
    pair.do("patch", "code", MIDDLE)
    pair.do("sum")


@pytest.mark.parametrize("backend", ["pool", "shm"])
def test_seccomp_fails_memfd_create(pool, start, backend):
    need_shm()
    host = start(env=runtime(CACHE="/", BACKEND=f"{backend},copy", LOG="stderr"),
                 **seccomp.under(seccomp.refusing("memfd_create")))
    assert host.open().do("call", MIDDLE) == "1080"
    assert reasons(host.stderr()) == ["refused"] and host.huge("copy") >= AREA


def test_a_noexec_mount_gives_a_private_copy(pool, mount, twins):
    cache = mount("hugetlbfs", "noexec", "noexec,pagesize=2M")
    pair = twins(runtime(CACHE=cache), LINKED)
    pair.do("sum")
    assert pair.huge() >= AREA and not list(cache.iterdir())


def test_no_proc(pool, mount, start):
    hidden = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /proc && exec "$@"',
              mount("tmpfs", "empty")]
    host = start(*hidden, LINKED, env={**runtime(pool, INHERIT=1, LOG="stderr"),
                                       "LD_LIBRARY_PATH": FIXTURES})
    assert host.do("sum") == start(LINKED).do("sum")
    assert reasons(host.stderr()) == reasons(host.stderr(), kind="data") == ["no-proc"]


def test_after_chroot_a_filter_could_go_unseen_so_nothing_is_done(pool, work, start):
    shutil.copy(BIG, work)
    host = start(env=runtime(CACHE="/huge", LOG="stderr"))
    assert host.do("chroot", work) == "ok"
    assert host.open("/libbig.so").do("sum") == start(LINKED).do("sum")
    assert host.huge() == 0 and "libbig" not in host.stderr()


def test_a_process_that_dropped_root_cannot_read_pagemap_and_is_remapped(pool, work, twins):
    pair = twins(runtime(pool))
    assert pair.do("setuid", NOBODY) == "ok"
    pair.open(shutil.copy(BIG, work)).do("sum")
    assert pair.huge() >= AREA


@pytest.mark.parametrize("spare", range(1, 7))
def test_few_free_descriptors(pool, twins, spare):
    pair = twins(runtime(pool))
    pair.do("rlimit", RLIMIT_NOFILE, 3 + spare)
    pair.open().do("sum")
    assert pair.huge() >= AREA or spare < 6


def test_a_small_file_size_limit_raises_no_signal(pool, work, twins, start):
    (work / "log").write_text("full\n" * 1000)
    pair = twins(runtime(pool, LOG=work / "log"))
    pair.do("rlimit", RLIMIT_FSIZE, 4096)
    pair.open().do("sum")
    assert pair.huge() == 0
    host = start(env=runtime(pool, LOG="stderr"))
    host.do("rlimit", RLIMIT_FSIZE, HUGE)
    assert reasons(host.open().stderr()) == ["fsize-limit"]


@pytest.mark.parametrize("data", ["thp", "pool"])
def test_threads_signals_forks_and_loads_at_once(pool, start, data):
    host = start(env=runtime(pool, DATA=data)).open()
    assert host.huge() >= AREA
    assert host.do("stress", 40, OTHER) == "0 failures, 0 lost"
    assert host.huge(perms="r--p") >= AREA and len(pool.images()) == 4


def test_a_constructor_starts_a_thread_that_counts_in_its_data(pool, work, twins):
    library = build(work / "libcount.so", "-shared", BIG_OBJECT, source=r"""
        #include <pthread.h>
        #include <stdlib.h>
        #include "tests/support/fixtures/big.h"
        static void *count(void *unused)
        {
            volatile long *counter = (long *)(big_area("bss") + 80 * BIG_SLOT);
            for (long i = 0;; i++)
                if ((*counter)++ != i)
                    abort();
        }
        __attribute__((constructor)) static void start(void)
        {
            pthread_t thread;
            pthread_create(&thread, NULL, count, NULL);
        }""")
    pair = twins(runtime(pool, LD_PRELOAD=f"{PRELOAD}:{library}"), both={"LD_PRELOAD": library})
    assert pair.open(OTHER).do("call", MIDDLE) == "2080"
    assert pair.huge("copy", "rw-p") >= 2 * AREA and pair.huge(name="libother") >= AREA


def test_the_program_exports_its_own_libc_functions_from_remapped_code(pool, work, twins):
    """They abort when the runtime calls them; malloc also when it is entered twice."""
    program = build(work / "exporter", "-rdynamic", "-no-pie", "-fno-builtin", "-Wl,-z,lazy",
                    BIG_OBJECT, *HOST_OBJECTS, FIXTURES / "other.o",
                    "-Wl,--allow-multiple-definition", source=r"""
        #include <dlfcn.h>
        #include <stddef.h>
        extern void *__libc_malloc(size_t);
        extern void abort(void);
        extern long syscall(long, ...);
        __asm__(".text\n.zero 4 << 20\n");
        #define NEVER(name) void name(void) { abort(); }
        NEVER(mremap) NEVER(getenv) NEVER(unsetenv) NEVER(madvise) NEVER(mmap) NEVER(fnmatch)
        NEVER(memcpy) NEVER(memcmp) NEVER(strchrnul) NEVER(strlen) NEVER(munmap) NEVER(open)
        void *malloc(size_t size)
        {
            static int depth;
            void *memory;
            if (depth++)
                abort();
            dlsym(RTLD_NEXT, "free");
            memory = __libc_malloc(size);
            depth--;
            return memory;
        }""")
    pair = twins(runtime(pool, ELF=1, ONLY="*e*", LOG=work / "log"), program)
    pair.do("sum")
    assert pair.huge() >= 2 * AREA
    pair.open(OTHER).do("sum")
    assert pair.huge(name="libother") >= AREA


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc_minimal"])
@pytest.mark.parametrize("order", ["{ours}:{theirs}", "{theirs}:{ours}"])
def test_another_allocator_before_or_after(pool, twins, allocator, order):
    theirs = ctypes.util.find_library(allocator)
    if not theirs:
        pytest.skip(f"lib{allocator} is not installed")
    env = runtime(pool, LD_PRELOAD=order.format(ours=PRELOAD, theirs=theirs))
    pair = twins(env, both={"LD_PRELOAD": theirs}).open()
    assert pair.huge() >= AREA
    assert pair.do("stress", 10, OTHER) == "0 failures, 0 lost"


@pytest.mark.parametrize("align", ["auto", "off"])
def test_an_address_sanitizer_build_runs(pool, work, start, align):
    program = build(work / "sanitized", "-fsanitize=address", *HOST_OBJECTS)
    assert start(program, env=runtime(pool)).open().huge() >= AREA
    program = build(work / "own-options", "-fsanitize=address", *HOST_OBJECTS,
                    source='const char *__asan_default_options(void) { return ""; }')
    assert start(program, env=runtime(pool)).open().huge() >= AREA
    host = start(CTL, "run", f"--align={align}", "--", program, env=pool.env).open()
    assert host.do("sum") == start(LINKED).do("sum")
    assert host.huge() >= AREA and host.do("patch", "code", MIDDLE) == "ok"
    assert host.finish() == (0, "")
