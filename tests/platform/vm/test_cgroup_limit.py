"""Under a hugetlb limit, mmap() succeeds and the first touch of a page is SIGBUS."""
import json

import pytest

import profiles
from advice import follow, remedies
from harness import CTL, HUGE, MIB, run
from host import AREA, BIG, DONTNEED, LINKED, MIDDLE, reasons, runtime

LIMIT = "hugetlb.2MB.max"


@pytest.fixture
def limited(pool, cgroup, twins, work):
    """limited(bytes, **variables) gives twins with libbig.so open, one of them under the limit."""
    def make(limit, file=LIMIT, **variables):
        cgroup.set(file, limit)
        pair = twins(runtime(pool, LOG=work / "log", **variables))
        cgroup.enter(pair.remapped.pid)
        return pair.open()
    return make


@pytest.mark.parametrize("limit", [0, 4 * MIB])
@pytest.mark.parametrize("variables", [{}, {"CACHE": "/"}], ids=["shared", "private"])
def test_code_over_the_limit_stays_as_it_is(pool, work, limited, limit, variables):
    pair = limited(limit, **variables)
    pair.do("sum")
    assert reasons((work / "log").read_text()) == ["cgroup-limit"]
    assert pair.huge() == pool.used() == 0 and pool.images() == []


def test_a_limit_on_reservations_has_the_same_reason(pool, work, limited):
    pair = limited(4 * MIB, "hugetlb.2MB.rsvd.max")
    pair.do("sum")
    assert reasons((work / "log").read_text()) == ["cgroup-limit"]
    assert pair.huge() == pool.used() == 0


def test_code_takes_the_allowance_and_constants_are_left(work, cgroup, limited):
    pair = limited(AREA + HUGE)
    pair.do("sum")
    assert pair.huge() == cgroup.huge_bytes() >= AREA
    assert reasons((work / "log").read_text(), kind="rodata") == ["cgroup-limit"]


def test_with_a_profile_only_the_hot_pages_count_against_the_limit(pool, work, limited):
    profile = profiles.write(work / "p", profiles.entry(BIG, {1: 2, 2: 90, 3: 3}))
    pair = limited(HUGE, PROFILE=profile)
    pair.do("sum")
    assert profiles.huge_pages(pair.remapped.pid, BIG) == [2] and pool.used() == 1
    assert reasons((work / "log").read_text()) == ["ok"]


def test_an_image_that_another_cgroup_paid_for_is_shared(pool, start, cgroup, limited):
    payer = start(env=runtime(pool)).open()
    pair = limited(0)
    pair.do("sum")
    assert pair.huge() == payer.huge() >= AREA and cgroup.huge_bytes() == 0


@pytest.mark.parametrize("limit", [0, 4 * MIB])
def test_data_over_the_limit_stays_off_the_pool(pool, work, limited, limit):
    pair = limited(limit, DATA="pool", SEGMENTS="data")
    pair.do("poke", "bss", MIDDLE, 7)
    pair.do("sum")
    assert "cgroup-limit" in reasons((work / "log").read_text(), kind="data")
    assert pair.huge(perms="rw-p") == pool.used() == 0


def test_children_write_pool_data_when_the_limit_is_used_up(cgroup, limited):
    pair = limited("max", DATA="pool", SEGMENTS="data")
    assert pair.huge(perms="rw-p") == cgroup.huge_bytes() >= 2 * AREA
    cgroup.set(LIMIT, cgroup.huge_bytes())
    assert pair.do("fork-and-write") == " ".join("0" * 9)


def test_code_can_be_patched_when_the_limit_is_used_up(cgroup, limited):
    pair = limited("max", SEGMENTS="code")
    assert pair.huge() >= AREA
    cgroup.set(LIMIT, cgroup.huge_bytes())
    assert pair.do("patch", "code", MIDDLE) == "ok"
    assert pair.do("advise", "code", MIDDLE - 32, DONTNEED) == "ok"
    pair.do("sum")


def test_run_reports_the_limit(pool, cgroup):
    cgroup.set(LIMIT, 0)
    done = run(CTL, "run", "--report", "--", LINKED, env=pool.env, preexec_fn=cgroup.enter)
    assert LIMIT in done.stderr


def test_check_names_the_file_to_raise(pool, cgroup):
    cgroup.set(LIMIT, 4 * MIB)
    done = run(CTL, "check", LINKED, env=pool.env, preexec_fn=cgroup.enter, status=1)
    assert any("[NOK]" in line and "cgroup" in line for line in done.stdout.splitlines())
    assert str(cgroup.path / LIMIT) in done.stdout


def test_pool_show_names_the_limit(pool, cgroup):
    cgroup.set(LIMIT, 4 * MIB)
    shown = json.loads(run(CTL, "pool", "show", "--json", preexec_fn=cgroup.enter).stdout)
    assert shown["cgroup"] == {"limit_bytes": 4 * MIB, "used_bytes": 0,
                               "file": str(cgroup.path / LIMIT)}


def test_the_report_names_the_limit_and_its_remedy_works(pool, cgroup, start):
    cgroup.set(LIMIT, HUGE)
    inside = {"env": pool.env, "preexec_fn": cgroup.enter}
    words = [CTL, "run", "--backend=pool", "--report", "--", LINKED]
    follow(*remedies(run(*words, **inside).stderr, "cgroup-limit"))
    assert start(*words[:3], *words[4:], **inside).huge() >= AREA
