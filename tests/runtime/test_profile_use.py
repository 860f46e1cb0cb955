"""What the runtime and the tools do with a profile: only its hot pages move."""
import json
import os
import shutil
from pathlib import Path

import pytest

import profiles
from harness import CTL, EDIT, FIXTURES, HUGE, NOBODY, PRELOAD, STORED, as_user, need_thp, run
from host import BIG, HOST, build, reasons, records, runtime
from profiles import HOT, WARM, entry, huge_pages
from trees import item

PAGES = {1: 500, 2: 40, 4: 9, 5: 300, 8: 10}
HOT_PAGES = [1, 2, 5, 8]


@pytest.fixture
def profile(work):
    return profiles.write(work / "job.profile", entry(HOT, PAGES))


def logged(pool, profile, **more):
    return runtime(pool, PROFILE=profile, LOG="stderr", **more)


def test_the_hot_pages_share_one_packed_image(pool, profile, start):
    hosts = [start(env=logged(pool, profile)).open(HOT) for _ in range(3)]
    assert [huge_pages(host.pid, HOT) for host in hosts] == [HOT_PAGES] * 3
    assert [image.stat().st_size for image in pool.images()] == [4 * HUGE]
    assert pool.used() == 4
    assert reasons(hosts[0].stderr(), "libhot") == ["ok"]


def test_a_packed_image_has_each_pages_own_bytes_and_can_be_patched(pool, work, twins):
    profile = profiles.write(work / "p", entry(BIG, {1: 50, 3: 50}))
    pair = twins(runtime(pool, PROFILE=profile)).open(BIG)
    assert huge_pages(pair.remapped.pid, BIG) == [1, 3]
    pair.do("sum")
    assert pair.do("patch", "code", 7 * 16) == "ok"
    pair.do("sum")
    assert huge_pages(pair.remapped.pid, BIG) == []


@pytest.mark.parametrize("backend", ["thp", "shm", "copy"])
def test_the_other_backends_take_the_same_pages(work, start, backend):
    need_thp()
    library = Path(shutil.copy(HOT, work))
    os.sync()
    profile = profiles.write(work / "p", entry(library, PAGES))
    host = start(env=logged(None, profile, BACKEND=backend)).open(library)
    if "thp-unsupported" in reasons(host.stderr(), "libhot"):
        pytest.skip("this kernel has no huge pages for files")
    assert huge_pages(host.pid, library, backend) == HOT_PAGES


def test_it_holds_at_any_load_address(pool, work, mount, start):
    """On tmpfs, and without plugs, each process has another offset."""
    library = Path(shutil.copy(HOT, mount("tmpfs", "memory")))
    profile = profiles.write(work / "p", entry(HOT, {2: 50, 6: 50}))
    env = logged(pool, profile, ALIGN=0)
    for host in [start(env=env).open(library) for _ in range(6)]:
        assert {2, 6} <= set(huge_pages(host.pid, library)) <= {1, 2, 3, 5, 6, 7}
        assert host.huge() <= 4 * HUGE


def test_a_file_that_is_not_listed_or_has_no_hot_page_stays_small(pool, work, start):
    profile = profiles.write(work / "p", entry(HOT, {3: 9}))
    host = start(env=logged(pool, profile)).open(HOT).open(BIG)
    assert pool.used() == 0 and host.huge("copy", "rw-p") == 0
    assert reasons(host.stderr(), "libhot") == ["cold"]
    assert [reasons(host.stderr(), kind=kind)[-1] for kind in ("code", "rodata", "data")] == [
        "not-in-profile"] * 3


def test_constants_move_only_when_they_are_asked_for(pool, work, start):
    profile = profiles.write(work / "p", entry(BIG, {2: 50}))
    default, named = (start(env=runtime(pool, PROFILE=profile, SEGMENTS=kinds)).open(BIG)
                      for kinds in ("", "code,rodata"))
    assert (default.huge(), default.huge(perms="r--p")) == (HUGE, 0)
    assert named.huge() == HUGE and named.huge(perms="r--p") >= 4 * HUGE


def test_a_copy_under_another_name_is_known_by_its_build_id(pool, work, profile, start):
    library = Path(shutil.copy(HOT, work / "librenamed.so"))
    run(EDIT, "-x", library)
    assert huge_pages(start(env=logged(pool, profile)).open(library).pid, library) == HOT_PAGES


@pytest.mark.parametrize("name", ["libhot.so", "libhot.so.2"])
def test_a_rebuilt_file_moves_whole_and_the_profile_is_called_stale(pool, work, profile, name):
    library = Path(shutil.copy(WARM, work / name))
    commands = f"open\t{library}\n"
    done = run(CTL, "run", "--report", "--profile", profile, "--backend=pool", "--", HOST,
               env=pool.env, input=commands)
    assert "stale-profile: the profile is stale" in done.stderr
    plan = json.loads(run(CTL, "plan", "--json", "--profile", profile, library).stdout)
    assert pool.used() == plan["pool_pages"] == 9
    assert plan["files"][0]["stale_profile"]
    assert "the profile is stale" in run(CTL, "plan", "--profile", profile, library).stdout


@pytest.mark.parametrize("is_linked", [True, False], ids=["at start-up", "opened later"])
def test_check_says_when_a_profiled_library_was_upgraded(work, is_linked):
    library = Path(shutil.copy(HOT, work))
    program = build(work / "job", *["-Wl,--no-as-needed", library] * is_linked,
                    source="int main(void) { return 0; }")
    env = {"HUGEPAGE_PROFILE": profiles.write(work / "p", entry(library, PAGES))}

    def profile_item(file):
        done = run(CTL, "check", "--json", file, env=env, status=None)
        return item(json.loads(done.stdout), "profile")

    assert profile_item(program)["ok"]
    shutil.copy(WARM, library)
    if not is_linked:
        assert "not known whether it is stale for libhot.so" in profile_item(program)["summary"]
    found = profile_item(program if is_linked else library)
    assert not found["ok"] and f"another build of {library}" in found["summary"]


def test_without_a_build_id_a_file_is_known_by_its_name_and_size(pool, work, start):
    library = build(work / "libplain.so", "-shared", FIXTURES / "hot.o", "-Wl,--build-id=none")
    profile = profiles.write(work / "p", entry(library, PAGES))
    assert profiles.build_id(library) == ""
    assert huge_pages(start(env=logged(pool, profile)).open(library).pid, library) == HOT_PAGES
    longer = work / "new/libplain.so"
    longer.parent.mkdir()
    longer.write_bytes(library.read_bytes() + b"\0")
    host = start(env=logged(pool, profile)).open(longer)
    assert host.huge() == 9 * HUGE and "stale-profile" in reasons(host.stderr(), "libplain")


def test_a_profile_of_the_first_format_is_read(pool, work, start):
    one = work / "lib one.so"
    build(one, "-shared", FIXTURES / "hot.o", "-Wl,--build-id=none")
    two = build(work / "libtwo.so.2", "-shared", FIXTURES / "hot.o",
                "-Wl,--build-id=0x3c1e8f0a5b6d7e9f00112233445566778899aabb")
    text = (STORED / "profile-v1.txt").read_text()
    (work / "p").write_text(text.replace("20985104", str(one.stat().st_size), 1))
    host = start(env=logged(pool, work / "p")).open(one).open(two)
    assert (huge_pages(host.pid, one), huge_pages(host.pid, two)) == ([2, 6], [3])


def test_alone_it_selects_its_files_and_else_it_narrows_the_choice(pool, profile, start):
    def pages(**variables):
        return huge_pages(start(env=logged(pool, profile, **variables)).open(HOT).pid, HOT)

    assert pages(LIB="") == HOT_PAGES
    assert pages(LIB="0") == pages(LIB="", PROBE=1) == pages(SKIP="libhot*") == []


def test_run_gives_children_in_other_directories_the_profile(pool, work, profile, start):
    host = start(CTL, "run", "--profile", profile.name, "--", "sh", "-c", f"cd / && exec {HOST}",
                 env=pool.env, cwd=work).open(HOT)
    assert huge_pages(host.pid, HOT) == HOT_PAGES


@pytest.mark.parametrize("by", ["option", "variable"])
def test_plan_reserve_and_warm_count_what_the_run_takes(pool, profile, start, by):
    options = ["--profile", profile] * (by == "option")
    env = {**pool.env, "HUGEPAGE_PROFILE": profile if by == "variable" else None}
    command = [profiles.SPIN, f"open:{HOT}"]
    for operands in ([HOT], ["--", *command]):
        plan = json.loads(run(CTL, "plan", "--json", *options, *operands, env=env).stdout)
        assert (plan["pool_pages"], plan["exact"]) == (4, True)
    steps = run(CTL, "pool", "reserve", "--dry-run", "--json", *options, "--for", HOT, env=env)
    assert json.loads(steps.stdout)["wanted_pages"] == 4
    pool.leave(4)
    run(CTL, "cache", "warm", *options, HOT, env=env)
    warmed = pool.images()
    host = start(CTL, "run", *options, "--", HOST, env=env).open(HOT)
    assert huge_pages(host.pid, HOT) == HOT_PAGES
    assert pool.images() == warmed and pool.used() == 4


def test_bench_gives_the_profile_to_the_huge_side(pool, profile):
    done = run(CTL, "bench", "--json", "-n", 6, "--backend=pool", "--profile", profile, "--",
               profiles.SPIN, f"open:{HOT}", env=pool.env, status=None)
    assert json.loads(done.stdout)["pairs"] == 6
    assert [image.stat().st_size for image in pool.images()] == [4 * HUGE]


def test_a_whole_image_at_an_odd_offset_leaves_room_for_the_packed_one(pool, work, profile, layer,
                                                                       container, start):
    front = build(layer / "libneeds-hot.so", "-shared", "-Wl,--no-as-needed,-rpath,$ORIGIN",
                  f"-L{HOT.parent}", "-lhot", source="int front;")
    shutil.copy(HOT, layer)
    front = container("one") / front.name
    for chosen in (None, profile):
        host = start(env=logged(pool, chosen)).open(front)
        assert records(host.stderr(), "libhot")[0]["shared"] == "yes"
    assert len(pool.images()) == 2 and host.huge() < 8 * HUGE


VARIANTS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "comments": lambda text: "# für uns\n\n" + text.replace("\n", " # why\n#\n"),
    "spacing": lambda text: "  " + text.replace(" ", " \t ").replace("\n", " \n\t").rstrip(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_how_an_editor_saves_it_makes_no_difference(pool, profile, start, variant):
    profile.write_bytes(VARIANTS[variant](profile.read_text()).encode())
    assert huge_pages(start(env=logged(pool, profile)).open(HOT).pid, HOT) == HOT_PAGES


START = "libhp-profile 1\nthreshold 10\n"
MISTAKES = {
    "other file": ("[rules]\n", 1, "not a profile"),
    "newer": ("# new\r\nlibhp-profile 2\r\n", 2, "only version 1"),
    "no threshold": ("libhp-profile 1\nfile a 1\n", 2, "threshold"),
    "UTF-16": (START.encode("utf-16").decode("latin-1"), 1, "UTF-8"),
    "directory": (START + "file /lib/a.so 1\n", 3, "without a directory"),
    "odd offset": (START + "file a 1\n0x10001 5\n", 4, "multiple of 0x10000"),
    "order": (START + "file a 1\n0x20000 5\n\n0x20000 5\n", 6, "larger than the one before"),
    "overflow": (START + "file a 1\n0x0 4294967296\n", 4, "number of samples"),
    "build id": (START + "file a 1 abc\n", 3, "pairs of hexadecimal"),
    "extra word": (START + "file a 1\n0x0 1 2\n", 4, "too many words"),
    "files": (START + "file a 1\n" * 257, 259, "at most 256"),
    "blocks": (START + "file a 1\n" + "".join(f"{i << 16:#x} 1\n" for i in range(16385)), 16388,
               "at most 16384"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_tools_name_the_line_of_a_mistake(work, mistake):
    text, line, cause = MISTAKES[mistake]
    (work / "p").write_bytes(text.encode("latin-1"))
    message = run(CTL, "plan", "--profile", work / "p", HOT, status=2).stderr
    assert f"{work}/p:{line}: bad profile" in message and cause in message


@pytest.mark.parametrize("words", [["run"], ["bench"], ["plan"], ["cache", "warm"],
                                   ["pool", "reserve", "--dry-run"]], ids=" ".join)
def test_no_tool_starts_a_command_with_a_bad_profile(work, words):
    (work / "p").write_text(START + "hot\n")
    for options, env in ((["--profile", "p"], {}), ([], {"HUGEPAGE_PROFILE": "p"})):
        done = run(CTL, *words, *options, "--", "touch", "ran", env=env, cwd=work, status=2)
        assert "p:3: bad profile" in done.stderr and not (work / "ran").exists()


def test_check_names_the_line_too(work, profile):
    assert "only the hot pages" in run(CTL, "check", env={"HUGEPAGE_PROFILE": profile},
                                       status=None).stdout
    (work / "p").write_text(START + "hot\n")
    assert f"{work}/p:3" in run(CTL, "check", HOST, env={"HUGEPAGE_PROFILE": work / "p"},
                                status=1).stdout


def test_the_runtime_logs_a_mistake_and_remaps_nothing(pool, profile, start):
    profile.write_text(profile.read_text() + "0x0 1\n")
    host = start(env=logged(pool, profile)).open(HOT).open(BIG)
    assert f"{profile}: line 9: bad profile, so nothing is remapped" in host.stderr()
    assert reasons(host.stderr(), "libhot") == ["bad-profile"]
    assert pool.used() == 0 and host.huge("copy", "rw-p") == 0


@pytest.mark.parametrize("kind", ["missing", "fifo", "directory", "large", "empty"])
def test_a_profile_that_cannot_be_read_leaves_the_program_as_it_is(pool, work, twins, kind):
    path = work / "p"
    make = {"missing": lambda: None, "fifo": lambda: os.mkfifo(path), "directory": path.mkdir,
            "large": lambda: path.write_text(START + "#" * (1 << 20)), "empty": path.touch}
    make[kind]()
    twins(runtime(pool, PROFILE=path)).open(BIG).do("sum")
    assert pool.used() == 0
    assert f"{path}: bad profile" in run(CTL, "plan", "--profile", path, HOT, status=2).stderr


def test_another_user_can_use_it(pool, work, prefix, start):
    host, library = (Path(shutil.copy(path, work)) for path in (HOST, HOT))
    profile = profiles.write(work / "p", entry(HOT, PAGES))
    env = {**pool.env, "LD_PRELOAD": prefix / "lib" / PRELOAD.name, "HUGEPAGE_PROFILE": profile}
    process = start(host, env=env, **as_user(NOBODY)).open(library)
    assert set(huge_pages(process.pid, library)) >= {1, 5}
