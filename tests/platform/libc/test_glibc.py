"""What differs between glibc's loaders. HP_GLIBC names the one that the test programs run on."""
import os
import re
import shutil

import pytest

import smaps
from harness import EDIT, HUGE, PRELOAD, run
from host import AREA, BIG, LINKED, PROGRAM, runtime

GLIBC = os.environ.get("HP_GLIBC") or os.confstr("CS_GNU_LIBC_VERSION").split()[1]


def test_the_programs_run_on_the_glibc_that_was_asked_for(start):
    paths = {each.path for each in start(env=runtime()).smaps()}
    libc, = (path for path in paths if re.search(r"/libc[-.][^/]*$", path))
    with open(libc, "rb") as file:
        assert f"release version {GLIBC}".encode() in file.read()
    assert str(PRELOAD) in paths


def test_a_library_edited_with_align_loads_and_is_remapped(pool, work, start, twins):
    library = shutil.copy(BIG, work)
    run(EDIT, "-x", "--align", library)
    pair = twins(runtime(pool, LIB="", PROBE=1)).open(library)
    assert pair.do("sum") == start(LINKED).do("sum")
    assert pair.huge(name="libbig") >= AREA


@pytest.mark.parametrize("original", [LINKED, PROGRAM], ids=["pie", "fixed"])
def test_a_program_edited_with_align_runs(pool, work, start, twins, original):
    for path in (original, BIG):
        run(EDIT, "--align", shutil.copy(path, work))
    pair = twins(runtime(pool, ELF=1), work / original.name)
    assert pair.do("sum") == start(original).do("sum")
    assert pair.huge() >= AREA


def test_a_library_that_is_opened_on_overlayfs_is_shared(pool, container, start):
    library = container("one") / BIG.name
    for host in [start(env=runtime(pool, SEGMENTS="code")).open(library) for _ in range(2)]:
        assert smaps.of_file(host.smaps(), "libbig")[0].start % HUGE == 0
        assert host.huge() == pool.used() * HUGE >= AREA
