"""What a program hardly touches stays out of memory: sparse BSS, GPU kernels, huge constants."""
import json

import pytest

from elfbuild import R, W, X
from harness import CTL, EDIT, HUGE, MIB, need_thp, run
from host import HOST, records, runtime
from sparse import PAGE, Library, touched_pages, whole_pages
from tracing import Trace, overlap

GPU_SECTIONS = [".nv_fatbin", "__nv_relfatbin", ".hip_fatbin"]
LAYOUTS = ["one-segment", "two-segments"]
# Just over the 256 MiB that move by default.
MANY_CONSTANTS = 260 * MIB


def with_data(work, data, bss):
    return Library(work / "libsparse.so", (R | X, {".text": 5 * MIB}),
                   (R | W, {".data": data, ".bss": bss}))


def with_constants(work, layout, sections):
    """The code ends inside a huge page. One segment is what -z noseparate-code makes."""
    code = {".text": 7 * MIB}
    segments = [(R | X, code), (R, sections)]
    if layout == "one-segment":
        segments = [(R | X, {**code, **sections})]
    return Library(work / "libsparse.so", *segments)


def with_kernels(work, layout, section=".nv_fatbin", size=12 * MIB):
    return with_constants(work, layout, {section: size, ".rodata": 6 * MIB})


def load(start, library, pool=None, **variables):
    """A host with `library`, whose code has moved: to the pool if there is one, else to a copy."""
    if not pool:
        need_thp()
    backend = "pool" if pool else "copy"
    host = start(env=runtime(pool, BACKEND=backend, LOG="stderr", **variables)).open(library.path)
    assert library.call(host) == 1
    assert whole_pages(library[".text"]) <= library.taken(host)
    return host


def reasons(host, kind):
    """Of every line about a `kind` segment."""
    return {word for line in records(host.stderr(), "libsparse", kind) for word in line["reason"]}


def moved(host, library, section):
    """Whether each whole page of `section` has been copied to an anonymous huge page."""
    pages = whole_pages(library[section])
    mappings = library.mappings(host, range(min(pages), max(pages) + HUGE))
    return all(each.huge_bytes("copy") == each.end - each.start for each in mappings)


def stays(host, library, section):
    return not whole_pages(library[section]) & library.taken(host)


@pytest.mark.parametrize("size_mib", [40, 1900])
def test_untouched_bss_stays_sparse(work, start, size_mib):
    library, plain = with_data(work, 0, size_mib * MIB), start()
    bss = library[".bss"]
    if not plain.do("open", library.path).startswith("ok"):
        pytest.skip(f"this machine does not grant {size_mib} MiB of BSS")
    host = load(start, library)
    assert stays(host, library, ".bss") and reasons(host, "data") == {"lazy-bss"}
    for each in (plain, host):
        assert each.do("touch", library.base(each) + bss.start, 0, min(len(bss), 64 * MIB)) == "ok"
    assert library.resident(host, bss) <= library.resident(plain, bss) + HUGE


def test_bss_of_up_to_32_mib_moves_when_data_is_named(work, start):
    library = with_data(work, 0, 31 * MIB)
    assert moved(load(start, library, SEGMENTS="code,data"), library, ".bss")


def test_larger_bss_is_not_filled_even_when_data_is_named(work, start):
    library = with_data(work, 0, 40 * MIB)
    assert library.resident(load(start, library, SEGMENTS="code,data"), library[".bss"]) <= HUGE


def test_data_and_bss_move_when_their_place_is_named(work, start):
    library = with_data(work, 12 * MIB, 8 * MIB)
    host = load(start, library)
    assert moved(host, library, ".data") and moved(host, library, ".bss")


def test_data_and_bss_stay_unless_they_are_asked_for(work, start):
    library = with_data(work, 12 * MIB, 8 * MIB)
    host = load(start, library, DATA="")
    assert stays(host, library, ".data") and stays(host, library, ".bss")
    assert reasons(host, "data") == {"kind-off"}


def test_initialised_data_over_32_mib_moves_when_data_is_named(work, start):
    library = with_data(work, 40 * MIB, 0)
    assert moved(load(start, library, SEGMENTS="code,data"), library, ".data")


def assert_only_the_kernels_stay(trace, library, section=".nv_fatbin"):
    host, pages = trace.host.open(library.path), touched_pages(library[section])
    span, taken = range(min(pages), max(pages) + HUGE), library.taken(host)
    assert not pages & taken
    assert whole_pages(library[".text"]) | whole_pages(library[".rodata"]) <= taken
    assert library.resident(host, span) == 0 and library.call(host) == 1
    assert "gpu-payload" in reasons(host, "code") | reasons(host, "rodata")
    assert not [each for each in trace.reads(library.path) if overlap(each, span)]


@pytest.mark.parametrize("edges", ["", "1"], ids=["interior", "edges"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("backend", ["pool", "thp", "shm", "copy"])
def test_no_backend_reads_or_moves_gpu_kernels(pool, work, start, backend, layout, edges):
    if backend != "pool":
        need_thp()
    env = runtime(pool, BACKEND=backend, EDGES=edges, SEGMENTS="code,rodata", LOG="stderr")
    assert_only_the_kernels_stay(Trace(start, work, env=env), with_kernels(work, layout))


@pytest.mark.parametrize("section", GPU_SECTIONS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_gigabytes_of_gpu_kernels_stay_by_default(pool, work, start, layout, section):
    library = with_kernels(work, layout, section, 1536 * MIB)
    trace = Trace(start, work, env=runtime(pool, LOG="stderr"))
    assert_only_the_kernels_stay(trace, library, section)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_mark_does_not_move_gpu_kernels(pool, work, start, layout):
    library = with_kernels(work, layout)
    run(EDIT, library.path)
    trace = Trace(start, work, env=runtime(pool, LIB="", PROBE=1, LOG="stderr"))
    assert_only_the_kernels_stay(trace, library)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_constants_over_256_mib_stay_and_the_code_moves(work, start, layout):
    library = with_constants(work, layout, {".rodata": MANY_CONSTANTS})
    host = load(start, library)
    assert stays(host, library, ".rodata")
    assert "too-large" in reasons(host, "code") | reasons(host, "rodata")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_constants_over_256_mib_move_when_rodata_is_named(work, start, layout):
    library = with_constants(work, layout, {".rodata": MANY_CONSTANTS})
    host = load(start, library, SEGMENTS="code,rodata")
    assert whole_pages(library[".rodata"]) <= library.taken(host)


def assert_tools_agree_with_run(pool, start, library, options, unwanted):
    def tool(*words):
        return json.loads(run(CTL, *words, "--json", *options, library.path, env=pool.env).stdout)

    options = ["--backend=pool", f"--only={library.path.name}", *options]
    planned = tool("plan")["pool_pages"]
    assert planned <= len(touched_pages(range(library.section_table.start)) - unwanted)
    warmed = sum(image["size"] for image in tool("cache", "warm")["images"]) // HUGE
    pool.leave(0)
    host = start(CTL, "run", *options, "--", HOST, env=pool.env).open(library.path)
    taken = library.taken(host)
    assert whole_pages(library[".text"]) <= taken and not unwanted & taken
    assert planned == warmed == len(taken)


@pytest.mark.parametrize("options", [[], ["--segments=code,rodata"], ["--edges"]],
                         ids=["code", "rodata", "edges"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_plan_and_warm_leave_out_gpu_kernels_as_run_does(pool, work, start, layout, options):
    library = with_kernels(work, layout)
    assert_tools_agree_with_run(pool, start, library, options, touched_pages(library[".nv_fatbin"]))


def test_plan_and_warm_leave_out_constants_beside_the_code_as_run_does(pool, work, start):
    library = with_constants(work, "one-segment", {".rodata": MANY_CONSTANTS})
    assert_tools_agree_with_run(pool, start, library, [], whole_pages(library[".rodata"]))


@pytest.mark.parametrize("log", ["", "stderr"], ids=["silent", "logging"])
def test_section_headers_of_a_small_library_are_not_read(pool, work, start, log):
    small = Library(work / "libsmall.so", (R | X, {".text": MIB}), (R, {".nv_fatbin": PAGE}))
    trace = Trace(start, work, env=runtime(pool, LOG=log))
    assert trace.host.open().open(small.path).huge() > 0 and small.call(trace.host) == 1
    reads = trace.reads(small.path)
    assert reads and not [each for each in reads if overlap(each, small.section_table)]
