"""Libraries on filesystems that do not align them: libhp-align.so, p_align, and containers."""
import ctypes
import os
import platform
import resource
import shutil

import pytest

import smaps
from harness import ALIGN, CTL, EDIT, FIXTURES, HUGE, run
from host import (AREA, BIG, HOST, HOST_OBJECTS, LINKED, OTHER, build, lands_aligned, records,
                  runtime)

GLIBC = tuple(map(int, (os.environ.get("HP_GLIBC") or platform.libc_ver()[1] or "0").split(".")))
modern = pytest.mark.skipif(GLIBC < (2, 35), reason="needs glibc 2.35")


@pytest.fixture
def layer(work):
    (work / "lower").mkdir()
    for path in (BIG, OTHER, LINKED):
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


def base(host, name="libbig"):
    return smaps.of_file(host.smaps(), name)[0].start


def test_a_random_phase_gets_a_private_copy_a_reason_and_no_image(pool, container, start):
    root = container("one")
    if lands_aligned(root):
        pytest.skip("this kernel aligns files on overlayfs")
    env = runtime(pool, LD_AUDIT="", LOG="stderr", SEGMENTS="code")
    hosts = [start(root / LINKED.name, env=env) for _ in range(4)]
    unaligned = [each for each in hosts if base(each) % HUGE]
    assert unaligned and all(each.huge() >= AREA for each in hosts)
    assert {tuple(records(each.stderr())[0]["reason"]) for each in unaligned} == {("random-phase",)}
    assert len(pool.images()) == (len(unaligned) < len(hosts))


@modern
def test_run_shares_one_copy_between_two_containers(pool, container, start):
    roots = [container("one"), container("two")]
    hosts = [start(CTL, "run", "--", root / LINKED.name, env=pool.env) for root in roots * 4]
    assert {each.huge() for each in hosts} == {pool.used() * HUGE} and pool.used() * HUGE >= AREA
    assert len({each.do("sum") for each in hosts}) == 1


def test_a_file_that_a_container_changed_is_not_shared(pool, container, start):
    one, two = container("one"), container("two")
    (two / BIG.name).write_bytes(BIG.read_bytes().replace(b"\x50" * 64, b"\x51" * 64))
    hosts = [start(root / LINKED.name, env=runtime(pool, LD_AUDIT=ALIGN)) for root in (one, two)]
    for root, host in zip((one, two), hosts):
        assert host.huge() >= AREA and host.do("sum") == start(root / LINKED.name).do("sum")


def legacy_layout():
    ctypes.CDLL(None).personality(0x200000)


def unlimited_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (resource.RLIM_INFINITY,) * 2)


@pytest.mark.parametrize("setup", [None, legacy_layout, unlimited_stack])
def test_the_module_aligns_start_up_and_later_libraries_and_keeps_them_random(container, start,
                                                                              setup):
    root = container("one")
    env = runtime(LD_AUDIT=ALIGN, BACKEND="copy", SEGMENTS="code")
    hosts = [start(root / LINKED.name, env=env, preexec_fn=setup).open(root / OTHER.name)
             for _ in range(5)]
    assert {base(each, name) % HUGE for each in hosts for name in ("libbig", "libother")} == {0}
    assert len({base(each) for each in hosts}) > 1
    plugs = [each for each in hosts[0].smaps() if each.perms == "---p" and not each.path]
    assert len(plugs) <= len([each for each in start(root / LINKED.name).smaps()
                              if each.perms == "---p"])


def test_the_module_allows_for_a_p_align_of_64_kib(mount, start):
    library = build(mount("tmpfs", "tmp") / BIG.name, "-shared", "-Wl,-z,max-page-size=0x10000",
                    FIXTURES / "big.o")
    env = runtime(LD_AUDIT=ALIGN, BACKEND="copy", SEGMENTS="code")
    assert {base(start(env=env).open(library)) % HUGE for _ in range(8)} == {0}


@modern
def test_p_align_does_without_the_module(pool, layer, container, start):
    run(EDIT, "--align", layer / BIG.name)
    root = container("one")
    hosts = [start(root / LINKED.name, env=runtime(pool, LD_AUDIT="", SEGMENTS="code"))
             for _ in range(3)]
    assert {each.huge() for each in hosts} == {pool.used() * HUGE} and pool.used() * HUGE >= AREA


def test_p_align_lets_a_pie_program_share(pool, work, start):
    program = build(work / "pie", "-pie", "-rdynamic", FIXTURES / "big.o", *HOST_OBJECTS)
    run(EDIT, "--align", program)
    hosts = [start(CTL, "run", "--", program, env=pool.env) for _ in range(3)]
    assert {each.huge() for each in hosts} == {pool.used() * HUGE} and pool.used() * HUGE >= AREA


@modern
def test_auto_uses_the_module_only_where_it_is_needed(container, work, start):
    def audits(*words, **options):
        return "libhp-align" in start(CTL, "run", *words, **options).do("getenv", "LD_AUDIT")

    root = container("one")
    assert audits("--", root / LINKED.name) == (not lands_aligned(root))
    assert audits("--", HOST, env={"LD_LIBRARY_PATH": root}) == (not lands_aligned(root))
    assert not audits("--align=off", "--", root / LINKED.name)
    assert audits("--align=on", "--", HOST)
    if lands_aligned(FIXTURES) and lands_aligned(work) and os.geteuid() == 0:
        assert audits("--", HOST) == (not lands_aligned("/usr/lib"))


@pytest.mark.parametrize("size", [2048, 65536])
@pytest.mark.parametrize("through", ["directly", "a script"])
def test_a_library_with_large_initial_exec_tls_still_loads(pool, work, start, size, through):
    library = build(work / "libtls.so", "-shared", "-ftls-model=initial-exec",
                    source=f"__thread char tls[{size}]; char *get(void) {{ return tls; }}")
    program = build(work / "program", *HOST_OBJECTS, "-Wl,--no-as-needed", library, BIG)
    if through == "a script":
        program = work / "script"
        program.write_text(f"#!/bin/sh\nexec {work}/program 'one argument'\n")
        program.chmod(0o755)
    host = start(CTL, "run", "--align=on", "--", program, env=pool.env)
    assert host.huge() >= AREA and host.do("sum") == start(program).do("sum")
    assert open(f"/proc/{host.pid}/comm").read() == "program\n"
    assert host.finish() == (0, "")


def test_a_thread_with_the_smallest_stack_still_starts(start):
    smallest = os.sysconf("SC_THREAD_STACK_MIN")
    assert start(CTL, "run", "--align=on", "--", HOST).do("thread", smallest) == "ok"
