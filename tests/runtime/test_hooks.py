"""The mmap family: small operations inside remapped ranges, and segments that a program maps."""
import re
import shutil
import struct

import pytest

from harness import PRELOAD, need, run
from host import (AREA, BIG, DONTNEED, HOST, HOST_OBJECTS, LINKED, MIDDLE, OTHER, PROT_EXEC,
                  PROT_READ, PROT_WRITE, build, runtime)

RLIMIT_NOFILE = 7
SETUPS = {"shared": {}, "private": {"CACHE": "/"}, "copy": {"BACKEND": "copy"},
          "pool-data": {"DATA": "pool"}}


@pytest.fixture(params=SETUPS)
def pair(request, pool, twins):
    """Twins with everything remapped; pair.code() is what of the code still is."""
    pair = twins(runtime(pool, **SETUPS[request.param]), LINKED)
    backend = "copy" if request.param == "copy" else "pool"
    pair.code = lambda perms="r-xp": pair.huge(backend, perms)
    assert pair.code() >= AREA
    return pair


def look_around(pair, area):
    return [pair.do("peek", area, slot) for slot in (MIDDLE - 1, MIDDLE, MIDDLE + 1, MIDDLE + 40)]


def test_a_patch_works_restores_its_segment_and_stays_in_one_process(pair, pool, start):
    other, constants = start(LINKED, env=runtime(pool, SEGMENTS="code")), pair.code("r--p")
    pool.leave(0)
    assert pair.do("patch", "code", MIDDLE) == "ok"
    assert pair.do("call", MIDDLE) == "1000"
    pair.do("sum")
    assert pair.code() == 0 and pair.code("r--p") == constants >= AREA and other.huge() >= AREA
    assert other.do("call", MIDDLE) == "1080"


@pytest.mark.parametrize("area", ["code", "rodata"])
def test_a_segment_that_goes_back_keeps_what_a_debugger_wrote(start, area):
    host = start(LINKED, env=runtime(BACKEND="copy"))
    perms = "r-xp" if area == "code" else "r--p"
    assert host.huge("copy", perms) >= AREA
    assert host.do("write-memory", area, MIDDLE - 20, 7) == "ok"
    written = host.do("peek", area, MIDDLE - 20)
    assert host.do("protect", area, MIDDLE, 0) == "ok" and host.huge("copy", perms) == 0
    assert host.do("peek", area, MIDDLE - 20) == written != start(LINKED).do("peek", area, 60)


def test_making_all_the_code_writable_needs_no_pool_page(pair, pool):
    pool.leave(0)
    assert pair.do("protect", "code", 0, PROT_READ | PROT_WRITE | PROT_EXEC, 160) == "ok"
    for slot in range(1, 160, 16):
        pair.do("poke", "code", slot, slot)
        assert pair.do("peek", "code", slot) == str(slot)


@pytest.mark.parametrize("area", ["code", "rodata", "data", "bss"])
@pytest.mark.parametrize("operation", [
    ("advise", DONTNEED), ("advise", DONTNEED, 50), ("unmap",), ("unmap", 50), ("fixed",),
    ("fixed", 50), ("move",), ("move-onto",), ("protect", 0), ("handler",)],
    ids=lambda words: "-".join(map(str, words)))
def test_an_operation_on_a_part_acts_as_on_the_file(pair, area, operation):
    if area in ("data", "bss"):
        pair.do("poke", area, MIDDLE, 7)
        pair.do("poke", area, MIDDLE - 1, 8)
    assert pair.do(operation[0], area, MIDDLE, *operation[1:]) != "Invalid argument"
    look_around(pair, area)
    pair.do("advise", area, MIDDLE, DONTNEED)
    look_around(pair, area)


@pytest.mark.parametrize("area", ["code", "data"])
def test_every_advice_has_the_same_result(pair, area):
    for advice in (0, 1, 2, 3, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 999):
        pair.do("advise", area, MIDDLE, advice)
    pair.do("posix-advise", area, MIDDLE + 40, 1)
    pair.do("sum")


def test_a_hint_or_an_idle_mprotect_costs_no_huge_page(pair):
    before = pair.code()
    assert pair.do("advise", "code", MIDDLE, 3) == "ok"
    assert pair.do("protect", "code", 0, PROT_READ | PROT_EXEC, 160) == "ok"
    assert pair.code() == before


def test_discarding_a_patch_brings_the_file_back(pair):
    pair.do("patch", "code", MIDDLE)
    pair.do("advise", "code", MIDDLE, DONTNEED)
    assert pair.do("call", MIDDLE) == "1080"


@pytest.mark.parametrize("obstacle", ["deleted", "no-descriptor", "chroot"])
def test_small_operations_work_with_the_file_out_of_reach(pool, work, twins, obstacle):
    library = shutil.copy(BIG, work / "lib.so")
    pair = twins(runtime(pool)).open(library)
    assert pair.huge() >= AREA
    if obstacle == "deleted":
        library.unlink()
    else:
        pair.do(*(("chroot", pool.mount) if obstacle == "chroot" else ("rlimit", RLIMIT_NOFILE, 3)))
    assert pair.do("advise", "code", MIDDLE, DONTNEED) == "ok"
    assert pair.do("patch", "code", MIDDLE + 1) == "ok"
    assert pair.do("advise", "data", MIDDLE, DONTNEED) == "ok"
    pair.do("sum")


@pytest.mark.parametrize("variables", SETUPS.values(), ids=SETUPS)
def test_the_range_of_an_unloaded_library_is_not_ours(pool, twins, variables):
    pair = twins(runtime(pool, ONLY="libbig.so", **variables)).open(BIG)
    pair.do("close")
    pair.open(OTHER)
    for area in ("code", "data"):
        pair.do("poke", "data", MIDDLE, 7)
        assert pair.do("advise", area, MIDDLE, DONTNEED) == "ok"
    assert pair.do("call", MIDDLE) == pair.do("peek", "data", MIDDLE) == "2080"


@pytest.mark.parametrize("pages_above_a_boundary", [0, 3])
def test_a_jit_maps_its_own_code_again_from_the_path_in_maps(pool, twins, pages_above_a_boundary):
    pair = twins(runtime(pool), LINKED)
    assert pair.huge() >= AREA
    for slot in range(40, 120, 7):
        assert pair.do("jit", "code", slot, pages_above_a_boundary) == f"{1000 + slot}, neighbour 7"


def code_segment(path):
    image = path.read_bytes()
    offset, = struct.unpack_from("=Q", image, 0x20)
    count, = struct.unpack_from("=H", image, 0x38)
    headers = (struct.unpack_from("=IIQQQQ", image, offset + 56 * i) for i in range(count))
    return next((header[2], header[5]) for header in headers if header[0] == 1 and header[1] & 1)


def test_a_segment_that_the_program_maps_is_remapped_if_selected(pool, twins):
    for env, expected in ((runtime(pool), AREA), (runtime(pool, LIB="", PROBE=1), 0)):
        pair = twins(env)
        assert pair.do("selfmap", BIG, *code_segment(BIG)) != "0"
        assert pair.huge() >= expected and (expected or pair.huge() == 0)


def test_a_segment_that_the_program_maps_gets_no_anonymous_copy(pool, twins):
    pair = twins(runtime(pool, BACKEND="copy,pool"))
    assert pair.do("selfmap", BIG, *code_segment(BIG)) != "0"
    assert pair.huge() >= AREA and pair.huge("copy") == 0


def test_outside_remapped_ranges_a_hook_makes_no_system_call_of_its_own(pool, work):
    need("strace")
    counts = []
    for rounds in (1, 101):
        settings = [f"-E{name}={value}" for name, value in runtime(pool).items()]
        run("strace", "-o", work / "trace", *settings, LINKED, input=f"churn\t{rounds}\n")
        trace = (work / "trace").read_text()
        counts.append(len(trace[re.search(r"^read\(0", trace, re.M).start():].splitlines()))
    assert counts[1] - counts[0] == 6 * 100 and pool.used() > 0


@pytest.mark.parametrize("order", ["{ours}:{theirs}", "{theirs}:{ours}"])
@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_another_interposer_still_sees_the_calls(pool, work, twins, order, hash_style):
    theirs = build(work / "libtheirs.so", "-shared", f"-Wl,--hash-style={hash_style}", source=r"""
        #include <dlfcn.h>
        #include <stdio.h>
        int mprotect(void *addr, size_t len, int prot)
        {
            int (*next)(void *, size_t, int) = dlsym(RTLD_NEXT, "mprotect");
            printf("mprotect %d, ", prot);
            return next(addr, len, prot);
        }""")
    preloads = order.format(ours=PRELOAD, theirs=theirs)
    pair = twins(runtime(pool, LD_PRELOAD=preloads), HOST, both={"LD_PRELOAD": theirs}).open()
    assert pair.huge() >= AREA
    assert pair.do("patch", "code", MIDDLE) == "mprotect 7, mprotect 5, ok"


def test_an_interposer_may_hand_out_handles_of_its_own(pool, work, twins):
    theirs = build(work / "libtheirs.so", "-shared", source=r"""
        #include <dlfcn.h>
        void *dlopen(const char *name, int mode)
        {
            void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
            return next(name, mode) ? (void *)8 : 0;
        }
        int dlclose(void *handle)
        {
            return handle != (void *)8;
        }""")
    pair = twins(runtime(pool, LD_PRELOAD=f"{PRELOAD}:{theirs}"), both={"LD_PRELOAD": theirs})
    assert pair.open().open().huge() >= AREA
    assert pair.do("close") == "ok"


def test_a_resolver_may_call_the_hooks_before_the_runtime_is_relocated(pool, work, twins):
    library = build(work / "libearly.so", "-shared", "-Wl,-z,now", source=r"""
        #include <sys/mman.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        static void works(void) {}
        static void *resolve(void)
        {
            void *page = mmap(0, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            return syscall(SYS_getpid) > 0 && !syscall(SYS_munmap, page, 1) &&
                   syscall(SYS_close, -1) == -1 ? works : 0;
        }
        static void chosen(void) __attribute__((ifunc("resolve")));
        __attribute__((constructor)) static void call(void) { chosen(); }""")
    program = build(work / "program", *HOST_OBJECTS, "-Wl,--no-as-needed", library, BIG)
    assert twins(runtime(pool), program).huge() >= AREA
