"""Fixtures for every pytest suite. With HP_REQUIRE_POOL=1, a pool test fails rather than skips."""
import contextlib
import itertools
import os
import random
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

import borrow
import live
from harness import BUILD, CTL, ROOT, need_root, need_shm, run, wait_until
from host import BIG, FRONT, LINKED, OTHER, PROGRAM, SMALL, Host, Twins
from namespace import private_dev_shm, private_system

POOL_PAGES = 64
CASES_PER_SAMPLE = 12


def pytest_addoption(parser):
    parser.addoption("--sample", action="store_true",
                     help=f"run 1 in {CASES_PER_SAMPLE} cases of each test outside tests/platform")


def pytest_collection_modifyitems(config, items):
    """The sample is always the same, and holds the first case of every test."""
    if not config.getoption("--sample", False):
        return
    left_out = []
    for _, cases in itertools.groupby(items, lambda item: (item.path, item.originalname)):
        first, *rest = cases
        if ROOT / "tests/platform" not in first.path.parents:
            random.Random(0).shuffle(rest)
            left_out += rest[len(rest) // CASES_PER_SAMPLE:]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_configure():
    # Unwind through the fixtures, so that what was borrowed goes back. A shell starts a background
    # job with SIGINT ignored; a handler also keeps our children from inheriting that.
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)


def pytest_report_header():
    if os.geteuid() == 0:
        return "pool tests borrow 2 MiB pages and mount hugetlbfs; each gives everything back"
    return "not root: the pool tests will skip"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(borrow.Unavailable):
        if not os.environ.get("HP_REQUIRE_POOL"):
            report.outcome = "skipped"
            report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
    elif report.skipped and "pool" in item.fixturenames:
        if os.environ.get("HP_REQUIRE_POOL") == "1":
            report.outcome = "failed"
            report.longrepr = f"a pool test may not skip here: {report.longrepr[2]}"


@pytest.fixture(autouse=True)
def turn():
    """A forked child can outlive its test for a moment. The next test must not count its pages."""
    def pool_state():
        return (borrow.size(), borrow.counter("surplus")) if borrow.SYSFS.exists() else (0, 0)

    with borrow.exclusive():
        size, surplus = pool_state()
        yield
        wait_until(lambda: pool_state()[1] <= surplus)
        assert pool_state()[0] == size, "the pool's size has changed"


@pytest.fixture
def small_code(turn):
    """The large fixtures start on small pages, whatever earlier tests have left in the cache."""
    live.cache_in_small_pages(BIG, OTHER, PROGRAM)


@pytest.fixture
def work():
    """A scratch directory that other users can enter, unlike tmp_path."""
    path = Path(tempfile.mkdtemp(prefix="hp-test-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def pool(turn, work):
    """64 free pool pages and a cache mount; pool.leave(n) changes the number."""
    with borrow.pool(work / "huge", POOL_PAGES) as lent:
        yield lent


@pytest.fixture
def system(pool):
    """This test's own /etc, /usr/lib and /run. The pool's 64 pages are somebody else's."""
    with private_system():
        try:
            yield
        finally:
            run(CTL, "pool", "release", status=None)


@pytest.fixture
def enabled(system):
    """The same after `hugepagectl enable`."""
    run(CTL, "enable")


@pytest.fixture
def dev_shm(small_code):
    """This test's own /dev/shm, on a kernel that has the shm backend. Name it before `mount`."""
    need_root()
    need_shm()
    with private_dev_shm() as path:
        yield path


@pytest.fixture
def mount(work):
    """mount(kind, name, options) mounts at work/name until the test ends."""
    need_root()
    with contextlib.ExitStack() as stack:
        yield lambda kind, name, options="defaults": stack.enter_context(
            borrow.mounted(kind, work / name, options))


@pytest.fixture
def layer(work):
    """The lower layer of each container. Change it before the first one is mounted."""
    (work / "lower").mkdir()
    for path in (BIG, OTHER, SMALL, FRONT, LINKED):
        shutil.copy(path, work / "lower")
    return work / "lower"


@pytest.fixture
def container(work, mount, layer):
    """container(name) mounts the layer under an upper layer of its own, on another filesystem."""
    def mount_container(name):
        top = mount("tmpfs", f"{name}-top")
        for part in ("upper", "work"):
            (top / part).mkdir()
        return mount("overlay", name, f"lowerdir={layer},upperdir={top}/upper,workdir={top}/work")
    return mount_container


@pytest.fixture
def prefix(work):
    """A copy of the build's bin and lib, for users who cannot read the checkout."""
    for name in ("bin", "lib"):
        shutil.copytree(BUILD / name, work / "prefix" / name, symlinks=True)
    return work / "prefix"


@pytest.fixture
def start(work):
    """start(...) makes a Host. Name it after `pool` and `mount`, so that it ends before they do."""
    hosts = []

    def start_host(*argv, **options):
        hosts.append(Host(*argv, **options))
        return hosts[-1]

    yield start_host
    for each in hosts:
        each.kill()


@pytest.fixture
def twins(start):
    """twins(env, ...) makes Twins; `both` is for both environments. They must end alike."""
    pairs = []

    def start_twins(env, *argv, both=None, **options):
        plain = start(*argv, env=both, **options)
        pairs.append(Twins(plain, start(*argv, env={**(both or {}), **env}, **options)))
        return pairs[-1]

    yield start_twins
    for pair in pairs:
        pair.finish()
