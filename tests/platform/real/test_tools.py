"""Debuggers, profilers and crash handlers: after detach, and with --symbols."""
import os
import re
import shutil
import sys

import pytest

import live
import profiles
from harness import BUILD, CTL, HUGE, need, run
from host import AREA, PROGRAM, build, runtime

TOOLS = BUILD / "real"
NAMES = ["first", "second", "third", "fourth"]
# Each function lies alone in a huge page, between two others whose names must never be printed.
LIBRARY = "".join(f"""
    void before_{name}(void) {{ __asm__ volatile(".skip 2097152"); }}
    void {name}(void (*next)(void)) {{ next(); __asm__ volatile(""); }}
    void spin_{name}(void) {{ for (;;) __asm__ volatile(""); }}
    void after_{name}(void) {{ __asm__ volatile(".skip 2097152"); }}""" for name in NAMES)
CHAIN = """
    #include <stdio.h>
    #include <unistd.h>
    #ifdef __cplusplus
    extern "C" {
    #endif
    void first(void (*)(void)), second(void (*)(void));
    void third(void (*)(void)), fourth(void (*)(void));
    #ifdef __cplusplus
    }
    #endif
    static void innermost(void) { puts("ready"); fflush(stdout); getchar(); __builtin_trap(); }
    static void to_fourth(void) { fourth(innermost); }
    static void to_third(void) { third(to_fourth); }
    static void to_second(void) { second(to_third); }
    """
HANDLERS = {
    "glog": ("#include <glog/logging.h>", "google::InitGoogleLogging(argv[0]);"
             "google::InstallFailureSignalHandler();", "libglog"),
    # Debian's build cannot unwind through a signal frame, so glibc finds the addresses for it.
    "abseil": ("""
        #include <absl/debugging/symbolize.h>
        #include <execinfo.h>
        #include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        static void trace(int) {
            void *frames[32];
            char name[99];
            for (int i = 0, count = backtrace(frames, 32); i < count; i++)
                if (absl::Symbolize(frames[i], name, sizeof(name)))
                    fprintf(stderr, "%s\\n", name);
            _exit(1);
        }""", "absl::InitializeSymbolizer(argv[0]); signal(SIGILL, trace); signal(SIGTRAP, trace);",
               "absl_symbolize"),
}


@pytest.fixture
def library(work):
    return build(work / "libchain.so", "-shared", "-fno-toplevel-reorder", "-Wl,--build-id",
                 source=LIBRARY)


def tool(path):
    if not (TOOLS / path).exists():
        pytest.skip(f"{TOOLS / path} is missing; run make deps-real")
    return TOOLS / path


def named(text):
    return re.findall(r"\b((?:before_|after_|spin_)?(?:first|second|third|fourth))\b", text)


@pytest.mark.parametrize("handler", HANDLERS)
@pytest.mark.parametrize("hot", [None, [1, 3, 5, 7], [3, 7]], ids=str)
def test_a_crash_trace_has_the_right_names(pool, work, start, library, handler, hot):
    include, install, packages = HANDLERS[handler]
    flags = run("pkg-config", "--libs", *packages.split()).stdout.split()
    program = build(work / "crash", library, *flags, compiler="c++", language="c++", source=f"""
        {include}
        {CHAIN}
        int main(int, char **argv) {{ {install} first(to_second); }}""")
    options = []
    if hot:
        options = ["--profile",
                   profiles.write(work / "p", profiles.entry(library, dict.fromkeys(hot, 50)))]
    traces = []
    for launcher in ([], [CTL, "run", "--backend=pool", "--symbols", *options, "--"]):
        host = start(*launcher, program, env=pool.env, cwd=work)
        assert (host.huge() >= AREA) == bool(launcher)
        traces.append(named(host.finish()[1]))
    assert traces[0] == traces[1] == NAMES[::-1]


@pytest.fixture
def waiting(work, library):
    return build(work / "wait", library, source=CHAIN + "int main(void) { first(to_second); }")


@pytest.mark.parametrize("hot", [None, [3, 7]], ids=str)
def test_eu_stack_has_the_right_names_with_symbols(pool, work, start, library, waiting, hot):
    need("eu-stack")
    profile = hot and profiles.write(work / "p", profiles.entry(library, dict.fromkeys(hot, 50)))
    host = start(waiting, env=runtime(pool, SYMBOLS=1, PROFILE=profile or ""))
    assert host.huge() >= AREA
    assert named(run("eu-stack", "-p", host.pid).stdout) == NAMES[::-1]


@pytest.mark.parametrize("command",
                         [["eu-stack", "-p"], ["gdb", "-nx", "-batch", "-ex", "bt", "-p"]],
                         ids=lambda command: command[0])
def test_a_stack_is_as_in_a_plain_process_after_detach(pool, start, waiting, command):
    need(command[0])
    host = start(waiting, env=runtime(pool, EDGES=1))
    assert host.huge() >= AREA
    live.detach(host.pid)
    assert named(run(*command, host.pid).stdout) == NAMES[::-1]
    live.attach(host.pid, pool=pool)
    assert host.huge() >= AREA


def test_perf_names_and_annotates_after_detach(pool, work, start, library):
    need("perf", "objdump")
    program = build(work / "spin", library, source="""
        #include <unistd.h>
        void spin_second(void);
        int main(void) { write(1, "ready\\n", 6); spin_second(); }""")
    host = start(program, env=runtime(pool))
    assert host.huge() >= AREA
    live.detach(host.pid)
    perf = {"cwd": work, "env": {"HOME": work}}
    run("perf", "record", "-o", "data", "-e", "cpu-clock:u", "--call-graph", "dwarf", "-p",
        host.pid, "sleep", 0.3, **perf)
    stacks = run("perf", "script", "-i", "data", "-F", "ip,sym", "--no-inline", **perf).stdout
    assert set(named(stacks)) == {"spin_second"} and " main" in stacks
    assert re.search(r"\b(jmp|b)\b",
                     run("perf", "annotate", "-i", "data", "--stdio", "spin_second", **perf).stdout)


@pytest.mark.parametrize("command", [["bin/py-spy", "dump", "--native", "--pid"],
                                     ["bin/pystack", "remote",
                                      "--native"]], ids=lambda words: words[0][4:])
def test_python_stack_tools_see_a_plain_process_after_detach(pool, start, command):
    script = "def outer():\n    print('ready', flush=True)\n    input()\nouter()"
    plain = start(sys.executable, "-c", script)
    host = start(CTL, "run", "--edges", "--backend=pool", "--", sys.executable, "-c", script,
                 env=pool.env)
    assert host.huge() >= HUGE
    live.detach(host.pid)

    def stack(process):
        live.wait_until_asleep(process.pid)
        text = run(tool(f"python/{command[0]}"), *command[1:], process.pid).stdout
        return re.sub(rf"0x\w+|{process.pid}", "", text)

    assert all(stack(host) == stack(plain) for _ in range(8)) and "outer" in stack(host)


def test_promtool_accepts_the_metrics(pool, work, start):
    program = shutil.copy(PROGRAM, os.fsdecode(os.fsencode(work) + b'/a"b\\c\xff\t'))
    assert start(program, env=runtime(pool, ELF=1)).huge() >= AREA
    metrics = run(CTL, "status", "--all", "--prometheus", env=pool.env).stdout
    assert 'huge="yes"} 1' in metrics
    done = run(tool("prometheus/usr/bin/promtool"), "check", "metrics", input=metrics)
    assert done.stdout + done.stderr == ""
