"""Seccomp filters that kill: systemd's usual one, and one with only a program's own calls."""
import json
import mmap
import re
import signal
import struct

import pytest

import seccomp
from harness import CTL, FIXTURES, MIB, ROOT, need_thp, run
from host import (AREA, BIG, DONTNEED, HOST, LINKED, MIDDLE, OTHER, PROGRAM, PROT_READ, PROT_WRITE,
                  runtime)
from tracing import Trace

SMALL = FIXTURES / "libopener.so"
MAP_FIXED = 0x10
ALLOW_ALL = struct.pack("HBBI", 0x06, 0, 0, 0x7fff0000)
RANDOM, WILLNEED, DONTDUMP = 1, 3, 16


@pytest.fixture
def service():
    """Arguments that start a command as SystemCallFilter=@system-service does."""
    return seccomp.under(seccomp.allowing(seccomp.expand("@system-service")))


def test_the_sources_name_only_calls_that_a_system_service_may_make():
    sources = [path for top in ("libhp", "preload") for path in (ROOT / top).rglob("*.[ch]")]
    if not sources:
        pytest.skip("the sources are not here")
    calls = {name for path in sources
             for name in re.findall(r"(?<!#define )\bhp_sys\(\s*(\w+)", path.read_text())}
    assert "mmap" in calls and calls - seccomp.expand("@system-service") == set()


def test_the_filter_kills_at_a_call_that_is_not_listed(start):
    host = start(**seccomp.under(seccomp.allowing(seccomp.expand("@system-service") - {"chdir"})))
    host.send("wipe-environment")
    assert host.finish()[0] == -signal.SIGSYS


@pytest.mark.parametrize("variables", [
    {}, {"CACHE": "/"}, {"BACKEND": "copy"}, {"BACKEND": "thp"}, {"DATA": "pool"}, {"NUMA": 1},
    {"BACKEND": "shm"}], ids=["shared", "private", "copy", "thp", "pool-data", "per-node", "shm"])
def test_a_system_service_is_remapped_and_works_as_before(pool, service, twins, variables):
    need_thp()
    pair = twins(runtime(pool, SEGMENTS="code,rodata,data", **variables), LINKED, **service)
    # Not every kernel collapses file pages, but the advice shows the attempt.
    code = [each for each in pair.remapped.smaps() if each.perms == "r-xp"]
    flag = "hg" if "BACKEND" in variables else "ht"
    assert sum(each.end - each.start for each in code
               if flag in each.flags or each.huge_bytes("shm")) >= AREA
    assert pair.huge(variables.get("DATA", "copy"), "rw-p") >= 2 * AREA
    assert pair.do("patch", "code", MIDDLE) == "ok"
    for area in ("rodata", "data", "bss"):
        assert pair.do("protect", area, MIDDLE, PROT_READ) == "ok"
        assert pair.do("advise", area, MIDDLE - 40, DONTNEED) == "ok"
        assert pair.do("fixed", area, MIDDLE + 40) == "ok"
    assert pair.do("fork") == "ok"
    pair.do("sum")
    assert pair.open(OTHER).do("close") == "ok"


def test_check_finds_the_same_in_a_system_service(pool, service):
    def findings(**options):
        # In a sanitized build, the search for leaks uses ptrace.
        done = run(CTL, "check", "--json", env={**pool.env, "ASAN_OPTIONS": "detect_leaks=0"},
                   **options)
        return [(item["name"], item["ok"]) for item in json.loads(done.stdout)["items"]]

    assert findings(**service) == findings()


@pytest.fixture
def adds_no_call(pool, work, start):
    """
    Gives `setup` and then `commands` to a plain host and to one with the runtime, which both have
    the big areas loaded. In between, the second installs a filter with the calls that the first
    made, unseen by the hooks so that the pool pages stay. Both must make the same calls from
    there on. Returns the answers.
    """
    def compare(commands, setup=(), program=HOST):
        def load(env=None):
            trace = Trace(start, work, program, env)
            if program == HOST:
                trace.host.open()
            return trace

        def perform(trace, *last_step):
            for words in (*setup, *last_step, ("mark",)):
                assert trace.host.do(*words).startswith("ok"), words
            return [trace.host.do(*words) for words in commands], trace.calls()

        # Adding a filter calls dlsym(), whose first use makes calls on old glibc. So both do it.
        add_filter = ("filter", work / "filter", "unseen")
        (work / "filter").write_bytes(ALLOW_ALL)
        answers, own_calls = perform(load(), add_filter)
        (work / "filter").write_bytes(seccomp.allowing(own_calls))
        trace = load(runtime(pool, ELF=1))
        assert trace.host.huge() >= AREA and trace.host.huge("copy", "rw-p") >= 2 * AREA
        assert perform(trace, add_filter) == (answers, own_calls)
        assert trace.host.finish() == (0, "")
        return answers
    return compare


@pytest.mark.parametrize("area", ["code", "data"])
def test_a_mapping_where_a_closed_library_was_adds_no_call(adds_no_call, area):
    setup = [("keep", area, MIDDLE), ("close",)]
    assert adds_no_call([("map-near", "kept", 0)], setup) == ["ok"]


@pytest.mark.parametrize("source", ["map-near", "malloc-over"])
@pytest.mark.parametrize("area", ["code", "data"])
def test_using_memory_where_a_closed_library_was_adds_no_call(adds_no_call, area, source):
    setup = [("keep", area, MIDDLE), ("close",), (source, "kept", 0)]
    commands = [("poke", "kept", 0, 7), ("protect", "kept", 0, PROT_READ),
                ("advise", "kept", 0, DONTNEED), ("peek", "kept", 0), ("unmap", "kept", 0)]
    assert adds_no_call(commands, setup) == ["ok", "ok", "ok", "0", "ok"]


@pytest.mark.parametrize("operation", [
    ("protect", PROT_READ), ("unmap",), ("mlock",), ("advise", RANDOM), ("advise", WILLNEED),
    ("advise", DONTDUMP)], ids=lambda words: "-".join(map(str, words)))
def test_an_operation_on_the_programs_own_data_adds_no_call(adds_no_call, operation):
    commands = [(operation[0], area, MIDDLE, *operation[1:]) for area in ("data", "bss")]
    assert adds_no_call(commands, program=PROGRAM) == ["ok", "ok"]


@pytest.mark.parametrize("setup, command", [
    pytest.param([("open", BIG.name)], ("lookup", "big_area"), id="dlsym"),
    pytest.param([], ("open", BIG.name), id="dlopen-by-name"),
    pytest.param([], ("open", BIG), id="dlopen-by-path"),
    pytest.param([], ("open", f"{BIG.parent}/./{BIG.name}"), id="dlopen-by-another-path"),
    pytest.param([], ("open-program",), id="dlopen-null"),
    pytest.param([("open", SMALL)], ("close",), id="dlclose-small"),
    pytest.param([("open", OTHER)], ("close",), id="dlclose-remapped"),
    pytest.param([], ("fork",), id="fork"),
    pytest.param([], ("mlockall",), id="mlockall")])
def test_a_call_that_loads_nothing_adds_no_call(adds_no_call, setup, command):
    assert adds_no_call([command], setup, LINKED)[0].startswith("ok")


@pytest.mark.parametrize("prot, flags, answer", [
    pytest.param(PROT_READ | PROT_WRITE, mmap.MAP_SHARED, "Permission denied", id="failing"),
    pytest.param(PROT_READ, mmap.MAP_SHARED, "ok", id="shared"),
    pytest.param(PROT_READ, mmap.MAP_SHARED | MAP_FIXED, "ok", id="shared-fixed"),
    pytest.param(PROT_READ, mmap.MAP_PRIVATE | MAP_FIXED, "ok", id="read-only-fixed")])
def test_mapping_a_data_file_adds_no_call(work, adds_no_call, prot, flags, answer):
    with open(work / "table", "wb") as file:
        file.truncate(8 * MIB)
    assert adds_no_call([("map-file", work / "table", 8 * MIB, prot, flags)]) == [answer]
