"""hugepagectl check --rules."""
import pytest

from harness import ROOT
from trees import Tree, findings

EXAMPLE = (ROOT / "examples/training-rules.ini").read_text()
OBEYED = {"CPU_AFFINITY_CONF": "2", "NCCL_IB_TIMEOUT": "23", "NCCL_IB_RETRY_CNT": "7",
          "CUDA_MODULE_LOADING": "LAZY"}


@pytest.fixture
def check(work, monkeypatch):
    """Checks rules on a host that is otherwise ready."""
    tree = Tree(work / "tree").ready()
    for name in [*OBEYED, "CUDA_MPS_CLIENT_PRIORITY", "A"]:
        monkeypatch.delenv(name, raising=False)

    def run_check(text, status, env=None):
        (work / "rules.ini").write_bytes(text if isinstance(text, bytes) else text.encode())
        runner = tree.run if status == 2 else tree.json
        return runner("check", "--rules", "rules.ini", cwd=work, env=env, status=status)
    return run_check


def test_the_example_asks_for_each_suggested_value(check):
    assert [each["fix"] for each in findings(check(EXAMPLE, 1))] == [
        f"export {name}={value}" for name, value in OBEYED.items()]
    assert check(EXAMPLE, 0, OBEYED)["ok"]


def test_allowed_values_are_only_checked_when_the_variable_is_set(check):
    assert check(EXAMPLE, 0, {**OBEYED, "CUDA_MPS_CLIENT_PRIORITY": "1"})["ok"]
    (found,) = findings(check(EXAMPLE, 1, {**OBEYED, "CUDA_MPS_CLIENT_PRIORITY": "2"}))
    assert found["summary"] == "CUDA_MPS_CLIENT_PRIORITY is 2, and should be 0 or 1"
    assert found["reason"].startswith("MPS has two priorities")


@pytest.mark.parametrize("value, status", [("a", 0), ("b", 0), ("c", 0), ("d", 1), (None, 1)])
def test_with_both_keys_the_variable_must_be_set_to_any_of_the_values(check, value, status):
    env = {"A": value} if value else None
    assert check("[A]\nsuggested=a\nallowed=b\nallowed=c", status, env)["ok"] == (not status)


@pytest.mark.parametrize("line, value", [
    ("suggested = 0,1", "0,1"), ('allowed = x, "0,1"', "0,1"), ("allowed = ''", ""),
    ("suggested = 2 # note", "2"), ("suggested = 2 ; note", "2"), ("suggested = a#b;c", "a#b;c"),
    ("Suggested: k=v:w", "k=v:w"), ('suggested = " x # y "  # note', " x # y "),
    ("allowed = 1, 2 # or, 3", "2"), ('allowed = "0, 1",', "0, 1")])
def test_values_are_read_as_written(check, line, value):
    assert check(f"[A]\n{line}", 0, {"A": value})["ok"]
    assert not check(f"[A]\n{line}", 1, {"A": "3"})["ok"]


def test_a_reason_may_take_several_lines(check):
    assert findings(check("[A]\nreason=a\nsuggested=1\nreason=b", 1))[0]["reason"] == "a b"


def test_a_reason_is_not_bound_by_the_line_limit(check):
    reason = "\u7ed1\u6838 " * 200 + "end"
    assert findings(check(f"[A]\nreason = {reason}\nsuggested=1", 1))[0]["reason"] == reason


@pytest.mark.parametrize("saved", [
    lambda text: "\ufeff" + text,
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: text.replace("\n", " \t\n    "),
    lambda text: text.replace("[", "[ ").replace("]", " ]").replace(" = ", "\u00a0=\u3000"),
    lambda text: text.rstrip(),
    lambda text: "#" + "x" * 5000 + "\n" + text,
], ids=["bom", "crlf", "cr", "indented", "spaces", "no-last-newline", "long-comment"])
def test_a_file_reads_the_same_however_it_was_saved(check, saved):
    assert check(saved(EXAMPLE), 1) == check(EXAMPLE, 1)


@pytest.mark.parametrize("text, message", [
    ("\n\n[A]\nsuggested 1\n[B]\nallowed=1", ":4: expected [VARIABLE]"),
    ("[A\nsuggested=1", ":1: expected [VARIABLE]"),
    ("[A]\nsugested=1", ":2: 'sugested' is not a key"),
    ("NCCL_IB_TIMEOUT=23", ":1: 'NCCL_IB_TIMEOUT' is in no rule"),
    ("#\nversion=2\n[A]\nfuture=1", ":2: version 2 is unknown"),
    ("[A]\n[B]\nallowed=1", ":1: the rule has neither"),
    ("[B]\nallowed=1\n[A]\nreason=x", ":3: the rule has neither"),
    ("[A]\nallowed=1\n[A]\nallowed=2", ":3: A has a rule already, on line 1"),
    ("[A]\nsuggested=1\nsuggested=2", ":3: A has a suggested value already"),
    ("[A]\nsuggested=", ":2: a value is missing"),
    ("[A]\nallowed=1,,2", ":2: a value is missing"),
    ('[A]\nsuggested="a ; b"', ":2: the quote is not closed"),
    ('[A]\nsuggested="a" b', ":2: 'b' follows the closing quote"),
    ('[A]\nallowed="0, 1"', ':2: "0, 1" is ambiguous'),
    ("[A] suggested=1", ":1: text follows ']'"),
    ("[A.B]\nallowed=1", ":1: 'A.B' is not a variable's name, and sections do not nest"),
    ("[[A]]\nallowed=1", "sections do not nest"),
    ("[$(id)]\nallowed=1", "is not a variable's name"),
    ("[A]\nallowed=1\0", ":2: not text"),
    ("# nothing\n", ": holds no rule")])
def test_a_wrong_file_gets_its_line_and_the_cause(check, text, message):
    done = check(text, 2)
    assert done.stderr.startswith("hugepagectl: rules.ini:") and message in done.stderr
    assert done.stdout == ""


def test_names_and_lines_are_whole_up_to_their_limits_and_refused_beyond(check):
    name, value = "N" * 49, "v" * (196 - len("suggested="))
    assert findings(check(f"[{name}]\nsuggested={value}", 1))[0]["fix"] == f"export {name}={value}"
    assert ":1: the name is longer" in check(f"[{name}N]\nsuggested=1", 2).stderr
    assert ":2: longer than the limit of 196" in check(f"[A]\nsuggested={value}v", 2).stderr


def test_a_file_past_64_kib_is_refused_without_reading_it_all(check, work):
    assert check("[A]\nallowed=1".ljust(65536, "\n"), 0)["ok"]
    assert "limit of 64.0 KiB" in check("[A]\nallowed=1".ljust(65537, "\n"), 2).stderr
    endless = Tree(work / "other").run("check", "--rules", "/dev/zero", status=2)
    assert "limit of 64.0 KiB" in endless.stderr
