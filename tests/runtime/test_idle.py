"""In host-wide mode, a program that is not selected runs as it does without the runtime."""
import os
import re
import shutil

import pytest

from harness import CTL, NOBODY, PRELOAD, as_user, need, run
from host import AREA, HOST, PROGRAM, SMALL, build
from hostwide import CONF, EVERYTHING, LIST, NO_VARIABLES, reserve

OPTIONS = 'const char *__asan_default_options(void) { return "exitcode=42"; }'
OVERFLOW = "#include <stdlib.h>\nint main(void) { char *volatile p = malloc(1); return p[1]; }"


def calls(work, *argv, **options):
    """The system calls of a program, from the moment when the loader has done its part."""
    need("strace")
    log = work / "trace"
    run("strace", "-f", "-o", log, *argv, env=NO_VARIABLES, **options)
    names = re.findall(r"^\d+ +(\w+)\(", log.read_text(), re.M)
    return sorted(names[names.index("set_tid_address"):])


def calls_under_an_empty_preload(work, *argv, **options):
    ours = LIST.read_text()
    LIST.write_text(f"{shutil.copy(SMALL, work)}\n")
    try:
        return calls(work, *argv, **options)
    finally:
        LIST.write_text(ours)


@pytest.mark.parametrize("argv, commands", [
    (["true"], ""), (["sh", "-c", "(exit 0)"], ""), ([HOST], "open\tlibm.so.6\n")],
    ids=["true", "fork", "dlopen"])
def test_a_process_without_large_code_makes_no_call_of_ours(enabled, work, argv, commands):
    CONF.write_text(EVERYTHING)
    expected = calls_under_an_empty_preload(work, *argv, input=commands)
    assert calls(work, *argv, input=commands) == expected


def test_a_set_id_program_makes_no_call_of_ours_although_it_is_selected(enabled, work, start):
    CONF.write_text(EVERYTHING)
    reserve(8)
    program = shutil.copy(PROGRAM, work)
    assert start(program, **as_user(NOBODY)).huge() >= AREA
    os.chmod(program, 0o4755)
    host = start(program, env={"HUGEPAGE_ELF": 1}, **as_user(NOBODY))
    assert host.huge() == 0 and any("libhp-preload" in each.path for each in host.smaps())
    assert host.finish() == (0, "")
    as_nobody = ["-u", "nobody", program]
    assert calls(work, *as_nobody) == calls_under_an_empty_preload(work, *as_nobody)


def sanitized(work, *link):
    return build(work / "sanitized", "-fsanitize=address", *link, source=OVERFLOW, compiler="gcc")


def test_addresssanitizer_starts_and_finds_its_bug(enabled, work):
    assert "heap-buffer-overflow" in run(sanitized(work), status=1).stderr


@pytest.mark.parametrize("env", [NO_VARIABLES, {"LD_HUGEPAGE_LIB": 1}, {"LD_PRELOAD": PRELOAD}],
                         ids=["asleep", "awake", "twice"])
def test_the_sanitizer_options_of_the_program_still_count(enabled, work, env):
    program = build(work / "own", "-fsanitize=address", source=OVERFLOW + OPTIONS, compiler="gcc")
    assert "heap-buffer-overflow" in run(program, env=env, status=42).stderr


def test_the_sanitizer_options_of_a_library_still_count(system, work):
    library = build(work / "liboptions.so", "-shared", source=OPTIONS)
    program, env = sanitized(work), {"ASAN_OPTIONS": "verify_asan_link_order=0"}
    LIST.write_text(f"{library}\n")
    run(program, env=env, status=42)
    LIST.unlink()
    run(CTL, "enable")
    LIST.write_text(f"{LIST.read_text()}{library}\n")
    run(program, env=env, status=42)


def test_addresssanitizer_still_refuses_to_start_behind_another_library(enabled, work):
    assert "does not come first" in run(sanitized(work), env={"LD_PRELOAD": SMALL}, status=1).stderr
