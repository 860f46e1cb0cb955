"""Debuggers and unwinders still see remapped code."""
import os
import re
import resource
from pathlib import Path

import pytest

import smaps
from harness import FIXTURES, HUGE, need, need_shm, run
from host import AREA, BIG, HOST, LINKED, build, reasons, runtime

GDB = ("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off")
HIT = "Breakpoint 1, "
KERNEL = tuple(map(int, re.match(r"(\d+)\.(\d+)", os.uname().release).groups()))
# These kernels refuse a debugger's write to a read-only pool page.
REFUSES_WRITES = (6, 1) <= KERNEL < (6, 14)
SAVE_SMAPS = """
    #include <stdio.h>
    static void save_smaps(const char *path)
    {
        FILE *from = fopen("/proc/self/smaps", "r"), *to = fopen(path, "w");
        for (int c; (c = getc(from)) != EOF;)
            putc(c, to);
        fclose(to);
    }"""


@pytest.fixture(params=[{"BACKEND": "shm"}, {}, {"CACHE": "/"}, {"BACKEND": "copy"}],
                ids=["shm", "shared", "private", "copy"])
def variables(request):
    if request.param.get("BACKEND") == "shm":
        need_shm()
    return request.param


def moved_bytes(saved_smaps):
    mappings = smaps.parse(saved_smaps.read_text())
    return sum(smaps.huge_bytes(mappings, backend, name="libbig")
               for backend in ("pool", "shm", "copy"))


def gdb(*commands, target):
    need("gdb")
    done = run(*GDB, *(word for command in commands for word in ("-ex", command)), *target,
               status=None)
    return done.stdout + done.stderr


@pytest.mark.parametrize("program, script", [(LINKED, ""), (HOST, f"open\t{BIG}\n")],
                         ids=["before-run", "pending"])
def test_a_breakpoint_set_beforehand_fires_and_reaches_nobody_else(pool, work, start, variables,
                                                                   program, script):
    env = runtime(pool, LOG=work / "log", **variables)
    (work / "script").write_text(script + "dladdr\n")
    output = gdb("set startup-with-shell on", "set breakpoint pending on", "break big_call_back",
                 "set exec-wrapper env " + " ".join(f"{key}={value}" for key, value in env.items()),
                 f"run < {work}/script", "bt",
                 f"pipe info proc | cat /proc/$(sed -n 's/^process //p')/smaps > {work}/smaps",
                 target=[program])
    assert HIT in output and re.search(r"#0 .* big_call_back", output)
    assert moved_bytes(work / "smaps") >= AREA - HUGE
    assert "modified" in reasons((work / "log").read_text())
    assert start(LINKED, env=env).do("dladdr") == "big_call_back"


@pytest.mark.parametrize("spare_pages", [0, 4])
def test_a_later_breakpoint_fires_just_where_the_docs_say(pool, start, variables, spare_pages):
    host, other = (start(LINKED, env=runtime(pool, **variables)) for _ in range(2))
    assert host.huge(variables.get("BACKEND", "pool")) >= AREA
    pool.leave(spare_pages)
    output = gdb("break big_call_back", "tbreak cmd_call",
                 f"shell printf 'dladdr\\ncall\\t0\\n' > /proc/{host.pid}/fd/0", "continue",
                 "info breakpoints", "detach", target=["-p", host.pid])
    # A breakpoint takes a pool page. Without one, gdb lists it as pending.
    fires = "BACKEND" in variables or (spare_pages > 0 and not REFUSES_WRITES)
    refused = re.search(r"Cannot insert breakpoint 1|<PENDING> +big_call", output)
    assert (HIT in output, not refused) == (fires, fires), output
    assert host.receive() == other.do("dladdr") == "big_call_back"


def test_exceptions_and_backtraces_pass_through_remapped_code(pool, work, variables):
    program = build(work / "unwind", "-rdynamic", BIG, f"-Wl,-rpath,{FIXTURES}", compiler="c++",
                    language="c++", source=SAVE_SMAPS + r"""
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
        int main(int, char **argv)
        {
            save_smaps(argv[1]);
            try { big_call_back(thrower); } catch (int caught) { printf("%d", caught); }
        }""")
    plain = run(program, work / "smaps")
    done = run(program, work / "smaps", env=runtime(pool, **variables))
    assert done.stdout == plain.stdout == "thrower big_call_back main 5"
    assert moved_bytes(work / "smaps") >= AREA


def test_a_core_dump_has_the_same_named_frames(pool, work, variables):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    program = build(work / "crash", BIG, f"-Wl,-rpath,{FIXTURES}", source=SAVE_SMAPS + """
        int big_call_back(int (*)(void));
        int crash(void) { __builtin_trap(); }
        int main(void) { save_smaps("smaps"); return big_call_back(crash) + 1; }""")
    env = runtime(pool, **variables)
    if pattern[0] in "|/@":
        # The kernel would send the core elsewhere, so gdb writes it.
        gdb("set exec-wrapper env " + " ".join(f"{key}={value}" for key, value in env.items()),
            f"set cwd {work}", "run", f"gcore {work}/core", target=[program])
    else:
        run(program, env=env, cwd=work, status=None,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (-1, -1)))
    core, = set(work.iterdir()) - {program, work / "smaps", pool.mount}
    frames = re.findall(r"^#\d .*?(\w+) \(", gdb("bt", target=[program, core]), re.M)
    assert frames[-3:] == ["crash", "big_call_back", "main"]
    assert moved_bytes(work / "smaps") >= AREA
