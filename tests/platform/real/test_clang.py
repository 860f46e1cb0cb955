"""clang, whose code is nearly all in libLLVM and libclang-cpp."""
import json
import re
import shutil

import pytest

import crowd
import smaps
from harness import CTL, EDIT, HUGE, MIB, PRELOAD, environment, need, run


@pytest.fixture(autouse=True)
def clang():
    need("clang")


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
def test_processes_that_start_together_on_overlayfs_share_llvm(big_pool, in_container, launcher,
                                                               nr_processes):
    env = environment({**big_pool.env, "HUGEPAGE_COPIES": None})
    with crowd.clangs(nr_processes, [*in_container, *launcher], env) as pids:
        processes = [smaps.read(pid) for pid in pids]
    for name in ("libLLVM", "libclang-cpp"):
        pieces = {tuple((each.path, each.inode, each.end - each.start)
                        for each in smaps.of_file(mappings, name) if each.huge_bytes("pool"))
                  for mappings in processes}
        assert len(pieces) == 1
        assert smaps.huge_bytes(processes[0], name=name) > 40 * MIB


def test_a_loop_of_compiles_on_overlayfs_leaves_one_image_of_each_library(big_pool, in_container):
    loop = "for i in $(seq 30); do clang -fsyntax-only -x c /dev/null; done"
    run(*in_container, CTL, "run", "--", "sh", "-c", loop,
        env={**big_pool.env, "HUGEPAGE_COPIES": None})
    images = json.loads(run(CTL, "cache", "list", "--json", env=big_pool.env).stdout)["images"]
    libraries = [each["library"] for each in images if re.search("LLVM|clang", each["library"])]
    assert len(libraries) == len(set(libraries)) == 2
    # libz3's offset varies, and may be 0.
    assert len(images) <= 4


def test_without_alignment_overlayfs_costs_a_copy_each_and_leaves_no_image(big_pool, in_container):
    launcher = [*in_container, CTL, "run", "--backend", "pool", "--align", "off", "--"]
    with crowd.clangs(4, launcher, environment(big_pool.env)) as pids:
        llvm = [smaps.of_file(smaps.read(pid), "libLLVM")[0].start for pid in pids]
        copy, used = min(map(crowd.pool_pages, pids)), big_pool.used()
    if any(address % HUGE == 0 for address in llvm):
        pytest.skip("a library was aligned, by chance or by this kernel")
    assert used > 2 * copy > 0
    assert big_pool.used() < copy // 2
