"""The cache of shared images looks after itself, and trusts nobody else."""
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import CTL, HUGE, NOBODY, as_user, run
from host import AREA, BIG, HOST, INJECT, LINKED, MIDDLE, OTHER, reasons, records, runtime


def code(pool, **variables):
    return runtime(pool, SEGMENTS="code", LOG="stderr", **variables)


def cache(pool, *words, **options):
    return json.loads(run(CTL, "cache", words[0], "--json", *words[1:], env=pool.env,
                          **options).stdout)["images"]


def libraries(pool):
    return sorted(Path(image["library"]).name for image in cache(pool, "list"))


@pytest.fixture
def copies(work):
    return [shutil.copy(BIG, work / f"libbig{number}.so") for number in range(4)]


def test_processes_that_start_together_fill_once(pool, start):
    pool.leave(5)
    hosts = [start(LINKED, env=code(pool), wait=False) for _ in range(16)]
    for each in hosts:
        each.receive()
    assert [records(each.stderr())[0]["shared"] for each in hosts] == ["yes"] * 16
    assert {each.huge() for each in hosts} == {pool.used() * HUGE}


def test_a_short_pool_evicts_the_oldest_unused_image(pool, copies, start):
    def use(library):
        host = start(env=code(pool)).open(library)
        assert host.huge() >= AREA
        return host

    pool.leave(15)
    busy = use(copies[0])
    for library in (copies[1], copies[2]):
        use(library).finish()
    for image in pool.images():
        os.utime(image, (1, 1))
    use(copies[1]).finish()
    use(copies[3])
    assert libraries(pool) == ["libbig0.so", "libbig1.so", "libbig3.so"]
    assert len(list(pool.mount.glob("*/*"))) == 6 and busy.do("call", MIDDLE) == "1080"


def test_a_used_image_is_never_evicted(pool, copies, start):
    pool.leave(5)
    start(env=code(pool)).open(copies[0])
    assert reasons(start(env=code(pool)).open(copies[1]).stderr()) == ["pool-short"]
    assert cache(pool, "prune") == [] and libraries(pool) == ["libbig0.so"]


def test_a_private_copy_may_evict_too(pool, mount, start):
    pool.leave(5)
    start(LINKED, env=code(pool)).finish()
    library = shutil.copy(BIG, mount("tmpfs", "unaligned"))
    assert start(env=code(pool)).open(library).huge() >= AREA


def test_the_cap_keeps_the_rest_of_the_pool_free(pool, copies, start):
    env = code(pool, CACHE_MAX="12M")
    first = start(env=env).open(copies[0])
    second = start(env=env).open(copies[1])
    assert reasons(second.stderr()) == ["cache-full"] and pool.used() * HUGE == first.huge()
    first.finish()
    assert start(env=env).open(copies[1]).huge() >= AREA
    assert libraries(pool) == ["libbig1.so"]


def test_the_size_of_the_mount_is_a_cap(pool, mount, copies, start):
    env = code(None, CACHE=mount("hugetlbfs", "small", "pagesize=2M,size=12M"))
    first = start(env=env).open(copies[0])
    assert reasons(start(env=env).open(copies[1]).stderr()) == ["cache-full"]
    first.finish()
    assert records(start(env=env).open(copies[1]).stderr())[0]["shared"] == "yes"


@pytest.mark.parametrize("old_kernel", ["", "1"])
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGCONT], ids=["killed", "stopped"])
def test_nobody_maps_or_waits_for_half_an_image(pool, work, start, fate, old_kernel):
    env = {**code(pool, LD_PRELOAD=INJECT), "NO_TMPFILE": old_kernel, "FROM_FILL": 1}
    expected = start(LINKED).do("sum")
    start(LINKED, env={**env, "CALL_LOG": work / "calls"}).finish()
    shutil.rmtree(pool.mount / "libhp-0")
    fallocate = {"x86_64": "285", "aarch64": "47"}[os.uname().machine]
    calls = (work / "calls").read_text().split()
    halfway = [i for i, call in enumerate(calls) if call == fallocate][2]

    filler = start(LINKED, env={**env, "STOP_CALL": halfway}, wait=False)
    os.waitid(os.P_PID, filler.pid, os.WSTOPPED)
    assert pool.used() > 0 and not any(image.suffix == "" for image in pool.images())
    if fate == signal.SIGKILL:
        filler.kill()
    second = start(LINKED, env=env)
    assert second.do("sum") == expected and records(second.stderr())[0]["shared"] == "yes"
    if fate == signal.SIGCONT:
        filler.process.send_signal(fate)
        filler.receive()
        assert filler.do("sum") == expected and filler.huge() == second.huge()
    assert pool.used() * HUGE == second.huge() >= AREA


@pytest.mark.parametrize("trap", ["directory", "open-directory", "image", "fifo"])
def test_what_another_user_planted_is_never_mapped_or_written_through(pool, work, start, trap):
    start(LINKED, env=code(pool)).finish()
    image, directory = pool.images()[0], pool.mount / "libhp-0"
    planted = pool.mount / "planted"
    with open(planted, "w") as file:
        os.posix_fallocate(file.fileno(), 0, image.stat().st_size)
    image.unlink()
    if trap == "fifo":
        os.mkfifo(image)
    else:
        os.link(planted, image)
    if trap == "open-directory":
        directory.chmod(0o777)
    if trap in ("directory", "image"):
        os.chown(directory if trap == "directory" else image, NOBODY, NOBODY)
    before = sorted(os.listdir(directory))

    host = start(LINKED, env=code(pool))
    assert host.do("call", MIDDLE) == "1080" and host.huge() >= AREA
    assert reasons(host.stderr()) == ["cache-unsafe"]
    assert sorted(os.listdir(directory)) == before and not any(planted.read_bytes()[::4096])


def test_a_planted_symlink_is_not_followed(pool, work, start):
    """hugetlbfs cannot hold symlinks, so the trap has to lie in a directory that leads to it."""
    (work / "libhp-0").symlink_to(pool.mount)
    assert start(LINKED, env=code(None, CACHE=work)).huge() >= AREA
    assert not list(pool.mount.iterdir())


def test_a_damaged_image_is_filled_again(pool, start):
    start(LINKED, env=code(pool)).finish()
    size = pool.images()[0].stat().st_size
    os.truncate(pool.images()[0], HUGE)
    os.truncate(pool.images()[0], size)
    host = start(LINKED, env=code(pool))
    assert host.do("sum") == start(LINKED).do("sum") and host.huge() == size


def test_another_versions_image_is_ignored_and_can_be_pruned(pool, start):
    start(LINKED, env=code(pool)).finish()
    image = pool.images()[0]
    image.rename(image.with_name("v0" + image.name[2:]))
    host = start(LINKED, env=code(pool))
    assert [each.path for each in host.smaps() if "ht" in each.flags] == [str(image)]
    assert [Path(each["path"]).name[:2] for each in cache(pool, "prune")] == ["v0"]


def test_list_names_the_library_its_size_node_and_use(pool, start):
    host = start(env=code(pool)).open(BIG)
    start(env=code(pool)).open(OTHER).finish()
    listed = {image["library"]: image for image in cache(pool, "list")}
    assert listed[str(BIG)]["size"] == host.huge() and listed[str(BIG)]["node"] >= 0
    assert (listed[str(BIG)]["in_use"], listed[str(OTHER)]["in_use"]) == (True, False)
    text = run(CTL, "cache", "list", env=pool.env).stdout
    assert "in use" in next(line for line in text.splitlines() if "libbig" in line)
    assert [image["library"] for image in cache(pool, "prune")] == [str(OTHER)]
    assert pool.used() * HUGE == host.huge()


def test_a_long_path_keeps_its_end(pool, work, start):
    deep = work.joinpath(*["d" * 100] * 4)
    deep.mkdir(parents=True)
    start(env=code(pool)).open(shutil.copy(BIG, deep))
    name = cache(pool, "list")[0]["library"]
    assert name.startswith("...") and name.endswith("d/libbig.so")


@pytest.mark.parametrize("options", [[], ["--edges"], ["--segments=code,rodata"], ["--per-node"]])
def test_warm_fills_exactly_the_images_that_run_then_uses(pool, start, options):
    on_one_cpu = {"preexec_fn": lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})}
    warmed = cache(pool, "warm", *options, LINKED, **on_one_cpu)
    pool.leave(0)
    host = start(CTL, "run", *options, "--", LINKED, env=pool.env, **on_one_cpu)
    assert host.huge() + host.huge(perms="r--p") == sum(image["size"] for image in warmed) >= AREA
    assert host.do("sum") == start(LINKED).do("sum")


def test_warm_learns_from_a_command_and_says_when_the_pool_is_short(pool):
    assert cache(pool, "warm", "--", HOST, input=f"open\t{BIG}\n")[0]["library"] == str(BIG)
    pool.leave(0)
    done = run(CTL, "cache", "warm", "--segments=code,rodata", "--edges", OTHER, env=pool.env,
               status=1)
    assert "hugepagectl pool reserve" in done.stderr


def test_warm_does_not_evict_its_own_images(pool):
    cache(pool, "warm", BIG)
    pool.leave(0)
    done = run(CTL, "cache", "warm", BIG, OTHER, env=pool.env, status=1)
    assert OTHER.name in done.stderr
    assert [image["library"] for image in cache(pool, "list")] == [str(BIG)]


def test_a_user_sees_only_their_own_images(pool, prefix, start):
    start(LINKED, env=code(pool)).finish()
    done = run(prefix / "bin" / CTL.name, "cache", "prune", env=pool.env,
               **as_user(NOBODY))
    assert done.stdout.startswith("0 images") and len(pool.images()) == 1
