"""hugepageedit on what is not a sound program or library."""
import os
import random
import socket

import pytest

from editing import FAILED, copy_of_libm, edit, refusal
from elfbuild import CORE, NOTE, REL, R, Elf, Header, load

MODES = [[], ["--replace"], ["--list"]]


@pytest.mark.parametrize("content, kind", [
    (b"", "is empty"),
    (b"\x00\x01binary" * 20, "is not an ELF file"),
    (b"some words\n", "is text"),
    (b"#!/bin/sh\nexec true\n", "is a script"),
    (b"!<arch>\n" + b" " * 60, "is an archive"),
    (b"/* GNU ld script */\nGROUP ( libc.so.6 )\n", "is a linker script"),
    (b"INPUT(libncurses.so.6 -ltinfo)\n", "is a linker script"),
    (b"\x7fELF", "is truncated"),
    (b"\x7fELF\x02\x01\x01" + bytes(50), "is truncated"),
    (b"\x7fELF\x03\x01\x01" + bytes(100), "is corrupt"),
    (b"\x7fELF\x02\x03\x01" + bytes(100), "is corrupt"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_message_says_what_the_file_is(work, content, kind):
    path = work / "lib.so"
    path.write_bytes(content)
    for mode in MODES:
        assert f"hugepageedit: {path}: {kind}" in refusal(path, *mode)


@pytest.mark.parametrize("elf, cause", [
    (Elf([], type=REL), "is a relocatable object"),
    (Elf(type=CORE), "is a core dump"),
    (Elf(type=0xfe00), "neither a program nor a library"),
    (Elf([]), "without LOAD segments"),
    (Elf([Header(NOTE)]), "without LOAD segments"),
    (Elf(claims={"phoff": 2**64 - 8}), "program headers lie past its end"),
    (Elf(claims={"phoff": 2**32 - 8}, bits=32), "program headers lie past its end"),
    (Elf(claims={"phnum": 0xfffe}), "program headers lie past its end"),
    (Elf(claims={"phoff": 8}), "ELF header is invalid"),
    (Elf(claims={"phentsize": 57}), "ELF header is invalid"),
    (Elf(claims={"phnum": 0xffff}), "ELF header is invalid"),
    (Elf(claims={"shoff": 2**64 - 8}, xnum=True), "ELF header is invalid"),
    (Elf(claims={"shoff": 2**64 - 8, "shnum": 3}), "section headers lie past its end"),
    (Elf([load(R, 2**64 - 16, 32)]), "LOAD segment lies past its end"),
    (Elf([load(R, 16, 2**64 - 8)]), "LOAD segment lies past its end"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_unsound_elf_file_is_refused_with_the_cause(work, elf, cause):
    path = elf.write(work / "lib.so", size=0x4000)
    for mode in MODES:
        assert cause in refusal(path, *mode)


def test_real_library_cut_anywhere_is_refused(work):
    lib = copy_of_libm(work)
    size = lib.stat().st_size
    for length in (size - 1, size // 2, 4096, 100, 63, 5):
        os.truncate(lib, length)
        assert "is truncated" in refusal(lib)


def test_special_files_are_named_without_being_opened(work):
    os.mkfifo(work / "fifo")
    (work / "dangling").symlink_to("absent")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(work / "socket"))
    for path, kind in [(work / "fifo", "is a FIFO"), (work / "socket", "is a socket"),
                       (work, "is a directory; use -r"), ("/dev/null", "is a device"),
                       (work / "dangling", "No such file")]:
        assert f"{path}: {kind}" in edit(path, status=FAILED).stderr


@pytest.mark.parametrize("bits", [32, 64])
def test_random_damage_never_crashes_and_every_edit_can_be_undone(work, bits):
    chance = random.Random(bits)
    sound = Elf(bits=bits, phoff=64, xnum=True).write(work / "sound").read_bytes()
    originals = {}
    for number in range(500):
        content = bytearray(sound)
        for _ in range(chance.randint(1, 6)):
            content[chance.randrange(4, 520)] = chance.choice([0, 2, 0x10, 0x80, 0xf0])
        originals[work / str(number)] = content
        (work / str(number)).write_bytes(content)
    edit("--json", *originals, status=FAILED)
    edit("-a", "--align", *originals, status=FAILED)
    assert sum(path.read_bytes() != content for path, content in originals.items()) > 100
    edit("-d", "--unalign", *originals, status=FAILED)
    assert [path for path, content in originals.items() if path.read_bytes() != content] == []
