"""One function chooses the backend, so that a plan equals the run, whatever the settings."""
import json
import os
import random

import pytest

from elfbuild import R, W, X
from harness import CTL, EDIT, HUGE, MIB, need_thp, run
from host import HOST, INJECT, LINKED, build, runtime
from sparse import PAGE, Library

NR_SEEDS = 48
NR_PROCESSES = 2
MMAP = {"x86_64": "9", "aarch64": "222"}[os.uname().machine]


def plan(*words, **options):
    return json.loads(run(CTL, "plan", "--json", *words, **options).stdout)


def random_library(path, pick):
    """Constants, code and data in one of the layouts that linkers make, maybe with GPU kernels."""
    def size(most_mib):
        return pick.randint(1, most_mib * MIB // PAGE) * PAGE

    constants = {".nv_fatbin": size(4)} if pick.random() < 0.3 else {}
    constants[".rodata"] = size(6)
    code, data = {".text": size(10)}, (R | W, {".data": size(5), ".bss": size(5)})
    if pick.random() < 0.3:
        return Library(path, (R | X, {**code, **constants}), data)
    return Library(path, (R, {".dynstr": size(3)}), (R | X, code), (R, constants), data)


def random_settings(pick):
    def some(*words):
        return ",".join(pick.sample(words, pick.randint(1, len(words))))

    options = [f"--backend={some('pool', 'thp', 'shm', 'copy')}",
               f"--segments={some('code', 'rodata', 'data')}"]
    options += [option for option, chance in (("--edges", 0.4), ("--marked", 0.2),
                                              ("--skip=libone.so", 0.2)) if pick.random() < chance]
    return options, {"HUGEPAGE_DATA": pick.choice(["pool", "thp"])}


@pytest.mark.parametrize("seed", range(NR_SEEDS))
def test_the_plan_equals_the_run_for_random_settings(pool, work, mount, start, seed):
    pick = random.Random(seed)
    options, env = random_settings(pick)
    # On tmpfs nothing is shared, and thp usually fails.
    places = {"libone.so": work, "libtwo.so": pick.choice([work, work, mount("tmpfs", "tmpfs")])}
    paths = [random_library(place / name, pick).path for name, place in places.items()]
    run(EDIT, *pick.choice([["-x"], []]), paths[1])
    # The page cache makes no huge page of what is still to be written.
    for path in paths:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
    pool.leave(100)
    env.update(pool.env)

    planned = plan(*options, f"--processes={NR_PROCESSES}", *paths, env=env)
    hosts = [start(CTL, "run", *options, "--", HOST, env=env).open(paths[0]).open(paths[1])
             for _ in range(NR_PROCESSES)]
    assert planned["exact"], options
    assert planned["pool_pages"] == pool.used(), (options, env)
    assert planned["shared_pages"] * HUGE == sum(image.stat().st_size for image in pool.images())
    private = (planned["pool_pages"] - planned["shared_pages"]) // NR_PROCESSES
    for host in hosts:
        mapped = sum(each.huge_bytes("pool") for each in host.smaps())
        assert mapped == (planned["shared_pages"] + private) * HUGE


def test_a_plan_of_a_command_knows_that_a_start_up_offset_varies(layer, container):
    build(layer / "libsmall.so", "-shared", source=f'__asm__(".text; .skip {5 * MIB}");')
    library = container("one") / "libsmall.so"
    program = build(layer.parent / "job", "-Wl,--no-as-needed", library,
                    source="int main(void) { return 0; }")
    # One random address in 512 is aligned.
    of_file, of_command = (plan("--processes=3", *words, program)
                           for words in ([], ["--", "setarch", "-R"]))
    [file] = [each for each in of_command["files"] if each["pool_pages"]]
    assert [each["reason"] for each in file["segments"]] == ["random-phase"]
    assert of_command["pool_pages"] == of_file["pool_pages"]


def test_a_backend_that_works_before_the_pool_needs_no_page(pool, start):
    need_thp()
    assert plan("--backend=pool,copy", LINKED)["pool_pages"] > 0
    assert plan("--backend=copy,pool", LINKED)["pool_pages"] == 0
    assert start(CTL, "run", "--backend=copy,pool", "--", LINKED, env=pool.env).huge("copy") > 0
    assert pool.used() == 0


def test_the_next_backend_takes_the_extents_that_the_first_left(pool, work, start):
    need_thp()
    library = Library(work / "libsplit.so", (R, {".dynstr": HUGE - PAGE}),
                      (R | X, {".text": 2 * HUGE, ".nv_fatbin": HUGE, ".rodata": 3 * HUGE}))
    env = {**runtime(pool, LD_PRELOAD=INJECT, BACKEND="pool,copy", CACHE="/", SEGMENTS="code"),
           "FROM_FILL": 1}
    whole = start(env={**env, "CALL_LOG": work / "calls"}).open(library.path)
    assert (whole.huge(), whole.huge("copy")) == (5 * HUGE, 0)

    # The last mmap() of the remap puts the second extent in place.
    calls = (work / "calls").read_text().split()
    last = len(calls) - calls[::-1].index(MMAP)
    host = start(env={**env, "FAIL_CALL": last}).open(library.path)
    assert (host.huge(), host.huge("copy")) == (2 * HUGE, 3 * HUGE)
    assert library.call(host) == 1
