"""hugepagectl status --require."""
import json
import os
import shutil

import pytest

import profiles
import smaps
from harness import CTL, EDIT, HUGE, NOBODY, as_user, need_shm, run
from host import AREA, BIG, HOST, LINKED, MIDDLE, OTHER, build
from live import attach, detach


def require(percent, *words, status):
    done = run(CTL, "status", "--json", f"--require={percent}", *words, status=status)
    return json.loads(done.stdout)["require"]


def reasons(pid):
    return {reason for each in require(100, pid, status=1)["missing"] for reason in each["reasons"]}


@pytest.fixture
def under_run(start):
    need_shm()
    return lambda *options, **how: start(CTL, "run", "--backend=shm", *options, "--", HOST, **how)


def test_a_job_under_run_has_all_that_could_move(under_run):
    host = under_run().open().open(OTHER)
    found = require(100, host.pid, status=0)
    assert found["movable_bytes"] == found["huge_bytes"] == host.huge("shm") >= 2 * AREA
    assert found["met"] and not found["missing"]


def test_a_job_without_the_runtime_fails_and_passes_after_attach(container, start):
    host = start().open(container("one") / BIG.name)
    text = run(CTL, "status", "--require=1%", host.pid, status=1).stdout
    assert "libbig.so\n    no-runtime: " in text and "Remedy: start it with hugepagectl run" in text
    attach(host.pid, backend="shm")
    require(100, host.pid, status=0)


def test_the_limit_is_exact_and_the_jobs_own_filter_is_a_reason(container, under_run):
    top = container("one")
    host = under_run("--skip=libother*").open(top / BIG.name).open(top / OTHER.name)
    found = require(0, host.pid, status=0)
    percent = 100 * host.huge("shm") / found["movable_bytes"]
    require(percent - 0.01, host.pid, status=0)
    [missing] = require(percent + 0.01, host.pid, status=1)["missing"]
    assert missing["path"].endswith("libother.so") and missing["reasons"] == ["filtered"]


def test_a_backend_that_has_failed_is_not_guessed_at(pool, container, under_run):
    pool.leave(0)
    host = under_run("--backend=pool", env=pool.env).open(container("one") / BIG.name)
    assert reasons(host.pid) == {"no-obstacle"}
    assert "run --report" in run(CTL, "status", "--require=100", host.pid, status=1).stdout


def test_a_profile_is_a_reason(work, layer, container, under_run):
    shutil.copy(profiles.HOT, layer)
    profile = profiles.write(work / "p", profiles.entry(profiles.HOT, {3: 50}))
    host = under_run(f"--profile={profile}").open(container("one") / profiles.HOT.name)
    assert host.huge("shm") == HUGE and reasons(host.pid) == {"cold"}


def test_a_patch_is_a_reason(under_run):
    host = under_run().open()
    host.do("patch", "code", MIDDLE)
    assert reasons(host.pid) == {"modified"}


def test_a_replaced_file_is_a_reason(container, start):
    library = container("one") / BIG.name
    host = start().open(library)
    os.unlink(library)
    assert "file-changed" in reasons(host.pid)


def test_after_detach_nothing_is_in_the_way(container, under_run):
    host = under_run().open(container("one") / BIG.name)
    detach(host.pid)
    assert reasons(host.pid) == {"no-obstacle"}


def test_a_tree_counts_as_a_whole(container, start):
    shell = start("sh", "-c", f"{container('one') / LINKED.name}; exit")
    assert "add --tree" in run(CTL, "status", "--require=90", shell.pid).stdout
    assert require(90, "--tree", shell.pid, status=1)["movable_bytes"] >= AREA
    shell.finish()


def test_it_needs_no_root(prefix, layer, start):
    need_shm()
    ctl = prefix / "bin/hugepagectl"
    host = start(ctl, "run", "--backend=shm", "--", layer / LINKED.name, **as_user(NOBODY))
    assert ": 100%, " in run(ctl, "status", "--require=100", host.pid, **as_user(NOBODY)).stdout


def test_a_process_that_has_ended_is_an_error(start):
    host = start()
    host.process.kill()
    os.waitid(os.P_PID, host.pid, os.WEXITED | os.WNOWAIT)
    run(CTL, "status", "--require=50", host.pid, status=2)


@pytest.mark.parametrize("percent", ["", "-1", "101", "half", "nan", "5%%"])
def test_a_percentage_is_from_0_to_100(percent):
    assert "from 0 to 100" in run(CTL, "status", f"--require={percent}", 1, status=2).stderr


@pytest.mark.parametrize("backend", ["shm", "thp"])
def test_a_forked_worker_that_has_not_run_the_code_passes(work, start, backend):
    need_shm()
    run(EDIT, "--align", shutil.copy(BIG, work))
    os.sync()
    program = build(work / "forker", "-Wl,--no-as-needed", f"-L{work}", "-lbig", source=r"""
        #include <stdio.h>
        #include <unistd.h>
        int main(void)
        {
            if (!fork())
                dprintf(1, "%d\n", getpid());
            return getchar() != EOF;
        }""")
    job = start(CTL, "run", f"--backend={backend}", "--", program, env={"LD_LIBRARY_PATH": work})
    if backend == "thp" and job.huge("thp") < AREA:
        pytest.skip("no huge pages for files here")
    assert smaps.huge_bytes(smaps.read(job.greeting), backend) < AREA <= job.huge(backend)
    assert require(100, "--tree", job.pid, status=0)["huge_bytes"] == 2 * job.huge(backend)
    job.finish()
