"""Real programs give the same results with every kind of segment remapped as without."""
import contextlib
import fcntl
import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

import processes
import smaps
from harness import CTL, NOBODY, TIMEOUT, as_user, environment, need, run
from host import build

QUERY = ("select sum(abalance), md5(string_agg(aid || ':' || abalance, ',' order by aid)) "
         "from pgbench_accounts")
MODES = {
    "pool": ("pool", [], {}),
    "pool-edges-data": ("pool", ["--edges"], {"HUGEPAGE_DATA": "pool"}),
    "shm": ("shm", [], {}),
    "copy": ("copy", [], {}),
}


@dataclass(frozen=True)
class Program:
    command: str  # runs among the workloads, and prints its result
    file: str  # part of the name of a file whose code must be remapped
    needs_edges: bool = False  # its code covers no whole page


PROGRAMS = {
    "clang": Program("clang++ -O2 -S words.cc -o -", "libclang-cpp"),
    "gcc": Program("g++ -O2 -S -frandom-seed=1 words.cc -o -", "cc1plus"),
    "lld": Program("sh -c 'llc -filetype=obj -relocation-model=pic collatz.ll -o collatz.o && "
                   "ld.lld -shared collatz.o -o -'", "libLLVM"),
    "lli": Program("lli collatz.ll", "libLLVM"),
    "node": Program("node jit.js", "node"),
    "java": Program("java Jit.java", "libjvm"),
    # At a few of its random addresses, even the edges give no page.
    "php": Program("setarch -R php -d opcache.enable_cli=1 -d opcache.jit_buffer_size=16M jit.php",
                   "php", needs_edges=True),
    "python": Program(f"{sys.executable} -B selftest.py test_ctypes test_mmap test_threading",
                      "python3.", needs_edges=True),
    "postgresql": Program(f'./database.sh "$PWD/database" 250 "{QUERY}"', "libLLVM"),
    "ffmpeg": Program("ffmpeg -v error -nostdin -f lavfi -i testsrc2=duration=2 -vf unsharp "
                      "-c:v ffv1 -threads 4 -f framemd5 -", "libavcodec"),
    "gdb": Program("gdb -nx -batch -ex 'python print(6 * 7)' -ex 'catch syscall exit_group' "
                   "-ex run -ex 'print $_inferior' -ex 'info inferiors 2' true", "gdb"),
    "z3": Program("z3 factor.smt2", "z3"),
}
plain_results = {}


def need_program(name):
    tools = {"lld": ["llc", "ld.lld"], "php": ["setarch", "php"], "postgresql": ["pgbench"]}
    need(*tools.get(name, shlex.split(PROGRAMS[name].command)[:1]))
    if name == "python" and not importlib.util.find_spec("test.test_mmap"):
        pytest.skip("Python's test suite is not installed")


def full_pipe():
    """Whoever writes to it waits until we read, so even a short program can be inspected."""
    reader, writer = os.pipe()
    size = fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)
    os.write(writer, bytes(size))
    return os.fdopen(reader, "rb"), writer, size


def execute(program, workloads, launcher=(), env=None, inspect=None):
    """Its status, output and errors. It runs as nobody, in a fresh copy of the workloads."""
    directory = Path(shutil.copytree(workloads, workloads.with_name("run")))
    env = environment({**(env or {}), "HOME": directory})
    reader, writer, filler = full_pipe()
    with reader, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen([*launcher, "sh", "-c", f"exec {program.command}"], env=env,
                                 cwd=directory, stdin=subprocess.DEVNULL, stdout=writer,
                                 stderr=errors, start_new_session=True, **as_user(NOBODY))
        os.close(writer)
        try:
            if inspect:
                processes.until(lambda: inspect(child.pid) or child.poll(), "the remap")
            output = subprocess.check_output("cat", stdin=reader, timeout=TIMEOUT)[filler:]
            child.wait(TIMEOUT)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
            shutil.rmtree(directory)
        errors.seek(0)
        return child.returncode, output, errors.read()


def remapped_code(root, name, backend):
    """The most code of the file `name` that a process under `root` has on `backend`."""
    sizes = [0]
    for pid in processes.tree(root):
        with contextlib.suppress(OSError):
            sizes.append(smaps.huge_bytes(processes.file_mappings(smaps.read(pid), name), backend))
    return max(sizes)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_result_is_the_same_on_huge_pages(name, mode, big_pool, prefix, workloads):
    need_program(name)
    program, (backend, options, env) = PROGRAMS[name], MODES[mode]
    launcher = [prefix / "bin/hugepagectl", "run", "--segments=code,rodata,data",
                f"--backend={backend}", *options, *["--edges"] * program.needs_edges, "--"]
    seen = []

    def inspect(pid):
        seen.append(remapped_code(pid, program.file, backend))
        return seen[-1]

    if name not in plain_results:
        plain_results[name] = execute(program, workloads)
    status, output, errors = plain_results[name]
    assert status == 0 and output, errors
    assert execute(program, workloads, launcher, {**big_pool.env, **env},
                   inspect) == plain_results[name]
    assert seen[-1] > 0


def test_valgrind_still_finds_the_bug_in_a_program_with_much_tls(work):
    need("valgrind")
    library = build(work / "libtls.so", "-shared",
                    source="__thread char tls[8192]; char *get(void) { return tls; }")
    program = build(work / "program", "-w", library, source="""
        #include <stdlib.h>
        char *get(void);
        int main(void) { char *bytes = malloc(8); bytes[9] = *get(); return 0; }""")
    done = run(CTL, "run", "--", "valgrind", "-q", "--error-exitcode=9", program, status=9)
    assert "Invalid write" in done.stderr
    assert "Invalid free" not in done.stderr
