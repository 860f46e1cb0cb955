"""hugepagectl pool, on the real pool, in a mount namespace with a /run of its own."""
import contextlib
import json
import mmap
import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

import borrow
from harness import CTL, HUGE, NOBODY, as_user, environment, need, run
from host import AREA, BIG, HOST, LINKED, OTHER, Host
from namespace import private_run
from trees import Tree

CACHE = Path("/run/libhp/cache")
OTHERS = 8


@pytest.fixture
def size(pool):
    """The pool's size before the test, with OTHERS free pages that are not ours to give back."""
    pool.leave(OTHERS)
    with private_run():
        yield borrow.counter("nr")


def ctl(*words, **options):
    return json.loads(run(CTL, "pool", words[0], "--json", *words[1:], **options).stdout)


@contextlib.contextmanager
def holding(pages):
    """Pool pages that are in use, outside any mount."""
    with open(os.memfd_create("held", os.MFD_HUGETLB | os.MFD_HUGE_2MB)) as file:
        os.posix_fallocate(file.fileno(), 0, pages * HUGE)
        yield


def pool_and_mounts(*directories):
    """All that reserve and release change, apart from the record."""
    lines = Path("/proc/self/mounts").read_text().splitlines()
    return {"pages": borrow.counter("nr"), "free": borrow.free_pages(),
            "mounts": [line for line in lines if " hugetlbfs " in line],
            "directories": [directory.exists() for directory in directories]}


def run_script_of(*words):
    script = run(CTL, "pool", *words, "--dry-run").stdout
    run("sh", "-ec", script, env={"PATH": f"{CTL.resolve().parent}:{os.environ['PATH']}"})


def test_reserve_grows_the_pool_and_release_puts_everything_back(size):
    assert ctl("reserve", "31M") == {"wanted_pages": 16, "added_pages": 16, "reserved_pages": 16,
                                     "total_pages": size + 16, "mount": str(CACHE)}
    assert borrow.counter("nr") == size + 16 and CACHE.is_mount()
    assert ctl("show")["reserved_pages"] == 16
    assert ctl("release") == {"released_pages": 16, "reserved_pages": 0, "total_pages": size,
                              "mount": None}
    assert borrow.counter("nr") == size and not CACHE.exists()
    assert "Nothing is reserved" in run(CTL, "pool", "release").stdout
    assert borrow.counter("nr") == size


def test_repeating_reserve_only_adds_what_is_missing(size):
    assert [ctl("reserve", amount)["added_pages"] for amount in ("8M", "8M", "4M", "12M")] == [
        4, 0, 0, 2]
    assert borrow.counter("nr") == size + 6
    assert Path("/proc/self/mounts").read_text().count(str(CACHE)) == 1


def test_simultaneous_reserves_take_the_pages_once(size):
    processes = [subprocess.Popen([CTL, "pool", "reserve", "8M"], stdout=subprocess.DEVNULL,
                                  env=environment()) for _ in range(8)]
    assert [process.wait() for process in processes] == [0] * 8
    assert borrow.counter("nr") == size + 4
    assert Path("/proc/self/mounts").read_text().count(str(CACHE)) == 1


def test_every_user_can_use_the_cache_whatever_roots_umask_is(size, prefix):
    ctl("reserve", "4M", umask=0o077)
    assert stat.S_IMODE(CACHE.stat().st_mode) == 0o1777
    run("mkdir", CACHE / "mine", **as_user(NOBODY))
    shown = run(prefix / "bin/hugepagectl", "pool", "show", "--json", **as_user(NOBODY))
    assert json.loads(shown.stdout)["reserved_pages"] == 2


@pytest.mark.parametrize("change, left", [(5, 5), (-3, 0), (-10, -2)])
def test_release_respects_what_others_did_to_the_pool_since(size, change, left):
    ctl("reserve", "16M")
    (borrow.SYSFS / "nr_hugepages").write_text(str(size + 8 + change))
    ctl("release")
    assert borrow.counter("nr") == size + left


def test_pages_of_a_mapped_file_stay_until_a_later_release(size):
    ctl("reserve", "16M")
    with open(CACHE / "busy", "w+b") as file:
        os.posix_fallocate(file.fileno(), 0, 3 * HUGE)
        with mmap.mmap(file.fileno(), 3 * HUGE):
            done = run(CTL, "pool", "release", status=1)
    assert "Gave back 5 pages" in done.stdout and "3 pages (6.0 MiB) still in use" in done.stderr
    assert borrow.free_pages() == OTHERS and borrow.counter("surplus") == 0
    assert ctl("release")["released_pages"] == 3
    assert borrow.counter("nr") == size and not CACHE.exists()


def test_pages_in_private_use_stay_until_a_later_release(size):
    ctl("reserve", "16M")
    with holding(OTHERS + 2):
        assert ctl("release", status=1)["reserved_pages"] == 2
        assert borrow.counter("surplus") == 0
    ctl("release")
    assert borrow.counter("nr") == size


def test_reserve_and_run_put_an_ordinary_users_program_on_shared_pages(size, pool, prefix, work):
    pool.leave(0)
    shutil.copy(BIG, work)
    program = shutil.copy(LINKED, work)
    pages = ctl("reserve", "--for", program)["added_pages"]
    host = Host(prefix / "bin/hugepagectl", "run", "--", program, **as_user(NOBODY))
    try:
        assert host.huge() == pages * HUGE >= AREA and list(CACHE.glob(f"libhp-{NOBODY}/*"))
        assert ctl("release", status=1)["reserved_pages"] == pages
        assert host.do("sum")
    finally:
        host.kill()
    assert ctl("release")["released_pages"] == pages
    assert borrow.counter("nr") == size and not CACHE.exists()


def test_the_cache_stays_while_a_container_uses_its_images(size):
    need("unshare")
    pages = ctl("reserve", "--for", LINKED)["added_pages"]
    host = Host("unshare", "--mount", CTL, "run", "--", LINKED)
    try:
        assert ctl("release", status=1)["reserved_pages"] == pages
        assert CACHE.is_mount() and borrow.free_pages() == OTHERS
    finally:
        host.kill()
    assert ctl("release")["released_pages"] == pages


def test_release_removes_unused_images_from_a_mount_that_it_leaves(size, pool):
    pool.leave(0)
    ctl("reserve", "--for", LINKED, env={"HUGETLB_PATH": pool.mount})
    run(CTL, "run", "--", LINKED, env={"HUGETLB_PATH": pool.mount})
    assert pool.images() and not CACHE.exists()
    ctl("release")
    assert not pool.images() and borrow.counter("nr") == size


@pytest.mark.parametrize("options", [[], ["--segments", "code,rodata"],
                                     ["--align", "off", "--processes", "3"]])
def test_reserve_for_files_wants_what_plan_counts(work, options):
    planned = json.loads(run(CTL, "plan", "--json", *options, LINKED, OTHER).stdout)["pool_pages"]
    wanted = Tree(work).json("pool", "reserve", "--dry-run", *options, "--for", LINKED,
                             "--for", OTHER)["wanted_pages"]
    assert wanted == planned >= 2 * AREA // HUGE


def test_reserve_for_a_command_counts_what_it_opens(size):
    assert ctl("reserve", "--", HOST)["added_pages"] == 0
    assert ctl("reserve", "--", HOST, input=f"open\t{BIG}\n")["added_pages"] >= AREA // HUGE


def test_reserve_says_when_the_cap_on_images_is_too_low(work):
    done = Tree(work).run("pool", "reserve", "--dry-run", "--for", LINKED,
                          env={"HUGEPAGE_CACHE_MAX": "2M"})
    assert "limited to 2.0 MiB" in done.stderr and "HUGEPAGE_CACHE_MAX=" in done.stderr


def test_a_mount_that_was_there_before_is_used_and_left(size, pool):
    assert ctl("reserve", "4M", "--mount", pool.mount)["mount"] == str(pool.mount)
    with open(pool.mount / "database", "wb") as file:
        os.posix_fallocate(file.fileno(), 0, 3 * HUGE)
    ctl("release")
    assert (pool.mount / "database").exists() and borrow.counter("nr") == size


def test_a_named_mount_is_remembered_and_removed(size, work):
    assert ctl("reserve", "2M", "--mount", "my cache/", cwd=work)["mount"] == f"{work}/my cache"
    assert ctl("reserve", "4M")["mount"] == f"{work}/my cache"
    assert "release" in run(CTL, "pool", "reserve", "4M", "--mount", work / "b", status=2).stderr
    ctl("release")
    assert not (work / "my cache").exists()


def test_reserve_never_mounts_over_files(size, work):
    done = run(CTL, "pool", "reserve", "4M", "--mount", work, status=2)
    assert "not empty" in done.stderr and borrow.counter("nr") == size
    assert "Nothing is reserved" in run(CTL, "pool", "release").stdout


def test_a_cache_that_somebody_unmounted_is_mounted_again(size):
    ctl("reserve", "4M")
    run("umount", CACHE)
    assert ctl("reserve", "4M")["added_pages"] == 0 and CACHE.is_mount()


def test_a_shortfall_is_shown_as_the_kernel_gave_it(size):
    # strace stands for a kernel that takes the number and finds no page.
    need("strace")
    done = run("strace", "-o", "/dev/null", "-P", borrow.SYSFS / "nr_hugepages", "-e",
               "inject=write:retval=3", CTL, "pool", "reserve", "--json", "8M", status=1,
               env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert json.loads(done.stdout)["reserved_pages"] == 0
    assert "gave 0 of 4 pages" in done.stderr and "compact_memory" in done.stderr


def test_a_damaged_record_stops_release(size):
    ctl("reserve", "4M")
    Path("/run/libhp/reservation.json").write_text("{")
    assert "remove it" in run(CTL, "pool", "release", status=2).stderr
    assert borrow.counter("nr") == size + 2


def test_dry_runs_change_nothing_and_their_steps_do_the_work(size, prefix):
    steps = run(prefix / "bin/hugepagectl", "pool", "reserve", "8M", "--dry-run", **as_user(NOBODY))
    assert borrow.counter("nr") == size and not CACHE.parent.exists()
    assert f"vm.nr_hugepages = {size + 4}" in steps.stdout or "hugepagesz=2M" in steps.stdout
    run("sh", "-ec", steps.stdout)
    assert borrow.counter("nr") == size + 4 and CACHE.is_mount()
    run("umount", CACHE)
    ctl("reserve", "4M")
    steps = run(CTL, "pool", "release", "--dry-run")
    assert borrow.counter("nr") == size + 6 and CACHE.is_mount()
    run("sh", "-ec", steps.stdout)
    assert borrow.counter("nr") == size + 4 and not CACHE.is_mount()


@pytest.mark.parametrize("place", ["new", "empty", "mounted"])
def test_the_printed_steps_have_the_same_effect_as_the_commands(size, pool, work, place):
    cache = pool.mount if place == "mounted" else work / "it's a cache"
    if place == "empty":
        cache.mkdir()
    reserve = ("reserve", "8M", "--mount", cache)

    def add_an_image():
        run(CTL, "cache", "warm", BIG, env={"HUGEPAGE_CACHE": cache})
        assert list(cache.glob("libhp-*/*"))

    pool.leave(OTHERS + 2 * AREA // HUGE)
    start = pool_and_mounts(cache)
    ctl(*reserve)
    reserved = pool_and_mounts(cache)
    add_an_image()
    ctl("release")
    assert pool_and_mounts(cache) == start != reserved

    # The script of release needs a record, and only the real reserve writes one.
    ctl(*reserve)
    add_an_image()
    run_script_of("release")
    assert pool_and_mounts(cache) == start

    Path("/run/libhp/reservation.json").unlink()
    run_script_of(*reserve)
    assert pool_and_mounts(cache) == reserved


def test_a_mount_that_cannot_be_recorded_is_undone(size, work):
    cache = work / os.fsdecode(b"not-utf8-\xff")
    start = pool_and_mounts(cache)
    assert "cannot mount" in run(CTL, "pool", "reserve", "4M", "--mount", cache, status=2).stderr
    assert pool_and_mounts(cache) == start


@pytest.mark.parametrize("words", [["reserve", "2M"], ["release"]])
def test_an_ordinary_user_is_sent_to_sudo(prefix, words):
    user = as_user(NOBODY) if os.geteuid() == 0 else {}
    assert "sudo" in run(prefix / "bin/hugepagectl", "pool", *words, status=2, **user).stderr


@pytest.mark.parametrize("words, message", [
    ([], "say how much"), (["5000"], "for 5000 pages, write 10000M"), (["1,5G"], "not a size"),
    (["99999999999999999999G"], "not a size"), (["9G"], "would not fit in the 8.0 GiB"),
    (["2M", "4M"], "unexpected '4M'"), (["2M", "--for", "sh"], "in one way"),
    (["2M", "--edges"], "not with a size"), (["--for", "/nowhere"], "/nowhere"),
    (["2M", "--mount", "/nowhere/cache"], "make its parent")])
def test_a_wrong_request_is_an_error_that_says_what_to_write(work, words, message):
    assert message in Tree(work).run("pool", "reserve", "--dry-run", *words, status=2).stderr
