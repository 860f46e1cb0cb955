"""Each backend, and what happens when it has no pages."""
import os
import shutil

import pytest

import borrow
import smaps
from harness import CTL, HUGE, MADV_COLLAPSE, NOBODY, as_user, need_shm
from host import (AREA, BIG, DONTNEED, HOST, INJECT, LINKED, MIDDLE, PROGRAM, build, reasons,
                  records, runtime)

PR_SET_THP_DISABLE = 41


def test_processes_share_one_image(pool, start):
    hosts = [start(LINKED, env=runtime(pool, SEGMENTS="code")) for _ in range(4)]
    assert len({each.do("sum") for each in hosts}) == 1
    assert all(each.huge() == pool.used() * HUGE >= AREA for each in hosts)
    assert len(pool.images()) == 1


def test_without_a_mount_each_process_gets_a_private_copy(pool, work, twins, start):
    env = runtime(CACHE=work, SEGMENTS="code")
    pair = twins(env, LINKED)
    pair.do("sum")
    second = start(LINKED, env={**env, "HUGEPAGE_LOG": "stderr"})
    assert pair.huge() + second.huge() == pool.used() * HUGE >= 2 * AREA
    assert reasons(second.stderr()) == ["no-cache"]


def test_a_mount_is_found_without_being_named(pool, start):
    host = start(LINKED, env=runtime(SEGMENTS="code", LOG="stderr"))
    image = next(each.path for each in host.smaps() if "ht" in each.flags)
    host.finish()
    os.unlink(image)
    assert records(host.stderr())[0]["shared"] == "yes"


def test_copy_needs_no_pool(twins):
    pair = twins(runtime(BACKEND="copy"), LINKED)
    pair.do("sum")
    assert pair.huge("copy", name="libbig") >= AREA
    assert pair.huge("copy", "r--p", "libbig") >= AREA


@pytest.fixture
def collapsible(work, start):
    """A copy of the library, where the kernel gives files huge pages without the runtime's help."""
    library = shutil.copy(BIG, work)
    os.sync()
    probe = start(env=runtime(BACKEND="none", SEGMENTS="code", LIB=1)).open(library)
    if probe.do("advise", "code", 0, MADV_COLLAPSE, 160) != "ok":
        pytest.skip("this kernel or filesystem has no huge pages for files")
    return library


def test_thp_keeps_the_file_mapping(collapsible, twins):
    pair = twins(runtime(BACKEND="thp")).open(collapsible)
    pair.do("sum")
    assert pair.huge("thp", name="libbig") >= AREA


@pytest.mark.parametrize("backend", ["thp", "shm"])
def test_a_collapse_outwaits_a_short_hold_on_a_page_but_not_a_long_one(collapsible, start, backend):
    """khugepaged holds pages for a moment, and so does each rank that starts at the same time."""
    need_shm()
    env = runtime(BACKEND=backend, SEGMENTS="code", LOG="stderr", LD_PRELOAD=INJECT)
    short, long = (start(env={**env, "BUSY_US": us}).open(collapsible) for us in (2000, 10 ** 9))
    assert reasons(short.stderr()) == ["ok"] and short.huge(backend) >= AREA
    assert reasons(long.stderr()) == [f"{backend}-short"]


def test_a_page_that_thp_fails_on_goes_to_shm(collapsible, twins):
    pair = twins(runtime(BACKEND="thp,shm", SEGMENTS="code", LD_PRELOAD=INJECT),
                 both={"DIRTY_COLLAPSE": 2}).open(collapsible)
    pair.do("sum")
    assert pair.huge("shm") == HUGE and pair.huge("thp") >= AREA - HUGE


def test_thp_is_the_default_fallback(pool, collapsible, start):
    pool.leave(0)
    host = start(env=runtime(pool, BACKEND="", LOG="stderr")).open(collapsible)
    record = records(host.stderr())[0]
    assert record["backend"] == "thp" and int(record["huge"]) == host.huge("thp") >= AREA


@pytest.mark.parametrize("order", ["copy,pool", "pool,copy"])
def test_backends_are_tried_in_order(pool, start, order):
    host = start(LINKED, env=runtime(pool, BACKEND=order))
    first, second = order.split(",")
    assert host.huge(first) >= AREA and host.huge(second) == 0


def test_an_empty_pool_changes_and_prints_nothing(pool, twins):
    pool.leave(0)
    pair = twins(runtime(pool, DATA="pool"), LINKED)
    pair.do("sum")
    assert pair.huge() == 0 and pair.remapped.stderr() == "" and pool.images() == []


def test_a_pool_one_page_short_is_left_whole(pool, start):
    needed = start(LINKED, env=runtime(pool, SEGMENTS="code", CACHE="/")).huge() // HUGE
    pool.leave(needed - 1)
    host = start(LINKED, env=runtime(pool, SEGMENTS="code", LOG="stderr"))
    assert reasons(host.stderr()) == ["pool-short"]
    assert host.huge() == pool.used() == 0


def test_no_pool_at_all_has_its_own_reason(start):
    if borrow.counter("nr") or borrow.counter("nr_overcommit"):
        pytest.skip("this machine has a pool of its own")
    assert reasons(start(LINKED, env=runtime(LOG="stderr")).stderr()) == ["pool-empty"]


def test_16_processes_race_for_a_pool_that_fits_3(pool, start):
    env = runtime(SEGMENTS="code", CACHE="/")
    first = start(LINKED, env=env)
    expected, size = first.do("sum"), first.huge()
    first.finish()
    pool.leave(3 * size // HUGE)
    hosts = [start(LINKED, env=env, wait=False) for _ in range(16)]
    for each in hosts:
        each.receive()
    assert {each.do("sum") for each in hosts} == {expected}
    assert sorted(each.huge() for each in hosts) == [0] * 13 + [size] * 3
    assert {each.finish() for each in hosts} == {(0, "")}
    assert pool.used() == 0


@pytest.mark.parametrize("backend", ["thp", "shm", "copy"])
def test_thp_switched_off_has_its_own_reason(start, backend):
    if backend == "shm":
        need_shm()
    host = start(env=runtime(BACKEND=backend, LOG="stderr"))
    assert host.do("prctl", PR_SET_THP_DISABLE, 1) == "ok"
    assert reasons(host.open().stderr()) == ["thp-disabled"]


@pytest.mark.parametrize("place, backend", [("thp", "copy"), ("pool", "pool")])
def test_forked_children_write_all_the_data_with_the_pool_taken(pool, twins, place, backend):
    pair = twins(runtime(pool, DATA=place), LINKED)
    pair.do("poke", "bss", MIDDLE, 7)
    assert pair.huge(backend, "rw-p") >= 2 * AREA
    pool.leave(0)
    assert pair.do("fork-and-write") == " ".join("0" * 9)
    pair.do("thread")
    assert pair.do("fork-and-write") == " ".join("0" * 9)
    pair.do("sum")


def test_data_that_the_pool_cannot_hold_goes_to_thp(pool, twins):
    pool.leave(2)
    pair = twins(runtime(pool, DATA="pool", SEGMENTS="data"), LINKED)
    pair.do("sum")
    assert pair.huge("copy", "rw-p") >= 2 * AREA and pool.used() == 0


def test_an_ordinary_user_shares_images_too(pool, prefix, work, start):
    for path in (HOST, BIG):
        shutil.copy(path, work)
    command = (prefix / "bin" / CTL.name, "run", "--", work / HOST.name)
    hosts = [start(*command, env=pool.env, **as_user(NOBODY)).open(work / BIG.name)
             for _ in range(2)]
    assert hosts[0].huge() == hosts[1].huge() == pool.used() * HUGE >= AREA
    assert [image.stat().st_uid for image in pool.images()] == [NOBODY]


def need_edges(host, name):
    """Linked for 64 KiB pages and run on 4 KiB pages, as on arm64, a file has gaps."""
    own = smaps.of_file(host.smaps(), name)
    code = next(i for i, each in enumerate(own) if each.perms == "r-xp")
    if own[code + 1].start != own[code].end or own[code + 1].perms != "r--p":
        pytest.skip("a gap follows the code, and an edge never crosses one")


def test_edges_cover_more_and_change_no_byte(pool, twins, start):
    need_edges(start(PROGRAM), "host-big")
    plain = start(PROGRAM, env=runtime(pool, ELF=1, SEGMENTS="code")).huge()
    pair = twins(runtime(pool, ELF=1, SEGMENTS="code", EDGES=1), PROGRAM)
    pair.do("sum")
    assert pair.huge() == plain + 2 * HUGE
    assert not any(each.perms == "rwxp" for each in pair.remapped.smaps())


def test_an_edge_goes_back_to_the_file_with_its_own_permissions(pool, twins):
    pair = twins(runtime(pool, SEGMENTS="code", EDGES=1)).open()
    need_edges(pair.plain, "libbig")
    start_of_constants = int(pair.remapped.do("where", "rodata", 0), 16)

    def perms():
        return next(each.perms for each in pair.remapped.smaps()
                    if each.start <= start_of_constants < each.end)

    assert perms() == "r-xp"
    assert pair.do("advise", "rodata", 0, DONTNEED) == "ok"
    assert perms() == "r--p"
    pair.do("sum")


def test_the_first_line_with_the_name_is_the_file_at_offset_0(pool, work, start):
    """Linked so that the code starts in the header's page, which is a whole one."""
    library = build(work / BIG.name, "-shared", "-Wl,-z,noseparate-code", BIG.with_name("big.o"))
    host = start(env=runtime(pool, EDGES=1)).open(library)
    first = next(each for each in host.smaps() if "libbig" in each.path)
    assert (first.path, first.offset) == (str(library), 0)
    assert smaps.huge_bytes(host.smaps()) >= AREA
    assert "libbig" not in pool.images()[0].name
