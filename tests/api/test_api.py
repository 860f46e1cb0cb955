"""libhp as a library, and what each of our libraries exports and needs."""
import errno
import os
import re
import shutil

import pytest

import profiles
from elfbuild import marks
from harness import BUILD, CTL, EDIT, FIXTURES, HUGE, ROOT, need, need_shm, run
from host import AREA, BIG, HOST_OBJECTS, MIDDLE, OTHER, build, runtime

LIB = BUILD / "lib"
EXAMPLE = ROOT / "examples/remap-self.c"
SANITIZED = b"__asan_init" in (LIB / "libhp.so.0").read_bytes()
# Programs that link a sanitized libhp are sanitized too.
FLAGS = [f"-I{ROOT}/libhp", "-Wall", "-Werror", *["-fsanitize=address,undefined"] * SANITIZED]
SHARED = [f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lhp"]
STATIC = [LIB / "libhp.a"]
WHOLE_PROCESS = "hp_remap_process(&options, &report)"
WITH_BIG = ["-Wl,--no-as-needed", BIG]

EXPORTS = {
    "libhp.so.0": {"LIBHP_0", *(f"hp_{name}@@LIBHP_0" for name in (
        "mark_clear_all", "mark_get", "mark_set", "plan_file", "remap_object", "remap_process",
        "report_free", "report_get", "version"))},
    "libhp-preload.so": {
        "__gmon_start__", "dl_iterate_phdr", "dlclose", "dlmopen", "dlopen",
        "hp_preload_engine_2", "madvise", "mlock", "mlock2", "mlockall",
        "mmap", "mmap64", "mprotect", "mremap", "mseal", "munlock", "munmap",
        "pkey_mprotect", "posix_madvise", "prctl", "shmat", "syscall"},
}
NEEDS = {"libhp.so.0": {"libelf", "libc"}, "libhp-preload.so": {"libc"}}


@pytest.mark.parametrize("name", EXPORTS)
def test_the_exported_symbols_are_the_released_ones(name):
    need("nm")
    listing = run("nm", "-D", "--defined-only", LIB / name).stdout
    assert {line.split()[-1] for line in listing.splitlines()} == EXPORTS[name]


def test_the_archive_keeps_to_its_prefix_and_has_the_api():
    need("nm")
    names = re.findall(r" [A-TV-Z] (\S+)", run("nm", "--defined-only", LIB / "libhp.a").stdout)
    assert all(name.startswith(("hp_", "__odr_asan")) for name in names)
    assert {name.split("@")[0] for name in EXPORTS["libhp.so.0"]} - set(names) == {"LIBHP_0"}


@pytest.mark.parametrize("name", NEEDS)
def test_each_library_needs_no_more_than_it_should(name):
    need("readelf")
    needed = set(re.findall(r"NEEDED.*\[(lib\w+)", run("readelf", "-d", LIB / name).stdout))
    assert needed - {"libasan", "libubsan"} == NEEDS[name]


@pytest.mark.parametrize("compiler, language", [("cc", "c"), ("c++", "c++")])
@pytest.mark.parametrize("library", [SHARED, STATIC], ids=["shared", "static"])
def test_the_example_remaps_its_library(pool, work, compiler, language, library):
    program = build(work / "example", *FLAGS, *library, *WITH_BIG, source=EXAMPLE.read_text(),
                    compiler=compiler, language=language)
    found = re.search(r"libbig.so: (\d+) of \d+ bytes of code on pool",
                      run(program, env=pool.env).stdout)
    assert int(found[1]) >= AREA


def host_that_calls(work, call, *link):
    """The host program, with a constructor that prints the outcomes of `call` for libbig's code."""
    return build(work / "caller", *FLAGS, *link, *HOST_OBJECTS, source=r"""
        #include <hp.h>
        #include <stdio.h>
        #include <string.h>
        #include "tests/support/fixtures/big.h"
        __attribute__((constructor)) static void call(void)
        {
            struct hp_options options = { sizeof(options), .segments = "code,rodata,data" };
            const struct hp_outcome *each;
            struct hp_report *report;
            printf("%%d ", %s);
            for (size_t i = 0; (each = hp_report_get(report, i)); i++)
                if (each->huge_bytes && !strcmp(each->kind, "code"))
                    printf("%%s %%zu %%s ", each->backend, each->huge_bytes, each->reason);
            hp_report_free(report);
        }""" % call)


def test_one_object_is_remapped_and_no_other(pool, work, start):
    program = host_that_calls(work, 'hp_remap_object(big_area("data"), &options, &report)',
                              *SHARED, *WITH_BIG, OTHER)
    host = start(program, env=pool.env)
    assert host.greeting.split()[:3] == ["0", "pool", str(host.huge())]
    assert host.huge() == host.huge(name="libbig") >= AREA
    assert host.huge("copy", "rw-p") >= AREA and host.do("call", MIDDLE) == "1080"


def test_a_pool_that_was_not_given_to_libhp_is_used_only_by_name(pool, work, start):
    program = host_that_calls(work, "hp_remap_process(NULL, &report)", *SHARED, *WITH_BIG)
    assert start(program).huge() == pool.used() == 0
    assert start(program, env={"HUGEPAGE_BACKEND": "pool"}).huge() >= AREA


@pytest.mark.skipif(SANITIZED, reason="a sanitized program cannot be static")
@pytest.mark.parametrize("form", ["-static", "-static-pie"])
def test_a_static_program_remaps_itself(pool, work, start, form):
    program = host_that_calls(work, "hp_remap_process(&options, &report)", form, *STATIC,
                              FIXTURES / "big.o")
    host = start(program, env=pool.env)
    assert host.greeting.split()[:3] == ["0", "pool", str(host.huge())] and host.huge() >= AREA
    assert host.finish() == (0, "")


@pytest.mark.parametrize("library", [SHARED, STATIC], ids=["shared", "static"])
@pytest.mark.parametrize("preload_acts", ["1", ""])
def test_with_the_preload_a_segment_moves_once_and_can_be_patched(pool, work, start, library,
                                                                  preload_acts):
    program = host_that_calls(work, "hp_remap_process(&options, &report)", *library, *WITH_BIG)
    host = start(program, env=runtime(pool, LIB=preload_acts, ONLY="libbig.so"))
    size = host.huge()
    assert host.greeting.split()[1:3] == ["pool", str(size)] and size >= AREA
    assert ("already" in host.greeting) == bool(preload_acts)
    assert pool.used() * HUGE == size + host.huge(perms="r--p")
    assert host.do("patch", "code", MIDDLE) == "ok" and host.huge() == 0


def evaluate(work, *expressions):
    """The values of C expressions, in order."""
    lines = "".join(f'printf("%ld\\n", (long)({each}));\n' for each in expressions)
    program = build(work / "evaluate", *FLAGS, *SHARED, source=f"""
        #include <hp.h>
        #include <stdio.h>
        #include <string.h>
        static struct hp_report *report;
        static struct {{ struct hp_options options; long newer; }} wide;
        static struct hp_options *const options = &wide.options;
        int main(void)
        {{
            options->size = sizeof(*options);
            {lines}
            hp_report_free(report);
        }}""")
    return [int(line) for line in run(program, cwd=work).stdout.split()]


def test_the_version_is_the_tools_version(work):
    version = run(CTL, "--version").stdout.split()[-1]
    assert evaluate(work, f'strcmp(hp_version(), "{version}")') == [0]


def test_marks_are_the_tools_marks(work):
    for name in ("api.so", "tool.so", "cleared.so"):
        shutil.copy(BIG, work / name)
    run(EDIT, "-x", work / "tool.so")
    assert evaluate(
        work, 'hp_mark_get("api.so", 1)', 'hp_mark_set("api.so", HP_CODE_SEGMENTS)',
        'hp_mark_get("api.so", 1)', 'hp_mark_get("api.so", 0)', 'hp_mark_set("cleared.so", 0)',
        'hp_mark_get("cleared.so", 0)', 'hp_mark_set("cleared.so", HP_ALL_SEGMENTS)',
        'hp_mark_get("cleared.so", 3)', 'hp_mark_clear_all("cleared.so")',
    ) == [0, 0, 1, 0, 0, 1, 0, 1, 0]
    assert (work / "api.so").read_bytes() == (work / "tool.so").read_bytes()
    assert (work / "cleared.so").read_bytes() == BIG.read_bytes()


def test_the_plan_is_the_tools_plan(work):
    planned = re.search(r"(\d+) pool pages", run(CTL, "plan", "--align=off", BIG).stdout)
    assert evaluate(
        work, f'hp_plan_file("{BIG}", NULL, &report)', "hp_report_get(report, 1)->huge_bytes",
        'strcmp(hp_report_get(report, 2)->reason, "kind-off")', "hp_report_get(report, 4)",
    ) == [0, int(planned[1]) * HUGE, 0, 0]


def test_a_profile_in_the_options_gives_the_plan_of_its_hot_pages(work):
    profiles.write(work / "p", profiles.entry(profiles.HOT, {2: 50, 3: 1}))
    (work / "bad").write_text("hot\n")
    plan = f'hp_report_free(report), hp_plan_file("{profiles.HOT}", options, &report)'
    assert evaluate(
        work, f'options->profile = "p", {plan}', "hp_report_get(report, 1)->huge_bytes > 0",
        "hp_report_get(report, 1)->huge_bytes <= 4 << 20", f'options->profile = "bad", {plan}',
        'strcmp(hp_report_get(report, 1)->reason, "bad-profile")',
    ) == [0, 1, 1, 0, 0]


@pytest.mark.parametrize("preloaded", [False, True], ids=["alone", "with the preload"])
def test_a_profile_in_the_options_moves_its_hot_pages(pool, work, start, preloaded):
    profile = profiles.write(work / "p", profiles.entry(BIG, {2: 50}))
    call = f'(options.segments = "code", options.profile = "{profile}", {WHOLE_PROCESS})'
    host = start(host_that_calls(work, call, *SHARED, *WITH_BIG, OTHER),
                 env=runtime(pool, LIB="") if preloaded else pool.env)
    assert 2 in profiles.huge_pages(host.pid, BIG) and host.huge() <= 2 * HUGE


def test_errors_are_negative_errnos(work):
    assert evaluate(
        work, 'hp_mark_get("none", 0)', 'hp_mark_set("/etc/passwd", 0)',
        f'hp_mark_get("{BIG}", 99)', f'hp_mark_get("{BIG}", 4)',
        "hp_remap_object((void *)4096, NULL, &report)",
        'options->backends = "fast", hp_remap_process(options, &report)',
        "options->backends = NULL, options->flags = 4, hp_remap_process(options, NULL)",
        "options->size = sizeof(wide), wide.newer = 1, hp_remap_process(options, NULL)",
    ) == [-errno.ENOENT, -errno.ENOEXEC, -errno.ERANGE, -errno.EINVAL, -errno.ENOENT,
          -errno.EINVAL, -errno.EINVAL, -errno.E2BIG]


@pytest.mark.parametrize("library", [SHARED, STATIC], ids=["shared", "static"])
def test_shm_needs_no_preload_to_be_patched_and_moves_once(work, start, library):
    need_shm()
    call = f'(options.backends = "shm", hp_remap_process(&options, NULL), {WHOLE_PROCESS})'
    host = start(host_that_calls(work, call, *library, *WITH_BIG))
    assert host.greeting.split()[:4] == ["0", "shm", str(host.huge("shm")), "already"]
    assert host.huge("shm") >= AREA and host.do("patch", "code", MIDDLE) == "ok"


def test_marking_a_hard_link_spares_the_other_names(work):
    library = shutil.copy(BIG, work)
    os.link(library, work / "cached.so")
    run(build(work / "marker", *FLAGS, *SHARED, source="""
        #include <hp.h>
        int main(int argc, char **argv) { return hp_mark_set(argv[argc - 1], 1); }"""), library)
    assert (marks(work / BIG.name), marks(work / "cached.so")) == ([1], [])


def test_an_outcome_names_the_budget_before_the_reason_of_thp(pool, container, work):
    program = build(work / "asker", *FLAGS, *SHARED, "-Wl,--no-as-needed",
                    container("one") / BIG.name, source=r"""
        #include <hp.h>
        #include <stdio.h>
        int main(void)
        {
            const struct hp_outcome *each;
            struct hp_report *report;
            int err = hp_remap_process(NULL, &report);
            for (size_t i = 0; (each = hp_report_get(report, i)); i++)
                printf("%s %s %s\n", each->path, each->kind, each->reason);
            hp_report_free(report);
            return err;
        }""")
    env = {"HUGEPAGE_BUDGET": "reserved", "HUGEPAGE_BACKEND": "thp,pool"}
    assert "libbig.so code over-budget" in run(program, env=env).stdout
