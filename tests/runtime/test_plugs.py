"""The plugs that fill the gaps before a dlopen stay, so they must be harmless and few."""
import resource

import pytest

import smaps
from harness import HUGE, MIB, need_root
from host import BIG, FRONT, LAYOUTS, SMALL, runtime

MCL_FUTURE = 2
MAX_PLUGS, MAX_PLUG_BYTES = 512, 256 * MIB
SLOT = 65536
# A second arena of malloc's would look like a plug.
ENV = {"MALLOC_ARENA_MAX": 1}


def plugs(host):
    return [each for each in host.smaps()
            if each.perms == "---p" and not each.path and "nr" in each.flags]


def is_plugged(host, address):
    return any(each.start <= address < each.end for each in plugs(host))


@pytest.fixture
def host(start):
    return start(env={**runtime(SEGMENTS="code", BACKEND="thp"), **ENV})


@pytest.mark.parametrize("command", [["thread"], ["signals"]], ids=["threads", "alone"])
def test_a_gap_is_plugged_and_the_plugs_take_no_memory(host, command):
    host.do(*command)
    gap = int(host.do("gap", 4), 16)
    assert is_plugged(host.open(FRONT), gap)
    assert not any(each.sizes["Rss"] for each in plugs(host))


def test_what_the_program_maps_over_a_plug_stays_its_own(host):
    gap = int(host.do("gap", 4), 16)
    assert is_plugged(host.open(FRONT), gap)
    assert host.do("fixed", "kept", 0) == "ok"
    host.do("poke", "kept", 0, 7)
    host.do("close")
    assert host.open(FRONT).do("peek", "kept", 0) == "7"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_loads_in_a_loop_stay_within_the_bounds(start, layout):
    host = start(env={**runtime(SEGMENTS="code", BACKEND="thp"), **ENV}, preexec_fn=layout)
    for _ in range(40):
        host.do("gap", 1)
        host.open(FRONT).do("close")
    assert 0 < len(plugs(host)) <= MAX_PLUGS
    assert sum(each.end - each.start for each in plugs(host)) <= MAX_PLUG_BYTES


def test_a_gap_beyond_the_bound_takes_the_library_aligned(host):
    gap = int(host.do("gap", 2 * MAX_PLUG_BYTES // SLOT), 16)
    start = smaps.of_file(host.open(BIG).smaps(), BIG.name)[0].start
    assert gap < start < gap + 2 * MAX_PLUG_BYTES and start % HUGE == 0


def test_plugs_never_count_against_a_limit_on_the_address_space(host):
    assert host.do("rlimit", resource.RLIMIT_AS, 64 << 30) == "ok"
    assert not plugs(host.open(FRONT))


def test_there_are_no_plugs_while_new_mappings_are_locked(host):
    need_root()
    assert host.do("mlockall", MCL_FUTURE) == "ok"
    assert not plugs(host.open(BIG))


@pytest.mark.parametrize("setting", [{"ALIGN": 0}, {"BACKEND": "copy"}, {"BACKEND": "shm"},
                                     {"LIB": "", "ELF": 1}], ids=str)
def test_there_are_no_plugs_where_they_cannot_help(start, setting):
    assert not plugs(start(env={**runtime(SEGMENTS="code", **setting), **ENV}).open(FRONT))


def test_a_small_library_that_needs_nothing_new_lands_where_it_would(start):
    host = start(env=runtime())
    host.do("gap", 64)
    before = host.smaps()
    lowest = min(each.start for each in before if each.start > before[0].end + (1 << 32))
    assert smaps.of_file(host.open(SMALL).smaps(), SMALL.name)[0].start > lowest
