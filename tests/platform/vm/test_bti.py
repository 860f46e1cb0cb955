"""arm64's branch target identification is a permission of the mapping, which a remap must keep."""
import platform
import signal
import sys

import pytest

import smaps
from harness import FIXTURES
from host import AREA, BIG, DONTNEED, MIDDLE, runtime

pytestmark = pytest.mark.skipif(platform.machine() != "aarch64", reason="BTI is arm64's")

GUARDED = FIXTURES / "libbti.so"
# Calls a function in the middle of the code, then calls it again just behind its landing pad.
MISS_THE_PAD = f"""
import ctypes
area = ctypes.CDLL("{GUARDED}").big_area
area.restype = ctypes.c_void_p
for offset in (0, 4):
    print(ctypes.CFUNCTYPE(ctypes.c_int)(area(b"code") + {MIDDLE} * 65536 + offset)(), flush=True)
    input()
"""


def guards(host, library):
    """For each mapping of the library's code, whether it is guarded."""
    return {"bt" in each.flags for each in smaps.of_file(host.smaps(), library.name)
            if each.perms == "r-xp"}


@pytest.mark.parametrize("variables", [{}, {"CACHE": "/"}, {"EDGES": 1}],
                         ids=["shared", "private", "edges"])
def test_code_stays_guarded_on_the_pool_and_back_on_the_file(pool, twins, variables):
    pair = twins(runtime(pool, **variables)).open(GUARDED)
    assert pair.huge() >= AREA
    assert guards(pair.remapped, GUARDED) == guards(pair.plain, GUARDED) == {True}
    assert pair.do("advise", "code", MIDDLE, DONTNEED) == "ok"
    assert guards(pair.remapped, GUARDED) == {True}
    pair.do("sum")


@pytest.mark.parametrize("backend", ["shm", "copy"])
def test_a_copy_stays_guarded(twins, backend):
    pair = twins(runtime(BACKEND=backend)).open(GUARDED)
    assert pair.huge(backend) >= AREA and guards(pair.remapped, GUARDED) == {True}
    pair.do("sum")


def test_other_code_gets_no_guard(pool, start):
    host = start(env=runtime(pool)).open(BIG)
    assert host.huge() >= AREA and guards(host, BIG) == {False}


def test_a_branch_that_misses_the_landing_pad_still_traps(pool, start):
    python = start(sys.executable, "-S", "-c", MISS_THE_PAD, env=runtime(pool))
    assert python.greeting == "1080" and python.huge(name=GUARDED.name) >= AREA
    python.send("go on")
    assert python.finish()[0] == -signal.SIGILL
