"""detach: code goes back to its file, whoever moved it, and tools see a plain process again."""
import ctypes
import os
import platform
import re
import shutil
import signal
import struct
from pathlib import Path

import pytest

import live
from harness import CTL, HUGE, need, run, wait_until
from host import (AREA, BIG, DONTNEED, LINKED, MIDDLE, OTHER, PROGRAM, PROT_EXEC, PROT_READ, build,
                  runtime)
from live import attach, detach, entry

pytestmark = pytest.mark.usefixtures("small_code")


def relative(layout):
    base = layout[0][0]
    return [(start - base, end - base, perms, path, delta and delta - base)
            for start, end, perms, path, delta in layout]


@pytest.mark.parametrize("variables", [
    {}, {"CACHE": "/"}, {"BACKEND": "copy"}, {"EDGES": 1}, {"EDGES": 1, "BACKEND": "copy"},
    {"SYMBOLS": 1}, {"BACKEND": "shm"}, {"EDGES": 1, "BACKEND": "shm"}], ids=str)
@pytest.mark.parametrize("program, name", [(LINKED, "libbig"), (PROGRAM, "host-big")])
def test_what_the_runtime_moved_is_mapped_as_in_a_plain_process(pool, start, variables, program,
                                                                name):
    plain = start(program)
    host = start(program, env=runtime(pool, ELF=1, SEGMENTS="code,rodata", **variables))
    assert live.moved_bytes(host.pid) >= AREA
    found = entry(detach(host.pid), name)
    assert found["returned_bytes"] >= 2 * AREA and found["remaining_bytes"] == 0
    assert relative(live.layout(host.pid, name)) == relative(live.layout(plain.pid, name))
    assert host.do("sum") == plain.do("sum") and pool.used() == 0
    attach(host.pid, pool=pool)
    assert host.huge() >= AREA and host.do("sum") == plain.do("sum")


def test_edges_whose_sides_lie_apart_in_the_file_go_back(pool, work, start):
    need("ld.lld")
    library = build(work / "libbig.so", "-shared", "-fuse-ld=lld", "-Wl,-z,max-page-size=4096",
                    source="""
        const char constants[5 << 20] = { 1, [(5 << 20) - 1] = 2 };
        int last(void) { __asm__(".skip 9000000, 0"); return constants[0]; }""")
    host = start()
    host.do("open", library)

    def contents():
        with open(f"/proc/{host.pid}/mem", "rb", buffering=0) as memory:
            return [(each, os.pread(memory.fileno(), each[1] - each[0], each[0]))
                    for each in live.layout(host.pid)]

    before = contents()
    assert before[0][0][4] != before[1][0][4]
    attach(host.pid, "--edges", pool=pool)
    assert any("ht" in each.flags and each.start < before[0][0][1] for each in host.smaps())
    detach(host.pid)
    assert contents() == before


def test_edges_under_thp_lose_their_right_to_execute(start):
    plain, host = start(LINKED), start(LINKED, env=runtime(BACKEND="thp", EDGES=1, SEGMENTS="code"))
    if not host.huge("thp"):
        pytest.skip("no huge pages for files here")
    assert relative(live.layout(host.pid)) != relative(live.layout(plain.pid))
    detach(host.pid)
    assert relative(live.layout(host.pid)) == relative(live.layout(plain.pid))


@pytest.mark.parametrize("backend", ["pool", "copy"])
def test_the_hooks_of_the_runtime_still_act_as_the_file_would(pool, twins, backend):
    pair = twins(runtime(pool, BACKEND=backend)).open()
    assert pair.huge(backend) >= AREA
    detach(pair.remapped.pid)
    pair.do("patch", "code", MIDDLE)
    pair.do("sum")
    pair.do("advise", "code", MIDDLE, DONTNEED)
    pair.do("protect", "code", MIDDLE + 32, PROT_READ)
    pair.do("protect", "code", MIDDLE + 32, PROT_READ | PROT_EXEC)
    pair.do("sum")
    pair.open(OTHER).do("sum")


def test_a_plain_process_is_not_even_paused(start):
    host = start().open()
    assert detach(host.pid)["pauses"] == 0
    assert "Nothing to do" in run(CTL, "detach", host.pid).stdout


def test_code_whose_file_was_replaced_stays_and_is_named(pool, work, start):
    library = shutil.copy(BIG, work)
    host = start(env=runtime(pool, SEGMENTS="code")).open(OTHER).open(library)
    before = host.do("sum")
    os.replace(shutil.copy(OTHER, work / "new"), library)
    text = run(CTL, "detach", live.LONG_PAUSES, host.pid, status=1).stdout
    assert re.search(rf"0 B +\d+.0 MiB +{library} \(deleted\) \(file-changed\)", text)
    assert host.huge(name="libbig") >= AREA and host.huge(name="libother") == 0
    assert host.do("sum") == before


def test_a_file_that_was_changed_in_place_does_not_replace_the_running_code(pool, work, start):
    library = shutil.copy(BIG, work)
    host = start(env=runtime(pool, SEGMENTS="code")).open(library)
    before = host.do("sum")
    with open(library, "r+b") as file:
        file.seek(2 * HUGE + HUGE // 2 + 100)
        file.write(b"other bytes")
    assert entry(detach(host.pid, status=1))["reasons"] == ["modified"]
    assert host.huge() == HUGE and host.do("sum") == before


def test_a_patch_in_a_copy_is_kept(pool, start):
    host = start(env=runtime(pool, BACKEND="copy", SEGMENTS="code")).open()
    with open(f"/proc/{host.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(int(host.do("where", "code", MIDDLE), 0) + 100)
        memory.write(b"patch")
    before = host.do("sum")
    found = entry(detach(host.pid, status=1))
    assert found["reasons"] == ["modified"] and found["returned_bytes"] >= AREA - HUGE
    assert host.do("sum") == before


@pytest.mark.parametrize("is_loaded_again", [False, True])
def test_a_library_that_is_unloaded_meanwhile_is_no_failure(pool, work, start, is_loaded_again):
    """strace stops detach after it has listed the libraries, and before it compares any bytes."""
    need("strace")
    host, trace = start().open(), work / "trace"
    attach(host.pid, pool=pool)
    assert host.huge() >= AREA
    trace.touch()
    tool = start("strace", "-f", "-o", trace, "-P", "/proc/locks", "-e",
                 "inject=openat:signal=STOP:when=1", CTL, "detach", live.LONG_PAUSES, host.pid,
                 env=live.UNDER_STRACE, wait=False)
    wait_until(lambda: "stopped by SIGSTOP" in trace.read_text())
    try:
        host.do("close")
        assert host.huge() == 0
        if is_loaded_again:
            host.open()
    finally:
        os.kill(int(trace.read_text().split()[0]), signal.SIGCONT)
    assert "Nothing to do" in tool.receive() and tool.finish()[0] == 0


def test_a_posix_lock_on_the_library_is_not_lost(pool, work, start):
    library = shutil.copy(BIG, work)
    host = start().open(library)
    host.do("lock-file", library)
    attach(host.pid, pool=pool)
    assert entry(detach(host.pid, status=1))["reasons"] == ["file-locked"]
    assert re.search(rf"POSIX .* {host.pid} ", Path("/proc/locks").read_text())


@pytest.mark.parametrize("backend", ["pool", "shm"])
def test_locked_code_is_locked_again(pool, start, backend):
    host = start().open()
    assert host.do("mlockall", 1) == "ok"
    attach(host.pid, pool=pool, backend=backend)
    assert host.huge(backend) >= AREA
    detach(host.pid)
    assert all("lo" in each.flags for each in host.smaps() if "libbig" in each.path)


def test_an_image_that_another_process_uses_stays(pool, start):
    first, second = (start(PROGRAM, env=runtime(pool, ELF=1, SEGMENTS="code")) for _ in range(2))
    detach(first.pid)
    assert len(pool.images()) == 1 and second.huge() == pool.used() * HUGE > 0


def test_gdb_sets_a_breakpoint_with_no_pool_page_free(pool, start):
    need("gdb")
    host = start(LINKED, env=runtime(pool, SEGMENTS="code"))
    assert host.huge() >= AREA
    detach(host.pid)
    pool.leave(0)
    commands = ["break big_call_back", f"shell echo dladdr > /proc/{host.pid}/fd/0", "continue",
                "bt"]
    output = run("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-p", host.pid,
                 *(word for command in commands for word in ("-ex", command))).stdout
    assert re.search(r"Breakpoint 1, .*big_call_back.*#\d .* main \(", output, re.S)
    assert host.receive() == "big_call_back"


def open_uprobe(pid, path, offset):
    """A counter for one process. It ends with its descriptor."""
    kind = Path("/sys/bus/event_source/devices/uprobe/type")
    if not kind.exists():
        pytest.skip("this kernel has no uprobes")
    name = ctypes.create_string_buffer(os.fsencode(path))
    attributes = struct.pack("II48xQQ56x", int(kind.read_text()), 128, ctypes.addressof(name),
                             offset)
    number = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    fd = ctypes.CDLL(None).syscall(number, attributes, pid, -1, -1, 0)
    if fd < 0:
        pytest.skip("perf_event_open is denied")
    return open(fd, "rb", buffering=0)


def test_a_uprobe_fires_again(work, start):
    library = shutil.copy(BIG, work)
    host = start(env=runtime(BACKEND="copy", SEGMENTS="code")).open(library)
    assert host.huge("copy") >= AREA
    # Behind the landing pad, which old kernels cannot probe.
    symbols = run("nm", "-D", library).stdout
    offset = int(re.search(r"(\w+) T big_call_back", symbols)[1], 16) + 4
    with open_uprobe(host.pid, library, offset) as counter:
        assert host.do("dladdr") == "big_call_back" and counter.read(8) == bytes(8)
        detach(host.pid)
        assert host.do("dladdr") == "big_call_back" and counter.read(8) == struct.pack("Q", 1)
