"""With HUGEPAGE_CACHE on tmpfs, processes share their shm images."""
import json
import os
import shutil

import pytest

import live
from harness import CTL, HUGE, NOBODY, as_user, need, need_shm, run
from host import AREA, BIG, HOST, LINKED, MIDDLE, OTHER, PROGRAM, reasons, records, runtime
from sparse import code_library


@pytest.fixture
def cache(mount):
    need_shm()
    return mount("tmpfs", "cache", "mode=1777")


def shm(cache, **variables):
    return runtime(BACKEND="shm", SEGMENTS="code", LOG="stderr", CACHE=cache, **variables)


def images(cache):
    return sorted(str(path) for path in cache.glob("libhp-*/v*") if path.stat().st_size)


def mapped(host):
    return [each.path for each in host.smaps() if each.huge_bytes("shm")]


def test_containers_share_one_image_without_root(cache, container, prefix, work, start):
    words = [prefix / "bin" / CTL.name, "run", "--backend=shm", "--", shutil.copy(HOST, work)]
    hosts = [start(*words, env={"HUGEPAGE_CACHE": cache}, **as_user(NOBODY))
             .open(container(name) / BIG.name) for name in ("one", "two")]
    assert all(each.huge("shm") >= AREA and mapped(each) == images(cache) for each in hosts)
    assert {each.do("sum") for each in hosts} == {start(LINKED).do("sum")}
    assert os.stat(*images(cache)).st_uid == NOBODY


def test_processes_that_start_together_fill_it_once(cache, start):
    hosts = [start(LINKED, env=shm(cache), wait=False) for _ in range(8)]
    for each in hosts:
        each.receive()
    assert all(mapped(each) == images(cache) != [] for each in hosts)


def test_a_patch_reaches_no_other_process(cache, start):
    first, second = (start(env=shm(cache)).open() for _ in range(2))
    assert mapped(first) == mapped(second) == images(cache) != []
    assert first.do("write-memory", "code", MIDDLE, 7) == "ok"
    assert second.do("call", MIDDLE) == start(env=shm(cache)).open().do("call", MIDDLE) == "1080"


def test_a_changed_file_gets_another_image(cache, work, start):
    for value in (1, 2):
        library = code_library(work / "lib.so", 2, value=value, build_id=False)
        host = start(env=shm(cache)).open(library.path)
        assert library.call(host) == value and mapped(host)[0] in images(cache)
        host.finish()


def test_a_file_on_tmpfs_gets_a_private_copy(cache, mount, start):
    host = start(env=shm(cache)).open(shutil.copy(BIG, mount("tmpfs", "files")))
    assert reasons(host.stderr()) == ["unproven-file"]
    assert host.huge("shm") >= AREA and not images(cache)


def test_a_directory_of_another_user_is_not_trusted(cache, start):
    (cache / "libhp-0").mkdir(mode=0o700)
    os.chown(cache / "libhp-0", NOBODY, NOBODY)
    host = start(LINKED, env=shm(cache))
    assert reasons(host.stderr()) == ["cache-unsafe"]
    assert host.huge("shm") >= AREA and not images(cache)


@pytest.mark.parametrize("options, reason", [("noexec", "no-cache"), ("size=12M", "cache-full")])
def test_an_unfit_mount_gives_a_private_copy(cache, mount, start, options, reason):
    """Half of a tmpfs stays free for the programs' own files."""
    unfit = mount("tmpfs", "unfit", options)
    host = start(LINKED, env=shm(unfit))
    assert reasons(host.stderr()) == [reason] and host.huge("shm") >= AREA and not images(unfit)


def test_check_names_a_mount_that_allows_no_execution(cache, mount):
    assert "share their shm images" in run(CTL, "check", env={"HUGEPAGE_CACHE": cache}).stdout
    env = {"HUGEPAGE_CACHE": mount("tmpfs", "unfit", "noexec")}
    assert "is mounted noexec" in run(CTL, "check", env=env, status=1).stdout


def test_an_unused_image_makes_room_under_the_cap(cache, start):
    env = shm(cache, CACHE_MAX="12M")
    start(env=env).open().finish()
    host = start(env=env).open(OTHER)
    assert mapped(host) == images(cache) and len(images(cache)) == 1


def test_an_image_on_small_pages_is_made_huge_again(cache, start):
    """Swapping leaves it so."""
    start(LINKED, env=shm(cache)).finish()
    image, = images(cache)
    shutil.copy(image, cache / "small")
    os.rename(cache / "small", image)
    host = start(LINKED, env=shm(cache))
    assert host.huge("shm") == int(records(host.stderr())[0]["huge"]) >= AREA
    assert mapped(host) == [image]


def test_warm_list_and_prune(cache, start):
    env = {"HUGEPAGE_CACHE": cache}
    run(CTL, "cache", "warm", PROGRAM, env=env)
    host = start(CTL, "run", "--backend=shm", "--", PROGRAM, env=env)
    assert mapped(host) == images(cache) != []
    image, = json.loads(run(CTL, "cache", "list", "--json", env=env).stdout)["images"]
    assert (image["library"], image["pids"]) == (str(PROGRAM), [host.pid])
    assert "shm shared" in run(CTL, "status", host.pid).stdout
    host.finish()
    run(CTL, "cache", "prune", env=env)
    assert not images(cache)


def test_attach_shares_the_image_and_detach_removes_it(cache, start):
    started, attached = start(PROGRAM, env=shm(cache, ELF=1)), start(PROGRAM)
    assert live.entry(live.attach(attached.pid, backend="shm", env={"HUGEPAGE_CACHE": cache}),
                      "host-big")["shared"]
    assert mapped(attached) == mapped(started) == images(cache)
    for host in (started, attached):
        live.detach(host.pid)
    assert not images(cache)


def test_symbols_need_a_shared_image(cache, start):
    need("nm")
    host = start(LINKED, env=shm(cache, SYMBOLS=1))
    assert " T big_call_back" in run("nm", *mapped(host)).stdout
    assert os.stat(*mapped(host)).st_size == host.huge("shm") + HUGE
    assert reasons(start(LINKED, env=shm("", SYMBOLS=1)).stderr()) == ["no-symbols"]
