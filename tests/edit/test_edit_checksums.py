"""A library that checks its own bytes, as in FIPS mode, would not start after an edit."""
import ctypes
import errno

import pytest

from editing import edit, refusal
from elfbuild import Elf, large_headers, marks
from harness import BUILD

CHECKSUMS = ["libfoo.chk", ".libfoo.so.3.1.hmac", ".libfoo.so.3.hmac", "libfoo.so.3.1.hmac",
             "fipscheck/libfoo.so.3.1.hmac"]


@pytest.fixture
def library(work):
    Elf(large_headers()).write(work / "lib/libfoo.so.3.1")
    (work / "lib/fipscheck").mkdir()
    return work / "lib/libfoo.so.3.1"


@pytest.mark.parametrize("option", ["-x", "--align", "--replace", "-n"])
@pytest.mark.parametrize("checksum", CHECKSUMS)
def test_a_named_library_with_a_checksum_is_refused(library, work, checksum, option):
    (library.parent / checksum).touch()
    (work / "link").symlink_to(library)
    for name in (library, work / "link"):
        assert str(library.parent / checksum) in refusal(name, option)


def test_a_walk_skips_it_says_so_and_edits_the_others(library):
    other = library.with_name("libfoobar.so")
    other.write_bytes(before := library.read_bytes())
    library.with_name("libfoo.chk").touch()
    assert f"{library}: warning: skipped" in edit("-r", library.parent).stderr
    assert library.read_bytes() == before and marks(other)


def test_an_earlier_edit_can_still_be_undone(library):
    before = library.read_bytes()
    edit("-x", "--align", library)
    library.with_name("libfoo.chk").touch()
    edit("-d", "--unalign", library)
    assert library.read_bytes() == before


def test_the_c_api_refuses_it_too(library):
    if b"__asan_init" in (BUILD / "lib/libhp.so.0").read_bytes():
        pytest.skip("Python cannot load a sanitized library")
    api, before = ctypes.CDLL(str(BUILD / "lib/libhp.so.0")), library.read_bytes()
    library.with_name("libfoo.chk").touch()
    assert api.hp_mark_set(bytes(library), ctypes.c_long(-1)) == -errno.EKEYREJECTED
    assert library.read_bytes() == before
