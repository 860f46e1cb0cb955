"""An image is shared only where a change to its file cannot go unnoticed."""
import contextlib
import mmap
import os
import shutil
import signal

import pytest

import disks
from harness import HUGE
from host import AREA, BIG, INJECT, MIDDLE, records, runtime
from sparse import code_library
from tracing import Trace

SLOT = 65536
FALLOCATE = {"x86_64": "285", "aarch64": "47"}[os.uname().machine]
# The filesystem that holds the file, and its layer if it is loaded through overlayfs.
ON_TMPFS = ["tmpfs", "tmpfs-lower", "tmpfs-upper"]
ON_EXT4 = ["ext4", "ext4-lower", "ext4-upper"]
PACKED = ["squashfs", "ext4"]


def code(pool, **variables):
    return runtime(pool, SEGMENTS="code", LOG="stderr", **variables)


def is_shared(host, pool):
    """Whether the code is mapped from an image; it has to be on the pool either way."""
    assert host.huge() >= AREA
    images = {str(image) for image in pool.images()}
    return all(each.path in images for each in host.smaps() if "ht" in each.flags)


@pytest.fixture
def place(work, mount):
    """place(name) puts libbig.so there, and returns the paths to load it and to write to it."""
    def put(name):
        kind, _, layer = name.partition("-")
        stack.enter_context(disks.mounted(disks.make_ext4(work / "disk"), work / "ext4", "rw"))
        roots = {"tmpfs": mount("tmpfs", "tmpfs"), "ext4": work / "ext4"}
        own, (other,) = roots.pop(kind), roots.values()
        if not layer:
            return [shutil.copy(BIG, own)] * 2
        below, above = (own, other) if layer == "lower" else (other, own)
        for directory in (below / "lower", above / "upper", above / "work"):
            directory.mkdir()
        real = shutil.copy(BIG, own / layer)
        merged = mount("overlay", "merged",
                       f"lowerdir={below}/lower,upperdir={above}/upper,workdir={above}/work")
        # A write through the overlay would copy a lower file up.
        return merged / BIG.name, real if layer == "lower" else merged / BIG.name

    with contextlib.ExitStack() as stack:
        yield put


@contextlib.contextmanager
def patcher(start, path):
    """
    Yields patch(n), which makes the middle slot return what slot n does. Only the first write to a
    page of a shared mapping faults, so later ones leave the file's times alone.
    """
    host = start().open()
    address = int(host.do("where", "code", 0), 16)
    holder = next(each for each in host.smaps() if each.start <= address < each.end)
    first = holder.offset + address - holder.start

    def patch(slot):
        source, target = first + slot * SLOT, first + MIDDLE * SLOT
        mapping[target:target + 16] = mapping[source:source + 16]

    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        yield patch


def result(start, library, env):
    """What the middle slot returns at the next start, which must agree with a plain one."""
    plain, host = start().open(library), start(env=env).open(library)
    answer = plain.do("call", MIDDLE)
    assert host.huge() >= AREA and host.do("call", MIDDLE) == answer
    return answer


@pytest.mark.parametrize("where", ON_TMPFS)
def test_a_file_on_tmpfs_gets_a_private_copy(pool, place, start, where):
    host = start(env=code(pool)).open(place(where)[0])
    assert not is_shared(host, pool) and pool.images() == []
    assert records(host.stderr())[0]["reason"] == ["unproven-file"]


@pytest.mark.parametrize("where", ON_EXT4)
def test_a_file_on_ext4_is_shared(pool, place, start, where):
    library, _ = place(where)
    hosts = [start(env=code(pool)).open(library) for _ in range(2)]
    assert all(is_shared(host, pool) for host in hosts) and len(pool.images()) == 1


@pytest.mark.parametrize("where", ON_TMPFS + ON_EXT4)
def test_each_patch_through_a_shared_mapping_is_seen_by_the_next_start(pool, place, start, where):
    library, writable = place(where)
    assert result(start, library, code(pool)) == "1080"
    with patcher(start, writable) as patch:
        for slot in (1, 2):
            patch(slot)
            assert result(start, library, code(pool)) == str(1000 + slot)
        patch(3)
    assert result(start, library, code(pool)) == "1003"


@pytest.mark.parametrize("where", ON_EXT4)
def test_a_patch_during_the_fill_is_seen_by_the_next_start(pool, work, place, start, where):
    library, writable = place(where)
    env = {**code(pool, LD_PRELOAD=INJECT), "FROM_FILL": 1}
    with patcher(start, writable) as patch:
        patch(1)
        start(env={**env, "CALL_LOG": work / "calls"}).open(library).finish()
        shutil.rmtree(pool.mount / "libhp-0")
        calls = (work / "calls").read_text().split()
        last_page = max(i for i, call in enumerate(calls, 1) if call == FALLOCATE)

        patch(2)
        filler = start(env={**env, "STOP_CALL": last_page, "CALL_LOG": work / "until-stop"})
        filler.send("open", library)
        os.waitid(os.P_PID, filler.pid, os.WSTOPPED)
        # The middle slot lies in the second of four pages, which is copied by now.
        assert (work / "until-stop").read_text().split().count(FALLOCATE) >= 3
        assert pool.images() == []
        patch(3)
        filler.process.send_signal(signal.SIGCONT)
        assert filler.receive().startswith("ok")
    assert result(start, library, code(pool)) == "1003"


def packed(work, kind, value):
    """A library without a build id whose function returns `value`, and an image that holds it."""
    (work / f"tree{value}").mkdir()
    library = code_library(work / f"tree{value}/libpacked.so", AREA // HUGE, value=value,
                           build_id=False)
    return library, disks.pack(kind, library.path.parent, work / f"image{value}")


@pytest.mark.parametrize("kind", PACKED)
def test_whole_second_times_and_no_build_id_are_shared_without_reading(pool, work, start, kind):
    library, image = packed(work, kind, 1)
    path = work / "root" / library.path.name
    with disks.mounted(image, path.parent):
        assert path.stat().st_ctime_ns == path.stat().st_mtime_ns == disks.EPOCH * 10**9
        assert is_shared(start(env=code(pool)).open(path), pool)
        warm = Trace(start, work, env=code(pool))
        assert is_shared(warm.host.open(path), pool) and len(pool.images()) == 1
        assert library.call(warm.host) == 1
        assert 0 < sum(map(len, warm.reads(path))) <= 64 << 10


@pytest.mark.parametrize("kind", PACKED)
def test_filesystem_images_that_look_alike_each_run_their_own_code(pool, work, start, kind):
    device, looks = "--find", set()
    for value in (1, 2):
        library, image = packed(work, kind, value)
        path = work / "root" / library.path.name
        with disks.mounted(image, path.parent, device=device) as device:
            status = path.stat()
            looks.add((status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns,
                       status.st_ctime_ns))
            plain, host = start().open(path), start(env=code(pool)).open(path)
            assert len(looks) == 1 and library.call(plain) == library.call(host) == value
            assert is_shared(host, pool)
            plain.finish()
            host.finish()
