"""/etc/libhp.conf: what it selects, how it is written, and what a mistake does."""
import json
import os
import shutil

import pytest

from advice import follow
from harness import CTL, EDIT, NOBODY, PRELOAD, STORED, run
from host import AREA, BIG, FRONT, HOST, LINKED, PROGRAM
from hostwide import CONF, EVERYTHING, NO_VARIABLES, ON_POOL, check, reserve

SAMPLE = (STORED / "libhp-v1.conf").read_text()


@pytest.fixture
def huge(enabled, start):
    """huge(conf, ...) is the code that a new host has on the pool."""
    reserve(40)

    def start_with(conf, *argv, library=None, **env):
        if conf is not None:
            CONF.write_bytes(conf.encode())
        host = start(*argv or [LINKED], env={**NO_VARIABLES, **env})
        return (host.open(library) if library else host).huge()
    return start_with


def test_as_written_it_selects_nothing(huge):
    assert huge(None) == huge(None, PROGRAM) == huge(None, HOST, library=BIG) == 0
    assert check("conf")["ok"]


def test_its_examples_work_when_they_are_uncommented(huge):
    text = CONF.read_text().replace("thp,pool", "pool").replace("postgres:", "host-linked:")
    everything, section = text.replace("\n#LD", "\nLD", 1), text.split("# A section")[0]
    section += "".join(line[1:] + "\n" for line in text.splitlines()[-3:])
    assert huge(everything) >= AREA and huge(section) >= AREA and huge(section, PROGRAM) == 0


@pytest.mark.parametrize("program, library", [(LINKED, None), (PROGRAM, None), (HOST, BIG),
                                              (HOST, FRONT), (HOST, BIG.name)])
def test_it_reaches_large_code_however_that_comes(huge, program, library):
    assert huge(EVERYTHING, program, library=library, LD_LIBRARY_PATH=BIG.parent) >= AREA


def test_a_section_matches_the_file_or_the_name_that_started_it(huge, work):
    (work / "link").symlink_to(LINKED)
    for globs, matches in (("host-linked", True), ("link", True), (f"{work}/*", True),
                           ("x:host-l[a-z]nked", True), ("host", False), ("/host-linked", False)):
        found = huge(f"{ON_POOL}[{globs}]\nLD_HUGEPAGE_LIB=1\n", work / "link")
        assert (found >= AREA) == matches, globs


@pytest.mark.parametrize("form", ["x,{}", "x, {}", "x : {}", "x {}", "'x:{}'", '"{}"'])
def test_a_list_may_have_commas_blanks_and_quotes(huge, form):
    section, skip = f"[{form.format(LINKED.name)}]", f"HUGEPAGE_SKIP={form.format(BIG.name)}\n"
    assert huge(f"{ON_POOL}{section}\nLD_HUGEPAGE_LIB=yes\n") >= AREA
    assert huge(f"{EVERYTHING}{section}\nLD_HUGEPAGE_LIB=no\n") == huge(EVERYTHING + skip) == 0
    assert huge(None, PROGRAM) >= AREA


@pytest.mark.parametrize("section, matches", [("host-linked", True), ("link", True), ("x", False)])
def test_check_reads_the_sections_that_the_runtime_reads(huge, work, section, matches):
    (work / "link").symlink_to(LINKED)
    text = f"{EVERYTHING}[{section}]\nHUGEPAGE_SKIP=*\n"
    assert (huge(text, work / "link") == 0) == matches
    done = run(CTL, "check", work / "link", env={"LD_LIBRARY_PATH": BIG.parent}, status=None)
    assert ("need 0 pages" in done.stdout) == matches


def test_a_later_line_wins_and_the_environment_wins_over_all(huge):
    spared = EVERYTHING + "[host-linked]\nLD_HUGEPAGE_LIB=0\n"
    assert huge(spared) == 0 and huge(spared, PROGRAM) >= AREA
    assert huge(spared, LD_HUGEPAGE_LIB=1) >= AREA
    assert huge(EVERYTHING, LD_HUGEPAGE_LIB=0) == huge(EVERYTHING, LD_HUGEPAGE_LIB="") == 0
    assert huge(EVERYTHING, HUGEPAGE_SKIP="libbig*") == 0


def test_openeulers_recipes_reach_a_grandchild_with_no_ld_preload(huge, work, layer):
    CONF.write_text(CONF.read_text().replace("thp,pool", "pool"))
    through_shells = ["sh", "-c", f"exec sh -c 'exec {layer / LINKED.name}'"]
    assert huge(None, *through_shells, LD_HUGEPAGE_LIB=1) >= AREA
    assert huge(None, *through_shells, HUGEPAGE_PROBE=1) == 0
    run(EDIT, shutil.copy(BIG, work))
    os.replace(work / BIG.name, layer / BIG.name)
    assert huge(None, *through_shells, HUGEPAGE_PROBE=1) >= AREA


@pytest.mark.parametrize("text", [
    SAMPLE, "\ufeff" + SAMPLE, SAMPLE.replace("\n", "\r\n"), SAMPLE.replace("\n", "\r"),
    SAMPLE.rstrip(), SAMPLE.replace("\n", " \t\n\n  "), SAMPLE.replace("=", "\t=  ")],
    ids=["released", "bom", "crlf", "cr", "no-newline", "blanks", "spaces"])
def test_the_released_format_is_read_however_it_was_saved(huge, text):
    assert huge(text) >= AREA and huge(text, PROGRAM) == 0
    section = "[host-linked : /opt/*/bin/serve[rd]]"
    assert json.loads(run(CTL, "dump").stdout)["settings"]["host_wide"]["conf"] == {
        "HUGEPAGE_BACKEND": "pool, thp", "HUGEPAGE_INHERIT": "1", "HUGEPAGE_SEGMENTS": "code",
        "HUGEPAGE_CACHE_MAX": "2G", "HUGEPAGE_EDGES": "", f"{section} LD_HUGEPAGE_LIB": "1",
        f"{section} HUGEPAGE_SKIP": "libother* : libsmall*"}


@pytest.mark.parametrize("line, cause", [
    ("HUGEPAGE_EGDES=1", "no variable"), ("HUGEPAGE_ELF=2", "does not take"),
    ("HUGEPAGE_ELF", "neither"), ("[postgres", "']'"), ("[ ]", "needs a pattern"),
    ('HUGEPAGE_ONLY="a', "quotes"), ("HUGEPAGE_LOG=log", "must start with"), ("a\0b", "NUL"),
    ("[post{gres,master}]", "braces"), ('HUGEPAGE_SKIP="a", "b"', "quotes")])
def test_a_mistake_gets_its_line_number_and_the_whole_file_is_ignored(huge, work, line, cause):
    assert huge(f"{EVERYTHING}\r\n{line}\n", HUGEPAGE_LOG=work / "log") == 0
    assert "line 7: the file is ignored" in (work / "log").read_text()
    found = check("conf")
    assert not found["ok"] and f"{CONF}:7: " in found["summary"] and cause in found["summary"]
    assert huge(None, LD_HUGEPAGE_LIB=1) >= AREA


@pytest.mark.parametrize("owner, mode", [(NOBODY, 0o644), (0, 0o664), (0, 0o646)])
def test_a_file_that_others_can_write_is_ignored_until_the_fix(huge, owner, mode):
    os.chown(CONF, owner, 0)
    CONF.chmod(mode)
    assert huge(EVERYTHING) == 0
    follow(check("conf")["fix"])
    assert huge(None) >= AREA


def test_a_file_that_is_too_large_or_a_pipe_is_ignored(huge):
    assert huge(EVERYTHING + "#" * 32768) == 0 and "32 KiB" in check("conf")["summary"]
    CONF.unlink()
    os.mkfifo(CONF)
    assert huge(None) == 0 and "regular file" in check("conf")["summary"]


def test_it_has_no_effect_while_the_mode_is_off(huge):
    CONF.write_text(EVERYTHING)
    run(CTL, "disable")
    assert huge(None, LD_PRELOAD=PRELOAD) == 0 and "counts only after" in check("conf")["summary"]


def test_run_takes_its_defaults_from_it_and_remaps_once(huge, work):
    log = work / "log"
    assert huge(ON_POOL + "HUGEPAGE_SKIP=libbig*\n", CTL, "run", "--", LINKED) == 0
    assert huge(ON_POOL, CTL, "run", "--", HOST, library=FRONT, HUGEPAGE_LOG=log) >= 2 * AREA
    lines = [line for line in log.read_text().splitlines() if "libbig" in line and "=code" in line]
    assert len(lines) == 1 and "shared=yes" in lines[0]


def test_run_marked_and_the_baseline_of_bench_escape_its_selection(huge):
    assert huge(EVERYTHING, CTL, "run", "--marked", "--", "sh", "-c", f"exec {LINKED}") == 0
    found = json.loads(run(CTL, "bench", "--json", "-n6", "--", "sh", "-c", f"{LINKED}; :",
                           status=None).stdout)
    assert found["baseline"]["huge_bytes"] < AREA <= found["huge"]["huge_bytes"]
