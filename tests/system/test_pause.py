"""Private copies are made for processes that stay, and pause for those that come and go."""
import os

import pytest

from harness import CTL, need_thp, run
from host import AREA, BIG, HOST, OTHER, records, runtime

MAX_BRIEF = 5


@pytest.fixture
def private(pool, mount, start):
    """private(library) makes a Host that can only copy it: a file on tmpfs gets no image."""
    directory = mount("tmpfs", "files")

    def start_private(library=BIG, **variables):
        copy = directory / library.name
        if not copy.exists():
            copy.write_bytes(library.read_bytes())
        settings = {"LD_AUDIT": None, "SEGMENTS": "code", "LOG": "stderr", "COPIES": None}
        return start(env=runtime(pool, **{**settings, **variables})).open(copy)

    return start_private


def briefly(host):
    """Ends the host at once, and tells whether it had a copy."""
    huge = host.huge()
    host.finish()
    return huge >= AREA


def until_paused(private, **variables):
    """The number of copies before the first pause. A slow machine starts the count again."""
    return next(count for count in range(20 * MAX_BRIEF) if not briefly(private(**variables)))


def memos(pool):
    return list(pool.mount.glob("libhp-*/m-*"))


def age(pool, seconds):
    """A memo keeps the milliseconds of its last copy as its time of access."""
    for memo in memos(pool):
        times = memo.stat()
        os.utime(memo, (int(times.st_atime) - seconds * 1000, times.st_mtime_ns // 10 ** 9))


def test_after_several_brief_copies_there_are_none_and_the_log_says_why(pool, private, start):
    assert until_paused(private) >= MAX_BRIEF
    host = private()
    assert "short-lived" in records(host.stderr())[0]["reason"]
    assert host.huge() == pool.used() == 0
    assert host.do("sum") == start().open().do("sum")


def test_the_pause_ends_after_half_a_minute(pool, private):
    until_paused(private)
    age(pool, 30)
    assert briefly(private())


def test_processes_that_stay_all_get_their_copy(pool, private):
    hosts = [private() for _ in range(2 * MAX_BRIEF)]
    assert all(each.huge() >= AREA for each in hosts)


def test_processes_that_each_live_for_seconds_all_get_their_copy(pool, private):
    for _ in range(2 * MAX_BRIEF):
        host = private()
        age(pool, 2)
        assert briefly(host)


def test_the_pause_is_for_one_file(private):
    until_paused(private)
    assert briefly(private(OTHER))


def test_copies_always_ignores_the_pause(private):
    until_paused(private)
    assert briefly(private(COPIES="always"))


def test_prune_ends_the_pause(pool, private):
    until_paused(private)
    run(CTL, "cache", "prune", env=pool.env)
    assert not memos(pool) and briefly(private())


def test_shared_images_never_pause(pool, start):
    for _ in range(2 * MAX_BRIEF):
        assert briefly(start(env=runtime(pool, SEGMENTS="code", COPIES=None)).open())


def test_the_copy_backend_pauses_too_and_needs_no_mount(work, mount, start):
    need_thp()
    shm = mount("tmpfs", "shm", "mode=1777")
    launcher = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /dev/shm && exec "$@"', shm]
    env = runtime(LD_AUDIT=None, BACKEND="copy", SEGMENTS="code", LOG="stderr", COPIES=None,
                  CACHE=work / "absent", INHERIT=1)
    logs = (start(*launcher, HOST, env=env).open().finish()[1] for _ in range(20 * MAX_BRIEF))
    assert next(count for count, log in enumerate(logs) if "short-lived" in log) >= MAX_BRIEF
    assert list(shm.glob("libhp-*/m-*"))
