"""The plugs that fill the address space during a dlopen must never get in the program's way."""
import contextlib
import os
import resource
import signal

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
    """A host with a gap, which can be held in the middle of dlopen(libfront.so)."""

    def __init__(self, start, work, **variables):
        self.gate = work / SMALL.name
        os.mkfifo(self.gate)
        self.host = start(env={**runtime(SEGMENTS="code", **variables), **ENV,
                               "LD_LIBRARY_PATH": work})
        self.gap = int(self.host.do("gap", 4), 16)
        assert self.host.do("serve-on-signal") == "ok"

    @contextlib.contextmanager
    def held(self, outcome=SKIPPED):
        """The loader finds a FIFO in the place of a library, and waits for its first bytes."""
        self.host.send("open", FRONT)
        with open(self.gate, "wb", buffering=0) as gate:
            yield self
            gate.write(outcome)
        assert self.host.receive().startswith("ok") == (outcome == SKIPPED)
        assert not plugs(self.host)

    def interrupt(self, *words):
        """Has a signal handler run the command."""
        self.host.send(*words)
        self.host.process.send_signal(signal.SIGUSR1)
        return self.host.receive()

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
    host = start(env={**runtime(), **ENV}).open(BIG.with_name("libbare.so"))
    assert not plugs(host)
    assert not host.do("open", BIG.with_name("libabsent.so")).startswith("ok") and not plugs(host)


@pytest.mark.parametrize("command", [
    ["fixed", "kept", 0], ["hint", "kept", 0], ["hint", "kept", 0, MAP_FIXED_NOREPLACE],
    ["grow", "kept", 0], ["attach-at", "kept", 0]], ids=lambda words: "-".join(map(str, words)))
def test_a_signal_handler_gets_the_free_address_that_it_names_and_keeps_it(loading, command):
    with loading.held():
        assert loading.is_plugged()
        assert loading.interrupt(*command) == "ok"
        loading.interrupt("poke", "kept", 0, 7)
    assert loading.host.do("peek", "kept", 0) == "7"


def test_a_signal_handler_can_move_a_mapping_to_a_free_address(loading):
    with loading.held():
        assert loading.is_plugged()
        assert loading.interrupt("move-onto", "kept", 0) == "ok"
    assert loading.host.do("peek", "kept", 0) == "0"


def test_an_address_that_a_signal_handler_unmaps_and_gets_again_stays_its_own(loading):
    with loading.held():
        assert loading.is_plugged()
        assert loading.interrupt("unmap", "kept", 0, 4) == "ok"
        assert loading.interrupt("anywhere") == "ok"
        loading.interrupt("poke", "kept", 0, 7)
    assert loading.host.do("peek", "kept", 0) == "7"


def test_calls_on_other_addresses_work_and_leave_the_plugs_alone(loading):
    with loading.held():
        assert loading.interrupt("anywhere") == loading.interrupt("churn", 100) == "ok"
        loading.interrupt("poke", "kept", 0, 7)
        assert loading.is_plugged()
    assert loading.host.do("peek", "kept", 0) == "7"


def test_a_child_inherits_no_plug(loading):
    with loading.held():
        assert loading.interrupt("child-sees", "kept", 0) == "free"
        assert loading.is_plugged()


def test_nothing_is_plugged_while_there_are_other_threads(loading):
    """Another thread could map a free address with a call that no hook sees."""
    assert loading.host.do("open-aside", FRONT) == "ok"
    with open(loading.gate, "wb", buffering=0) as gate:
        assert not plugs(loading.host)
        gate.write(SKIPPED)
    assert loading.host.do("join") == "ok"


def test_plugs_never_count_against_a_limit_on_the_address_space(loading):
    assert loading.host.do("rlimit", resource.RLIMIT_AS, 64 << 30) == "ok"
    with loading.held():
        assert not plugs(loading.host)


def test_plugs_never_count_as_locked_memory(loading):
    need_root()
    assert loading.host.do("mlockall", MCL_FUTURE) == "ok"
    with loading.held(BROKEN):
        assert not plugs(loading.host)


@pytest.mark.parametrize("setting", [{"ALIGN": 0}, {"BACKEND": "copy"}, {"BACKEND": "thp,shm"},
                                     {"LIB": "", "ELF": 1}], ids=str)
def test_there_are_no_plugs_where_they_cannot_help(start, work, setting):
    with Loading(start, work, **setting).held() as loading:
        assert not plugs(loading.host)


def test_a_small_library_that_needs_nothing_new_lands_where_it_would(start):
    host = start(env=runtime())
    host.do("gap", 64)
    before = host.smaps()
    lowest = min(each.start for each in before if each.start > before[0].end + (1 << 32))
    assert smaps.of_file(host.open(SMALL).smaps(), SMALL.name)[0].start > lowest
