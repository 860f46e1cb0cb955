"""hugepageedit's command line, and the marks that it sets."""
import os
import re
import shutil
import subprocess

import pytest

from editing import FAILED, copy_of_libm, edit, identity, refusal
from elfbuild import (EXEC, LIBHUGETLBFS, LOAD, NOTE, R, X, Elf, Header, headers, large_headers,
                      load, marks, small_headers, with_every_mark)
from harness import EDIT, MIB, need, run


@pytest.fixture
def lib(work):
    return Elf().write(work / "lib.so")


def test_default_marks_every_load_silently_and_in_place(lib):
    inode = lib.stat().st_ino
    done = edit(lib)
    assert (done.stdout, done.stderr) == ("", "")
    assert marks(lib) == [1, 2, 3, 4]
    assert lib.stat().st_ino == inode


def test_x_marks_executable_loads_only(lib):
    edit("-x", lib)
    assert marks(lib) == [2]


def test_i_counts_over_the_whole_table_and_other_marks_stay(lib):
    edit("-i", 4, lib)
    assert marks(lib) == [4]
    edit("-x", lib)
    edit("-i1", lib)
    assert marks(lib) == [1, 2, 4]


def test_selections_add_up(lib):
    edit("-x", "-i", 1, "--index=3", lib)
    assert marks(lib) == [1, 2, 3]


@pytest.mark.parametrize("index, cause", [(5, "header 5 is DYNAMIC, not LOAD"),
                                          (7, "there is no header 7"),
                                          (2**32 + 1, "there is no header 4294967297")])
def test_wrong_index_names_the_right_ones_and_nothing_is_marked(lib, index, cause):
    assert f"{lib}: {cause}; LOAD headers are 1-4" in refusal(lib, "-i", 1, "-i", index)


@pytest.mark.parametrize("index", ["", "x", "1x", "-1", "+1", " 1", "0x1", "9" * 30])
def test_index_must_be_a_decimal_number(lib, index):
    assert "-i needs the number" in refusal(lib, "-i", index)


@pytest.mark.parametrize("options", ["-x -d", "-d -i 1", "-a -d", "--align --unalign", "-l -x",
                                     "--json -d", "-l --replace", "-r -i 1", "-z", "--nonsense"])
def test_wrong_options_are_errors(lib, options):
    assert "try 'hugepageedit --help'" in refusal(lib, *options.split())


def test_no_file_is_an_error():
    assert "no file" in edit("-x", status=FAILED).stderr


def test_options_may_follow_the_file(lib):
    edit(lib, "-x")
    assert marks(lib) == [2]


def test_double_dash_ends_the_options(work):
    lib = Elf().write(work / "-d")
    edit("-x", "--", "-d", cwd=work)
    assert marks(lib) == [2]


def test_every_file_is_edited_even_after_a_bad_one(work):
    first, last = Elf().write(work / "a"), Elf().write(work / "b")
    done = edit("-x", first, work / "absent", work, last, status=FAILED)
    assert "absent: No such file" in done.stderr
    assert marks(first) == marks(last) == [2]


def test_help_and_version_go_to_stdout():
    assert edit("--help").stdout.startswith("Usage:")
    assert re.fullmatch(r"hugepageedit \(libhp\) [\d.]+\n", edit("--version").stdout)


def test_failed_output_is_an_error(lib):
    done = run("sh", "-c", '"$0" -l "$1" >/dev/full', EDIT, lib, status=FAILED)
    assert "cannot write the output" in done.stderr


def test_libhugetlbfs_bit_is_never_changed(work):
    lib = Elf([load(R | X | LIBHUGETLBFS, 0, 0x800)]).write(work / "lib.so")
    for option in ("-a", "--align", "-d", "--unalign"):
        edit(option, lib)
        assert headers(lib)[0].flags & LIBHUGETLBFS


@pytest.mark.parametrize("options", [[], ["--replace"], ["--align"]])
def test_second_run_writes_nothing(lib, options):
    edit(*options, lib)
    os.utime(lib, ns=(1, 1))
    before = identity(lib)
    edit(*options, lib)
    assert identity(lib) == before


def test_dry_run_says_what_verbose_then_does(lib):
    before = identity(lib)
    options = ("-i1", "-i3", "-i4", "--align", lib)
    assert edit("--dry-run", *options).stdout == f"{lib}: would mark 1,3-4, align\n"
    assert identity(lib) == before
    assert edit("-v", *options).stdout == f"{lib}: mark 1,3-4, align\n"
    assert edit("-n", *options).stdout == f"{lib}: nothing to change\n"
    assert edit("-vd", "--unalign", lib).stdout == f"{lib}: unmark 1,3-4, unalign\n"


def assert_only_flag_bits_differ(path, *options):
    original, expected = path.read_bytes(), with_every_mark(path)
    edit(*options, path)
    assert path.read_bytes() == expected != original
    edit(*options, "-d", path)
    assert path.read_bytes() == original


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("shape", [{}, {"machine": 0x1234}, {"type": EXEC}, {"xnum": True},
                                   {"phoff": 0x3803}], ids=str)
def test_only_flag_bits_differ_in_any_format_with_data_appended(work, bits, order, shape):
    lib = Elf(bits=bits, order=order, **shape).write(work / "lib.so")
    with open(lib, "ab") as file:
        file.write(b"appended payload")
    assert_only_flag_bits_differ(lib)
    assert_only_flag_bits_differ(lib, "--replace")


def test_header_beyond_65535_can_be_marked(work):
    lib = Elf([Header(NOTE)] * 66000 + small_headers(), xnum=True).write(work / "lib.so")
    edit("-i", 66002, lib)
    assert marks(lib) == [66002]


def test_only_flag_bits_differ_after_patchelf(work):
    need("patchelf")
    lib = copy_of_libm(work)
    run("patchelf", "--set-rpath", "/long" * 200, lib)
    assert_only_flag_bits_differ(lib)


@pytest.mark.parametrize("tool", [["strip"], ["objcopy"], ["patchelf", "--set-rpath", "/a" * 200]],
                         ids=lambda tool: tool[0])
def test_marks_and_the_undo_of_align_survive(work, tool):
    need(tool[0])
    lib = copy_of_libm(work)
    alignment = next(header.align for header in headers(lib) if header.type == LOAD)
    edit("-x", "--align", lib)
    run(*tool, lib)
    assert [bool(headers(lib)[i].flags & X) for i in marks(lib)] == [True]
    edit("-d", "--unalign", lib)
    loads = [header for header in headers(lib) if header.type == LOAD]
    assert loads[0].align == alignment
    assert all(header.flags < 8 for header in loads)


def cost_of(*argv):
    """The bytes that an edit reads and writes, and its page faults, which count mapped reads."""
    child = subprocess.Popen([EDIT, *argv], stdout=subprocess.DEVNULL)
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    with open(f"/proc/{child.pid}/io") as io, open(f"/proc/{child.pid}/stat") as stat:
        counts = dict(line.split(": ") for line in io)
        fields = stat.read().split()
    assert child.wait() == 0
    return int(counts["rchar"]) + int(counts["wchar"]), int(fields[9]) + int(fields[11])


@pytest.mark.parametrize("option", ["-x", "--list", "--replace"])
def test_two_gib_library_costs_no_more_than_a_small_one(work, option):
    if not os.access("/proc/self/io", os.R_OK) or os.geteuid() != 0:
        pytest.skip("needs root and /proc/PID/io, to count the bytes of a finished process")
    small = cost_of(option, Elf(large_headers()).write(work / "small.so"))
    huge = Elf(large_headers(2048 * MIB)).write(work / "huge.so")
    large = cost_of(option, huge)
    assert large[0] < small[0] + 4096
    assert large[1] < small[1] + 200
    assert (1 in marks(huge)) == (option != "--list")
    assert huge.stat().st_size > 2048 * MIB


def test_names_are_escaped_in_every_message(work):
    name = os.fsdecode(b"a\n\x1b[2J\xff")
    shutil.copy(Elf().write(work / "lib.so"), work / name)
    for done in (edit("-n", work / name), edit("-l", work / name),
                 edit("-i0", work / name, status=FAILED)):
        assert r"a\x0a\x1b[2J\xff: " in done.stdout + done.stderr
