"""hugepageedit --list and --json."""
import json
import os
import re

import smaps
from editing import FAILED, copy_of_cat, copy_of_libm, edit, identity
from elfbuild import LIBHUGETLBFS, MARK, RELRO, R, W, X, Elf, Header, large_headers, load
from harness import MIB, need, run

MIXED = Elf([load(R, 0, 0x800), load(R | X | MARK, MIB, 7 * MIB),
             load(R | W | LIBHUGETLBFS, 8 * MIB, 3 * MIB),
             Header(RELRO, R, 8 * MIB, 8 * MIB, 2 * MIB, 2 * MIB, 1)])


def describe(*paths, **more):
    return json.loads(edit("--json", *paths, **more).stdout)["files"]


def test_table_shows_marks_pages_and_why_there_are_none(work):
    lib = MIXED.write(work / "lib.so")
    before = identity(lib)
    lines = [" ".join(line.split()) for line in edit("-l", lib).stdout.splitlines()]
    assert lines[0].startswith(f"{lib}: 64-bit little-endian x86-64 library, not aligned")
    assert lines[2:] == [
        "0 LOAD 0x00000000 0x0 2.0 KiB 2.0 KiB 4.0 KiB R no 0 (no-whole-page)",
        "1 LOAD 0x00100000 0x100000 7.0 MiB 7.0 MiB 4.0 KiB R E yes 3",
        "2 LOAD 0x00800000 0x800000 3.0 MiB 3.0 MiB 4.0 KiB RW no+L 0 (relro)",
        "3 GNU_RELRO 0x00800000 0x800000 2.0 MiB 2.0 MiB 1 B R",
        "no-whole-page: the segment covers no whole aligned 2 MiB page",
        "relro: its whole pages overlap RELRO, which is never moved",
        "+L: marked for libhugetlbfs"]
    assert identity(lib) == before


def test_json_has_the_same_data_in_bytes(work):
    [file] = describe(MIXED.write(work / "lib.so"))
    first, code, data, relro = file.pop("headers")
    assert file == {"path": str(work / "lib.so"), "type": "library", "bits": 64,
                    "byte_order": "little", "machine": "x86-64", "aligned": False}
    assert code == {"index": 1, "type": "LOAD", "offset": MIB, "address": "0x100000",
                    "file_size": 7 * MIB, "memory_size": 7 * MIB, "align": 4096, "flags": "R E",
                    "kind": "code", "marked": True, "libhugetlbfs": False, "huge_pages": 3}
    assert (first["reason"], data["reason"]) == ("no-whole-page", "relro")
    assert data["libhugetlbfs"] and "marked" not in relro


def test_foreign_file_is_described_like_a_native_one(work):
    native, foreign = describe(
        Elf(large_headers()).write(work / "native"),
        Elf(large_headers(), bits=32, order=">", machine=20).write(work / "foreign"))
    assert (foreign["bits"], foreign["byte_order"], foreign["machine"]) == (32, "big", "ppc")
    assert foreign["headers"] == native["headers"]


def test_programs_are_told_from_libraries_even_from_one_that_can_be_run(work):
    libc = next(mapping.path for mapping in smaps.read("self")
                if re.search(r"/libc[.-]", mapping.path))
    kinds = [file["type"] for file in describe(copy_of_cat(work), copy_of_libm(work), libc)]
    assert kinds == ["program", "library", "library"]


def test_json_stays_valid_with_a_bad_file_and_a_name_that_is_not_utf8(work):
    odd = Elf().write(work / os.fsdecode(b"\xff.so"))
    files = describe(work / "absent", odd, status=FAILED)
    assert [file["path"] for file in files] == [rf"{work}/\xff.so"]


def test_headers_are_numbered_as_readelf_lists_them(work):
    need("readelf")
    lib = copy_of_libm(work)
    rows = re.findall(r"^  \w+ +(0x\w+) (0x\w+) 0x\w+ (0x\w+) (0x\w+) (...)",
                      run("readelf", "-lW", lib).stdout, re.M)
    assert [(*(int(word, 16) for word in row[:4]), row[4]) for row in rows] == [
        (header["offset"], int(header["address"], 16), header["file_size"], header["memory_size"],
         header["flags"]) for header in describe(lib)[0]["headers"]]
