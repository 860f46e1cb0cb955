"""thp changes a file's pages for every process, so only a real run may use it on a real file."""
import os
import shutil

import pytest

import smaps
from harness import CTL, EDIT, MADV_COLLAPSE, need_thp, run
from host import AREA, BIG, LINKED, reasons, runtime

STEP = 4096


def cache_in_small_pages(path):
    with open(path, "rb", buffering=0) as file:
        os.fsync(file.fileno())
        for advice in (os.POSIX_FADV_DONTNEED, os.POSIX_FADV_RANDOM):
            os.posix_fadvise(file.fileno(), 0, 0, advice)
        while file.read(STEP):
            pass


@pytest.fixture
def library(work, start):
    """An aligned library of the test's own, beside its program, where thp can take it."""
    need_thp()
    shutil.copy(LINKED, work)
    run(EDIT, "--align", shutil.copy(BIG, work))
    cache_in_small_pages(work / BIG.name)
    probe = start(work / LINKED.name)
    probe.do("sum")
    probe.do("advise", "code", 0, MADV_COLLAPSE, 160)
    if not mapped_huge(probe):
        pytest.skip("this kernel or filesystem has no huge pages for files")
    return work / BIG.name


def mapped_huge(host):
    """Ends the host, so that its file can leave the page cache."""
    host.do("sum")
    size = sum(each.sizes["FilePmdMapped"] for each in smaps.of_file(host.smaps(), BIG.name))
    host.finish()
    return size


@pytest.mark.parametrize("backends", [None, "thp,pool", "thp"])
def test_check_and_plan_leave_the_files_on_small_pages(library, work, start, backends):
    program, env = work / LINKED.name, {"HUGEPAGE_BACKEND": backends}
    cache_in_small_pages(library)
    if mapped_huge(start(program)):
        pytest.skip("this kernel makes the file huge by itself")
    for words in (["check", program], ["plan", program], ["plan", library],
                  ["plan", "--", program]):
        assert run(CTL, *words, env=env, status=None).returncode in (0, 1)
        assert mapped_huge(start(program)) == 0, words
    run(CTL, "run", "--backend=thp", "--", program)
    assert mapped_huge(start(program)) >= AREA


def test_a_file_that_was_just_written_is_not_called_unsupported(library, work, start):
    content = library.read_bytes()
    with open(work / "libbig-new.so", "wb", buffering=0) as file:
        for at in range(0, len(content), STEP):
            file.write(content[at:at + STEP])
    host = start(env=runtime(BACKEND="thp", SEGMENTS="code", LOG="stderr")).open(file.name)
    assert reasons(host.stderr()) == ["ok" if host.huge("thp") >= AREA else "thp-short"]
