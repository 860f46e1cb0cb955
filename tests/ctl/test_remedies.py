"""Each remedy fits the facts, and following it makes the problem go away."""
import json
import os
import re
import shlex
import shutil

import pytest

import borrow
from advice import follow, remedies
from harness import CTL, HUGE, NOBODY, as_user, need, need_root, run
from host import AREA, BIG, HOST, HOST_OBJECTS, LINKED, OTHER, build, lands_aligned
from namespace import private_run

ALICE = 1234
ON_POOL = ["--backend=pool"]


@pytest.fixture
def bare(pool):
    """No free pool page and no cache, until a remedy makes them."""
    pool.leave(0)
    pool.mount.chmod(0)
    with private_run():
        run("umount", pool.mount)
        yield
        run(CTL, "pool", "release", status=None)


@pytest.fixture
def ctl(prefix):
    return prefix / "bin/hugepagectl"


def report(*words, ctl=CTL, **options):
    return run(ctl, "run", "--report", *words, **options).stderr


def pie(work, code_bytes, padding=0):
    """A position-independent host with so much code, and constants on both sides of it."""
    return build(work / "pie", "-pie", "-Wl,-z,separate-code", *HOST_OBJECTS, source=f"""
        __asm__(".text; .skip {code_bytes}; .section .rodata; .skip {padding};"
                ".section .note.padding, \\"a\\"; .skip {padding}");""")


def reserve(*words, **options):
    return run(CTL, "pool", "reserve", *words, **options)


def item(ctl, name, *words, **options):
    found = json.loads(run(ctl, "check", "--json", *words, status=None, **options).stdout)
    return next(each for each in found["items"] if each["name"] == name)


def test_a_short_pool_gets_just_the_pages_that_are_missing(bare, start):
    follow(*remedies(report(*ON_POOL, "--", LINKED), "pool-short"))
    assert start(CTL, "run", *ON_POOL, "--", LINKED).huge() >= AREA and borrow.free_pages() == 0
    other = f"open\t{OTHER}\n"
    follow(*remedies(report(*ON_POOL, "--", HOST, input=other), "pool-short"))
    assert start(CTL, "run", *ON_POOL, "--", HOST).open(OTHER).huge() >= AREA
    assert borrow.free_pages() == 0


@pytest.mark.parametrize("asker", ["check", "reserve"])
def test_another_users_unused_images_are_named_with_their_prune(bare, ctl, layer, start, asker):
    program, alice = layer / LINKED.name, as_user(ALICE)
    reserve("--for", program)
    run(ctl, "run", *ON_POOL, "--", program, **as_user(NOBODY))
    if asker == "reserve":
        text = reserve("--for", program, env={"SUDO_UID": ALICE}, status=1).stderr
        command = text.split("or run: ")[1]
    else:
        found = item(ctl, "pool", program, env={"SUDO_UID": ALICE})
        text, command = found["reason"], found["fix"]
    assert "unused images of nobody" in text and "cache prune" in command
    follow(command)
    assert start(ctl, "run", *ON_POOL, "--", program, **alice).huge() >= AREA


@pytest.mark.parametrize("asker", ["check", "report"])
def test_images_that_the_user_cannot_see_call_for_more_pages(bare, ctl, layer, start, asker):
    program, alice = layer / LINKED.name, as_user(ALICE)
    reserve("--for", program)
    run(ctl, "run", *ON_POOL, "--", program, **as_user(NOBODY))
    if asker == "report":
        [command] = remedies(report(*ON_POOL, "--", program, ctl=ctl, **alice), "pool-short")
    else:
        command = item(ctl, "pool", program, **alice)["fix"]
    assert "pool reserve" in command
    follow(command)
    assert start(ctl, "run", *ON_POOL, "--", program, **alice).huge() >= AREA


def test_another_users_images_that_are_in_use_call_for_more_pages(bare, ctl, layer, start):
    program = layer / LINKED.name
    reserve("--for", program)
    start(ctl, "run", *ON_POOL, "--", program, **as_user(NOBODY))
    fix = item(ctl, "pool", program, **as_user(ALICE))["fix"]
    assert "pool reserve" in fix
    follow(fix)
    assert start(ctl, "run", *ON_POOL, "--", program, **as_user(ALICE)).huge() >= AREA


@pytest.mark.parametrize("how", ["--fit", "the printed command"])
def test_reserve_for_a_second_job_says_that_it_does_not_fit(bare, start, how):
    reserve("--for", LINKED)
    first = start(CTL, "run", *ON_POOL, "--", LINKED)
    assert "0 of them just now" in reserve("--for", LINKED).stdout
    done = reserve("--for", OTHER, status=1)
    assert "does not fit" in done.stderr and "Next" not in done.stdout
    if how == "--fit":
        reserve("--fit", "--for", OTHER)
    else:
        follow(done.stderr.split("or run: ")[1])
    assert start(CTL, "run", *ON_POOL, "--", HOST).open(OTHER).huge() == first.huge() >= AREA
    assert "0 of them just now" in reserve("--fit", "--for", OTHER).stdout


def test_reserve_allows_for_surplus_pages_that_are_in_use(bare, start):
    """Shrinking the pool under pages that are in use makes them surplus ones."""
    size = borrow.counter("nr")
    (borrow.SYSFS / "nr_hugepages").write_text(str(size + 6))
    with open(os.memfd_create("held", os.MFD_HUGETLB | os.MFD_HUGE_2MB)) as held:
        os.posix_fallocate(held.fileno(), 0, 6 * HUGE)
        (borrow.SYSFS / "nr_hugepages").write_text(str(size))
        assert "does not fit" in reserve("--for", LINKED, status=1).stderr
        reserve("--fit", "--for", LINKED)
        assert start(CTL, "run", *ON_POOL, "--", LINKED).huge() >= AREA


def test_one_large_segment_in_an_empty_cache_gets_the_limit_that_it_needs(pool, start):
    text = report(*ON_POOL, "--", LINKED, env={**pool.env, "HUGEPAGE_CACHE_MAX": "0.004G"})
    assert "in use" not in text
    env = {**pool.env, **follow(*remedies(text, "cache-full"))}
    assert start(CTL, "run", *ON_POOL, "--", LINKED, env=env).huge() >= AREA and pool.images()


def test_a_missing_cache_is_mounted(pool, bare):
    pool.leave(8)
    follow(*remedies(report(*ON_POOL, "--", LINKED), "no-cache"))
    assert "pool shared" in report(*ON_POOL, "--", LINKED)


@pytest.mark.parametrize("asker", ["report", "check"])
def test_a_mount_that_only_root_can_write_is_opened(pool, ctl, layer, asker):
    pool.mount.chmod(0o755)
    words, how = [*ON_POOL, "--", layer / LINKED.name], {"env": pool.env, **as_user(NOBODY)}
    if asker == "report":
        follow(*remedies(report(*words, ctl=ctl, **how), "no-cache"))
    else:
        follow(item(ctl, "mount", **how)["fix"])
    assert "pool shared" in report(*words, ctl=ctl, **how)


@pytest.mark.parametrize("asker", ["report", "plan"])
def test_a_pie_program_is_aligned_by_name_and_its_other_links_stay(pool, work, start, asker):
    program = pie(work, 5 * HUGE)
    os.link(program, work / "in-conda's-cache")
    before = program.read_bytes()
    if asker == "report":
        # One random address in 512 is aligned, and the kernel's fixed one is not.
        text = report(*ON_POOL, "--", "setarch", "-R", program, env=pool.env)
        follow(*remedies(text, "random-phase"))
    else:
        follow(re.search(r"Remedy: (.*)", run(CTL, "plan", program).stdout)[1])
    host = start(CTL, "run", *ON_POOL, "--", program, env=pool.env)
    assert host.huge() == pool.images()[0].stat().st_size >= AREA
    assert (work / "in-conda's-cache").read_bytes() == before


def test_edges_are_advised_where_they_help_and_never_twice(pool, work, start):
    program = pie(work, HUGE + 4096, HUGE // 2)
    run(CTL.with_name("hugepageedit"), "--align", program)
    plain = report(*ON_POOL, "--", program, env=pool.env)
    assert remedies(plain, "no-whole-page") == ["run with --edges"]
    assert start(CTL, "run", "--edges", *ON_POOL, "--", program, env=pool.env).huge() >= HUGE
    for words in (["--edges", "--", program], ["--", LINKED]):
        assert remedies(report(*ON_POOL, *words, env=pool.env), "no-whole-page") == []
    log = run(CTL, "run", "--edges", "--", "true", env={"HUGEPAGE_LOG": "stderr"}).stderr
    assert "no-whole-page" in log and "EDGES" not in log


def test_a_large_library_without_a_whole_page_gets_one_answer(pool, work):
    program = pie(work, HUGE + 4096, HUGE // 2)
    run(CTL.with_name("hugepageedit"), "--align", program)
    text = report("--", program, env=pool.env)
    assert re.search(rf"no-whole-page: .*\n.*{program}", text) and "no large code" not in text


def test_a_child_that_lost_the_runtime_is_pointed_out(pool):
    text = report("--", "env", "-i", LINKED, env=pool.env)
    assert "did not\nreach that child" in text and "--edges" not in text
    assert "reach" not in report("--", LINKED, env=pool.env)


def test_plan_of_a_driver_points_to_a_command_which_counts_more(work):
    driver = work / "driver"
    driver.write_text(f"#!/bin/sh\nexec {LINKED}\n")
    driver.chmod(0o755)
    text = run(CTL, "plan", driver).stdout
    assert " 0 pool pages" in text and "plan -- COMMAND" in text
    text = run(CTL, "plan", "--", driver).stdout
    assert " 0 pool pages" not in text and "plan -- COMMAND" not in text


def test_a_command_that_fails_under_sudo_gets_a_hint_about_the_path():
    assert "full path" in run(CTL, "plan", "--", "false", env={"SUDO_UID": ALICE}, status=2).stderr


@pytest.fixture
def on_thp(work, start):
    """A program and its library of the test's own, on a host where thp can take the library."""
    for path in (LINKED, BIG):
        shutil.copy(path, work)
    run("sync", work / BIG.name)
    host = start(CTL, "run", "--backend=thp", "--", work / LINKED.name)
    has_thp = lands_aligned(work) and host.huge("thp")
    host.finish()
    if not has_thp:
        assert "needs no pool" not in run(CTL, "plan", work / LINKED.name).stdout
        pytest.skip("thp does not work on this kernel and filesystem")
    return work / LINKED.name


def test_check_and_plan_say_when_the_host_needs_no_pool(on_thp, mount):
    assert "needs no pool" in run(CTL, "plan", on_thp).stdout
    assert "needs no pool" in run(CTL, "check", on_thp, status=None).stdout
    without_thp = run(CTL, "check", env={"HUGEPAGE_BACKEND": "pool"}, status=None)
    assert "needs no pool" not in without_thp.stdout
    in_memory = mount("tmpfs", "memory")
    for path in (LINKED, BIG):
        shutil.copy(path, in_memory)
    assert not json.loads(run(CTL, "plan", "--json", in_memory / LINKED.name).stdout)["suits_thp"]


def test_a_file_on_thp_gets_no_warning(on_thp):
    text = report("--", on_thp, env={"HUGEPAGE_BUDGET": "reserved"})
    assert re.search(r"code +thp .*libbig", text)
    assert "Remedy" not in text and "warnings" not in text


def test_a_baseline_that_thp_has_made_huge_is_made_small_again(on_thp):
    need("dd")
    job = ["sh", "-c", f"echo sum | {on_thp}"]
    text = run(CTL, "bench", "-n6", "--backend=copy", "--", *job, status=1).stderr
    assert "the baseline already has" in text
    follow("\n".join(re.findall(r"^    (\S.*)", text, re.M)))
    again = run(CTL, "bench", "-n6", "--backend=copy", "--json", "--", *job, status=None)
    assert json.loads(again.stdout)["baseline"]["huge_bytes"] == 0


def test_a_command_for_sudo_has_our_path_since_sudo_would_not_find_us(pool, prefix, layer):
    pool.leave(0)
    moved = prefix.rename(prefix.with_name("my env"))
    done = run(moved / "bin/hugepagectl", "check", "--json", layer / LINKED.name, status=1,
               env={**pool.env, "HUGEPAGE_BACKEND": "pool"}, **as_user(NOBODY))
    [fix] = [each["fix"] for each in json.loads(done.stdout)["items"] if each["name"] == "pool"]
    assert shlex.split(fix)[:4] == ["sudo", f"{moved}/bin/hugepagectl", "pool", "reserve"]


def test_the_advice_to_enable_has_our_path_too(prefix):
    need_root()
    done = run(prefix / "bin/hugepagectl", "run", "--report", "--", "true", **as_user(NOBODY))
    [advice] = [line for line in done.stderr.splitlines() if line.endswith(" enable")]
    assert shlex.split(advice) == ["sudo", f"{prefix}/bin/hugepagectl", "enable"]
