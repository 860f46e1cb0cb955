"""Sharing where nothing is aligned, as in a container: the anchor, the plugs, and the slots."""
import json
import os
import time

import pytest

import smaps
from harness import CTL, FIXTURES, HUGE, run
from host import (AREA, BIG, FRONT, HOST, HOST_OBJECTS, LAYOUTS, LINKED, OTHER, SMALL, build,
                  lands_aligned, needs_p_align, records, runtime)

MAX_OFFSETS = 4


def bare(pool, **variables):
    return runtime(pool, SEGMENTS="code", **variables)


@pytest.fixture(params=["run", "bare preload"])
def launch(request, pool, start):
    """launch(...) makes a Host with the runtime, in each of the two ways."""
    if request.param == "run":
        return lambda *argv, **options: start(CTL, "run", "--", *argv, env=pool.env, **options)
    return lambda *argv, **options: start(*argv, env=bare(pool), **options)


@pytest.fixture
def unaligned(container):
    root = container("one")
    if lands_aligned(root):
        pytest.skip("this kernel aligns files on overlayfs")
    return root


def base(host, name="libbig"):
    return smaps.of_file(host.smaps(), name)[0].start


def assert_one_copy(pool, hosts, nr_libraries=1):
    assert {each.huge() for each in hosts} == {pool.used() * HUGE}
    assert pool.used() * HUGE >= nr_libraries * AREA and len(pool.images()) == nr_libraries


@needs_p_align
@pytest.mark.parametrize("layout", LAYOUTS)
def test_start_up_libraries_are_shared_between_containers(pool, container, launch, layout):
    roots = [container("one"), container("two")]
    hosts = [launch(root / LINKED.name, preexec_fn=layout) for root in roots * 4]
    assert_one_copy(pool, hosts)
    assert len({each.do("sum") for each in hosts}) == 1
    assert len({base(each) for each in hosts}) > 1


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("has_thread", [False, True])
def test_what_dlopen_brings_in_is_shared_whatever_the_gaps(pool, container, launch, start, layout,
                                                           has_thread):
    roots = [container("one"), container("two")]
    hosts = [launch(HOST, preexec_fn=layout) for _ in range(8)]
    for number, host in enumerate(hosts):
        if has_thread:
            host.do("thread")
        # From one that only libsmall.so fits into, to one that has room for everything.
        host.do("gap", 3 ** number)
        host.open(roots[number % 2] / FRONT.name)
    assert_one_copy(pool, hosts, nr_libraries=2)
    assert {each.do("sum") for each in hosts} == {start().open(FRONT).do("sum")}
    assert len({base(each) for each in hosts}) > 1


def test_a_large_library_that_is_opened_by_its_path_lands_aligned(pool, container, launch):
    library = container("one") / BIG.name
    assert {base(launch(HOST).open(library)) % HUGE for _ in range(4)} == {0}


def test_libraries_that_are_linked_for_64_kib_pages_are_shared(pool, layer, container, launch):
    flags = ["-shared", "-Wl,-z,max-page-size=0x10000,-z,separate-code,--build-id"]
    build(layer / BIG.name, *flags, FIXTURES / "big.o")
    build(layer / OTHER.name, *flags, FIXTURES / "other.o")
    build(layer / SMALL.name, *flags, source="int small;")
    root = container("one")
    assert_one_copy(pool, [launch(HOST).open(root / FRONT.name) for _ in range(8)], nr_libraries=2)


def test_a_file_that_a_container_changed_is_not_shared(pool, container, start):
    one, two = container("one"), container("two")
    (two / BIG.name).write_bytes(BIG.read_bytes().replace(b"\x50" * 64, b"\x51" * 64))
    hosts = [start(env=bare(pool)).open(root / BIG.name) for root in (one, two)]
    for root, host in zip((one, two), hosts):
        assert host.huge() >= AREA and host.do("sum") == start(root / LINKED.name).do("sum")


def test_a_pie_program_gets_a_private_copy_a_reason_and_no_image(pool, work, start):
    program = build(work / "pie", "-pie", "-rdynamic", FIXTURES / "big.o", *HOST_OBJECTS)
    hosts = [start(program, env=bare(pool, ELF=1, LOG="stderr")) for _ in range(4)]
    random = [each for each in hosts if base(each, "pie") % HUGE]
    assert random and all(each.huge() >= AREA for each in hosts)
    assert {tuple(records(each.stderr(), "pie")[0]["reason"]) for each in random} == {
        ("random-phase",)}
    assert len(pool.images()) == (len(random) < len(hosts))


@pytest.mark.parametrize("at_start", [True, False])
def test_with_align_off_only_aligned_files_get_an_image(pool, unaligned, start, at_start):
    launcher = [CTL, "run", "--align=off", "--"]
    hosts = [start(*launcher, unaligned / LINKED.name, env=pool.env) if at_start else
             start(*launcher, HOST, env=pool.env).open(unaligned / BIG.name) for _ in range(4)]
    assert all(each.huge() >= AREA for each in hosts)
    assert len(pool.images()) == any(base(each) % HUGE == 0 for each in hosts)


@pytest.fixture
def fronts(layer, container):
    """Each loads a spacer of another size first, and so puts libbig.so at another offset."""
    for number in range(MAX_OFFSETS + 2):
        build(layer / f"libspacer{number}.so", "-shared", source=f"char room[{number + 1} << 17];")
        build(layer / f"front-{number}.so", "-shared", f"-L{layer}", "-Wl,--no-as-needed",
              f"-lspacer{number}", "-lbig", "-Wl,-rpath,$ORIGIN", source="int front;")
    root = container("one")
    if lands_aligned(root):
        pytest.skip("this kernel aligns files on overlayfs")
    return sorted(root.glob("front-*"))


def test_offsets_that_do_not_come_again_do_not_fill_the_pool(pool, fronts, start):
    offsets, reasons = set(), []
    for front in fronts:
        host = start(env=bare(pool, LOG="stderr")).open(front)
        assert host.huge() >= AREA
        offsets.add(base(host) % HUGE)
        reasons += records(host.finish()[1])[0]["reason"]
    assert len(offsets - {0}) == len(fronts)
    assert reasons == ["ok"] * MAX_OFFSETS + ["random-phase"] * 2
    assert len(pool.images()) == MAX_OFFSETS


@pytest.mark.parametrize("in_use", [False, True])
def test_an_image_that_was_not_opened_for_a_minute_gives_way(pool, fronts, start, in_use):
    hosts = [start(env=bare(pool)).open(front) for front in fronts[:MAX_OFFSETS]]
    old, = {each.path for each in hosts[0].smaps() if "ht" in each.flags}
    for host in hosts[in_use:]:
        host.finish()
    os.utime(old, (time.time() - 61,) * 2)
    late = start(env=bare(pool, LOG="stderr")).open(fronts[-1])
    assert records(late.stderr())[0]["shared"] == ("no" if in_use else "yes")
    assert os.path.exists(old) == in_use and len(pool.images()) == MAX_OFFSETS


@needs_p_align
def test_plan_and_warm_know_the_offset_of_a_start_up_library(pool, container, start):
    program = container("one") / LINKED.name
    plan = json.loads(run(CTL, "plan", "--json", "--processes=4", program, env=pool.env).stdout)
    run(CTL, "cache", "warm", program, env=pool.env)
    warmed = pool.images()
    assert_one_copy(pool, [start(CTL, "run", "--", program, env=pool.env) for _ in range(4)])
    assert pool.images() == warmed
    assert (plan["pool_pages"], plan["exact"]) == (pool.used(), True)


def test_plan_and_warm_learn_the_offsets_of_a_dlopen_from_a_command(pool, container, start):
    front = container("one") / FRONT.name
    command = ["--", "sh", "-c", 'printf "open\\t%s\\n" "$1" | "$0"', HOST, front]
    plan = json.loads(run(CTL, "plan", "--json", "--processes=4", *command, env=pool.env).stdout)
    run(CTL, "cache", "warm", *command, env=pool.env)
    warmed = pool.images()
    hosts = [start(CTL, "run", "--", HOST, env=pool.env).open(front) for _ in range(4)]
    assert_one_copy(pool, hosts, nr_libraries=2)
    assert pool.images() == warmed
    assert (plan["pool_pages"], plan["exact"]) == (pool.used(), True)
