"""attach: what it moves, what it leaves, and what it says. smaps is the judge."""
import os
import shutil

import pytest

import live
import profiles
import smaps
from harness import CTL, EDIT, HUGE, NOBODY, as_user, need, need_thp, run, wait_until
from host import AREA, BIG, HOST, LINKED, MIDDLE, OTHER, PROGRAM, PROT_READ, runtime
from live import attach, detach, entry
from profiles import HOT

pytestmark = pytest.mark.usefixtures("small_code")


@pytest.mark.parametrize("backend, cache, shared", [("pool", None, True), ("pool", "/", False),
                                                    ("shm", None, False)])
def test_code_moves_and_the_program_gives_the_same_answers(pool, start, backend, cache, shared):
    host = start().open()
    before = host.do("sum"), host.descriptors(), host.do("signals")
    assert host.huge(backend) == 0
    found = entry(attach(host.pid, pool=pool, backend=backend,
                         env={"HUGEPAGE_CACHE": cache} if cache
                         else None))
    assert host.huge(backend, name="libbig") == found["huge_bytes"] >= AREA
    assert (found["backend"], found["shared"]) == (backend, shared)
    assert pool.used() * HUGE == (found["huge_bytes"] if backend == "pool" else 0)
    assert (host.do("sum"), host.descriptors(), host.do("signals")) == before


def test_it_shares_the_image_of_the_runtime_and_keeps_it_in_use(pool, start):
    started, attached = start(PROGRAM, env=runtime(pool, ELF=1, SEGMENTS="code")), start(PROGRAM)
    used = pool.used()
    attach(attached.pid, pool=pool)
    assert attached.huge() == started.huge() == used * HUGE == pool.used() * HUGE > 0
    started.kill()
    run(CTL, "cache", "prune", env=pool.env)
    assert len(pool.images()) == 1


def test_the_copy_backend_is_refused_with_what_replaces_it(start):
    assert "--backend shm" in run(CTL, "attach", "--backend=copy", start().pid, status=2).stderr


@pytest.mark.parametrize("backend", ["pool", "shm"])
def test_a_second_attach_changes_nothing(pool, start, backend):
    host = start().open()
    first = entry(attach(host.pid, pool=pool, backend=backend))
    before = live.layout(host.pid)
    again = attach(host.pid, pool=pool, backend=backend)
    assert entry(again) == {**first, "reasons": ["already"]} and again["pauses"] == 0
    assert live.layout(host.pid) == before


@pytest.fixture
def aligned(work):
    """A library that is on disk, aligned, and in no other process."""
    need_thp()
    library = shutil.copy(BIG, work)
    run(EDIT, "--align", library)
    live.cache_in_small_pages(library)
    return library


@pytest.mark.parametrize("user", [None, NOBODY], ids=["with-privilege", "without"])
def test_thp_is_the_default_and_neither_stops_the_process_nor_changes_a_mapping(
        aligned, prefix, work, start, user):
    how = as_user(user) if user and os.geteuid() == 0 else {}
    host = start(shutil.copy(HOST, work), **how).open(aligned)
    live.wait_until_asleep(host.pid)
    before = live.layout(host.pid), live.thread_fields(host.pid, "voluntary_ctxt_switches")
    assert not any(each.sizes["FilePmdMapped"] for each in smaps.of_file(host.smaps(), "libbig"))
    report = attach(host.pid, backend=None, ctl=prefix / "bin/hugepagectl", status=None,
                    env={"HUGEPAGE_BACKEND": "copy"}, **how)
    if not entry(report)["huge_bytes"] and "thp-" in entry(report)["reasons"][0]:
        pytest.skip(f"no huge pages for files here: {entry(report)['reasons']}")
    huge = sum(each.sizes["FilePmdMapped"] for each in smaps.of_file(host.smaps(), "libbig"))
    assert huge == entry(report)["huge_bytes"] >= AREA and entry(report)["backend"] == "thp"
    assert (live.layout(host.pid),
            live.thread_fields(host.pid, "voluntary_ctxt_switches")) == before


def test_shm_leaves_code_that_is_huge_already(aligned, start):
    host = start().open(aligned)
    huge = entry(attach(host.pid, backend="thp", status=None))["huge_bytes"]
    if huge < AREA:
        pytest.skip("no huge pages for files here")
    before = live.layout(host.pid)
    report = attach(host.pid, backend="shm")
    assert (entry(report)["huge_bytes"], report["pauses"]) == (huge, 0)
    assert live.layout(host.pid) == before and host.huge("shm") == 0


def test_where_thp_cannot_it_names_the_risks_and_leaves_the_process_alone(pool, container, start):
    host = start().open(container("box") / "libbig.so")
    before = live.layout(host.pid)
    text = run(CTL, "attach", host.pid, env=pool.env, status=1).stdout
    assert "(thp-" in text and "--backend pool" in text and "--backend shm" in text
    assert "mprotect()" in text
    assert live.layout(host.pid) == before and pool.used() == 0
    attach(host.pid, pool=pool, backend="thp,pool")
    assert host.huge() >= AREA


def test_the_selection_options_are_those_of_run(pool, work, start):
    marked = shutil.copy(BIG, work)
    run(EDIT, "-x", marked)
    for options, big, other, rodata in [(["--only=libother*"], 0, 1, 0),
                                        (["--skip=libo*"], 1, 0, 0),
                                        (["--marked"], 1, 0, 0),
                                        (["--segments=code,rodata"], 1, 1, 1)]:
        host = start().open(marked).open(OTHER)
        attach(host.pid, *options, pool=pool)
        found = host.huge(name="libbig"), host.huge(name="libother"), host.huge(perms="r--p")
        assert [int(each >= AREA) for each in found] == [big, other, rodata], options
        host.kill()
    assert "cannot move" in run(CTL, "attach", "--segments=data", os.getpid(), status=2).stderr


@pytest.mark.parametrize("nr_free, expected", [(64, [2, 5, 7]), (3, [2, 5, 7])])
def test_a_profile_moves_the_hot_pages_and_no_others(pool, work, start, nr_free, expected):
    profile = profiles.write(work / "p", profiles.entry(HOT, {2: 90, 3: 1, 5: 20, 7: 70}),
                             profiles.entry(OTHER, {1: 900, 2: 900}))
    host = start().open(HOT)
    pool.leave(nr_free)
    attach(host.pid, "--profile", profile, pool=pool)
    assert profiles.huge_pages(host.pid, HOT) == expected and pool.used() == len(expected)


def test_the_next_backend_takes_what_a_short_pool_cannot(pool, work, start):
    profile = profiles.write(work / "p", profiles.entry(HOT, {2: 90, 3: 1, 5: 20, 7: 70}))
    host = start().open(HOT)
    pool.leave(2)
    found = entry(attach(host.pid, "--profile", profile, pool=pool, backend="pool,shm"), HOT.name)
    assert (host.huge("pool"), host.huge("shm")) == (0, 3 * HUGE)
    assert found["huge_bytes"] == 3 * HUGE


def test_the_next_backend_takes_the_edges_that_thp_leaves(pool, aligned, start):
    host = start().open(aligned)
    before = host.do("sum")
    alone = entry(attach(host.pid, "--edges", backend="thp", status=None))
    assert "no-whole-page" not in alone["reasons"]
    both = entry(attach(host.pid, "--edges", pool=pool, backend="thp,pool"))
    assert both["huge_bytes"] > alone["huge_bytes"] and host.huge("pool") >= HUGE
    assert host.do("sum") == before


@pytest.mark.parametrize("backend", ["pool", "shm"])
def test_a_patched_page_stays_and_keeps_its_patch(pool, start, backend):
    host = start().open()
    with open(f"/proc/{host.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(int(host.do("where", "code", MIDDLE), 0) + 100)
        memory.write(b"patch")
    before = host.do("sum")
    found = entry(attach(host.pid, pool=pool, backend=backend))
    assert "modified" in found["reasons"] and host.do("sum") == before
    assert AREA - HUGE <= host.huge(backend) <= AREA


def test_a_page_with_another_protection_stays(pool, start):
    host = start().open()
    host.do("protect", "code", MIDDLE, PROT_READ)
    address = int(host.do("where", "code", MIDDLE), 0)
    assert "mapping-changed" in entry(attach(host.pid, pool=pool))["reasons"]
    assert [each.perms for each in host.smaps() if each.start <= address < each.end] == ["r--p"]
    assert host.huge() >= AREA - HUGE


def test_a_replaced_file_is_never_taken_for_the_loaded_one(pool, work, start):
    library = shutil.copy(BIG, work)
    host = start().open(library)
    before = host.do("sum")
    os.replace(shutil.copy(OTHER, work), library)
    shutil.copy(OTHER, f"{library} (deleted)")
    assert entry(attach(host.pid, pool=pool, status=1))["reasons"] == ["file-changed"]
    assert host.huge() == pool.used() == 0 and host.do("sum") == before


def test_a_short_pool_leaves_all_as_it_was_and_says_so(pool, start):
    host = start().open()
    pool.leave(2)
    before = live.layout(host.pid)
    text = run(CTL, "attach", live.LONG_PAUSES, "--backend=pool", host.pid, env=pool.env,
               status=1).stdout
    assert "(pool-short)" in text and "pool reserve" in text
    assert live.layout(host.pid) == before and pool.used() == 0


def test_a_process_without_a_free_descriptor_is_left_alone(pool, start):
    host = start().open()
    host.do("rlimit", 7, len(host.descriptors()))
    assert "no-descriptor" in entry(attach(host.pid, pool=pool, status=1))["reasons"]
    assert host.huge() == 0 and host.do("call", MIDDLE) == str(1000 + MIDDLE)


def test_a_tree_shares_one_image_and_leaves_out_the_tool_itself(pool, start):
    top = start("sh", "-c", f"exec 3<&0; {PROGRAM} <&3 & {PROGRAM} <&3 & wait")
    top.receive()
    reports = attach(top.pid, "--tree", pool=pool)
    children = [each["pid"] for each in reports if each["files"]]
    assert len(reports) == 3 and len(children) == 2
    assert [live.moved_bytes(pid) for pid in children] == [pool.used() * HUGE] * 2 != [0, 0]
    detach(top.pid, "--tree")
    assert [live.moved_bytes(pid) for pid in children] == [0, 0] and pool.used() == 0
    top.finish()
    run("sh", "-c", f"{CTL} detach --tree $$; exit $?")


def test_root_fills_the_cache_of_the_process_s_user(pool, layer, start):
    host = start(layer / LINKED.name, **as_user(NOBODY))
    attach(host.pid, pool=pool)
    [image] = pool.images()
    assert image.parent.name == f"libhp-{NOBODY}" and image.stat().st_uid == NOBODY
    assert host.huge() >= AREA


def test_a_process_that_its_user_may_not_debug_gets_no_image_that_the_user_can_write(
        pool, layer, start):
    host = start(layer / LINKED.name, **as_user(NOBODY))
    host.do("prctl", 4, 0)
    assert not entry(attach(host.pid, pool=pool))["shared"]
    assert host.huge() >= AREA and pool.images() == []


@pytest.mark.parametrize("has_mount", [True, False])
def test_it_reaches_into_a_container(pool, work, container, start, has_mount):
    """The library and the cache have paths that exist only there, and the PIDs differ too."""
    need("unshare")
    (work / "inside").mkdir()
    script = (f"mount -t tmpfs none {work}/inside; cd {work}/inside; mkdir app cache; "
              f"mount --bind {container('box')} app; "
              + f"mount --bind {pool.mount} cache; " * has_mount +
              "umount -l -a -t hugetlbfs 2>/dev/null; " * (not has_mount) +
              f"umount -l {pool.mount} 2>/dev/null; exec app/{LINKED.name}")
    box = start("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c",
                script)
    before = box.do("dladdr")
    pid = attach(box.pid, "--tree")[1]["pid"]
    own = smaps.of_file(smaps.read(pid), "libbig")
    assert live.moved_bytes(pid) >= AREA and box.do("dladdr") == before
    assert any("/inside/cache/libhp-0/" in each.path for each in own) == has_mount
    detach(pid)
    assert live.moved_bytes(pid) == 0 and box.do("dladdr") == before and pool.used() == 0


@pytest.mark.parametrize("backend", ["pool", "shm"])
def test_a_process_whose_main_thread_has_exited_is_like_any_other(pool, start, backend):
    host = live.start_selfcheck(start, "leave", "compute")
    wait_until(lambda: "Z" in live.thread_fields(host.pid, "State"))
    thread = other_thread(host.pid)
    assert entry(attach(host.pid, pool=pool, backend=backend))["huge_bytes"] >= AREA
    assert live.moved_bytes(thread) >= AREA and host.do() == live.NO_ERRORS
    assert entry(detach(host.pid))["returned_bytes"] >= AREA
    assert live.moved_bytes(thread) == 0 and host.do() == live.NO_ERRORS


@pytest.mark.parametrize("name", ["new\nline", "back\\slash\\", "not\\012a newline", "x (deleted)"])
@pytest.mark.parametrize("backend", ["pool", "shm"])
def test_a_file_with_an_odd_path_moves_and_goes_back(pool, work, start, name, backend):
    (work / name).mkdir()
    library = shutil.copy(BIG, work / name / f"libbig-{name}")
    live.cache_in_small_pages(library)
    host = live.start_selfcheck(start, "read", library=library)
    assert entry(attach(host.pid, pool=pool, backend=backend))["huge_bytes"] >= AREA
    assert live.moved_bytes(host.pid) >= AREA
    assert entry(detach(host.pid))["returned_bytes"] >= AREA
    assert live.moved_bytes(host.pid) == pool.used() == 0 and host.do() == live.NO_ERRORS


def other_thread(pid):
    return next(tid for tid in map(int, os.listdir(f"/proc/{pid}/task")) if tid != pid)


def test_a_thread_stands_for_its_process(pool, start):
    host = live.start_selfcheck(start, "read", "read")
    assert attach(other_thread(host.pid), pool=pool)["pid"] == host.pid and host.huge() >= AREA
    assert detach(other_thread(host.pid))["pid"] == host.pid and host.huge() == 0


def test_bad_operands_get_a_message():
    for command in ("attach", "detach"):
        assert "needs one PID" in run(CTL, command, status=2).stderr
        assert "there is no process" in run(CTL, command, 2 ** 22 + 1, status=2).stderr
        assert "--max-pause" in run(CTL, command, "--max-pause=0", os.getpid(), status=2).stderr
