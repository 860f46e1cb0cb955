"""Less common uses of a remapped library, which must go as they do without the runtime."""
import mmap
import os
import shutil
from pathlib import Path

import pytest

from harness import HUGE, MIB
from host import AREA, BIG, DONTNEED, MIDDLE, PROGRAM, PROT_EXEC, PROT_READ, PROT_WRITE, runtime
from sparse import between_constants

RLIMIT_NOFILE = 7
PR_SET_MDWE = 65
RANDOM, GUARD_INSTALL, GUARD_REMOVE = 1, 102, 103
MPOL_PREFERRED = 1
EINVAL = "Invalid argument"
SETUPS = {"shared": {}, "private": {"CACHE": "/"}, "copy": {"BACKEND": "copy"},
          "pool-data": {"DATA": "pool"}}


@pytest.fixture
def remapped(pool, twins):
    """remapped(setup, library) makes twins, of which one has that library's code remapped."""
    def start_pair(setup, library=BIG):
        variables = SETUPS[setup]
        pair = twins(runtime(pool, **variables)).open(library)
        assert pair.huge(variables.get("BACKEND", "pool")) >= AREA
        return pair
    return start_pair


@pytest.fixture(params=["shared", "private", "copy"])
def pair(request, remapped):
    """For tests of code: twins for each kind of memory that it can be on."""
    return remapped(request.param)


@pytest.fixture(params=["code-shared", "code-copy", "data-shared", "data-pool-data"],
                ids=["pool-code", "copied-code", "copied-data", "pool-data"])
def case(request, remapped):
    """For tests of code and data alike: twins, and the area to work on."""
    area, setup = request.param.split("-", 1)
    pair = remapped(setup)
    if area == "data":
        assert pair.huge(SETUPS[setup].get("DATA", "copy"), "rw-p") >= 2 * AREA
    return pair, area


def look_around(pair, area):
    return [pair.do("peek", area, slot) for slot in (MIDDLE - 1, MIDDLE, MIDDLE + 1)]


def test_code_can_be_patched_with_little_address_space_left(pair):
    assert pair.do("leave-address-space", MIB) == "ok"
    assert pair.do("protect", "code", MIDDLE, PROT_READ | PROT_WRITE | PROT_EXEC) == "ok"
    assert pair.do("patch", "code", MIDDLE) == "ok"
    assert (pair.do("call", MIDDLE), pair.do("call", MIDDLE + 1)) == ("1000", "1081")


@pytest.mark.parametrize("operation", [("advise", RANDOM), ("advise", DONTNEED), ("unmap",)],
                         ids=lambda words: "-".join(map(str, words)))
def test_small_operations_on_code_work_after_chroot_with_mdwe(pair, work, operation):
    (work / "empty").mkdir()
    assert pair.do("chroot", work / "empty") == "ok"
    if pair.do("prctl", PR_SET_MDWE, 1) != "ok":
        pytest.skip("this kernel has no PR_SET_MDWE")
    assert pair.do(operation[0], "code", MIDDLE, *operation[1:]) == "ok"
    look_around(pair, "code")
    assert pair.do("call", MIDDLE + 1) == "1081"


def test_shared_memory_replaces_one_page(case):
    pair, area = case
    assert pair.do("shmat", area, MIDDLE) == "ok"
    assert look_around(pair, area)[1] == "0"
    assert pair.do("poke", area, MIDDLE, 7) == pair.do("advise", area, MIDDLE, DONTNEED) == "ok"
    assert look_around(pair, area)[1] == "7"


def through_syscall(pair, area, name, argument):
    answer = pair.do("syscall", area, MIDDLE, name, argument)
    if answer == "Function not implemented":
        pytest.skip(f"this kernel has no {name}")
    return answer


def test_mseal_through_syscall_seals_one_page(case):
    pair, area = case
    assert through_syscall(pair, area, "mseal", 0) == "ok"
    assert pair.do("protect", area, MIDDLE, 0) == "Operation not permitted"
    assert pair.do("protect", area, MIDDLE + 1, 0) == "ok"
    look_around(pair, area)


def test_mprotect_through_syscall_protects_one_page(case):
    pair, area = case
    assert through_syscall(pair, area, "mprotect", 0) == "ok"
    assert [word == "-1" for word in look_around(pair, area)] == [False, True, False]


def test_madvise_through_syscall_gives_the_files_bytes(case):
    pair, area = case
    before = look_around(pair, area)
    if area == "data":
        pair.do("poke", area, MIDDLE, 7)
    assert through_syscall(pair, area, "madvise", DONTNEED) == "ok"
    assert look_around(pair, area) == before


def test_mbind_through_syscall_takes_one_page(case):
    pair, area = case
    assert through_syscall(pair, area, "mbind", MPOL_PREFERRED) == "ok"
    look_around(pair, area)


def holds_a_lock(host):
    return any("POSIX" in info.read_text() for info in Path(f"/proc/{host.pid}/fdinfo").iterdir())


def test_a_posix_lock_on_the_library_survives(case):
    pair, area = case
    commands = [("patch", area, MIDDLE) if area == "code" else ("poke", area, MIDDLE, 7),
                ("advise", area, MIDDLE, DONTNEED), ("unmap", area, MIDDLE + 40)]
    assert pair.do("lock-file", BIG) == "ok"
    for words in commands:
        assert pair.do(*words) == "ok"
        assert holds_a_lock(pair.plain) and holds_a_lock(pair.remapped), words
    assert pair.do("call", MIDDLE) == pair.do("peek", "data", MIDDLE) == "1080"


@pytest.mark.parametrize("lock", ["mlock", "mlockall"])
def test_locked_memory_cannot_be_discarded_even_after_an_mprotect(case, lock):
    pair, area = case
    pair.do("poke", "data", MIDDLE, 7)
    assert pair.do(lock, area, MIDDLE) == "ok"
    assert pair.do("advise", area, MIDDLE, DONTNEED) == EINVAL
    assert pair.do("protect", area, MIDDLE, PROT_READ) == "ok"
    assert pair.do("advise", area, MIDDLE, DONTNEED) == EINVAL
    assert pair.do("peek", "data", MIDDLE) == "7"


def test_code_stays_locked_when_an_mprotect_is_the_first_to_split_it(pair):
    assert pair.do("mlockall") == pair.do("patch", "code", MIDDLE) == "ok"
    assert pair.do("advise", "code", MIDDLE, DONTNEED) == EINVAL
    assert pair.do("call", MIDDLE) == "1000"


@pytest.mark.parametrize("lock, release", [("mlock", "munlock"), ("mlockall", "munlockall"),
                                           ("mlock", "fork"), ("mlockall", "fork")])
def test_memory_can_be_discarded_once_the_lock_has_ended(case, lock, release):
    pair, area = case
    before = look_around(pair, area)
    if area == "data":
        pair.do("poke", area, MIDDLE, 7)
    assert pair.do(lock, area, MIDDLE) == pair.do(release, area, MIDDLE) == "ok"
    assert pair.do("advise", area, MIDDLE, DONTNEED) == "ok"
    assert look_around(pair, area) == before


def test_a_guard_region_leaves_the_files_bytes_behind(case):
    pair, area = case
    before = look_around(pair, area)
    if area == "data":
        pair.do("poke", area, MIDDLE, 7)
    if pair.plain.do("advise", area, MIDDLE, GUARD_INSTALL) == EINVAL:
        pytest.skip("this kernel has no guard regions in file mappings")
    assert pair.remapped.do("advise", area, MIDDLE, GUARD_INSTALL) == "ok"
    assert look_around(pair, area) == [before[0], "-1", before[2]]
    assert pair.do("advise", area, MIDDLE, GUARD_REMOVE) == "ok"
    assert look_around(pair, area) == before


@pytest.mark.parametrize("obstacle", ["deleted", "chroot"])
@pytest.mark.parametrize("setup", ["shared", "private", "copy"])
def test_a_patch_can_be_discarded_with_the_file_out_of_reach(work, remapped, setup, obstacle):
    library = shutil.copy(BIG, work) if obstacle == "deleted" else BIG
    pair = remapped(setup, library)
    if obstacle == "deleted":
        os.unlink(library)
    else:
        assert pair.do("chroot", work) == "ok"
    assert pair.do("patch", "code", MIDDLE) == "ok" and pair.do("call", MIDDLE) == "1000"
    assert pair.do("advise", "code", MIDDLE, DONTNEED) == "ok"
    assert pair.do("call", MIDDLE) == "1080"


@pytest.mark.parametrize("environment", ["envp", "environ", "argv"])
def test_the_auxiliary_vector_follows_the_environment(pool, twins, environment):
    pair = twins(runtime(pool, ELF=1), PROGRAM)
    assert pair.huge() >= AREA
    assert pair.do("getenv", "LD_HUGEPAGE_LIB") == pair.do("getenv", "HUGEPAGE_ELF") == "(unset)"
    assert pair.do("auxv", environment) == str(mmap.PAGESIZE)


@pytest.mark.parametrize("backend", ["pool", "copy"])
@pytest.mark.parametrize("first, size", [(3 * MIB, 8 * MIB), (4 * MIB, 7 * MIB), (3 * MIB, 7 * MIB),
                                         (4 * MIB, 8 * MIB)],
                         ids=["both-edges", "last-edge", "first-edge", "no-edge"])
def test_edges_leave_an_executable_mapping_of_the_file(pool, work, start, first, size, backend):
    library = between_constants(work, first, size)
    host = start(env=runtime(pool, EDGES=1, BACKEND=backend)).open(library.path)
    assert host.huge(backend) >= 3 * HUGE and library.call(host) == 1
    assert any(each.path == str(library.path) and "x" in each.perms for each in host.smaps())
