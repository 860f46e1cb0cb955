"""clang, whose code is nearly all in libLLVM and libclang-cpp."""
import re
import shutil

import pytest

import crowd
import smaps
from harness import CTL, EDIT, HUGE, MIB, PRELOAD, environment, need, run


@pytest.fixture(autouse=True)
def clang():
    need("clang")


@pytest.fixture
def in_container(work, mount):
    """The start of a command line whose /usr is on overlayfs, which does not align libraries."""
    (work / "empty").mkdir()
    usr = mount("overlay", "usr", f"lowerdir=/usr:{work}/empty")
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr && exec "$@"', usr]


def test_only_the_marked_copy_of_libllvm_goes_on_the_pool(big_pool, workloads):
    llvm = re.search(r"=> (\S+/libLLVM\S+)", run("ldd", shutil.which("clang")).stdout)[1]
    run(EDIT, "-x", shutil.copy(llvm, workloads))
    env = {**big_pool.env, "LD_LIBRARY_PATH": workloads, "LD_PRELOAD": PRELOAD,
           "HUGEPAGE_PROBE": 1}

    with crowd.clangs(1, [], environment(env)) as (pid,):
        mappings = smaps.read(pid)
    assert smaps.of_file(mappings, "libLLVM")[0].path.startswith(str(workloads))
    assert smaps.huge_bytes(mappings, name="libLLVM") > 50 * MIB
    assert smaps.huge_bytes(mappings, name="libLLVM") == sum(
        each.huge_bytes("pool") for each in mappings)

    run("clang", "-O2", "-c", "words.cc", "-o", "plain.o", cwd=workloads)
    run("clang", "-O2", "-c", "words.cc", "-o", "huge.o", cwd=workloads, env=env)
    assert (workloads / "huge.o").read_bytes() == (workloads / "plain.o").read_bytes()


@pytest.mark.parametrize("nr_processes", [8, 64])
def test_processes_that_start_together_on_overlayfs_share_one_copy(big_pool, in_container,
                                                                   nr_processes):
    launcher = [*in_container, CTL, "run", "--backend", "pool", "--"]
    with crowd.clangs(nr_processes, launcher, environment(big_pool.env)) as pids:
        pages = [crowd.pool_pages(pid) for pid in pids]
        used = big_pool.used()
    assert min(pages) * HUGE > 100 * MIB
    assert min(pages) <= used <= min(pages) + 1


def test_without_alignment_overlayfs_costs_a_copy_each_and_leaves_no_image(big_pool, in_container):
    launcher = [*in_container, CTL, "run", "--backend", "pool", "--align", "off", "--"]
    with crowd.clangs(4, launcher, environment(big_pool.env)) as pids:
        llvm = [smaps.of_file(smaps.read(pid), "libLLVM")[0].start for pid in pids]
        copy, used = min(map(crowd.pool_pages, pids)), big_pool.used()
    if any(address % HUGE == 0 for address in llvm):
        pytest.skip("a library was aligned, by chance or by this kernel")
    assert used > 2 * copy > 0
    assert big_pool.used() < copy // 2
