"""hugepagectl compare."""
import itertools
import json
import re
from pathlib import Path

import pytest

from harness import CTL, EDIT, STORED, need, run
from host import build
from trees import Tree

# Written by release 0.1.0. Every later release must read it: never regenerate it.
VERSION_1 = STORED / "dump-v1.json"
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo",
          "--mca", "btl", "self"]


def dump(host, thp="madvise", indent=None):
    data = json.loads(VERSION_1.read_text())
    data["host"] = host
    data["settings"]["thp"]["enabled"] = thp
    return json.dumps(data, indent=indent)


def compare(*words, status, **options):
    return json.loads(run(CTL, "compare", "--json", *words, status=status, **options).stdout)


def groups(report):
    return {each["key"]: [(group["value"], group["hosts"]) for group in each["groups"]]
            for each in report["differences"]}


def test_names_times_and_free_counts_are_not_differences(work):
    Tree(work / "a", "a").ready().run("dump", "-o", work / "a.json")
    busy = Tree(work / "b", "b").ready().pool({0: (64, 3)}, resv=2, nr=70, surplus=6).json("dump")
    (work / "b.json").write_text(json.dumps({**busy, "time": "2001-01-01T00:00:00Z"}))
    assert run(CTL, "compare", work / "a.json", work / "b.json").stdout == "2 hosts are equal.\n"


def test_hosts_are_grouped_by_value_with_the_majority_first():
    text = "\n".join([dump("n1", "never"), dump("n2"), dump("n3")])
    assert groups(compare(input=text, status=1)) == {
        "thp.enabled": [("madvise", ["n2", "n3"]), ("never", ["n1"])]}
    assert run(CTL, "compare", "-", input=text, status=1).stdout == (
        'thp.enabled\n  "madvise" on 2: n2, n3\n  "never" on 1: n1\n\n'
        "3 hosts differ in 1 setting.\n")


def test_a_setting_that_one_host_lacks_is_a_difference(work):
    text = (Tree(work / "a", "a").run("dump", env={"HUGEPAGE_LOG": ""}).stdout
            + Tree(work / "b", "b").run("dump").stdout)
    assert groups(compare(input=text, status=1)) == {
        "environment.HUGEPAGE_LOG": [("", ["a"]), (None, ["b"])]}


def test_a_version_1_dump_compares_with_todays(work):
    tree = Tree(work, "today").pool({0: (32, 32), 1: (32, 32)}).mount("/run/libhp/cache")
    text = tree.run("dump", env={"HUGEPAGE_BACKEND": "pool", "HUGEPAGE_COPIES": None}).stdout
    found = groups(compare(VERSION_1, "-", input=text, status=1))
    assert found["pools.2048kB.pages"] == [(256, ["node1"]), (64, ["today"])]
    assert not [key for key in found if key.startswith(("kernel", "thp", "mounts", "environment"))]


def test_a_number_equals_itself_however_it_is_spelled():
    respelled = json.dumps(json.loads(dump("b"), parse_int=float))
    assert compare(input=dump("a") + respelled, status=0)["differences"] == []


def test_dumps_of_one_host_are_told_apart_by_their_files(work):
    (work / "before").write_text(dump("n1", "never"))
    (work / "after").write_text(dump("n1") + dump("n1"))
    assert compare("before", "after", cwd=work, status=1)["hosts"] == [
        "n1 (before)", "n1 (after)", "n1 (after #3)"]


@pytest.mark.parametrize("label", ["{rank:2}: ", "node-{rank}.example: ", "[1,{rank}]<stdout>:",
                                   "[prterun-n0-77@1,{rank}]<stdout>: ", "[{rank}] "])
def test_labelled_lines_may_alternate(label):
    dumps = [dump("a", indent=2), dump("b", "never", indent=2)]
    pairs = zip(*(text.splitlines() for text in dumps))
    text = "".join(label.format(rank=rank) + line + "\n"
                   for pair in pairs for rank, line in enumerate(pair))
    assert groups(compare(input=text, status=1)) == {
        "thp.enabled": [("madvise", ["a"]), ("never", ["b"])]}


def test_long_lines_that_a_launcher_split_are_joined():
    dumps = [dump(host, "a b " * 100) for host in "ab"]
    text = "".join(f"{rank}: {line[start:start + 37 + rank]}\n"
                   for step in range(len(dumps[0])) for rank, line in enumerate(dumps)
                   for start in [step * (37 + rank)] if start < len(line))
    assert sorted(compare(input=text, status=0)["hosts"]) == ["a", "b"]


@pytest.mark.parametrize("form", ["[{},{}]", "[\n{},\n{}\n]", "{}{}", "a\t{}\nb | rc=0 | {}"])
def test_arrays_and_unknown_prefixes_are_read(form):
    done = run(CTL, "compare", input=form.format(dump("a"), dump("b")))
    assert (done.stdout, done.stderr) == ("2 hosts are equal.\n", "")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_dumps_saved_on_windows_read_the_same(work, encoding):
    (work / "a").write_text(dump("a", indent=2), encoding=encoding, newline="\r\n")
    done = run(CTL, "compare", work / "a", VERSION_1, status=None)
    if "cannot be read as UTF-16" in done.stderr and not list(Path("/usr/lib").glob("*/gconv")):
        pytest.skip("glibc's character set modules are not installed")
    assert done.stdout == "2 hosts are equal.\n"


@pytest.mark.parametrize("label", ["{}: ", "[1,{}]<stderr>:", ""])
def test_a_host_whose_dump_failed_is_shown_and_is_a_finding(label):
    good = label.replace("stderr", "stdout")
    text = (f"{good.format(0)}{dump('a')}\n{label.format(1)}hugepagectl not found\n"
            f"{good.format(2)}{dump('c')}\n")
    done = run(CTL, "compare", input=text, status=1)
    assert re.search("stdin:2: not part of a dump: .*hugepagectl not found", done.stderr)
    assert compare(input=text, status=1)["complete"] is False


@pytest.mark.parametrize("lines", [("1: a warning", "1: {b}"), ("1: {b}", "1: a warning"),
                                   ("[1,1]<stderr>:a warning", "[1,1]<stdout>:{b}")])
def test_a_warning_from_a_host_that_gave_its_dump_is_no_failure(lines):
    text = "\n".join(["0: {a}", *lines]).format(a=dump("a"), b=dump("b"))
    assert compare(input=text, status=0)["complete"] is True


def test_the_empty_file_of_a_failed_host_is_an_error(work):
    (work / "failed").touch()
    done = run(CTL, "compare", VERSION_1, VERSION_1, work / "failed", status=2)
    assert "failed: holds no dump" in done.stderr and not done.stdout


def differing_keys(*dumps):
    return list(groups(compare(input="".join(dumps), status=None)))


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_another_build_of_a_library_is_a_difference_and_a_mark_does_not_change_the_build(
        work, build_id):
    def dump_of(number):
        build(work / "lib.so", "-shared", f"-Wl,--build-id={build_id}",
              source=f"int f(void) {{ return {number}; }}")
        return run(CTL, "dump", "lib.so", cwd=work).stdout

    first = dump_of(1)
    assert differing_keys(first, dump_of(2)) == ["files.lib.so.build"]
    assert differing_keys(first, dump_of(1)) == []
    run(EDIT, "-x", work / "lib.so")
    assert differing_keys(first, run(CTL, "dump", "lib.so", cwd=work).stdout) == [
        "files.lib.so.marked"]


PROFILE = "libhp-profile 1\nthreshold 5\nfile libx.so 9000000 abcd\n0x200000 7\n"


@pytest.mark.parametrize("old, new, differs", [
    ("threshold 5", "threshold 6", True), ("libx", "liby", True), ("9000000", "9000001", True),
    ("abcd", "abce", True), ("0x200000", "0x400000", True),
    ("0x200000 7", "0x200000 8", True), ("threshold", "nonsense", True),
    ("threshold", "# a comment\nthreshold", False), ("\n", "\r\n", False)])
def test_profiles_differ_when_their_meaning_does(work, old, new, differs):
    def dump_with(text):
        (work / "p").write_text(text)
        return run(CTL, "dump", env={"HUGEPAGE_PROFILE": work / "p"}).stdout

    assert differing_keys(dump_with(PROFILE), dump_with(PROFILE.replace(old, new))) == [
        f"profiles.{work}/p"] * differs


def test_another_release_of_libhp_is_a_difference():
    today = run(CTL, "dump").stdout
    other = json.loads(today)
    assert other["settings"]["libhp"] in run(CTL, "--version").stdout.split()
    other["settings"]["libhp"] = "0.0.1"
    assert differing_keys(today, json.dumps(other)) == ["libhp"]


def test_the_report_on_hosts_with_mounts_of_their_own_grows_like_their_number():
    def report_on(nr_hosts):
        dumps = [json.loads(dump(f"n{number}")) for number in range(nr_hosts)]
        for each in dumps:
            each["settings"]["mounts"][f"/pods/{each['host']}"] = {"mode": "1777"}
        return run(CTL, "compare", "--json", input=json.dumps(dumps), status=1).stdout

    small, large = report_on(100), report_on(1000)
    assert len(large) < 15 * len(small)
    assert [[group["count"] for group in each["groups"]]
            for each in json.loads(large)["differences"]] == [[999, 1]] * 1000


def test_a_torn_dump_is_never_taken_for_a_whole_one():
    a, b = dump("a") + "\n", dump("b") + "\n"
    for cut, other in itertools.product(range(2, len(a) - 2, 61), (b, b[:len(b) // 2])):
        done = run(CTL, "compare", input=b + a[:cut] + other + a[cut:] + b[len(other):], status=2)
        assert "stdin:2:" in done.stderr and "--tag-output" in done.stderr


@pytest.mark.parametrize("text, message", [
    ("", "holds no dump"),
    (dump("a"), "one dump only"),
    (dump("a") + "\n" + dump("b")[:-9], "stdin:2: the dump that starts here is cut short"),
    ('{"a": 1}', "not from 'hugepagectl dump'"),
    ('{"format": "libhp-dump", "version": 2}', "compare with a newer hugepagectl"),
    ('{"format": "libhp-dump", "version": 1}', "lacks a valid"),
    ('{"a":' * 100000, "deeper than the limit of 16"),
    ("\x7fELF\0", "not text"),
], ids=["empty", "single", "cut", "foreign", "newer", "bare", "deep", "binary"])
def test_bad_input_is_an_error_that_names_the_cause(text, message):
    assert message in run(CTL, "compare", input=text, status=2).stderr


def test_the_odd_host_among_a_thousand_stands_out():
    text = "".join(f"{rank:3}: {dump(f'n{rank}', 'never' if rank == 617 else 'always')}\n"
                   for rank in range(1000))
    assert [len(hosts) for _, hosts in groups(compare(input=text, status=1))["thp.enabled"]] == [
        999, 1]
    lines = run(CTL, "compare", input=text, status=1).stdout.splitlines()
    assert lines[1].endswith("n7 and 991 more") and lines[2] == '  "never" on 1: n617'


@pytest.mark.parametrize("flags", [[], ["--tag-output"]])
def test_real_mpirun_gathers_dumps(flags):
    need("mpirun")
    gathered = run(*MPIRUN, *flags, "-np", 7, CTL, "dump", ":",
                   "-np", 1, "env", "HUGEPAGE_EDGES=1", CTL, "dump").stdout
    found = groups(compare(input=gathered, status=1))
    assert list(found) == ["environment.HUGEPAGE_EDGES"]
    assert [(value, len(hosts)) for value, hosts in found["environment.HUGEPAGE_EDGES"]] == [
        (None, 7), ("1", 1)]


@pytest.mark.parametrize("flags", [["--tag-output"], ["--tag-output", "--timestamp-output"]])
def test_real_mpirun_may_cut_long_dumps_into_blocks(flags):
    need("mpirun")
    gathered = run(*MPIRUN, *flags, "-np", 8, CTL, "dump", env={"HUGEPAGE_ONLY": "a b" * 9000})
    assert len(compare(input=gathered.stdout, status=0)["hosts"]) == 8


def test_real_pdsh_gathers_dumps():
    need("pdsh")
    gathered = run("pdsh", "-R", "exec", "-w", "n[1-3]", "env", "HUGEPAGE_LOG=%h", CTL, "dump")
    found = groups(compare(input=gathered.stdout, status=1))["environment.HUGEPAGE_LOG"]
    assert [value for value, _ in found] == ["n1", "n2", "n3"]
    assert all(hosts[0].endswith(f"({value})") for value, hosts in found)


def test_of_50000_labels_that_are_cut_short_the_first_is_named():
    labels = "".join(f"{number}: {{\n" for number in range(50000))
    done = run(CTL, "compare", input=labels, status=2)
    assert ":1: the dump that starts here is cut short" in done.stderr
