"""In a musl program, the runtime's musl build works and its glibc build does nothing."""
from harness import BUILD
from host import AREA, DONTNEED, MIDDLE, runtime

MUSL = BUILD / "libc/musl"
HOST = MUSL / "tests/host-linked"
OTHER = MUSL / "tests/libother.so"
PRELOAD = MUSL / "lib/libhp-preload.so"


def use_the_hooks(pair):
    assert pair.do("patch", "code", MIDDLE) == "ok"
    assert pair.do("advise", "rodata", MIDDLE, DONTNEED) == "ok"
    assert pair.do("churn", 10) == "ok"
    assert pair.do("fork-and-write") == " ".join("0" * 9)
    pair.do("sum")


def test_the_musl_build_remaps_start_up_and_opened_libraries(pool, twins):
    pair = twins(runtime(pool, LD_PRELOAD=PRELOAD, DATA="pool"), HOST)
    assert any("musl" in each.path and "libc.so" in each.path for each in pair.remapped.smaps())
    pair.do("sum")
    assert pair.huge(name="libbig") >= AREA
    pair.open(OTHER).do("sum")
    assert pair.huge(name="libother") >= AREA
    use_the_hooks(pair)


def test_the_glibc_build_does_nothing(pool, twins):
    pair = twins(runtime(pool), HOST)
    pair.do("sum")
    pair.open(OTHER)
    use_the_hooks(pair)
    assert pair.huge() == pool.used() == 0
