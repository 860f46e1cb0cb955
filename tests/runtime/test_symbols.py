"""--symbols: a shared image is an ELF file that says the truth about the code that it holds."""
import json
import re
import shutil

import pytest

import live
import profiles
import smaps
from harness import CTL, HUGE, need, run
from host import AREA, BIG, LINKED, MIDDLE, PROGRAM, reasons, runtime


def image_of(host, name="libbig"):
    """Its mappings, and the file's load address."""
    own = smaps.of_file(host.smaps(), name)
    return [each for each in own if each.perms == "r-xp" and "ht" in each.flags], own[0].start


def symbols(path, *options):
    need("nm")
    return {line for line in run("nm", *options, path).stdout.splitlines() if " T " in line}


@pytest.mark.parametrize("variables", [{}, {"EDGES": 1}], ids=str)
@pytest.mark.parametrize("program, file", [(LINKED, BIG), (PROGRAM, PROGRAM)])
def test_the_image_has_the_tables_and_one_load_that_matches_its_mapping(pool, start, variables,
                                                                        program, file):
    need("readelf")
    host = start(program, env=runtime(pool, ELF=1, SYMBOLS=1, SEGMENTS="code", **variables))
    [image] = [each for each in host.smaps() if "ht" in each.flags]
    bias = smaps.of_file(host.smaps(), "libbig")[0].start if file == BIG else 0
    done = run("readelf", "-W", "--all", image.path)
    loads = re.findall(r"^ +LOAD +(\w+) (\w+) \w+ (\w+)", done.stdout, re.M)
    assert [[int(word, 16) for word in load] for load in loads] == [
        [image.offset, image.start - bias, image.end - image.start]]
    assert image.path.endswith(".so") and "error" not in done.stderr.lower()
    assert symbols(image.path) == symbols(file) != set()
    assert run("readelf", "-wf", image.path).stdout == run("readelf", "-wf", file).stdout != ""
    assert host.do("sum") == start(program).do("sum")


def test_a_stripped_library_gives_its_dynamic_symbols(pool, work, start):
    need("strip")
    run("strip", shutil.copy(BIG, work))
    [image], _ = image_of(start(env=runtime(pool, SYMBOLS=1)).open(work / BIG.name))
    assert symbols(image.path, "-D") == symbols(BIG, "-D") != set()


@pytest.mark.parametrize("with_profile", [False, True])
def test_plan_counts_the_extra_pages(pool, work, with_profile):
    profile = profiles.write(work / "p", profiles.entry(BIG, {2: 50, 4: 50}))
    options = ["--backend=pool", *["--profile", profile] * with_profile]
    without, plan = (json.loads(run(CTL, "plan", "--json", *options, *more, LINKED).stdout)
                     for more in ([], ["--symbols"]))
    run(CTL, "run", "--symbols", *options, "--", LINKED, env=pool.env)
    assert plan["pool_pages"] == pool.used() > without["pool_pages"]


def test_with_a_profile_the_image_is_one_run_from_the_first_hot_page(pool, work, start):
    profile = profiles.write(work / "p", profiles.entry(profiles.HOT, {4: 50, 7: 50}))
    host = start(env=runtime(pool, SYMBOLS=1, PROFILE=profile)).open(profiles.HOT)
    assert profiles.huge_pages(host.pid, profiles.HOT) == [4, 5, 6, 7, 8, 9]
    assert len(image_of(host, "libhot")[0]) == 1


def test_images_with_and_without_symbols_are_kept_apart(pool, start):
    hosts = [start(LINKED, env=runtime(pool, SEGMENTS="code", SYMBOLS=on)) for on in (0, 1, 1)]
    assert sorted(path.suffix for path in pool.images()) == ["", ".so"]
    assert len({host.do("sum") for host in hosts}) == 1
    assert min(host.huge() for host in hosts) >= AREA


def test_attach_makes_the_same_image(pool, start):
    first, second = start(PROGRAM,
                          env=runtime(pool, ELF=1, SYMBOLS=1, SEGMENTS="code")), start(PROGRAM)
    live.attach(second.pid, "--symbols", pool=pool)
    assert len(pool.images()) == 1 and second.huge() == first.huge() == (pool.used() - 1) * HUGE
    assert second.do("sum") == first.do("sum")


def test_the_program_can_still_map_and_change_its_own_code(pool, twins):
    pair = twins(runtime(pool, SYMBOLS=1)).open()
    assert pair.huge() >= AREA
    pair.do("jit", "code", MIDDLE, 3)
    pair.do("patch", "code", MIDDLE)
    pair.do("sum")


@pytest.mark.parametrize("field, value, variables", [
    (40, 0, {}), (40, 1 << 40, {}), (60, 0, {}), (62, 1000, {}), (None, None, {"CACHE": "/"})])
def test_without_usable_sections_or_an_image_the_code_moves_all_the_same(pool, work, start, field,
                                                                         value, variables):
    with open(shutil.copy(BIG, work), "r+b") as file:
        if field:
            file.seek(field)
            file.write(value.to_bytes(8 if field == 40 else 2, "little"))
    host = start(env=runtime(pool, SYMBOLS=1, SEGMENTS="code", LOG="stderr", **variables))
    host.open(work / BIG.name)
    assert host.huge() == pool.used() * HUGE >= AREA and "no-symbols" in reasons(host.stderr())
