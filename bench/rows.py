"""What is measured, and the targets. Most rows need far fewer seconds than they may take."""
from __future__ import annotations

import dataclasses
import functools
import sys
from pathlib import Path

import commands
import counting
import databases
import page_cache
import profiled
import ranks
import running
import servers
import turns
from counting import Counted
from result import Target
from stage import NR_SMALL_LIBRARIES, Command, Stage
from timing import Timed

HEADLINES = ("torch-step-shm", "torch-step", "postgresql-shm", "mariadb-shm", "compile-g++",
             "clang-read", "import-torch-shm", "run-start")
FINE = 0.015  # the width for rows in which one or two percent matter
SLICED = commands.method("sliced")
# A short run of each program of test_sweep.py, and how many take about half a second.
SHORT_RUNS = {
    "clang": ("clang -O2 -c one.c -o /dev/null", 12),
    "gcc": ("g++ -O2 -c one.c -o /dev/null", 25),
    "lld": ("ld.lld -shared one.o -o -", 20),
    "lli": ("lli collatz.ll", 8),
    "node": ("node -e 0", 6),
    "java": ("java -version", 10),
    "php": ("php -r 'echo 1;'", 20),
    "python": (f"{sys.executable} -c 0", 30),
    "postgresql": (f"{databases.postgres_tool('postgres')} --version", 40),
    "ffmpeg": ("ffmpeg -version", 6),
    "gdb": ("gdb -nx -batch", 6),
    "z3": ("z3 --version", 100),
}


def with_thp(stage: Stage, row: Timed) -> Timed:
    """thp makes a file huge for everyone who maps it, so the sides cannot share their files."""
    return dataclasses.replace(row, name=f"{row.name}-thp", title=f"{row.title}, `thp`",
                               ours=stage.launcher("--backend", "thp"), has_own_files=True,
                               on_overlayfs=False, shows_verdict=False)


def with_shm(stage: Stage, row: Timed) -> Timed:
    """Every run pays for its copy, however short it is."""
    return dataclasses.replace(
        row, name=f"{row.name}-shm", title=f"{row.title}, `shm`", shows_verdict=False,
        ours=["HUGEPAGE_COPIES=always", *stage.launcher("--backend", "shm")])


def in_every_way(stage: Stage, row: Timed, peer: Path | None) -> list[Timed]:
    """`row` itself is on the pool."""
    def variant(name: str, title: str, ours: Command | None) -> Timed:
        return dataclasses.replace(row, name=f"{row.name}-{name}", title=f"{row.title}, {title}",
                                   ours=ours, on_overlayfs=False)

    ours = [dataclasses.replace(row, title=f"{row.title}, `pool`"), with_shm(stage, row),
            variant("edges", "`--edges`", stage.launcher("--edges"))]
    if not peer:
        return ours
    documented = dataclasses.replace(
        variant("peer", "the peer as documented", [f"LD_PRELOAD={peer}"]), remaps=None)
    best = dataclasses.replace(variant("peer-best", "the peer at its best", None), peer=peer)
    # A database has all its large code at the start, so the two are the same there.
    return [*ours, documented, *[best] * (row.method is servers.workers)]


def gains(stage: Stage, peer: Path | None) -> list[Timed]:
    step = Timed("torch-step", "PyTorch training step",
                 [sys.executable, stage.files / "transformer.py"], servers.workers, 15, width=0.01,
                 nr_sets=3)
    postgresql, mariadb = (
        Timed(name.lower(), f"{name} transaction", [server], method, 10, width=FINE, nr_sets=4,
              probe=["--version"], on_overlayfs=False)
        for name, server, method in (
            ("PostgreSQL", databases.postgres_tool("postgres"), databases.postgresql),
            ("MariaDB", "/usr/sbin/mariadbd", databases.mariadb)))
    gcc, clang = (Timed(f"compile-{name}", f"C++ compile with `{name} -O2`",
                        [name, "-std=c++17", "-O2", "-c", "templates.cc", "-o", "/dev/null"],
                        SLICED, 150, width=0.02, on_overlayfs=False, shows_verdict=True)
                  for name in ("g++", "clang++"))
    return [
        *in_every_way(stage, step, peer), with_thp(stage, step),
        dataclasses.replace(with_shm(stage, step), name="torch-step-shm-pool", target=Target(1.01),
                            title=f"{step.title}, `shm` against `pool`", baseline=stage.launcher(),
                            is_baseline_huge=True, width=0.01, seconds=12, nr_sets=6),
        *in_every_way(stage, postgresql, peer), *in_every_way(stage, mariadb, peer),
        gcc, with_thp(stage, gcc), clang, with_shm(stage, clang),
        Timed("chain", "upper limit: jump chain over 32 MiB of code",
              ["./micro", "chain", "./libchain-32.so", "500"], SLICED, 60, on_overlayfs=False),
        Timed("tight-loop", "one tight loop in 20 MiB of code",
              ["./spin", "open:./libhot.so", "rounds:6000000000:5000"], SLICED, 70, width=FINE,
              on_overlayfs=False, shows_verdict=True),
        Timed("torch-job", "PyTorch job: the import and 1,200 steps",
              ["sh", "-c", f"seq 150 | {sys.executable} transformer.py"], SLICED, 100, width=FINE,
              on_overlayfs=False, shows_verdict=True),
    ]


def with_profile(job: profiled.Job, build: str, on_overlayfs: bool) -> list[Timed | Counted]:
    title = f"PyTorch step with a profile{build}"
    return [
        Timed(f"{job.name}-speed", f"{title}, against whole segments", job.command,
              servers.workers, 12, Target(1.01), width=0.01, nr_sets=8, ours=job.launcher,
              baseline=job.stage.launcher(), is_baseline_huge=True, prepare=job.record,
              on_overlayfs=False),
        Counted(f"{job.name}-pages", f"{title}: pages, of those of whole segments",
                lambda _: job.pages(), "%", Target(35), on_overlayfs),
        Counted(f"{job.name}-coverage", f"{title}: samples, of those in whole segments",
                lambda _: job.coverage(), "%", Target(90, at_least=True), on_overlayfs),
        Counted(f"{job.name}-plan", f"{title}: `plan` against the run",
                lambda _: job.plan_error(), "pages", Target(0), on_overlayfs),
    ]


def profiles(stage: Stage, conda_python: Path | None) -> list[Timed | Counted]:
    debian = profiled.Job(stage, Path(sys.executable), "profile")
    rows = with_profile(debian, "", True)
    if conda_python:
        conda, build = profiled.Job(stage, conda_python, "conda-profile"), ", conda-forge"
        rows += [Timed("conda-torch-step", f"PyTorch training step{build}", conda.command,
                       servers.workers, 20, width=FINE, nr_sets=4, on_overlayfs=False),
                 *with_profile(conda, build, False)]
    step = Timed("sampled-torch", "PyTorch step while `profile` samples it", debian.command,
                 profiled.sampled(servers.workers, "perf"), 12, Target(1.02), width=FINE,
                 nr_sets=4, ours=(), remaps=False, on_overlayfs=False)
    return [
        *rows, step,
        dataclasses.replace(step, name="sampled-torch-ptrace", title=f"{step.title}, ptrace",
                            method=profiled.sampled(servers.workers, "ptrace"), target=None,
                            nr_sets=2),
        dataclasses.replace(step, name="sampled-postgresql", probe=["--version"], nr_sets=10,
                            shows_total=True,
                            title="PostgreSQL transaction while `profile` samples it",
                            command=[databases.postgres_tool("postgres")],
                            method=profiled.sampled(databases.postgresql, "perf")),
        Timed("sampled-compile", "C++ compile under `profile`, with the profiler's own time",
              ["g++", "-std=c++17", "-O2", "-c", "templates.cc", "-o", "/dev/null"], SLICED, 60,
              Target(1.02), width=FINE, ours=[stage.ctl, "profile", "--"], remaps=False,
              on_overlayfs=False),
    ]


def starts(stage: Stage) -> list[Timed]:
    clang: Command = ["clang", "-O2", "-c", "one.c", "-o", "/dev/null"]
    title, tiny = "one-line `clang -O2 -c`", commands.method("wall", batch=500)
    torch = Timed("import-torch", "`import torch`", [sys.executable, "-c", "import torch"], SLICED,
                  35, Target(1.02), width=FINE)
    script = "for i in $(seq 200); do clang -O2 -c one.c -o /dev/null -DN=$i || exit; done"
    build = Timed("clang-200", "200 one-line compiles under one `run`", ["sh", "-c", script],
                  commands.method("sliced", is_cold=True), 100, Target(1.10), remaps=None)
    mmap = Timed("mmap", "`mmap` and `munmap` in a loop",
                 ["./micro", "mmap", "./libchain-8.so", "200000"], SLICED, 60, Target(1.01),
                 width=0.01, on_overlayfs=False)
    once = Timed("clang-read", title, clang, commands.method("wall", batch=20), 18, Target(1.02),
                 width=0.01)
    return [
        once,
        dataclasses.replace(once, name="clang-read-shm", title=f"{title}, again and again on `shm`",
                            ours=stage.launcher("--backend", "shm"), remaps=None),
        Timed("clang-demand", f"{title}, files paged in on demand", clang,
              commands.method("wall", batch=20), 30, page_cache=page_cache.ON_DEMAND),
        Timed("clang-cold", f"{title}, filling the images", clang,
              commands.method("wall", is_cold=True), 100, Target(2.0)),
        *(Timed(name, f"start-up of `run` beyond that of `env`, `LANG={locale}`", ["/bin/true"],
                tiny, 10, Target(1), ours=[f"LANG={locale}", *stage.launcher()],
                baseline=[f"LANG={locale}", "env"], remaps=False, is_difference=True)
          for name, locale in (("run-start", "C.UTF-8"), ("run-start-c", "C"))),
        Timed("true", "`/bin/true` with the preload, against none", ["/bin/true"], tiny, 4,
              ours=stage.variables_of_run(), remaps=False),
        Timed("idle", "`/bin/true` in host-wide mode, against an empty preload", ["/bin/true"],
              tiny, 30, Target(1.03), width=0.01, remaps=False, on_overlayfs=False,
              ours=[f"LD_PRELOAD={stage.files}/usr/lib/libhp/lib64/libhp-host.so"],
              baseline=[f"LD_PRELOAD={stage.files}/usr/lib/libhp/lib64/libempty.so"]),
        torch, dataclasses.replace(with_shm(stage, torch), target=Target(1.05)),
        dataclasses.replace(build, name="clang-200-shm", title=f"{build.title}, `shm`",
                            ours=stage.launcher("--backend", "shm")),
        with_thp(stage, build),
        Timed("dlopen", f"{NR_SMALL_LIBRARIES:,} `dlopen`s of small libraries",
              ["./micro", "dlopen", stage.files / "small", str(NR_SMALL_LIBRARIES)],
              commands.method("wall", batch=10), 45, Target(1.05), width=FINE, remaps=False),
        mmap, with_shm(stage, mmap),
    ]


def whole_jobs(stage: Stage, conda_python: Path | None) -> list[Timed | Counted]:
    """With the default of `run` on a host without a pool."""
    launcher = stage.launcher(*ranks.WITHOUT_POOL)
    make = 'out=$(mktemp -d); make -s -j2 "$@" B=$out OUT=$out && rm -r $out'
    script = "for i in $(seq 200); do $RUN clang -O2 -c one.c -o /dev/null -DN=$i || exit; done"
    rows: list[Timed | Counted] = [
        *(Timed(f"make-{name}", f"`make -j2` with {name}", ["sh", "-c", make, "sh", *words],
                commands.method("sliced", is_cold=True), 300, Target(target), width=0.01,
                ours=launcher, in_container=True, uses_all_cpus=True)
          for name, target, words in (("clang", 0.97, ["-C", "source", "CC=clang"]),
                                      ("gcc", 1.0, ["-C", "source", "CC=gcc"]),
                                      ("rustc", 1.0, ["-f", "crates.make"]))),
        Timed("clang-200-runs", "200 one-line compiles with a `run` each", ["sh", "-c", script],
              commands.method("wall", is_cold=True), 100, Target(1.10), remaps=None,
              ours=[f"RUN={' '.join(map(str, launcher))}"], in_container=True)]
    for build, python in (("", Path(sys.executable)), ("conda-", conda_python)):
        title = f"{ranks.NR_PROCESSES} PyTorch processes{', conda-forge' * bool(build)}"
        rows += [
            Counted(f"{build}ranks-share", f"{title}: movable code on huge pages",
                    functools.partial(ranks.share, python=python), "%", Target(95, at_least=True),
                    in_container=True),
            Counted(f"{build}ranks-copies", f"{title}: memory",
                    functools.partial(ranks.copies, python=python), "copies", Target(1.25),
                    in_container=True),
            Timed(f"{build}import-torch-later",
                  f"`import torch` in a job's later processes{', conda-forge' * bool(build)}",
                  [python, "-c", "import torch"], ranks.later_in_a_job(SLICED), 60, Target(1.0),
                  width=0.01, ours=launcher, in_container=True)] if python else []
    return rows


def loops() -> list[Timed]:
    def script(command: str, count: int) -> str:
        return f"for i in {' '.join(map(str, range(count)))}; do {command} 2>&1 || exit; done"

    return [Timed(f"loop-{name}", f"loop of {count} short runs: {name}",
                  ["sh", "-c", script(command, count)], SLICED, 60, Target(1.05), remaps=None)
            for name, (command, count) in SHORT_RUNS.items()]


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


def live() -> list[Counted]:
    return [
        Counted("live-equal", "`bench --live` with equal sides: intervals that hold 1",
                turns.equal_sides, "runs", Target(18, at_least=True), on_overlayfs=False),
        Counted("live-chain", "`bench --live` on the jump chain", turns.chain, "",
                on_overlayfs=False),
        Counted("pause-torch", "longest pause of `attach` and `detach`: PyTorch in training",
                running.torch_pause, "ms", Target(10), on_overlayfs=False),
        Counted("pause-java", "longest pause of `attach` and `detach`: a busy JVM",
                running.java_pause, "ms", Target(10), on_overlayfs=False),
        Counted("status-all", f"`status --all` with {running.NR_PROCESSES:,} large processes",
                running.survey_ms, "ms", Target(1000), on_overlayfs=False),
    ]


def every(stage: Stage, peer: Path | None, conda_python: Path | None) -> list[Timed | Counted]:
    return [*gains(stage, peer), *starts(stage), *whole_jobs(stage, conda_python), *loops(),
            *counts(), *profiles(stage, conda_python), *live()]
