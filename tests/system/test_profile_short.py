"""With a profile and too few pool pages, the hottest go first."""
import shutil

import pytest

import borrow
import profiles
from harness import HUGE
from host import BIG, INJECT, LINKED, reasons, runtime
from profiles import HOT, WARM, entry, huge_pages

HOT_SAMPLES = {1: 100, 2: 900, 4: 300, 5: 700, 8: 500}
WARM_SAMPLES = {2: 200, 3: 800, 6: 50}


@pytest.fixture
def env(pool, work):
    profile = profiles.write(work / "p", entry(HOT, HOT_SAMPLES, sure=True),
                             entry(WARM, WARM_SAMPLES, sure=True))
    return runtime(pool, PROFILE=profile, LOG="stderr")


def pages(host):
    return huge_pages(host.pid, WARM), huge_pages(host.pid, HOT)


@pytest.mark.parametrize("is_shared", [True, False], ids=["shared", "private"])
@pytest.mark.parametrize("order", [(WARM, HOT), (HOT, WARM)], ids=["warm first", "hot first"])
@pytest.mark.parametrize("nr_pages, expected", [
    (1, ([], [2])), (3, ([3], [2, 5])), (6, ([2, 3], [2, 4, 5, 8])),
    (8, ([2, 3, 6], [1, 2, 4, 5, 8]))])
def test_the_hottest_pages_win_whichever_file_comes_first(pool, env, start, nr_pages, expected,
                                                          order, is_shared):
    pool.leave(nr_pages)
    host = start(env=env if is_shared else {**env, "HUGEPAGE_CACHE": "/"})
    host.open(order[0]).open(order[1])
    assert pages(host) == expected
    assert ("pool-short" in reasons(host.stderr(), "libwarm")) == (nr_pages < 8)


@pytest.mark.parametrize("nr_pages", [4, 8])
def test_processes_that_start_together_still_hold_one_copy(pool, env, start, nr_pages):
    pool.leave(nr_pages)
    hosts = [start(env=env) for _ in range(8)]
    for host in hosts:
        host.send("open", WARM)
        host.send("open", HOT)
    assert {host.receive()[:2] for host in hosts * 2} == {"ok"}
    assert {host.huge() for host in hosts} == {nr_pages * HUGE}
    assert len(pool.images()) == 2


def test_a_later_run_finds_the_smaller_images_and_a_larger_pool_replaces_them(pool, env, start):
    def run_once():
        host = start(env=env).open(WARM).open(HOT)
        found = pages(host), [image.stat().st_ino for image in pool.images()]
        host.finish()
        return found

    pool.leave(4)
    assert run_once() == run_once()
    pool.leave(4)
    assert run_once()[0] == ([2, 3, 6], [1, 2, 4, 5, 8])


def test_no_room_is_left_for_a_file_that_another_process_has_served(pool, env, start):
    pool.leave(8)
    start(env=env).open(HOT)
    assert huge_pages(start(env=env).open(WARM).pid, WARM) == [2, 3, 6]


def test_no_room_is_left_for_a_file_that_may_be_filtered_out(pool, env, start):
    pool.leave(3)
    host = start(env={**env, "HUGEPAGE_SKIP": "libhot*"}).open(WARM).open(HOT)
    assert pages(host) == ([2, 3, 6], [])


def test_the_pages_of_another_job_count_as_taken_only_while_it_runs(pool, env, start):
    pool.leave(7)
    other = start(env=runtime(pool, SEGMENTS="code")).open(BIG)
    assert borrow.free_pages() == 3
    host = start(env=env).open(WARM).open(HOT)
    assert pages(host) == ([3], [2, 5])
    for each in (other, host):
        each.finish()
    assert start(env=env).open(WARM).open(HOT).huge() == 7 * HUGE


def test_the_caps_of_the_cache_go_to_the_hottest_pages_too(pool, env, start):
    host = start(env={**env, "HUGEPAGE_CACHE_MAX": "6M"}).open(WARM).open(HOT)
    assert pages(host) == ([3], [2, 5])
    assert reasons(host.stderr(), "libhot") == ["cache-full"]


def test_a_limit_that_no_counter_shows_is_found_by_steps(pool, env, mount, start):
    small = mount("hugetlbfs", "small", "pagesize=2M,size=6M")
    hosts = [start(env={**env, "HUGEPAGE_CACHE": small}).open(HOT) for _ in range(2)]
    assert [huge_pages(host.pid, HOT) for host in hosts] == [[2, 5, 8]] * 2
    assert pool.used() == 3


def test_the_next_backend_takes_the_other_hot_pages(pool, env, start):
    pool.leave(2)
    host = start(env={**env, "HUGEPAGE_BACKEND": "pool,copy", "HUGEPAGE_ONLY": "libhot*"}).open(HOT)
    assert huge_pages(host.pid, HOT) == [2, 5]
    assert host.huge("copy") == 3 * HUGE and huge_pages(host.pid, HOT, "copy") == [1, 4, 8]


def test_each_system_call_fails_in_turn(pool, work, start):
    profile = profiles.write(work / "p", entry(BIG, {1: 90, 2: 20, 3: 70}),
                             entry(HOT, {1: 80}, True))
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
