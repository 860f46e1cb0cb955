"""PyTorch: libraries that arrive through dlopen, in a tree of processes that fork and exec."""
import json
import shutil
import statistics
import sys
from pathlib import Path

import pytest

import hot_code
import hostwide
import layers
import smaps
from harness import CTL, EDIT, HUGE, MIB, NOBODY, PRELOAD, environment, need, run
from jobs import huge_shared_memory
from sparse import whole_pages
from typing_in import OFFLINE

pytestmark = pytest.mark.usefixtures("torch")


def torchrun(workloads, name, *launcher, env, nr_ranks=2):
    out = workloads / name
    out.mkdir()
    out.chmod(0o1777)
    # Debian's torchrun fails on its own defaults for --redirects and --tee.
    run(*OFFLINE, *launcher, "torchrun", f"--nproc_per_node={nr_ranks}",
        "--master_addr=127.0.0.1",
        "--redirects=1", "--tee=1", f"--log_dir={out}/log", "--monitor_interval=0.2",
        workloads / "distributed.py", out, env={**env, "GLOO_SOCKET_IFNAME": "lo"})
    return out


def losses(out, nr_ranks=2):
    return [[float(word) for word in (out / f"rank-{rank}.loss").read_text().split()]
            for rank in range(nr_ranks)]


def distinct_bytes(processes):
    """Private copies go with their processes, so the pool's counter alone would not show them."""
    return sum({(each.path, each.inode, each.offset): each.huge_bytes("pool")
                for mappings in processes for each in mappings}.values())


def test_ld_hugepage_lib_puts_libtorch_on_the_pool_at_import(big_pool, workloads):
    command = [sys.executable, workloads / "step.py", 20, workloads / "report.json"]
    plain = run(*command)
    huge = run(*command, env={**big_pool.env, "LD_PRELOAD": PRELOAD, "LD_HUGEPAGE_LIB": 1})
    mappings = smaps.parse(json.loads((workloads / "report.json").read_text())["smaps"])
    assert smaps.huge_bytes(mappings, name="libtorch_cpu") > 50 * MIB
    assert (huge.stdout, huge.stderr) == (plain.stdout, plain.stderr)


def test_torchrun_trains_to_the_same_loss_on_one_copy_of_the_code(big_pool, workloads):
    need("torchrun", "ip")
    plain = torchrun(workloads, "plain", env={})
    huge = torchrun(workloads, "huge", CTL, "run", "--", env=big_pool.env)
    assert losses(huge) == losses(plain)
    assert all(sum(rank[8:]) < sum(rank[:8]) for rank in losses(huge))

    workers = [smaps.parse(path.read_text()) for path in huge.glob("*.smaps")]
    sizes = [smaps.huge_bytes(worker) for worker in workers]
    assert len(workers) == 2 + 2 * 2
    assert min(sizes) > 100 * MIB
    assert distinct_bytes(workers) == max(sizes) == big_pool.used() * HUGE


def test_without_root_or_a_pool_a_container_gets_what_a_pool_gives(dev_shm, big_pool, workloads,
                                                                   in_container, prefix):
    """With libraries of a few MiB, the number of whole pages depends on the load address."""
    def huge_bytes(backend, env):
        run(*in_container, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
            prefix / "bin" / CTL.name, "run", "--", sys.executable, workloads / "step.py", 5,
            workloads / "report.json", env={**env, "HOME": workloads})
        return smaps.huge_bytes(
            smaps.parse(json.loads((workloads / "report.json").read_text())["smaps"]), backend)

    on_shm = statistics.median(huge_bytes("shm", {}) for _ in range(5))
    assert big_pool.used() == 0
    assert on_shm >= 0.95 * huge_bytes("pool", big_pool.env) > 100 * MIB


def small_code(mappings):
    """The whole huge pages of code that are still on their files, except those with a header."""
    return sum(len(whole_pages(range(each.start + (not each.offset), each.end))) * HUGE -
               each.sizes["FilePmdMapped"]
               for each in mappings if each.perms == "r-xp" and not each.huge_bytes("shm"))


def test_one_command_gives_nine_processes_in_a_container_one_copy(dev_shm, workloads, prefix, work):
    """As in Docker: PID 1, no privilege, and a small noexec /dev/shm. Each has a thread."""
    need("torchrun", "ip")
    (workloads / "sitecustomize.py").write_text(
        "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()")
    env = {"HUGEPAGE_COPIES": None, "PYTHONPATH": workloads, "HOME": workloads}
    loaded = run(sys.executable, "-c", "import torch; print(open('/proc/self/smaps').read())")
    container = ["unshare", "--pid", "--fork", "--mount-proc", "setpriv", f"--reuid={NOBODY}",
                 f"--regid={NOBODY}", "--clear-groups"]
    plain = torchrun(workloads, "plain", nr_ranks=8, env=env)
    files = {Path(each.path) for each in smaps.parse(loaded.stdout.strip())}
    with layers.in_container(work, files):
        before = huge_shared_memory()
        huge = torchrun(workloads, "huge", *container, prefix / "bin" / CTL.name, "run", "--",
                        nr_ranks=8, env=env)
    assert losses(huge, 8) == losses(plain, 8)
    processes = [smaps.parse(path.read_text())
                 for path in (huge / "launcher", *huge.glob("rank-*.smaps"))]
    sizes = [smaps.huge_bytes(each, "shm") for each in processes]
    assert len(sizes) == 9 and min(sizes) > 100 * MIB
    assert all(size >= 0.95 * (size + small_code(each)) for size, each in zip(sizes, processes))
    assert huge_shared_memory(huge / "meminfo") - before <= 1.25 * statistics.median(sizes)


@pytest.mark.parametrize("variable", ["LD_HUGEPAGE_LIB", "HUGEPAGE_PROBE"])
def test_openeulers_recipes_reach_the_ranks_with_no_ld_preload(enabled, workloads, variable):
    need("torchrun", "ip")
    hostwide.reserve(200)
    env = {**hostwide.NO_VARIABLES, variable: 1}
    if variable == "HUGEPAGE_PROBE":
        library = next(Path("/usr/lib").glob("*/libtorch_cpu.so.*.*"))
        run(EDIT, shutil.copy(library, workloads))
        run("mount", "--bind", workloads / library.name, library.resolve())
    out = torchrun(workloads, "huge", env=env)
    for rank in range(2):
        mappings = smaps.parse((out / f"rank-{rank}.smaps").read_text())
        assert sum(smaps.huge_bytes(mappings, backend, name="libtorch_cpu")
                   for backend in ("thp", "pool")) > 50 * MIB
    assert all(sum(rank[8:]) < sum(rank[:8]) for rank in losses(out))


def test_eight_ranks_on_overlayfs_hold_one_copy(big_pool, workloads, in_container, launcher):
    need("torchrun", "ip")
    out = torchrun(workloads, "huge", *in_container, *launcher, nr_ranks=8,
                   env={**big_pool.env, "HUGEPAGE_COPIES": None})
    ranks = [smaps.parse(path.read_text()) for path in out.glob("rank-*.smaps")]
    sizes = {smaps.huge_bytes(rank) for rank in ranks}
    assert len(ranks) == 8 and min(sizes) > 100 * MIB
    assert sizes == {distinct_bytes(ranks)} == {big_pool.used() * HUGE}


@pytest.mark.parametrize("where", ["host", "overlayfs"])
def test_a_profile_trains_to_the_same_loss_on_a_pool_of_just_its_plan(big_pool, workloads,
                                                                      in_container, where):
    """`make bench` has the shares of pages and samples, against their targets."""
    need("torchrun", "ip")
    profile, prefix = workloads / "job.profile", in_container * (where == "overlayfs")
    step = [sys.executable, workloads / "step.py", 1500]
    plain = run(*prefix, CTL, "profile", "--frequency=997", "--json", "-o", profile, "--", *step)
    found = json.loads(plain.stdout)
    assert found["verdict"] in ("may-gain", "waiting") and "libtorch_cpu" in profile.read_text()
    plan = json.loads(run(*prefix, CTL, "plan", "--json", "--profile", profile, "--", *step[:2],
                          1).stdout)
    assert 0 < plan["pool_pages"] < found["pages"] / 2

    big_pool.leave(plan["pool_pages"])
    launcher = [*prefix, CTL, "run", "--backend=pool", "--profile", profile, "--"]
    out = torchrun(workloads, "huge", *launcher, nr_ranks=4, env=big_pool.env)
    ranks = [smaps.parse(path.read_text()) for path in out.glob("rank-*.smaps")]
    assert [smaps.huge_bytes(rank) // HUGE for rank in ranks] == [plan["pool_pages"]] * 4
    assert run(*launcher, *step, env=big_pool.env).stdout in plain.stderr


def test_edges_bring_more_of_a_training_step_and_python_itself_onto_huge_pages(big_pool):
    """`make bench` reports the shares, which vary from run to run, against their target."""
    need("perf")
    launcher = [CTL, "run", "--backend", "pool"]
    whole, edges = (hot_code.sample([*launcher, *options, "--"], environment(big_pool.env))
                    for options in ([], ["--edges"]))
    assert edges.huge / edges.total > whole.huge / whole.total > 0
    assert edges.python_huge > whole.python_huge
