"""A command that we print does what it should when it is pasted, whatever its paths hold."""
import re
import shutil

import pytest

from harness import CTL, NOBODY, PRELOAD, as_user, run
from host import BIG, LINKED
from profiles import HOT, PROFILE, SPIN

pytestmark = pytest.mark.parametrize(
    "name", ["q'a\"b \\n $(echo x)", "new\nline \\012 \x1b \udcff"], ids=["printable", "control"])


def pasted(text, start):
    """The words that a shell makes of the line of `text` from the pattern `start` on."""
    line = re.search(f"{start}.*", text)[0]
    return run("sh", "-c", f"printf '%s\\0' {line}").stdout.split("\0")[:-1]


def copy_into(work, name, *files):
    (work / name).mkdir()
    return [shutil.copy(file, work / name) for file in files]


def test_profile_names_the_job_its_profile_and_its_library(work, name):
    job = [str(SPIN), f"open:{copy_into(work, name, HOT)[0]}", "run:400:4300:2000"]
    output = str(work / name / "p")
    done = run(*PROFILE, "--frequency=5000", "-o", output, "--", *job)
    if "ptrace" in done.stderr:
        pytest.skip("without perf events, this job is too short")
    for command in ("bench", "run"):
        assert pasted(done.stdout, f"hugepagectl {command} ")[-6:] == ["--profile", output, "--",
                                                                       *job]
    assert pasted(done.stdout, "hugepageedit -x")[2:] == [str(work / name / HOT.name)]


def test_bench_names_the_file_that_is_huge_in_the_baseline(pool, work, name):
    program, library = copy_into(work, name, LINKED, BIG)
    done = run(CTL, "bench", "-n6", "--baseline-env=LD_HUGEPAGE_LIB=1",
               f"--baseline-env=LD_PRELOAD={PRELOAD}", program,
               env={**pool.env, "HUGEPAGE_BACKEND": "pool"}, status=1)
    assert pasted(done.stderr, "dd iflag")[-1] == f"if={library}"


def test_pool_reserve_names_the_mount(work, name):
    text = run(CTL, "pool", "reserve", "--dry-run", "--mount", work / name, "2M").stdout
    assert pasted(text, "mkdir -p")[-1] == pasted(text, "mount -t")[-1] == str(work / name)


def test_cache_warm_names_the_mount_that_is_closed_to_the_user(pool, mount, prefix, work, name):
    closed = mount("hugetlbfs", name, "pagesize=2M,mode=755")
    library = shutil.copy(BIG, work)
    done = run(prefix / "bin/hugepagectl", "cache", "warm", "--backend=pool", library,
               env={"HUGEPAGE_CACHE": closed}, status=None, **as_user(NOBODY))
    assert pasted(done.stderr, "sudo chmod") == ["sudo", "chmod", "1777", str(closed)]


def test_check_names_the_profile_that_is_stale(work, name):
    (work / name).write_text("libhp-profile 1\nthreshold 1\nfile libbig.so 9000000\n0x0 1\n")
    text = run(CTL, "check", LINKED, env={"HUGEPAGE_PROFILE": work / name}, status=1).stdout
    assert pasted(text, "hugepagectl profile -o")[3] == str(work / name)


def test_enable_names_the_list_that_is_private(work, name):
    (work / name / "etc").mkdir(parents=True)
    (work / name / "etc/ld.so.preload").touch(0o600)
    done = run(CTL, "enable", "--dry-run", "--root", work / name, status=2)
    assert pasted(done.stderr, "chmod 644")[-1] == str(work / name / "etc/ld.so.preload")
