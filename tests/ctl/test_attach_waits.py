"""A system call that waits during attach and detach gives the same result as without them."""
import errno

import pytest

import live
from harness import FIXTURES
from host import AREA, BIG
from live import attach, detach

pytestmark = pytest.mark.usefixtures("small_code")
# The names are those in tests/support/fixtures/waiter_calls.c.
IDLE = """read read-socket read-terminal read-eventfd read-inotify recvmsg
    recvmmsg-one accept poll select epoll-pwait sigsuspend sleep futex flock
    semop aio-one io-uring io-uring-thread write-small""".split()
NOT_TO_BE_STOPPED = """write write-socket pwritev2 sendmmsg sendfile splice recvmmsg recv-all
    read-lowat read-vmin aio-two read-timeout""".split()


@pytest.fixture
def waiting(start, wait):
    """A process that is in the call, and the answer of another one that was left alone."""
    plain, host = (start(FIXTURES / "waiter", BIG, wait) for _ in range(2))
    live.wait_until_asleep(plain.pid)
    expected = plain.do()
    if expected in (f"early=1 result=-1 errno={each}" for each in (errno.ENOSYS, errno.EPERM)):
        pytest.skip("this kernel lacks that call, or denies it")
    assert expected.startswith("early=0")
    live.wait_until_asleep(host.pid)
    return host, expected


@pytest.mark.parametrize("wait", IDLE)
def test_an_idle_process_is_attached_and_goes_on_waiting(waiting):
    host, expected = waiting
    attach(host.pid, backend="shm")
    assert host.huge("shm") >= AREA
    detach(host.pid)
    assert host.huge("shm") == 0
    live.wait_until_asleep(host.pid)
    assert host.do() == expected


@pytest.mark.parametrize("wait", NOT_TO_BE_STOPPED)
def test_a_call_that_could_return_short_or_late_is_not_interrupted(waiting):
    host, expected = waiting
    report = attach(host.pid, backend="shm", status=2)
    assert (report["refusal"], report["pauses"]) == ("in-transfer", 0)
    assert "try again" in report["stderr"] and host.huge("shm") == 0
    assert host.do() == expected
