"""What is measured, and the targets. The numbers of pairs add up to about ten minutes."""
from __future__ import annotations

import os
import shlex
import sys

import counting
from counting import Counted
from result import Target
from stage import NOBODY, NR_SMALL_LIBRARIES, ROOT, Stage
from timing import Timed


def costs(stage: Stage) -> list[Timed]:
    files, micro = stage.files, stage.files / "micro"
    clang = ["clang", "-O2", "-c", str(files / "one.c"), "-o", "/dev/null"]
    drop_images = f"rm -f {shlex.quote(str(stage.pool.mount))}/libhp-*/*"
    empty_preload = ["--baseline-env", f"LD_PRELOAD={files}/libempty.so"]
    return [
        Timed("clang-warm", "one-line `clang -O2 -c`, warm images", clang, 300, Target(1.02)),
        Timed("clang-cold", "the same, filling the images", clang, 20, Target(2.0),
              options=["--prepare", drop_images]),
        Timed("true", "`/bin/true`, against an empty preload", ["/usr/bin/true"], 2000,
              Target(1.05), options=empty_preload, remaps=False),
        Timed("true-no-align", "the same with `--align=off`", ["/usr/bin/true"], 2000,
              Target(1.05), options=[*empty_preload, "--align=off"], remaps=False),
        *(Timed(f"dlopen-{count}", f"{count:,} `dlopen`s of small libraries",
                [micro, "dlopen", files / "small", str(count)], pairs, Target(1.05), remaps=False)
          for count, pairs in ((1000, 200), (NR_SMALL_LIBRARIES, 20))),
        Timed("mmap", "`mmap` and `munmap` in a loop",
              [micro, "mmap", files / "libchain-8.so", "50000"], 80, Target(1.02)),
    ]


def gains(stage: Stage) -> list[Timed]:
    files = stage.files
    step = [sys.executable, str(files / "step.py"), "1000"]
    objects = [f"{stage.scratch}/obj/libhp/elf/{source.stem}.o"
               for source in sorted((ROOT / "libhp/elf").glob("*.c"))]
    return [
        *(Timed(f"chain-{mib}", f"jump chain over {mib} MiB of code",
                [files / "micro", "chain", files / f"libchain-{mib}.so", str(rounds)], 20)
          for mib, rounds in ((8, 10000), (32, 500))),
        Timed("torch", "PyTorch: import and 1,000 small steps, `--edges`", step, 8,
              options=["--edges"]),
        Timed("build", "parallel build of libhp/elf with clang",
              ["make", "-BC", ROOT, f"-j{len(os.sched_getaffinity(0))}", "CC=clang",
               f"B={stage.scratch}", *objects], 20),
        Timed("database", "PostgreSQL: start, 4,000 pgbench transactions, stop",
              [files / "database.sh", stage.scratch / "database", "1000"], 8, user=NOBODY),
    ]


def counts() -> list[Counted]:
    one_page = Target(1)
    return [
        Counted("pages-8", "pool pages beyond one copy, 8 processes",
                lambda stage: counting.extra_pages(stage, 8), "pages", one_page),
        Counted("pages-64", "pool pages beyond one copy, 64 processes",
                lambda stage: counting.extra_pages(stage, 64), "pages", one_page),
        Counted("memory", "the runtime's private memory", counting.private_kib, "KiB", Target(64)),
        Counted("coverage", "PyTorch step: samples in huge pages", counting.coverage, "%"),
        Counted("coverage-edges", "the same with `--edges`",
                lambda stage: counting.coverage(stage, "--edges"), "%", Target(70, at_least=True)),
    ]


def every(stage: Stage) -> list[Timed | Counted]:
    return [*costs(stage), *gains(stage), *counts()]
