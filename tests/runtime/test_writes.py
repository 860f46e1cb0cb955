"""Writable data: no write is lost, and a discarded page has the file's bytes again."""
import pytest

from harness import FIXTURES, need_thp
from host import AREA, DONTNEED, LINKED, MIDDLE, PROT_READ, reasons, runtime

NEEDS_WRITER = FIXTURES / "libneeds-writer.so"
# HUGEPAGE_DATA, and the backend that smaps then shows.
DATA = {"thp": "copy", "pool": "pool"}


def moved_data(host):
    return host.huge("pool", "rw-p") + host.huge("copy", "rw-p")


@pytest.mark.parametrize("data", DATA)
def test_data_moves_while_the_process_has_one_thread(pool, start, data):
    host = start(env=runtime(pool, DATA=data)).open(NEEDS_WRITER)
    assert host.huge(DATA[data], "rw-p") >= 2 * AREA


@pytest.mark.parametrize("data", DATA)
def test_data_stays_and_code_moves_once_there_is_a_second_thread(pool, start, data):
    host = start(env=runtime(pool, DATA=data, LOG="stderr"))
    assert host.do("thread") == "ok"
    assert host.open().huge() >= AREA
    assert moved_data(host) == 0 and reasons(host.stderr(), kind="data") == ["threads"]


@pytest.mark.parametrize("data", DATA)
def test_data_stays_under_the_thread_of_a_dependency_with_its_own_init(pool, work, twins, data):
    pair = twins(runtime(pool, DATA=data, LOG=work / "log"), both={"WRITE_IN_CONSTRUCTOR": 1})
    assert pair.open(NEEDS_WRITER).do("run", "writer_stop") == "0"
    assert pair.huge() >= AREA and moved_data(pair.remapped) == 0
    assert reasons((work / "log").read_text(), "libwriter", "data") == ["threads"]


@pytest.mark.parametrize("operation", [("protect", PROT_READ), ("unmap",)],
                         ids=["mprotect", "munmap"])
def test_a_small_operation_on_pool_data_fails_rather_than_lose_a_write(pool, start, operation):
    def outcome(host):
        assert host.do("run", "writer_start") == "0"
        return host.do(operation[0], "data", MIDDLE, *operation[1:]), host.do("run", "writer_stop")

    assert outcome(start().open(NEEDS_WRITER)) == ("ok", "0")
    host = start(env=runtime(pool, DATA="pool")).open(NEEDS_WRITER)
    before = host.huge("pool", "rw-p")
    assert outcome(host) == ("Invalid argument", "0")
    assert host.huge("pool", "rw-p") == before >= 2 * AREA
    assert host.do("peek", "data", MIDDLE) == "1080"


@pytest.mark.parametrize("variables", [{}, {"DATA": "pool"}, {"BACKEND": "copy"}],
                         ids=["default", "pool-data", "copy"])
@pytest.mark.parametrize("split", ["protect", "unmap", "fixed", "discard"])
def test_a_discard_gives_the_files_bytes_after_thousands_of_splits(pool, twins, split, variables):
    need_thp()
    pair = twins(runtime(pool, **variables), LINKED)
    assert moved_data(pair.remapped) >= 2 * AREA
    assert pair.huge(variables.get("BACKEND", "pool"), "r--p") >= AREA
    slots = range(0, 160, 10)
    for area in ("data", "bss"):
        for slot in slots:
            pair.do("poke", area, slot, 7)
    for area in ("data", "bss", "rodata"):
        assert pair.do("stripe", area, split) == "ok"
    for area in ("data", "bss", "rodata"):
        for slot in slots:
            assert pair.do("advise", area, slot, DONTNEED) == "ok"
            assert pair.do("peek", area, slot) == ("0" if area == "bss" else str(1000 + slot))
