"""Real servers are switched between small and huge pages many times while they work."""
from pathlib import Path

import live
from harness import HUGE, MIB, TIMEOUT, need, run, wait_until
from test_torch import OFFLINE

NR_ROUNDS = 100


def go_rounds(pool, top, watched, at_least, *options):
    for _ in range(NR_ROUNDS):
        live.attach(top, "--tree", *options, pool=pool)
        assert min(map(live.moved_bytes, watched)) >= at_least
        live.detach(top, "--tree")
        assert max(map(live.moved_bytes, watched)) == pool.used() == 0


def test_postgresql_under_pgbench(big_pool, postgresql):
    go_rounds(big_pool, postgresql.pid, postgresql.pids, HUGE)


def test_a_jvm(big_pool, workloads, background):
    need("javac")
    run("javac", "Rounds.java", "Jit.java", cwd=workloads)
    jvm = background("java", "-Xmx128m", "Rounds", cwd=workloads)
    assert len({jvm.stdout.readline() for _ in range(4)}) == 4
    go_rounds(big_pool, jvm.pid, [jvm.pid], 8 * MIB)
    assert jvm.communicate(timeout=TIMEOUT)[0] == "" and jvm.returncode == 0


def test_two_ranks_of_torchrun(torch, big_pool, workloads, background):
    need("torchrun", "ip")
    job = background(*OFFLINE, "torchrun", "--nproc_per_node=2", "--master_addr=127.0.0.1",
                     "--redirects=1", "--tee=1", f"--log_dir={workloads}/log",
                     "--monitor_interval=0.2", workloads / "endless.py", workloads,
                     env={"GLOO_SOCKET_IFNAME": "lo"})
    files = [Path(workloads / f"rank-{rank}.loss") for rank in range(2)]
    try:
        wait_until(lambda: all(file.exists() and file.read_text() for file in files))
        ranks = [file.read_text().split()[0] for file in files]
        go_rounds(big_pool, job.pid, ranks, 50 * MIB, "--only=libtorch_cpu*")
    finally:
        (workloads / "stop").touch()
        assert job.wait(TIMEOUT) == 0
    for file in files:
        trainings = file.read_text().splitlines()
        assert len(trainings) > 20 and len(set(trainings)) == 1
