"""With a profile and too few pool pages, the next backend takes the files that do not fit."""
import shutil

import pytest

import profiles
from harness import HUGE
from host import BIG, INJECT, LINKED, reasons, runtime
from profiles import HOT, WARM, entry, huge_pages

HOT_SAMPLES = {1: 100, 2: 900, 4: 300, 5: 700, 8: 500}
WARM_SAMPLES = {2: 200, 3: 800, 6: 50}


@pytest.fixture
def env(pool, work):
    profile = profiles.write(work / "p", entry(HOT, HOT_SAMPLES), entry(WARM, WARM_SAMPLES))
    return runtime(pool, PROFILE=profile, LOG="stderr")


@pytest.mark.parametrize("is_shared", [True, False], ids=["shared", "private"])
@pytest.mark.parametrize("nr_pages, backends", [(2, ("shm", "shm")), (3, ("shm", "pool")),
                                                (7, ("pool", "shm")), (8, ("pool", "pool"))])
def test_every_hot_page_is_huge_however_short_the_pool_is(pool, env, start, nr_pages, backends,
                                                          is_shared):
    pool.leave(nr_pages)
    env["HUGEPAGE_BACKEND"] = "pool,shm"
    host = start(env=env if is_shared else {**env, "HUGEPAGE_CACHE": "/"}).open(HOT).open(WARM)
    assert huge_pages(host.pid, HOT, backends[0]) == sorted(HOT_SAMPLES)
    assert huge_pages(host.pid, WARM, backends[1]) == sorted(WARM_SAMPLES)
    assert ("pool-short" in reasons(host.stderr(), "libwarm")) == (backends[1] == "shm")


def test_processes_that_start_together_hold_one_copy_of_an_exact_pool(pool, env, start):
    pool.leave(8)
    hosts = [start(env=env) for _ in range(8)]
    for host in hosts:
        host.send("open", WARM)
        host.send("open", HOT)
    assert {host.receive()[:2] for host in hosts * 2} == {"ok"}
    assert {host.huge() for host in hosts} == {8 * HUGE}
    assert len(pool.images()) == 2


def test_a_file_over_the_cap_of_the_cache_stays_off_the_pool(env, start):
    host = start(env={**env, "HUGEPAGE_CACHE_MAX": "6M"}).open(WARM).open(HOT)
    assert (huge_pages(host.pid, WARM), huge_pages(host.pid, HOT)) == ([2, 3, 6], [])
    assert reasons(host.stderr(), "libhot") == ["cache-full"]


def test_each_system_call_fails_in_turn(pool, work, start):
    profile = profiles.write(work / "p", entry(BIG, {1: 90, 2: 2, 3: 7}), entry(HOT, {1: 80}))
    env = runtime(pool, LD_PRELOAD=INJECT, PROFILE=profile, SEGMENTS="code")

    def outcome(extra):
        host = start(LINKED, env={**env, **extra})
        seen = [host.do("signals"), host.descriptors(),
                *(host.do("call", slot) for slot in range(0, 160, 16))]
        size = host.huge()
        assert host.finish() == (0, "")
        host.kill()
        shutil.rmtree(pool.mount / "libhp-0", ignore_errors=True)
        return seen, size

    pool.leave(2)
    expected, _ = outcome({"LD_HUGEPAGE_LIB": 0})
    assert outcome({"CALL_LOG": work / "calls"}) == (expected, HUGE)
    for call in range(len((work / "calls").read_text().split())):
        assert outcome({"FAIL_CALL": call + 1})[0] == expected, f"call {call + 1}"
