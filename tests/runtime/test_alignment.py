"""Alignment by p_align, and programs that an audit module would break: we load none."""
import os

import pytest

from harness import CTL, EDIT, FIXTURES, HUGE, run
from host import AREA, BIG, HOST, HOST_OBJECTS, LINKED, build, needs_p_align, runtime


@needs_p_align
def test_p_align_lets_a_start_up_library_share_on_overlayfs(pool, layer, container, start):
    run(EDIT, "--align", layer / BIG.name)
    root = container("one")
    hosts = [start(root / LINKED.name, env=runtime(pool, SEGMENTS="code"))
             for _ in range(3)]
    assert {each.huge() for each in hosts} == {pool.used() * HUGE} and pool.used() * HUGE >= AREA


def test_p_align_lets_a_pie_program_share(pool, work, start):
    program = build(work / "pie", "-pie", "-rdynamic", FIXTURES / "big.o", *HOST_OBJECTS)
    run(EDIT, "--align", program)
    hosts = [start(CTL, "run", "--", program, env=pool.env) for _ in range(3)]
    assert {each.huge() for each in hosts} == {pool.used() * HUGE} and pool.used() * HUGE >= AREA


def test_align_on_is_refused_with_what_replaces_it():
    assert "hugepageedit --align" in run(CTL, "run", "--align=on", "--", HOST, status=2).stderr


def with_tls(work, name, size, *flags):
    return build(work / f"lib{name}.so", "-shared", "-O1", *flags, source=(
        f"__thread char {name}[{size}]; char *get_{name}(void) {{ return {name}; }}"))


def linked_with(work, library):
    return build(work / "program", *HOST_OBJECTS, "-Wl,--no-as-needed", library, BIG)


@pytest.mark.parametrize("size", [2048, 65536])
@pytest.mark.parametrize("through", ["directly", "a script"])
def test_a_library_with_large_initial_exec_tls_still_loads(pool, work, start, size, through):
    program = linked_with(work, with_tls(work, "tls", size, "-ftls-model=initial-exec"))
    if through == "a script":
        program = work / "script"
        program.write_text(f"#!/bin/sh\nexec {work}/program 'one argument'\n")
        program.chmod(0o755)
    host = start(CTL, "run", "--", program, env=pool.env)
    assert host.huge() >= AREA and host.do("sum") == start(program).do("sum")
    assert open(f"/proc/{host.pid}/comm").read() == "program\n"
    assert host.finish() == (0, "")


def test_a_thread_with_the_smallest_stack_still_starts(start):
    smallest = os.sysconf("SC_THREAD_STACK_MIN")
    assert start(CTL, "run", "--", HOST).do("thread", smallest) == "ok"


def test_a_malloc_wrapper_may_count_in_a_thread_local_variable(work, start):
    wrapper = build(work / "libwrapper.so", "-shared", source="""
        void *__libc_malloc(unsigned long size);
        __thread int nr_calls;
        void *malloc(unsigned long size) { nr_calls++; return __libc_malloc(size); }""")
    program = linked_with(work, wrapper)
    assert start(CTL, "run", "--", program).do("sum") == start(program).do("sum")
