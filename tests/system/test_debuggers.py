"""Debuggers and unwinders still see remapped code."""
import re
import resource
from pathlib import Path

import pytest

from harness import FIXTURES, need, run
from host import AREA, BIG, HOST, LINKED, build, runtime

BACKENDS = pytest.mark.parametrize("variables", [{}, {"CACHE": "/"}, {"BACKEND": "copy"}],
                                   ids=["shared", "private", "copy"])
GDB = ("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off")
HIT = "Breakpoint 1, "


def gdb(*commands, target):
    need("gdb")
    done = run(*GDB, *(word for command in commands for word in ("-ex", command)), *target,
               status=None)
    return done.stdout + done.stderr


@BACKENDS
@pytest.mark.parametrize("program, script", [(LINKED, ""), (HOST, f"open\t{BIG}\n")],
                         ids=["before-run", "pending"])
def test_a_breakpoint_set_beforehand_fires_and_reaches_nobody_else(pool, work, start, variables,
                                                                   program, script):
    env = runtime(pool, LOG=work / "log", **variables)
    (work / "script").write_text(script + "dladdr\n")
    output = gdb("set startup-with-shell on", "set breakpoint pending on", "break big_call_back",
                 "set exec-wrapper env " + " ".join(f"{key}={value}" for key, value in env.items()),
                 f"run < {work}/script", "bt", target=[program])
    assert HIT in output and re.search(r"#0 .* big_call_back", output)
    assert re.search(r"libbig.so: .* kind=code .* huge=[1-9].* reason=\S*modified",
                     (work / "log").read_text())
    assert start(LINKED, env=env).do("dladdr") == "big_call_back"


@BACKENDS
@pytest.mark.parametrize("spare_pages", [0, 4])
def test_after_attaching_a_breakpoint_fires_or_gdb_says_why_not(pool, start, variables,
                                                                spare_pages):
    host, other = (start(LINKED, env=runtime(pool, **variables)) for _ in range(2))
    assert host.huge() + host.huge("copy") >= AREA
    pool.leave(spare_pages)
    output = gdb("break big_call_back", "tbreak cmd_call",
                 f"shell printf 'dladdr\\ncall\\t0\\n' > /proc/{host.pid}/fd/0", "continue",
                 "info breakpoints", "detach", target=["-p", host.pid])
    # A breakpoint takes a pool page. Without one, gdb lists it as pending.
    assert HIT in output or re.search(r"Cannot insert breakpoint 1|<PENDING> +big_call", output)
    assert host.receive() == other.do("dladdr") == "big_call_back"


@BACKENDS
def test_exceptions_and_backtraces_pass_through_remapped_code(pool, work, variables):
    program = build(work / "unwind", "-rdynamic", BIG, f"-Wl,-rpath,{FIXTURES}", compiler="c++",
                    language="c++", source=r"""
        #include <dlfcn.h>
        #include <execinfo.h>
        #include <stdio.h>
        extern "C" int big_call_back(int (*)());
        extern "C" int thrower()
        {
            void *frames[3];
            Dl_info info;
            for (int i = 0, count = backtrace(frames, 3); i < count; i++)
                printf("%s ", dladdr(frames[i], &info) ? info.dli_sname : "?");
            throw 5;
        }
        int main()
        {
            try { big_call_back(thrower); } catch (int caught) { printf("%d", caught); }
        }""")
    done = run(program, env=runtime(pool, LOG="stderr", **variables))
    assert done.stdout == run(program).stdout == "thrower big_call_back main 5"
    assert re.search(r"libbig.so: .* kind=code .* huge=[1-9]", done.stderr)


@BACKENDS
def test_a_core_dump_has_the_same_named_frames(pool, work, variables):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    program = build(work / "crash", BIG, f"-Wl,-rpath,{FIXTURES}", source="""
        int big_call_back(int (*)(void));
        int crash(void) { __builtin_trap(); }
        int main(void) { return big_call_back(crash) + 1; }""")
    env = runtime(pool, LOG=work / "log", **variables)
    if pattern[0] in "|/@":
        # The kernel would send the core elsewhere, so gdb writes it.
        gdb("set exec-wrapper env " + " ".join(f"{key}={value}" for key, value in env.items()),
            "run", f"gcore {work}/core", target=[program])
    else:
        run(program, env=env, cwd=work, status=None,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (-1, -1)))
    core, = set(work.iterdir()) - {program, work / "log", pool.mount}
    frames = re.findall(r"^#\d .*?(\w+) \(", gdb("bt", target=[program, core]), re.M)
    assert frames[-3:] == ["crash", "big_call_back", "main"]
    assert re.search(r"libbig.so: .* kind=code .* huge=[1-9]", (work / "log").read_text())
