"""scripts/check-includes, which `make lint` runs, on small trees of its own."""
import pytest

from harness import ROOT, need, run


def check(work, files, status):
    need("awk", "tsort")
    for name, headers in files.items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text("".join(f"#include {header}\n" for header in headers) + "\n")
    return run(ROOT / "scripts/check-includes", *files, cwd=work, status=status).stderr


def test_includes_that_point_down_pass(work):
    assert check(work, {"libhp/remap/a.c": ['"libhp/base/sys.h"', '"libhp/remap/a.h"'],
                        "hugepagectl/run/b.c": ['"hugepagectl/host/c.h"', "<jansson.h>"],
                        "preload/d.c": ['"libhp/loader/e.h"']}, 0) == ""


@pytest.mark.parametrize("name, header", [
    ("libhp/cache/a.c", '"libhp/remap/b.h"'), ("libhp/elf/a.c", '"hugepagectl/util/b.h"'),
    ("hugepagectl/host/a.h", '"hugepagectl/spawn/b.h"'), ("preload/a.c", '"libhp/elf/b.h"'),
    ("hugepagectl/util/a.c", '"hugepageedit/b.h"'), ("libhp/plan/a.c", '"libhp/base/sys.h"'),
    ("libhp/undo/a.c", "<jansson.h>")])
def test_an_include_that_points_the_wrong_way_fails_with_its_line(work, name, header):
    assert check(work, {name: ["<stdio.h>", header]}, 1).startswith(f"{name}:2: ")


def test_a_circle_inside_one_folder_fails(work):
    assert "libhp/remap/b" in check(work, {"libhp/remap/a.c": ['"libhp/remap/b.h"'],
                                           "libhp/remap/b.h": ['"libhp/remap/a.h"']}, 1)


def test_a_crowded_or_unknown_folder_fails(work):
    assert "split it" in check(work, {f"libhp/base/{i}.c": [] for i in range(21)}, 1)
    assert "add its folder" in check(work, {"libhp/new/a.c": []}, 1)
