"""hugepageedit --align and --unalign."""
import itertools
import json
import os
import sys

import pytest

import smaps
from editing import copy_of_cat, copy_of_libm, edit, identity, refusal
from elfbuild import EXEC, INTERP, LOAD, R, W, X, Elf, headers, load, marks
from harness import HUGE, need, run

SHAPES = {
    "usual": Elf(),
    "32-bit big-endian": Elf(bits=32, order=">"),
    "one LOAD": Elf([load(R | X, 0, 0x800, align=0x10000)]),
    "differing": Elf([load(R, 0, 0x800, align=0x4000), load(R | X, 0x1000, 0x800),
                      load(R | W, 0x2000, 0x800, vaddr=0x12000, align=0x10000)]),
    "later LOAD at 2 MiB": Elf([load(R, 0, 0x800), load(R | X, 0x1000, 0x800, align=HUGE)]),
}


def version(text):
    return tuple(int(part) for part in text.split("-")[0].split(".")[:2])


@pytest.mark.parametrize("shape", SHAPES)
def test_align_changes_the_first_load_and_keeps_the_rule_of_old_glibc(work, shape):
    lib = SHAPES[shape].write(work / "lib.so")
    before = [header for header in headers(lib) if header.type == LOAD]
    edit("--align", lib)
    after = [header for header in headers(lib) if header.type == LOAD]
    assert (after[0].align, after[0].flags & 7, after[1:]) == (HUGE, before[0].flags, before[1:])
    assert all((header.vaddr - header.offset) % header.align == 0 for header in after)
    assert marks(lib) == []


@pytest.mark.parametrize("shape", SHAPES)
def test_any_order_of_edits_returns_to_the_original_bytes(work, shape):
    lib = SHAPES[shape].write(work / "lib.so")
    original = lib.read_bytes()
    for order in itertools.permutations(["-a", "--align", "-d", "--unalign"]):
        for option in order:
            edit(option, lib)
        if order.index("-d") < order.index("-a") or (
                order.index("--unalign") < order.index("--align")):
            assert lib.read_bytes() != original
            edit("-d", "--unalign", lib)
        assert lib.read_bytes() == original, order


def test_every_former_alignment_comes_back(work):
    former = [0] + [1 << shift for shift in range(21)]
    libs = [Elf([load(R | X, 0, 0x800, align=align)]).write(work / str(align)) for align in former]
    originals = [lib.read_bytes() for lib in libs]
    edit("--align", *libs)
    assert {headers(lib)[0].align for lib in libs} == {HUGE}
    edit("--unalign", *libs)
    assert [lib.read_bytes() for lib in libs] == originals


@pytest.mark.parametrize("elf", [Elf([load(R, 0, 0x800, align=HUGE), load(R | X, 0x1000, 0x800)]),
                                 Elf([load(R | X, 0, 0x800, align=2 * HUGE)]), Elf(type=EXEC)],
                         ids=["linked for 2 MiB", "linked for 4 MiB", "fixed address"])
def test_file_that_needs_no_alignment_is_left_alone_both_ways(work, elf):
    lib = elf.write(work / "lib.so")
    before = identity(lib)
    for option in ("--align", "--unalign"):
        edit(option, lib)
        assert identity(lib) == before


@pytest.mark.parametrize("first, cause", [
    (load(R | X, 0, 0x800, vaddr=0x10000), "glibc before 2.35 would reject"),
    (load(R | X, 0, 0x800, align=0x3000), "--unalign could not restore"),
    (load(R | X | 0x00200000, 0, 0x800), "--unalign could not restore")])
def test_unsafe_alignment_is_refused_with_the_marks_that_came_with_it(work, first, cause):
    message = refusal(Elf([first]).write(work / "lib.so"), "-x", "--align")
    assert cause in message and "max-page-size" in message


def phases(path, *argv):
    """The load addresses of `path` modulo 2 MiB, in four runs of `argv`, which prints its maps."""
    starts = [smaps.of_file(smaps.parse(run(*argv).stdout), path.name)[0].start for _ in range(4)]
    return {start % HUGE for start in starts}


def test_loader_puts_an_aligned_library_on_a_boundary(work):
    if version(os.confstr("CS_GNU_LIBC_VERSION").split()[1]) < (2, 35):
        pytest.skip("glibc before 2.35 ignores p_align")
    lib = copy_of_libm(work)
    argv = (sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]);"
            "print(open('/proc/self/maps').read(), end='')", lib)
    if phases(lib, *argv) == {0}:
        pytest.skip("this system aligns small libraries by itself")
    edit("--align", lib)
    assert phases(lib, *argv) == {0}


def test_kernel_puts_an_aligned_pie_on_a_boundary(work):
    cat = copy_of_cat(work)
    if version(os.uname().release) < (5, 10) or INTERP not in [h.type for h in headers(cat)]:
        pytest.skip("needs Linux 5.10 and a dynamically linked cat")
    if phases(cat, cat, "/proc/self/maps") == {0}:
        pytest.skip("cat is aligned already")
    edit("--align", cat)
    assert phases(cat, cat, "/proc/self/maps") == {0}


def test_a_segment_that_patchelf_adds_after_align_counts_and_is_undone(work):
    need("patchelf")
    lib = copy_of_libm(work)
    former = next(header.align for header in headers(lib) if header.type == LOAD)
    edit("--align", lib)
    run("patchelf", "--set-rpath", "/x" * 300, lib)
    # From version 0.18, patchelf gives the new segment the largest alignment in the file.
    data, table = bytearray(lib.read_bytes()), int.from_bytes(lib.read_bytes()[32:40], "little")
    last = max(index for index, header in enumerate(headers(lib)) if header.type == LOAD)
    data[table + 56 * last + 48:table + 56 * last + 56] = HUGE.to_bytes(8, "little")
    lib.write_bytes(data)
    edit("--unalign", lib)
    assert {header.align for header in headers(lib) if header.type == LOAD} <= {former, 0x10000}


def test_a_file_is_aligned_if_any_segment_asks_for_it(work):
    lib = SHAPES["later LOAD at 2 MiB"].write(work / "lib.so")
    assert json.loads(edit("--json", lib).stdout)["files"][0]["aligned"]
