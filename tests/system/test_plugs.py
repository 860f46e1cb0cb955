"""The plugs that fill the address space during a dlopen must never get in the program's way."""
import contextlib
import os
import resource

import pytest

import smaps
from harness import need_root
from host import BIG, FRONT, SMALL, runtime

MAP_FIXED_NOREPLACE = 0x100000
MCL_FUTURE = 2
# The loader skips a library for another word size, and gives up on one that is no ELF file.
SKIPPED = b"\x7fELF\x01\x01\x01".ljust(1024, b"\0")
BROKEN = b"x" * 1024
# A second arena of malloc's would look like a plug.
ENV = {"MALLOC_ARENA_MAX": 1}


def plugs(host):
    return [each for each in host.smaps()
            if each.perms == "---p" and not each.path and "nr" in each.flags]


class Loading:
    """A host with a gap, whose second thread can be held in the middle of dlopen(libfront.so)."""

    def __init__(self, start, work, **variables):
        self.gate = work / SMALL.name
        os.mkfifo(self.gate)
        self.host = start(env={**runtime(LD_AUDIT=None, SEGMENTS="code", **variables), **ENV,
                               "LD_LIBRARY_PATH": work})
        self.gap = int(self.host.do("gap", 4), 16)

    @contextlib.contextmanager
    def held(self, outcome=SKIPPED):
        """The loader finds a FIFO in the place of a library, and waits for its first bytes."""
        assert self.host.do("open-aside", FRONT) == "ok"
        with open(self.gate, "wb", buffering=0) as gate:
            yield self.host
            gate.write(outcome)
        assert self.host.do("join") == ("ok" if outcome == SKIPPED else "failed")
        assert not plugs(self.host)

    def is_plugged(self):
        return any(each.start <= self.gap < each.end for each in plugs(self.host))


@pytest.fixture
def loading(start, work):
    return Loading(start, work)


@pytest.mark.parametrize("outcome", [SKIPPED, BROKEN], ids=["succeeds", "fails"])
def test_no_plug_outlives_a_load(loading, outcome):
    with loading.held(outcome):
        assert loading.is_plugged()


def test_no_plug_outlives_a_load_that_announces_nothing(start):
    host = start(env={**runtime(LD_AUDIT=None), **ENV}).open(BIG.with_name("libbare.so"))
    assert not plugs(host)
    assert not host.do("open", BIG.with_name("libabsent.so")).startswith("ok") and not plugs(host)


@pytest.mark.parametrize("command", [
    ["fixed", "kept", 0], ["hint", "kept", 0], ["hint", "kept", 0, MAP_FIXED_NOREPLACE],
    ["grow", "kept", 0], ["attach-at", "kept", 0]], ids=lambda words: "-".join(map(str, words)))
def test_another_thread_gets_the_free_address_that_it_names_and_keeps_it(loading, command):
    with loading.held() as host:
        assert loading.is_plugged()
        assert host.do(*command) == "ok"
        host.do("poke", "kept", 0, 7)
    assert host.do("peek", "kept", 0) == "7"


def test_another_thread_can_move_a_mapping_to_a_free_address(loading):
    with loading.held() as host:
        assert loading.is_plugged()
        assert host.do("move-onto", "kept", 0) == "ok"
    assert host.do("peek", "kept", 0) == "0"


def test_an_address_that_another_thread_unmaps_and_gets_again_stays_its_own(loading):
    with loading.held() as host:
        assert loading.is_plugged()
        assert host.do("unmap", "kept", 0, 4) == "ok"
        assert host.do("anywhere") == "ok"
        host.do("poke", "kept", 0, 7)
    assert host.do("peek", "kept", 0) == "7"


def test_calls_on_other_addresses_work_and_leave_the_plugs_alone(loading):
    with loading.held() as host:
        assert host.do("anywhere") == host.do("churn", 100) == "ok"
        host.do("poke", "kept", 0, 7)
        assert loading.is_plugged()
    assert host.do("peek", "kept", 0) == "7"


def test_a_child_inherits_no_plug(loading):
    with loading.held() as host:
        assert host.do("child-sees", "kept", 0) == "free"
        assert loading.is_plugged()


def test_plugs_never_count_against_a_limit_on_the_address_space(loading):
    assert loading.host.do("rlimit", resource.RLIMIT_AS, 64 << 30) == "ok"
    with loading.held() as host:
        assert not plugs(host)


def test_plugs_never_count_as_locked_memory(loading):
    need_root()
    assert loading.host.do("mlockall", MCL_FUTURE) == "ok"
    with loading.held(BROKEN) as host:
        assert not plugs(host)


@pytest.mark.parametrize("setting", [{"ALIGN": 0}, {"BACKEND": "copy"}, {"LIB": "", "ELF": 1}],
                         ids=str)
def test_there_are_no_plugs_where_they_cannot_help(start, work, setting):
    with Loading(start, work, **setting).held() as host:
        assert not plugs(host)


def test_a_small_library_that_needs_nothing_new_lands_where_it_would(start):
    host = start(env=runtime(LD_AUDIT=None))
    host.do("gap", 64)
    before = host.smaps()
    lowest = min(each.start for each in before if each.start > before[0].end + (1 << 32))
    assert smaps.of_file(host.open(SMALL).smaps(), SMALL.name)[0].start > lowest
