"""hugepagectl check on the live system."""
import ctypes
import json
import os
import shutil
from pathlib import Path

import pytest

from harness import CTL, FIXTURES, HUGE, NOBODY, PRELOAD, as_user, need_root, need_shm, run
from host import AREA, HOST_OBJECTS, LINKED, PROGRAM, bare, build
from namespace import private_run
from trees import Tree, findings, item

# An AddressSanitizer build of hugepagectl would refuse to start behind a preload.
PRELOADED = {"LD_PRELOAD": PRELOAD, "ASAN_OPTIONS": "verify_asan_link_order=0"}


def check(*words, ctl=CTL, status=None, **options):
    done = run(ctl, "check", "--json", *words, status=status, **options)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return report


def test_a_pool_and_a_mount_pass_with_a_real_trial(pool):
    report = check(env={**pool.env, "HUGEPAGE_BACKEND": "pool"}, status=0)
    assert "went on a huge page" in item(report, "trial-pool")["summary"]


def test_check_leaves_no_page_and_no_file_behind(pool, prefix):
    report = check("sh", ctl=prefix / "bin/hugepagectl", env=pool.env, **as_user(NOBODY))
    assert item(report, "mount")["ok"] and item(report, "trial-pool")["ok"]
    assert pool.used() == 0 and not list(pool.mount.iterdir())


def test_a_pool_without_a_free_page_fails_the_item_and_the_trial(pool):
    pool.leave(0)
    report = check(env=pool.env, status=1)
    assert "pool reserve" in item(report, "pool")["fix"]
    assert "pool reserve" in item(report, "trial-pool")["fix"]


def test_an_empty_pool_is_a_finding_even_when_no_backend_uses_it(work):
    report = Tree(work).json("check", env={"HUGEPAGE_BACKEND": "thp"}, status=1)
    assert item(report, "pool")["summary"] == "the pool of 2 MiB pages is empty"


def test_a_backend_that_is_switched_off_may_fail(pool):
    pool.leave(0)
    trial = item(check(env={"HUGEPAGE_BACKEND": "copy"}), "trial-pool")
    assert trial["ok"] and "not needed" in trial["summary"]


def test_text_has_a_line_an_item_and_a_fix_and_a_reason_under_each_finding():
    env = {"HUGEPAGE_EDGES": "maybe"}
    expected = []
    for each in check(env=env)["items"]:
        expected += [f"{'[OK] ' if each['ok'] else '[NOK]'} {each['name']}"]
        expected += [] if each["ok"] else ["      fix", "      why"]
        assert each["ok"] or (each["fix"] and each["reason"])
    lines = run(CTL, "check", env=env, status=1).stdout.splitlines()
    assert [line.split(":")[0] for line in lines[:-3]] == expected


def test_a_noexec_mount_is_a_finding(pool, mount):
    point = mount("hugetlbfs", "noexec", "pagesize=2M,noexec")
    assert "noexec" in item(check(env={"HUGEPAGE_CACHE": point}, status=1), "mount")["summary"]


def test_a_cache_that_is_not_on_hugetlbfs_is_a_finding(pool, work):
    assert item(check(env={"HUGEPAGE_CACHE": work}), "mount")["fix"] == "unset HUGEPAGE_CACHE"


def test_hugetlb_path_chooses_the_mount(pool, mount):
    point = mount("hugetlbfs", "second", "pagesize=2M")
    assert item(check(env={"HUGETLB_PATH": point}), "mount")["summary"].startswith(f"{point} ")


def test_a_cache_directory_that_another_user_made_is_a_finding(pool):
    (pool.mount / "libhp-0").mkdir(mode=0o700)
    os.chown(pool.mount / "libhp-0", NOBODY, NOBODY)
    assert item(check(env=pool.env, status=1), "mount")["fix"].endswith(f"{pool.mount}/libhp-0")


@pytest.mark.parametrize("name, value", [
    ("LD_HUGEPAGE_LIB", "2"), ("HUGEPAGE_BACKEND", "pool,hugetlb"), ("HUGEPAGE_DATA", "1"),
    ("HUGEPAGE_CACHE_MAX", "lots"), ("HUGEPAGE_ELF", "\033[2J"), ("HUGEPAGE_SKIP", "lib{a,b}*")])
def test_an_undefined_value_is_a_finding(name, value):
    assert [each["fix"] for each in findings(check(env={name: value}), "variables")] == [
        f"unset {name}"]
    assert "\033" not in run(CTL, "check", env={name: value}, status=1).stdout


@pytest.mark.parametrize("name", ["LD_HUGEPAGE_LIB", "HUGEPAGE_ELF"])
def test_the_inheritance_trap_is_seen_even_after_the_runtime_removed_the_variable(name):
    env = {**PRELOADED, name: "1"}
    assert item(check(env=env), "inheritance")["fix"] == "export HUGEPAGE_INHERIT=1"
    assert item(check(env={**env, "HUGEPAGE_INHERIT": "1"}), "inheritance")["ok"]


def test_variables_and_preload_must_come_together():
    assert "lacks" in findings(check(env={"HUGEPAGE_PROBE": "1"}), "preload")[0]["summary"]
    assert "switched off" in findings(check(env=PRELOADED), "preload")[0]["summary"]
    assert item(check(env={**PRELOADED, "HUGEPAGE_PROBE": "1"}), "preload")["ok"]


def test_a_filesystem_that_does_not_align_is_a_finding_only_for_thp(pool, mount):
    program = shutil.copy("/bin/sh", mount("tmpfs", "small", "huge=never"))
    on_pool = item(check(program, env=pool.env), "alignment")
    assert on_pool["ok"] and "does not align" in on_pool["summary"]
    report = check(program, env={"HUGEPAGE_BACKEND": "thp"})
    if "went on a huge page" in item(report, "trial-thp")["summary"]:
        assert item(report, "alignment")["fix"] == "export HUGEPAGE_BACKEND=thp,shm"
    else:
        assert item(report, "alignment")["ok"]


def needed(program):
    return json.loads(run(CTL, "plan", "--json", program).stdout)["pool_pages"]


def test_the_pool_must_have_room_for_the_program(pool):
    pool.leave(needed(LINKED) - 1)
    found = item(check(LINKED, env=pool.env, status=1), "pool")
    assert f"needs {needed(LINKED)} pages" in found["summary"] and "pool reserve" in found["fix"]
    pool.leave(needed(LINKED))
    assert item(check(LINKED, env=pool.env), "pool")["ok"]


def test_a_pool_that_is_full_of_the_programs_own_images_is_fine(pool):
    pool.leave(needed(LINKED))
    run(CTL, "run", "--", LINKED, env=pool.env)
    images = pool.images()
    assert images and pool.used() == needed(LINKED)
    assert check(LINKED, env={**pool.env, "HUGEPAGE_BACKEND": "pool"})["ok"]
    assert pool.images() == images


def test_a_cap_or_a_mount_too_small_for_the_program_is_a_finding(pool, mount):
    report = check(LINKED, env={**pool.env, "HUGEPAGE_CACHE_MAX": "2M"}, status=1)
    assert item(report, "mount")["fix"] == f"export HUGEPAGE_CACHE_MAX={2 * needed(LINKED)}M"
    tiny = mount("hugetlbfs", "tiny", "pagesize=2M,size=2M")
    report = check(LINKED, env={"HUGEPAGE_CACHE": tiny}, status=1)
    assert "holds 2.0 MiB at most" in item(report, "mount")["summary"]


def test_a_static_program_is_a_finding(work):
    program = build(work / "static", "-static", source="int main(void) { return 0; }")
    assert "static" in item(check(program, status=1), "program")["reason"]


def test_a_set_id_program_is_a_finding(work):
    need_root()
    program = shutil.copy("/bin/sh", work)
    assert item(check(program), "program")["ok"]
    os.chown(program, NOBODY, NOBODY)
    os.chmod(program, 0o4755)
    if os.statvfs(work).f_flag & os.ST_NOSUID:
        pytest.skip("the scratch directory is mounted nosuid")
    assert "set-id" in item(check(program, status=1), "program")["reason"]


def test_a_missing_library_is_a_finding(work):
    assert "libbig.so" in item(check(shutil.copy(LINKED, work), status=1), "program")["summary"]


def test_the_program_is_not_executed(work):
    (work / "script").write_text(f"#!/bin/sh\ntouch {work}/ran\n")
    (work / "script").chmod(0o755)
    assert item(check(work / "script"), "program")["ok"] and not (work / "ran").exists()


@pytest.mark.parametrize("name", ["no-such-program", "/etc/passwd"])
def test_what_is_no_program_is_an_error(name):
    assert name in run(CTL, "check", name, status=2).stderr


def test_a_preload_that_is_not_there_is_a_finding():
    env = {**PRELOADED, "LD_PRELOAD": f"/absent/{PRELOAD.name}", "HUGEPAGE_PROBE": 1}
    assert "cannot be loaded" in findings(check(env=env), "preload")[0]["summary"]


def test_private_copies_do_not_count_against_the_cap(pool, work, start):
    program = build(work / "pie", "-pie", *HOST_OBJECTS, FIXTURES / "big.o")
    env = {**pool.env, "HUGEPAGE_CACHE_MAX": "2M"}
    assert item(check(program, env=env), "mount")["ok"]
    assert start(CTL, "run", "--", program, env=env).huge() >= AREA and not pool.images()


@pytest.mark.parametrize("variables", [{}, {"SEGMENTS": "code"}, {"SKIP": "host-*"}], ids=str)
def test_it_counts_the_pages_that_the_variables_select(pool, start, variables):
    env = {**bare(LIB="", ELF=1, **variables), **PRELOADED, "HUGEPAGE_ONLY": "host-*"}
    summary = item(check(PROGRAM, env=env), "program")["summary"]
    host = start(PROGRAM, env=env)
    assert f"need {(host.huge() + host.huge(perms='r--p')) // HUGE} pages" in summary
    assert (host.huge() >= AREA) == ("SKIP" not in variables)


def reach(**how):
    found = item(json.loads(run(CTL, "check", "--json", status=None, **how).stdout), "tlb-reach")
    assert found["ok"]
    return found["summary"]


def test_tlb_reach_on_a_loaded_host_gives_a_ratio_and_a_meaning_that_fits_it(start):
    """Two runs get other pages, which a hypervisor may back differently. So they need not agree."""
    for _ in range(2 * os.cpu_count()):
        start("sh", "-c", "while :; do :; done", wait=False)
    ratio, meaning = reach().split("; ")
    assert float(ratio) > 0
    assert ("could not tell" in meaning
            or "full effect" in meaning and float(ratio) <= 0.8
            or "expect little gain" in meaning and float(ratio) >= 0.9)


def test_without_transparent_huge_pages_tlb_reach_cannot_tell():
    assert "could not tell" in reach(preexec_fn=lambda: ctypes.CDLL(None).prctl(41, 1, 0, 0, 0))


def test_the_last_line_says_what_to_expect():
    *items, last = run(CTL, "check", status=None).stdout.splitlines()
    meaning = next(line for line in items if "tlb-reach" in line)
    assert last.startswith("Expect large programs" if "full effect" in meaning else
                           "Expect builds" if "little gain" in meaning else "The gain here is")


@pytest.fixture
def switch(work):
    """switch(name, text) changes what this test sees of a setting of transparent huge pages."""
    def cover(name, text):
        real = Path("/sys/kernel/mm/transparent_hugepage") / name
        if not real.exists():
            pytest.skip(f"this kernel has no {real}")
        fake = work / name.replace("/", "-")
        fake.write_text(text + "\n")
        run("mount", "--bind", fake, real)

    need_root()
    need_shm()
    with private_run():
        yield cover


def test_shm_that_fails_is_a_finding_even_if_thp_works(switch):
    switch("shmem_enabled", "always never [deny] force")
    report = check(env={"HUGEPAGE_BACKEND": "thp,shm"}, status=1)
    assert not item(report, "trial-shm")["ok"]
    assert item(check(env={"HUGEPAGE_BACKEND": "thp"}), "trial-shm")["ok"]


@pytest.mark.parametrize("main, own, is_on", [
    ("never", "madvise", True), ("always", "never", False), ("never", "inherit", False)])
def test_check_and_the_runtime_agree_on_the_switch_for_2_mib(switch, start, main, own, is_on):
    switch("enabled", f"[{main}]")
    switch("hugepages-2048kB/enabled", f"[{own}]")
    assert item(check(), "thp")["ok"] == is_on
    assert (start(CTL, "run", "--backend=shm", "--", LINKED).huge("shm") >= AREA) == is_on
