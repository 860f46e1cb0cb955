"""The contract of the runtime's variables."""
import os
import shutil
import sys

import pytest

from harness import EDIT, HUGE, NOBODY, PRELOAD, as_user, run
from host import (AREA, BIG, HOST, HOST_OBJECTS, LINKED, OTHER, PROGRAM, build, reasons, records,
                  runtime)


def test_a_start_up_library_goes_on_the_pool(pool, twins):
    pair = twins(runtime(pool), LINKED)
    pair.do("sum")
    assert pair.huge(name="libbig") >= AREA
    assert pair.huge(perms="r--p", name="libbig") >= AREA
    assert pair.huge("copy", "rw-p") >= 2 * AREA


def test_the_preload_alone_does_nothing(pool, twins):
    pair = twins(runtime(pool, LIB=""), LINKED)
    assert pair.huge() == pair.huge("copy", "rw-p") == pool.used() == 0


def test_probe_takes_marked_segments_only(pool, work, twins):
    marked = shutil.copy(BIG, work / "libmarked.so")
    run(EDIT, "-x", marked)
    pair = twins(runtime(pool, LIB="", PROBE=1)).open(OTHER).open(marked)
    pair.do("sum")
    assert pair.huge() == pair.huge(name="libmarked") >= AREA
    assert pair.huge(perms="r--p") == 0


@pytest.mark.parametrize("value, is_on", [("yes", True), ("2", True), ("Off", False), ("", False)])
def test_probe_is_on_unless_it_plainly_means_off(pool, work, start, value, is_on):
    marked = shutil.copy(BIG, work)
    run(EDIT, "-x", marked)
    assert (start(env=runtime(pool, LIB="", PROBE=value)).open(marked).huge() >= AREA) == is_on


def test_a_skip_list_that_cannot_be_read_skips_every_file(pool, start):
    host = start(env=runtime(pool, SKIP="lib{x,big}.so", LOG="stderr")).open()
    assert host.huge() == 0 and reasons(host.stderr()) == ["filtered"]
    assert "HUGEPAGE_SKIP=lib{x,big}.so: undefined value" in host.stderr()


def test_probe_takes_a_marked_program(pool, work, twins):
    program = shutil.copy(PROGRAM, work)
    run(EDIT, "-x", program)
    pair = twins(runtime(pool, LIB="", PROBE=1), program)
    pair.do("sum")
    assert pair.huge(name="host-big") >= AREA


def test_lib_0_overrides_probe(pool, work, start):
    marked = shutil.copy(BIG, work)
    run(EDIT, marked)
    assert start(env=runtime(pool, LIB=0, PROBE=1)).open(marked).huge() == 0


def test_lib_leaves_the_program_and_elf_leaves_the_libraries(pool, start):
    host = start(PROGRAM, env=runtime(pool)).open(OTHER)
    assert host.huge() == host.huge(name="libother") >= AREA
    host = start(PROGRAM, env=runtime(pool, LIB="", ELF=1)).open(OTHER)
    assert host.huge() == host.huge(name="host-big") >= AREA


@pytest.mark.parametrize("value", ["1", "0", "", "yes"])
def test_lib_and_elf_are_gone_before_main(start, value):
    host = start(env=runtime(LIB=value, ELF=value, PROBE=1))
    assert host.do("getenv", "LD_HUGEPAGE_LIB") == host.do("getenv", "HUGEPAGE_ELF") == "(unset)"
    assert host.do("getenv", "HUGEPAGE_PROBE") == "1"


def test_only_inherit_carries_lib_across_exec(pool, start):
    wrapper = (sys.executable, "-c", f"import os; os.execv('{LINKED}', ['host'])")
    assert start(*wrapper, env=runtime(pool)).huge() == 0
    assert start(*wrapper, env=runtime(pool, INHERIT=1)).huge() >= AREA


def test_an_undefined_value_is_off_and_the_log_says_so(pool, start):
    host = start(LINKED, env=runtime(pool, LIB="maybe", LOG="stderr"))
    assert host.huge() == 0
    assert "LD_HUGEPAGE_LIB=maybe: undefined value" in host.stderr()


@pytest.mark.parametrize("kind, expected", [
    ("code", (True, False, False)), ("rodata", (False, True, False)),
    ("data", (False, False, True)), ("data, code", (True, False, True))])
def test_segments_selects_kinds(pool, start, kind, expected):
    host = start(LINKED, env=runtime(pool, SEGMENTS=kind))
    found = host.huge(), host.huge(perms="r--p"), host.huge("copy", "rw-p")
    assert tuple(size >= AREA for size in found) == expected


def test_a_short_pool_serves_code_first(pool, start):
    pool.leave(10)
    host = start(LINKED, env=runtime(pool, LD_PRELOAD=f"{PRELOAD}:{OTHER}"))
    assert host.huge(name="libbig") >= AREA and host.huge(name="libother") >= AREA
    assert host.huge(perms="r--p") == 0


@pytest.mark.parametrize("variables", [
    {"ONLY": "nothing:libbig*"}, {"ONLY": "*/lib[a-c]ig.s?"}, {"SKIP": "libother.so"},
    {"ONLY": "*.so", "SKIP": "/*/libo*"}, {"SKIP": "libx.so,libother.so"},
    {"SKIP": '"libx.so": "libother.so"'}, {"ONLY": "'libx.so, libbig.so'"}])
def test_globs_choose_files_even_after_the_environment_is_overwritten(pool, start, variables):
    host = start(env=runtime(pool, **variables))
    host.do("wipe-environment")
    host.open(BIG).open(OTHER)
    assert host.huge() == host.huge(name="libbig") >= AREA


def test_globs_see_both_the_link_and_its_target(pool, work, start):
    (work / "libalias.so").symlink_to(BIG)
    for glob in ("libalias.so", "libbig.so"):
        assert start(env=runtime(pool, ONLY=glob)).open(work / "libalias.so").huge() >= AREA


def test_the_log_has_a_line_a_segment_and_its_bytes_equal_smaps(pool, work, start):
    host = start(env=runtime(pool, LOG="log"), cwd=work)
    host.do("wipe-environment")
    host.open().do("sum")
    log = (work / "log").read_text()
    assert len(records(log)) == len(records(log, kind="data")) == 1
    assert int(records(log)[0]["huge"]) == host.huge() >= AREA
    assert int(records(log, kind="rodata")[0]["huge"]) == host.huge(perms="r--p")
    assert int(records(log, kind="data")[0]["huge"]) == host.huge("copy", "rw-p")
    assert reasons(log, "/host") == ["no-whole-page"]
    assert host.stderr() == ""


def test_a_hostile_file_name_cannot_forge_a_log_line(pool, work, start):
    library = shutil.copy(BIG, work / "libbig: segment=9\x1b.so")
    log = start(env=runtime(pool, LOG="stderr")).open(library).stderr()
    assert "libbig\\x3a segment=9\\x1b.so" in records(log)[0]["line"]


def test_a_log_that_nobody_reads_raises_no_signal(pool, start):
    reader, writer = os.pipe()
    os.close(reader)
    host = start(LINKED, env=runtime(pool, LOG="stderr"), stderr=writer)
    os.close(writer)
    assert host.huge() >= AREA and set(host.do("signals")) == {"0"}


@pytest.mark.parametrize("variables, reason", [
    ({"LIB": "", "PROBE": 1}, "not-marked"), ({"LIB": "", "ELF": 1}, "not-selected"),
    ({"SEGMENTS": "data"}, "kind-off"), ({"SKIP": "libbig*"}, "filtered"),
    ({"BACKEND": "none"}, "no-backend")])
def test_each_choice_has_its_own_reason(start, variables, reason):
    assert reasons(start(LINKED, env=runtime(LOG="stderr", **variables)).stderr()) == [reason]


def test_a_set_id_program_ignores_the_variables(pool, mount, start):
    """The loader drops LD_PRELOAD there, so the runtime is linked in."""
    place = mount("tmpfs", "suid", "mode=755")
    for library in (PRELOAD, BIG):
        shutil.copy(library, place)
    program = build(place / HOST.name, *HOST_OBJECTS, f"-L{place}", f"-Wl,-rpath,{place}",
                    "-Wl,--no-as-needed", "-lhp-preload", "-lbig")
    env = {"LD_HUGEPAGE_LIB": 1, "HUGEPAGE_LOG": "stderr", **pool.env}
    assert start(program, env=env, **as_user(NOBODY)).huge() >= HUGE
    program.chmod(0o4755)
    host = start(program, env=env, **as_user(NOBODY))
    assert host.huge() == 0 and host.stderr() == ""
