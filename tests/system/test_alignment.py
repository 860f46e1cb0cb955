"""True alignment where the filesystem gives none: libhp-align.so, and p_align."""
import os

import pytest

import smaps
from harness import ALIGN, CTL, EDIT, FIXTURES, HUGE, need, run
from host import (AREA, BIG, HOST, HOST_OBJECTS, LAYOUTS, LINKED, OTHER, build, needs_p_align,
                  runtime)


def base(host, name="libbig"):
    return smaps.of_file(host.smaps(), name)[0].start


@pytest.mark.parametrize("setup", LAYOUTS)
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


@needs_p_align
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


@pytest.mark.parametrize("options", [[], ["--align=auto"], ["--align=off"], ["--align=on"]])
def test_run_loads_the_module_only_when_it_is_asked_to(container, start, options):
    root = container("one")
    host = start(CTL, "run", *options, "--", root / LINKED.name, env={"LD_LIBRARY_PATH": root})
    assert bool(smaps.of_file(host.smaps(), ALIGN.name)) == (options == ["--align=on"])
    assert host.do("getenv", "GLIBC_TUNABLES") == "(unset)"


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
    host = start(CTL, "run", "--align=on", "--", program, env=pool.env)
    assert host.huge() >= AREA and host.do("sum") == start(program).do("sum")
    assert open(f"/proc/{host.pid}/comm").read() == "program\n"
    assert host.finish() == (0, "")


def test_a_thread_with_the_smallest_stack_still_starts(start):
    smallest = os.sysconf("SC_THREAD_STACK_MIN")
    assert start(CTL, "run", "--align=on", "--", HOST).do("thread", smallest) == "ok"


def test_a_malloc_wrapper_may_count_in_a_thread_local_variable(work, start):
    wrapper = build(work / "libwrapper.so", "-shared", source="""
        void *__libc_malloc(unsigned long size);
        __thread int nr_calls;
        void *malloc(unsigned long size) { nr_calls++; return __libc_malloc(size); }""")
    program = linked_with(work, wrapper)
    assert start(CTL, "run", "--align=on", "--", program).do("sum") == start(program).do("sum")


def test_plugins_find_the_room_for_tls_that_they_have_without_the_module(work, start):
    program = linked_with(work, with_tls(work, "first", 3000, "-ftls-model=initial-exec"))
    dialect = "-mtls-dialect=" + ("gnu2" if os.uname().machine == "x86_64" else "desc")
    plugins = [with_tls(work, "second", 2000, dialect),
               with_tls(work, "third", 1000, "-ftls-model=initial-exec")]
    plain, aligned = start(program), start(CTL, "run", "--align=on", "--", program)
    for plugin in plugins:
        assert aligned.do("open", plugin) == plain.do("open", plugin)


def test_starting_over_keeps_the_name_of_a_script(work, start):
    script = work / "script"
    script.write_text(
        f"#!{linked_with(work, with_tls(work, 'tls', 8192, '-ftls-model=initial-exec'))}\n")
    script.chmod(0o755)
    plain, aligned = start(script, "word"), start(CTL, "run", "--align=on", "--", script, "word")
    assert aligned.do("getenv", "LD_AUDIT") == "(unset)"
    for name in ("comm", "cmdline"):
        assert len({open(f"/proc/{each.pid}/{name}").read() for each in (aligned, plain)}) == 1


def test_starting_over_needs_no_proc(work, mount, start):
    need("unshare")
    program = linked_with(work, with_tls(work, "tls", 8192, "-ftls-model=initial-exec"))
    hidden = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /proc && exec "$@"',
              mount("tmpfs", "empty")]
    host = start(*hidden, "env", f"LD_AUDIT={ALIGN}", program)
    assert host.do("getenv", "LD_AUDIT") == "(unset)"
    assert host.do("sum") == start(program).do("sum")
