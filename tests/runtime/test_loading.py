"""dlopen and its relatives find the same files, and what they load is remapped."""
import os
import shutil
import struct

import pytest

import smaps
from harness import FIXTURES, HUGE, need, wait_until
from host import AREA, BIG, HOST, HOST_OBJECTS, MIDDLE, OTHER, build, reasons, records, runtime

BARE = FIXTURES / "libbare.so"
BIG_OBJECT = FIXTURES / "big.o"


@pytest.fixture
def opener(work):
    """A library whose RUNPATH is the only way to libbig.so."""
    (work / "inner").mkdir()
    shutil.copy(BIG, work / "inner")
    shutil.copy(BARE, work / "inner")
    return shutil.copy(FIXTURES / "libopener.so", work)


@pytest.mark.parametrize("name, mode", [
    ("libbig.so", 0), ("$ORIGIN/inner/libbig.so", 0), ("libbig.so", os.RTLD_DEEPBIND)])
def test_a_library_opens_another_by_its_own_paths(pool, opener, twins, name, mode):
    pair = twins(runtime(pool, BACKEND="pool,shm")).open(opener)
    assert pair.do("inner", name, mode).startswith("ok")
    pair.do("sum")
    assert pair.huge("shm" if mode else "pool") >= AREA


@pytest.mark.parametrize("name, size", [("libbig.so", 0), (BIG, AREA)], ids=["name", "path"])
def test_a_new_namespace_is_remapped_when_opened_by_path(pool, opener, twins, name, size):
    pair = twins(runtime(pool, BACKEND="pool,shm")).open(opener)
    assert pair.do("inner", name, 0, 1).startswith("ok")
    pair.do("sum")
    assert size <= pair.huge("shm") <= 2 * size and pair.huge() == 0


def test_a_library_without_init_that_is_opened_by_name_waits_for_the_next_load(pool, opener, twins):
    pair = twins(runtime(pool)).open(opener)
    assert pair.do("inner", "libbare.so").startswith("ok")
    pair.do("sum")
    assert pair.huge() == 0
    assert pair.open(OTHER).huge(name="libbare") >= AREA


@pytest.mark.parametrize("library", [BIG, BARE], ids=["with-init", "without"])
def test_each_load_is_remapped_once_however_often_it_is_opened(pool, start, library):
    host = start(env=runtime(pool, LOG="stderr"))
    for count in range(1, 4):
        assert host.open(library).open(library).huge(name=library.name) >= AREA
        host.open(FIXTURES / "libopener.so").do("close")
        assert len(records(host.stderr(), library.name)) == count
        host.open(library)
        assert [host.do("close") for _ in range(3)] == ["ok"] * 3 and host.huge() == 0


def test_headers_that_lie_at_the_end_of_the_file_are_found(pool, work, twins):
    image = bytearray(BIG.read_bytes())
    offset, count = struct.unpack_from("=Q", image, 0x20)[0], image[0x38]
    image += bytes(-len(image) % 8)
    struct.pack_into("=Q", image, 0x20, len(image))
    (work / "lib.so").write_bytes(image + image[offset:offset + 56 * count])
    assert twins(runtime(pool)).open(work / "lib.so").huge() >= AREA


def test_rpath_counts_too(pool, work, opener, twins):
    build(opener, "-shared", FIXTURES / "opener.o", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/inner")
    pair = twins(runtime(pool)).open(opener)
    assert pair.do("inner", "libbig.so").startswith("ok")
    assert pair.huge() >= AREA


def test_a_deeply_bound_library_opens_another(pool, opener, twins):
    pair = twins(runtime(pool, BACKEND="pool,shm"))
    pair.do("open", opener, os.RTLD_DEEPBIND)
    assert pair.do("inner", "libbig.so").startswith("ok")
    assert pair.huge("shm") >= AREA and pair.huge() == 0


def test_a_constructor_opens_a_library(pool, opener, twins):
    pair = twins(runtime(pool), both={"OPEN_IN_CONSTRUCTOR": "libbig.so"}).open(opener)
    assert pair.huge() >= AREA
    pair.do("inner", "-")
    pair.do("sum")


@pytest.mark.parametrize("name, mode", [
    ("libnone.so", 0), ("/none/libnone.so", 0), ("libbig.so", os.RTLD_NOLOAD), ("/etc/passwd", 0)])
def test_a_failure_has_the_same_text_and_errno(pool, opener, twins, name, mode):
    pair = twins(runtime(pool)).open(opener)
    assert not pair.do("inner", name, mode).startswith("ok")
    assert pair.huge() == 0


def test_a_dependency_is_remapped(pool, work, twins):
    outer = build(work / "libouter.so", "-shared", f"-L{FIXTURES}", "-Wl,--no-as-needed", "-lbig",
                  f"-Wl,-rpath,{FIXTURES}", source="int outer;")
    assert twins(runtime(pool)).open(outer).huge(name="libbig") >= AREA


def test_a_library_without_init_is_remapped(pool, twins):
    assert twins(runtime(pool)).open(BARE).huge() >= AREA


def test_a_program_built_for_gprof_is_remapped(pool, work, twins):
    program = build(work / "profiled", "-pg", "-no-pie", "-rdynamic", *HOST_OBJECTS)
    assert twins(runtime(pool), program, cwd=work).open().huge() >= AREA


@pytest.mark.parametrize("cache", ["", "/"])
def test_dlclose_leaves_no_mapping_and_no_private_page(pool, start, cache):
    host = start(env=runtime(pool, DATA="pool", CACHE=cache or pool.mount)).open()
    assert host.huge() >= AREA
    host.do("close")
    assert not any("ht" in each.flags or "libbig" in each.path for each in host.smaps())
    assert pool.used() << 21 == sum(image.stat().st_size for image in pool.images())
    assert bool(pool.images()) == (not cache)


def test_1000_loads_at_one_address_run_the_right_code_and_leak_nothing(pool, twins):
    pair = twins(runtime(pool, SEGMENTS="code,rodata"))
    pair.do("cycle", 4, BIG, OTHER)
    before = len(pair.remapped.smaps()), pool.used()
    assert int(pair.do("cycle", 1000, BIG, OTHER)) == 500 * (1000 + MIDDLE + 2 * (2000 + MIDDLE))
    assert (len(pair.remapped.smaps()), pool.used()) == before
    assert pair.open().huge() >= AREA


def test_a_replacement_of_equal_name_size_and_mtime_gets_its_own_image(pool, work, start):
    def install(library):
        shutil.copy(library, work / "new")
        os.truncate(work / "new", 64 << 20)
        os.utime(work / "new", (1, 1))
        (work / "new").rename(work / "lib.so")
        return work / "lib.so"

    old = start(env=runtime(pool)).open(install(BIG))
    new = start(env=runtime(pool)).open(install(OTHER))
    assert (old.do("call", MIDDLE), new.do("call", MIDDLE)) == ("1080", "2080")
    assert old.huge() >= AREA and new.huge() >= AREA
    assert old.do("advise", "code", MIDDLE, 4) == "ok" and old.do("call", MIDDLE) == "1080"


def test_a_file_rewritten_in_place_without_a_build_id_gets_its_own_image(pool, work, start):
    answers = []
    for name in ("big.o", "other.o"):
        built = build(work / "built", "-shared", "-Wl,--build-id=none", FIXTURES / name)
        (work / "lib.so").write_bytes(built.read_bytes().ljust(40 << 20, b"\0"))
        os.utime(work / "lib.so", (1, 1))
        host = start(env=runtime(pool)).open(work / "lib.so")
        assert host.huge() >= AREA
        answers.append(host.do("call", MIDDLE))
        host.finish()
    assert answers == ["1080", "2080"]


def test_a_file_replaced_between_load_and_remap_is_left_alone(pool, work, opener, start):
    host = start(env=runtime(pool, LOG="stderr")).open(opener)
    assert host.do("inner", "libbare.so").startswith("ok") and host.huge() == 0
    shutil.copy(OTHER, work / "new")
    os.rename(work / "new", work / "inner/libbare.so")
    assert host.do("call", MIDDLE) == "1080"
    host.open(BIG)
    assert reasons(host.stderr(), "libbare") == ["file-changed"]


def layout(host, name):
    """The permissions from the file's start to its BSS, with equal neighbours joined."""
    first, last = smaps.of_file(host.smaps(), name)[0].start, int(host.do("where", "bss", 0), 16)
    changes = [(each.start - first, each.perms) for each in host.smaps()
               if first <= each.start <= last]
    return [now for before, now in zip([(0, "")] + changes, changes) if before[1] != now[1]]


@pytest.mark.parametrize("linker, flags", [
    ("bfd", "-Wl,-z,noseparate-code"), ("bfd", "-Wl,-z,separate-code,-z,norelro"), ("gold", "-O2"),
    ("lld", "-O2"), ("lld", "-Wl,-z,separate-loadable-segments"), ("mold", "-O2"),
    ("bfd", "-Wl,-z,max-page-size=0x200000")])
@pytest.mark.parametrize("form", ["-shared", "-pie", "-no-pie"])
def test_every_linker_gives_the_same_bytes_and_permissions(pool, work, twins, linker, flags, form):
    need(f"ld.{linker}")
    main = [] if form == "-shared" else ["-rdynamic", *HOST_OBJECTS]
    linked = build(work / "linked", form, f"-fuse-ld={linker}", flags, BIG_OBJECT, *main)
    pair = twins(runtime(pool, ELF=1), linked if main else HOST)
    if not main:
        pair.open(linked)
    pair.do("sum")
    assert pair.do("brk") == "ok"
    assert pair.huge() >= AREA and pair.huge("copy", "rw-p") >= AREA
    assert layout(pair.remapped, "linked") == layout(pair.plain, "linked")


def test_eight_loads_at_a_nonzero_base_with_a_large_relro(pool, work, twins):
    source = """
        const void *const table[1 << 20] = { table };
        __attribute__((section(".one"))) int one = 1;
        __attribute__((section(".two"))) const int two = 2;
        __attribute__((section(".three"))) int three(void) { return 3; }"""
    starts = [f"-Wl,--section-start=.{name}={0x20000000 + i * 0x1000000:#x}"
              for i, name in enumerate(["one", "two", "three"])]
    linked = build(work / "linked", "-shared", "-Wl,-Ttext-segment=0x10000000,-z,relro", *starts,
                   BIG_OBJECT, source=source)
    pair = twins(runtime(pool)).open(linked)
    pair.do("sum")
    assert pair.huge() >= AREA
    assert layout(pair.remapped, "linked") == layout(pair.plain, "linked")


def test_a_file_without_section_headers(pool, work, twins):
    image = bytearray(BIG.read_bytes())
    image[0x28:0x30] = bytes(8)
    image[0x3c:0x40] = bytes(4)
    (work / "lib.so").write_bytes(image)
    pair = twins(runtime(pool)).open(work / "lib.so")
    pair.do("sum")
    assert pair.huge() >= AREA


def test_a_program_started_through_the_loader(pool, start, twins):
    loader = next(each.path for each in start().smaps() if "/ld-" in each.path)
    pair = twins(runtime(pool, ELF=1), loader, FIXTURES / "host-big")
    pair.do("sum")
    assert pair.huge(name="host-big") >= AREA


def test_what_was_written_before_the_remap_survives_and_stays_private(pool, twins, start):
    """libbare.so has no _init, so its remap waits for the next load."""
    pair = twins(runtime(pool), both={"LD_LIBRARY_PATH": FIXTURES})
    pair.do("open-and-patch", "libbare.so", MIDDLE)
    pair.open(FIXTURES / "libopener.so").open(BARE)
    assert pair.do("call", MIDDLE) == "1000" and pair.do("peek", "bss", MIDDLE) == "7"
    assert 0 < pair.huge() < pool.images()[0].stat().st_size
    assert pair.huge("copy", "rw-p") >= AREA
    clean = start(env=runtime(pool)).open(BARE)
    assert clean.do("call", MIDDLE) == "1080"
    # Only a load by path is sure to get the fixed offset, and each offset has its own images.
    offsets = {smaps.of_file(each.smaps(), "libbare")[0].start % HUGE
               for each in (pair.remapped, clean)}
    assert len(pool.images()) == 2 * len(offsets)


def test_text_relocations_survive(pool, work, twins):
    source = r"""
        __asm__(".text\n.zero 3 << 20\n.balign 8\nplace: .quad place\n.zero 3 << 20\n");
        extern char *place __attribute__((visibility("hidden")));
        __attribute__((constructor)) static void check(void)
        {
            if (place != (char *)&place)
                __builtin_trap();
        }"""
    linked = build(work / "libtext.so", "-shared", "-Wl,-z,notext", BIG_OBJECT, source=source)
    for _ in range(2):
        assert twins(runtime(pool)).open(linked).huge() >= AREA


@pytest.mark.parametrize("backend", ["pool", "shm", "copy"])
def test_a_library_is_remapped_after_the_main_thread_has_ended(dev_shm, pool, start, backend):
    host = start(env=runtime(pool, BACKEND=backend, SEGMENTS="code"))
    main, host.pid = host.pid, int(host.do("hand-over", 1))
    wait_until(lambda: not smaps.read(main))
    assert host.open().huge(backend) >= AREA and host.do("call", MIDDLE) == "1080"
    assert host.do("patch", "code", MIDDLE) == "ok" and host.finish() == (0, "")
