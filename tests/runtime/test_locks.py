"""No hook waits for the loader's list lock, which a dl_iterate_phdr callback may hold for ever."""
import pytest

from harness import FIXTURES, PRELOAD, TIMEOUT
from host import AREA, BIG, DONTNEED, LINKED, MIDDLE, PROGRAM, runtime

SITTER = FIXTURES / "libsitter.so"
OPERATIONS = {
    "dlsym": [("lookup", "big_area")],
    "dlopen-by-name": [("open", BIG.name)],
    "dlopen-by-path": [("open", BIG)],
    "dlopen-null": [("open-program",)],
    "dlclose": [("close",)],
    "mmap-family": [("churn", 1), ("patch", "code", MIDDLE), ("advise", "data", MIDDLE, DONTNEED),
                    ("fixed", "rodata", MIDDLE), ("unmap", "code", MIDDLE + 40)],
    "fork": [("fork",)],
}


@pytest.fixture(autouse=True)
def short_timeout(monkeypatch):
    """Here a failure is a hang, and other test runs wait for this one."""
    monkeypatch.setattr("host.TIMEOUT", TIMEOUT / 10)


@pytest.fixture
def hosts(pool, start):
    """hosts(program, variables) yields a plain host, then one with the runtime."""
    def start_each(program, variables=None):
        yield start(program, env={"LD_PRELOAD": SITTER, **(variables or {})})
        env = runtime(pool, ELF=1, LD_PRELOAD=f"{PRELOAD}:{SITTER}")
        remapped = start(program, env={**env, **(variables or {})})
        assert remapped.huge() >= AREA
        yield remapped
    return start_each


def perform(host, commands):
    for words in commands:
        assert host.do(*words).startswith("ok"), words


@pytest.mark.parametrize("process", ["parent", "child"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_call_goes_through_while_a_thread_is_in_a_callback(hosts, operation, process):
    for host in hosts(LINKED):
        host.open(BIG.name)
        assert host.do("run", "sitter_start") == "0"
        if process == "child":
            assert host.do("fork") == "ok"
        perform(host, OPERATIONS[operation])
        assert host.finish() == (0, "")


def test_a_segment_can_be_mapped_while_a_thread_is_in_a_callback(hosts):
    sums = set()
    for host in hosts(LINKED):
        assert host.do("run", "sitter_start") == "0"
        sums.add(host.do("selfmap", BIG, 0, AREA))
    assert len(sums) == 1 and sums != {"0"}


def test_a_program_starts_although_a_constructor_left_a_thread_in_a_callback(hosts):
    """This constructor runs before anything has called the runtime."""
    for host in hosts(PROGRAM, {"SIT_IN_CONSTRUCTOR": 1}):
        assert host.do("call", MIDDLE) == "1080"
        assert host.finish() == (0, "")


def test_every_call_goes_through_after_a_constructor_left_a_thread_in_a_callback(hosts):
    for host in hosts(LINKED, {"SIT_IN_CONSTRUCTOR": 1}):
        for name in ("dlopen-by-name", "dlsym", "dlclose", "dlopen-by-path", "dlopen-null", "fork",
                     "mmap-family"):
            perform(host, OPERATIONS[name])
        assert host.finish() == (0, "")
