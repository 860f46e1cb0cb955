"""hugepagectl dump."""
import json
import os
import shutil

import pytest

from harness import CTL, EDIT, NOBODY, ROOT, as_user, need_root, run
from trees import Tree, save_live

RULES = ROOT / "examples/training-rules.ini"


def settings(*words, env=None, **options):
    env = {"HUGEPAGE_COPIES": None, **(env or {})}
    return json.loads(run(CTL, "dump", *words, env=env, **options).stdout)["settings"]


def test_dump_is_one_versioned_line_about_this_host():
    (line,) = run(CTL, "dump").stdout.splitlines()
    dump = json.loads(line)
    assert (dump["format"], dump["version"], dump["host"]) == ("libhp-dump", 1, os.uname().nodename)
    assert dump["settings"]["kernel"] == {"release": os.uname().release,
                                          "machine": os.uname().machine,
                                          "page_bytes": os.sysconf("SC_PAGESIZE")}
    assert "glibc " + dump["settings"]["glibc"] == os.confstr("CS_GNU_LIBC_VERSION")


def test_dump_has_the_pool_and_the_mount_that_exist(pool):
    dumped = settings()
    assert dumped["pools"]["2048kB"]["pages"] >= 64
    assert dumped["mounts"][str(pool.mount)]["mode"] == "1777"


def test_a_saved_tree_dumps_as_the_live_system_does(work):
    live, saved = settings(), settings("--sysroot", save_live(work))
    for key in ("pools", "mounts", "thp"):
        assert saved[key] == live[key]
    assert saved["kernel"]["page_bytes"] == live["kernel"]["page_bytes"]


def test_dump_leaves_out_variables_that_nobody_named():
    env = {"HUGEPAGE_BACKEND": "thp", "NCCL_IB_TIMEOUT": "9", "HUGEPAGE_TOKEN": "s3cret",
           "API_KEY": "s3cret"}
    assert settings(env=env)["environment"] == {"HUGEPAGE_BACKEND": "thp"}
    assert settings("--rules", RULES, env=env)["environment"]["NCCL_IB_TIMEOUT"] == "9"
    assert "s3cret" not in run(CTL, "dump", "--rules", RULES, env=env).stdout


def test_dump_is_valid_json_whatever_a_value_holds():
    env = {"HUGEPAGE_ONLY": 'a"\n{b', "HUGEPAGE_SKIP": os.fsdecode(b"\xff")}
    assert settings(env=env)["environment"] == {"HUGEPAGE_ONLY": 'a"\n{b', "HUGEPAGE_SKIP": "\\xff"}


def test_dump_has_the_marks_of_named_files(work):
    path = shutil.copy(CTL, work / "program")
    assert settings(path)["files"][str(path)]["marked"] == []
    run(EDIT, "-x", path)
    (index,) = settings(path)["files"][str(path)]["marked"]
    other = shutil.copy(CTL, work / "other")
    run(EDIT, "-i", index, other)
    assert other.read_bytes() == path.read_bytes()


def test_a_missing_file_is_a_finding_and_is_in_the_dump(work):
    done = run(CTL, "dump", work / "gone.so", status=1)
    assert "gone.so: No such file" in done.stderr
    assert "error" in json.loads(done.stdout)["settings"]["files"][str(work / "gone.so")]


def test_output_option_writes_the_same_dump_to_a_file(work):
    tree = Tree(work / "tree").ready()
    assert tree.run("dump", "-o", work / "a.json").stdout == ""
    assert json.loads((work / "a.json").read_text())["settings"] == tree.json("dump")["settings"]


@pytest.mark.parametrize("path", ["/dev/full", "/nowhere/a.json"])
def test_a_failed_write_is_an_error(path):
    assert f"cannot write {path}" in run(CTL, "dump", "-o", path, status=2).stderr


def test_an_ordinary_user_gets_the_same_dump(prefix):
    need_root()
    done = run(prefix / "bin/hugepagectl", "dump", env={"HUGEPAGE_COPIES": None},
               **as_user(NOBODY))
    assert json.loads(done.stdout)["settings"] == settings()
