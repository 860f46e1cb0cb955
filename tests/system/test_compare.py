"""hugepagectl compare."""
import itertools
import json
from pathlib import Path

import pytest

from harness import CTL, need, run
from trees import Tree

# Written by release 0.1.0. Every later release must read it: never regenerate it.
VERSION_1 = Path(__file__).parent / "data/dump-v1.json"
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


def test_what_a_failed_host_printed_is_shown():
    text = f"a: {dump('a')}\nb: sh: hugepagectl: not found\nc: {dump('c')}\n"
    done = run(CTL, "compare", input=text)
    assert "stdin:2: not part of a dump: b: sh: hugepagectl: not found" in done.stderr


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
