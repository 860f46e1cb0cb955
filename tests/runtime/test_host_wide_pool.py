"""In host-wide mode we use only the pages that `pool reserve` added."""
import shutil

import pytest

import borrow
from advice import follow
from harness import CTL, HUGE, NOBODY, PRELOAD, as_user, run
from host import AREA, BIG, HOST, LINKED, OTHER, reasons, records, runtime
from hostwide import CACHE, CONF, EVERYTHING, check, reserve

OTHERS = 64  # free pages that are, say, a database's
LOG = {"HUGEPAGE_LOG": "stderr"}


@pytest.fixture(autouse=True)
def everything(enabled):
    CONF.write_text(EVERYTHING)


@pytest.mark.parametrize("env", [{}, {"HUGEPAGE_BUDGET": ""}, {"HUGEPAGE_BUDGET": "typo"},
                                 {"HUGEPAGE_DATA": "pool", "HUGEPAGE_SEGMENTS": "code,data"},
                                 {"LD_PRELOAD": PRELOAD}])
def test_without_a_reservation_no_page_is_taken(pool, start, env):
    host = start(LINKED, env={**pool.env, **LOG, **env})
    assert reasons(host.stderr()) == ["over-budget"] and host.huge() == 0
    assert borrow.free_pages() == OTHERS and not any(pool.mount.iterdir())


def test_the_word_all_lifts_the_budget(pool, start):
    assert start(LINKED, env={**pool.env, "HUGEPAGE_BUDGET": "all"}).huge() >= AREA


def test_users_share_the_budget_and_leave_the_rest(layer, start):
    reserve(6)
    hosts = [start(shutil.copy(HOST, layer) if uid == NOBODY else layer / HOST.name, env=LOG,
                   **as_user(uid)).open(layer / BIG.name) for uid in (NOBODY, 1234)]
    assert hosts[0].huge() >= AREA and hosts[1].huge() == 0
    assert reasons(hosts[1].stderr()) == ["over-budget"] and borrow.free_pages() >= OTHERS
    reserve(12)
    assert start(layer / HOST.name, **as_user(1234)).open(layer / BIG.name).huge() >= AREA


def test_users_who_start_together_cannot_overspend(layer, start):
    reserve(11)
    program = shutil.copy(HOST, layer)
    hosts = [start(program, **as_user(2000 + i)) for i in range(8)]
    for host in hosts:
        host.send("open", layer / BIG.name)
    assert all(host.receive().startswith("ok") for host in hosts)
    assert AREA <= sum(host.huge() for host in hosts) <= 11 * HUGE
    assert borrow.free_pages() >= OTHERS


def test_private_copies_count_too_and_the_tools_know_them(mount, start):
    reserve(6)
    library = shutil.copy(BIG, mount("tmpfs", "memory"))
    first, second = (start(env=LOG).open(library) for _ in range(2))
    assert first.huge() >= AREA and records(first.stderr())[0]["shared"] == "no"
    assert second.huge() == 0 and borrow.free_pages() >= OTHERS
    assert "private" in run(CTL, "status", first.pid).stdout
    run(CTL, "detach", "--max-pause=5000", first.pid)
    assert first.huge() == 0 and borrow.free_pages() == OTHERS + 6


def test_unused_images_make_room_within_the_budget(start):
    reserve(6)
    start().open(BIG).finish()
    assert start().open(OTHER).huge() >= AREA and borrow.free_pages() >= OTHERS


def test_pages_that_were_taken_out_of_the_pool_were_ours(start):
    reserve(8)
    (borrow.SYSFS / "nr_hugepages").write_text(str(borrow.counter("nr") - 8))
    assert start(LINKED).huge() == 0


def test_only_root_can_write_a_budget(pool, start):
    run("sh", "-c", f"cd {pool.mount}; touch -m -d @100 libhp-budget; touch -a -d @0 libhp-budget;"
        "chmod 0 libhp-budget", **as_user(NOBODY))
    assert start(LINKED, env=pool.env).huge() == 0
    run("chown", "root", pool.mount / "libhp-budget")
    assert start(LINKED, env=pool.env).huge() >= AREA


def test_a_reservation_of_an_earlier_release_works_after_the_fix(start):
    reserve(8)
    (CACHE / "libhp-budget").unlink()
    assert start(LINKED).huge() == 0
    follow(check("budget")["fix"])
    assert start(LINKED).huge() >= AREA


def test_check_does_not_count_the_pages_of_others_and_its_fix_works():
    follow(check("pool")["fix"])
    assert check("pool")["ok"] and check("trial-pool")["ok"]


def test_a_single_job_can_ask_for_the_budget(start):
    run(CTL, "disable")
    assert start(LINKED, env=runtime(BUDGET="reserved")).huge() == 0
    reserve(8)
    assert start(LINKED, env=runtime(BUDGET="reserved", SEGMENTS="code")).huge() >= AREA
