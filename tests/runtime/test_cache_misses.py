"""A load that finds no image: a user's first, and one more in a cache that is full."""
import itertools
import os
import shutil

import pytest

from harness import HUGE, NOBODY, PRELOAD, as_user
from host import AREA, BIG, HOST, records, runtime
from sparse import code_library

FEW, MANY = 60, 240


@pytest.fixture
def as_nobody(pool, work, prefix, start):
    """as_nobody(umask) starts a host of an ordinary user, with libbig.so open."""
    program, library = shutil.copy(HOST, work), shutil.copy(BIG, work)
    env = runtime(pool, SEGMENTS="code", LD_PRELOAD=prefix / "lib" / PRELOAD.name)
    return lambda umask: start(program, env=env, umask=umask, **as_user(NOBODY)).open(library)


def assert_one_image_serves(pool, hosts):
    for host in hosts:
        mapped = [each.path for each in host.smaps() if "ht" in each.flags]
        assert mapped == [str(image) for image in pool.images()]
        assert host.huge() == pool.used() * HUGE >= AREA


@pytest.mark.parametrize("umask", [0o022, 0o177, 0o777], ids="{:03o}".format)
def test_the_first_use_shares_under_any_umask(pool, as_nobody, umask):
    assert_one_image_serves(pool, [as_nobody(umask), as_nobody(0o022)])


def test_a_directory_that_its_owner_cannot_search_is_repaired(pool, as_nobody):
    directory = pool.mount / f"libhp-{NOBODY}"
    directory.mkdir(0o600)
    os.chown(directory, NOBODY, NOBODY)
    assert_one_image_serves(pool, [as_nobody(0o022)])
    assert directory.stat().st_mode & 0o777 == 0o700


class Cache:
    """Fills the cache as programs do, from libraries with one huge page of code each."""

    def __init__(self, pool, work, start):
        self._pool, self._work, self._start = pool, work, start
        self._numbers = itertools.count()

    def env(self, cap):
        return runtime(self._pool, SEGMENTS="code", CACHE_MAX=f"{2 * cap}M", LOG="stderr")

    def new_library(self):
        return code_library(self._work / f"libone{next(self._numbers)}.so", 1).path

    def load(self, count, cap):
        """A new host that has opened `count` new libraries."""
        libraries = [self.new_library() for _ in range(count)]
        host = self._start(env=self.env(cap))
        for library in libraries:
            host.open(library)
        return host

    def grow_to(self, count, in_use):
        """Leaves exactly `count` images, and a few free pool pages."""
        missing = count - len(self._pool.images())
        self._pool.leave(missing + 4)
        host = self.load(missing, count)
        assert host.huge() == missing * HUGE and len(self._pool.images()) == count
        if not in_use:
            host.finish()


@pytest.fixture
def cache(pool, work, start):
    return Cache(pool, work, start)


def test_the_cap_holds_when_hundreds_of_images_are_in_use(pool, cache):
    cache.grow_to(MANY, in_use=True)
    images, host = pool.images(), cache.load(8, MANY)
    assert host.huge() == 0 and pool.images() == images
    assert [line["reason"] for line in records(host.stderr(), "libone")] == [["cache-full"]] * 8


def test_unused_images_among_hundreds_make_room_under_the_cap(pool, cache):
    cache.grow_to(MANY, in_use=False)
    host = cache.load(FEW, MANY)
    assert host.huge() == FEW * HUGE and len(pool.images()) <= MANY
    assert {line["shared"] for line in records(host.stderr(), "libone")} == {"yes"}
