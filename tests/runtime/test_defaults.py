"""What `run` and openEuler's variables do by default, and what they leave alone."""
import os
import shutil
import signal
import subprocess
import time

import pytest

import live
import smaps
from advice import remedies
from harness import CTL, EDIT, HUGE, MIB, TIMEOUT, environment, run
from host import AREA, BIG, DONTNEED, HOST, LINKED, MIDDLE, bare, build, reasons, records, runtime
from hostwide import CACHE
from sparse import code_library


@pytest.fixture
def root(dev_shm, container):
    """Files that thp cannot take, since nothing aligns them."""
    return container("one")


def test_run_leaves_a_pool_alone_that_was_not_given(root, pool, start):
    host = start(CTL, "run", "--", root / LINKED.name)
    assert host.huge("shm") >= AREA and pool.used() == 0 and not list(pool.mount.iterdir())


@pytest.mark.parametrize("how", ["cache", "backend", "variable"])
def test_run_uses_a_pool_that_was_given(root, pool, start, how):
    env = {"cache": pool.env, "variable": {"HUGEPAGE_BACKEND": "pool"}}.get(how)
    host = start(CTL, "run", *["--backend=pool"] * (how == "backend"), "--", root / LINKED.name,
                 env=env)
    assert host.huge() == pool.used() * HUGE >= AREA


@pytest.mark.parametrize("place", [None, "elsewhere"])
def test_pool_reserve_gives_the_pool(system, pool, work, start, place):
    run(CTL, "pool", "reserve", "16M", *["--mount", work / "elsewhere"] * bool(place))
    host = start(CTL, "run", "--", LINKED)
    image, = (each.path for each in host.smaps() if "ht" in each.flags)
    assert image.startswith(str(work / place if place else CACHE)) and not pool.images()
    host.finish()


def test_shm_takes_over_when_the_given_pool_is_short(root, pool, start):
    pool.leave(1)
    host = start(CTL, "run", "--", root / LINKED.name, env=pool.env)
    assert host.huge("shm") >= AREA and host.finish() == (0, "")


@pytest.mark.parametrize("variables", [{}, {"LIB": "", "PROBE": 1}], ids=["all", "marked"])
def test_the_variables_take_any_pool_first_and_leave_nothing_behind(pool, work, start, variables):
    run(EDIT, shutil.copy(BIG, work))
    host = start(env=bare(**variables)).open(work / BIG.name)
    assert min(host.huge(), host.huge(perms="r--p")) >= AREA
    host.finish()
    assert pool.used() == 0 and not list(pool.mount.iterdir())


def test_without_a_pool_the_variables_use_shm(root, pool, start):
    pool.leave(0)
    host = start(root / LINKED.name, env=bare())
    assert min(host.huge("shm"), host.huge("shm", "r--p")) >= AREA


def test_data_stays_on_its_file_so_a_discard_brings_its_bytes_back(pool, work, twins):
    pair = twins(bare()).open(shutil.copy(BIG, work))
    assert pair.huge() >= AREA
    os.unlink(work / BIG.name)
    for discard in (["raw", "data", MIDDLE, "madvise"], ["advise", "data", MIDDLE]):
        pair.do("poke", "data", MIDDLE, 7)
        assert pair.do(*discard, DONTNEED) == "ok"
        assert pair.do("peek", "data", MIDDLE) == "1080"
    data = [each for each in smaps.of_file(pair.remapped.smaps(), "libbig") if "w" in each.perms]
    assert len(data) == 1 and data[0].end - data[0].start >= 10 * MIB


@pytest.mark.parametrize("variables", [{"SEGMENTS": "data"}, {"DATA": "thp"}], ids=str)
def test_data_moves_when_it_is_asked_for(start, variables):
    assert start(LINKED, env=bare(**variables)).huge("copy", "rw-p") >= AREA


def test_marked_data_is_told_the_setting(work, start):
    run(EDIT, shutil.copy(BIG, work))
    log = start(env=bare(LIB="", PROBE=1, LOG="stderr")).open(work / BIG.name).stderr()
    assert "HUGEPAGE_SEGMENTS" in records(log, kind="data")[0]["line"]
    report = run(CTL, "run", "--marked", "--report", "--", HOST, input=f"open\t{work}/libbig.so\n")
    assert "HUGEPAGE_SEGMENTS" in remedies(report.stderr, "marked-data")[0]


def test_run_does_not_depend_on_the_variable_that_openeulers_loader_takes(root, start):
    host = start(CTL, "run", "--", "env", "-u", "LD_HUGEPAGE_LIB", root / LINKED.name)
    assert host.huge("shm") >= AREA
    assert start(CTL, "run", "--", HOST).do("getenv", "LD_HUGEPAGE_LIB") == "(unset)"


def test_a_child_of_run_can_still_switch_it_off(root, start):
    assert start(CTL, "run", "--", "env", "LD_HUGEPAGE_LIB=0", root / LINKED.name).huge("shm") == 0


PATCHER = r"""
    #include <dlfcn.h>
    #include <sys/mman.h>
    #include "tests/support/fixtures/big.h"
    static int patch(int (*protect)(void *, size_t, int))
    {
        char *code = big_area("code") + 80 * BIG_SLOT;
        if (protect(code, BIG_SLOT, PROT_READ | PROT_WRITE | PROT_EXEC))
            return -1;
        *(volatile char *)code = *code;
        return protect(code, BIG_SLOT, PROT_READ | PROT_EXEC);
    }
    int directly(void) { return patch(mprotect); }
    int next(void) { return patch(dlsym(RTLD_NEXT, "mprotect")); }
    int by_handle(void) { return patch(dlsym(dlopen("libc.so.6", RTLD_NOW), "mprotect")); }"""
OPENER = r"""
    #include <dlfcn.h>
    #include <stdio.h>
    int main(int argc, char **argv)
    {
        void *library = *argv[2] == 'n' ? dlmopen(LM_ID_NEWLM, argv[1], RTLD_NOW) :
            dlopen(argv[1], RTLD_NOW | (*argv[2] == 'd' ? RTLD_DEEPBIND : 0));
        printf("%d\n", ((int (*)(void))dlsym(library, argv[3]))());
        fflush(stdout);
        return getchar() != EOF;
    }"""


@pytest.mark.parametrize("way, function, has_pool", [
    ("deep", "directly", False), ("namespace", "directly", False), ("plain", "next", False),
    ("plain", "by_handle", False), ("deep", "directly", True), ("namespace", "directly", True)])
def test_a_library_patches_its_code_past_the_hooks(dev_shm, pool, mount, work, start, way, function,
                                                   has_pool):
    library = build(mount("tmpfs", "files") / BIG.name, "-shared", BIG.with_name("big.o"),
                    source=PATCHER)
    host = start(CTL, "run", "--", build(work / "opener", source=OPENER), library, way, function,
                 env={**(pool.env if has_pool else {}), "HUGEPAGE_ALIGN": 0})
    assert host.greeting == "0" and host.huge("shm") >= AREA - 2 * HUGE and pool.used() == 0


def test_with_only_the_pool_such_a_library_stays_small_and_says_why(pool, start):
    host = start(env=runtime(pool, LOG="stderr"))
    assert host.do("open", BIG, os.RTLD_DEEPBIND).startswith("ok")
    assert reasons(host.stderr()) == reasons(host.stderr(), kind="data") == ["no-hooks"]


def test_ctrl_c_during_attach_leaves_nothing_in_the_process(dev_shm, work, start):
    host = start().open(code_library(work / "liblarge.so", 32).path)
    before = live.layout(host.pid, "liblarge"), host.descriptors()
    for delay in range(0, 60, 4):
        with subprocess.Popen([CTL, "attach", live.LONG_PAUSES, "--backend=shm", str(host.pid)],
                              env=environment(), stdout=subprocess.PIPE,
                              start_new_session=True) as tool:
            time.sleep(delay / 1000)
            os.killpg(tool.pid, signal.SIGINT)
            tool.communicate(timeout=TIMEOUT)
        live.detach(host.pid)
        assert (live.layout(host.pid, "liblarge"), host.descriptors()) == before
        assert not [each for each in host.smaps() if "memfd" in each.path]
