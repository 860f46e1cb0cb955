"""
Random calls on remapped pages give the same results as in a plain process. twin/twin.h
describes the program. TWIN_SEED replaces the fixed seeds, and `make check-twin` tries fresh ones.
To look past a known difference, TWIN_SKIP takes a list with commas: kinds of step from steps.c,
kinds of advice from advice.c, "syscall", "split" and "callback".
"""
import itertools
import mmap
import os
import platform
import signal
import subprocess
import time
from collections import namedtuple

import pytest

import smaps
from harness import FIXTURES, MIB, TIMEOUT, environment, need_shm, need_thp
from host import AREA, runtime

Case = namedtuple("Case", "seed variables rounds steps mode", defaults=(4, 200, "threads"))
# Emulated guests run the first.
CASES = {
    "small": Case(1, {}, rounds=1, steps=60),
    "shared": Case(2, {}),
    "private": Case(3, {"CACHE": "/"}),
    "copy": Case(4, {"BACKEND": "copy"}),
    "edges": Case(5, {"EDGES": 1}),
    # With other threads, a small operation on writable pool pages fails by design.
    "pool-data": Case(6, {"DATA": "pool"}, mode="alone"),
}
SHM_CASES = {
    "shm-small": Case(8, {}, rounds=1, steps=60),
    "shm-private": Case(9, {}),
    "shm-shared": Case(10, {}),
    "shm-edges": Case(11, {"EDGES": 1}),
}
THREADS = ("actor 0", "actor 1", "actor 2", "the counter")
AREA_SIZE = 10 * MIB
# A run hangs when no trace has grown for this many seconds.
PATIENCE = TIMEOUT / 12
HISTORY, LAST_FEW = 30, 2
SKIP = os.environ.get("TWIN_SKIP", "")
ACCESSES = ("read", "write", "call", "patch")

Step = namedtuple("Step", "round process place action result")
Run = namedtuple("Run", "directory ending traces")


def wait_or_give_up(process, directory):
    """Whether the process ended by itself. It is not reaped, so its id stays its own."""
    written, since = None, None
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        now = sum(path.stat().st_size for path in directory.glob("trace.*"))
        if now != written:
            written, since = now, time.monotonic()
        elif time.monotonic() - since > PATIENCE:
            return False
        time.sleep(0.02)
    return True


def play(directory, case, env):
    directory.mkdir()
    argv = [FIXTURES / "twin", case.seed, case.rounds, case.steps, case.mode]
    with open(directory / "output", "w") as output:
        process = subprocess.Popen([str(word) for word in argv], cwd=directory,
                                   env=environment(env), stdin=subprocess.DEVNULL, stdout=output,
                                   stderr=output, start_new_session=True)
    try:
        has_ended = wait_or_give_up(process, directory)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    ending = f"status {process.returncode}" if has_ended else "a hang"
    traces = [directory / f"trace.{number}" for number in range(len(THREADS))]
    return Run(directory, f"{ending} {(directory / 'output').read_text()}".strip(),
               [path.read_text().splitlines() if path.exists() else [] for path in traces])


def parse(line):
    fields = line.split("\t", 4)
    return Step(*fields + [""] * (5 - len(fields)))


def pages_of(step):
    if not step.place:
        return set()
    library, area, first, count = step.place.split()[:4]
    return {(library, area, int(first) + page) for page in range(int(count))}


def narrow(expected, got):
    """An access has a word for each page; keeps only the first page that differs."""
    if expected[:4] == got[:4] and expected.action in ACCESSES:
        for page, one, other in zip(sorted(pages_of(got)), expected.result.split(),
                                    got.result.split()):
            if one != other:
                place = "{} {} {} 1 {}".format(*page, got.place.split(" ")[4])
                return (expected._replace(place=place, result=one),
                        got._replace(place=place, result=other))
    return expected, got


def history(lines, step):
    """The numbered steps that led to `step`: the last few, and all on its pages since the load."""
    pages, found = pages_of(step), []
    library = step.place.split(" ")[0]
    is_same_child = step.process == "child"
    for number in range(len(lines), 0, -1):
        earlier = parse(lines[number - 1])
        is_same_child &= earlier.process == "child"
        if earlier.process == "child" and not is_same_child:
            continue
        if earlier.round != step.round or len(found) == HISTORY:
            break
        is_load = earlier.action in (f"load {library}", f"fresh memory replaces {library}")
        if is_load or len(found) < LAST_FEW or pages & pages_of(earlier):
            found.append((number, earlier))
        if is_load:
            break
    return reversed(found)


def show(label, step):
    place = ""
    if step.place:
        place = " [" + "{} {}, page {}+{} {}".format(*step.place.split(" ")).strip() + "]"
    return f"  {label:>8}  {step.process}: {step.action}{place} = {step.result[:70] or 'no result'}"


def first_difference(thread, plain, other):
    """Returns a key that puts causes before consequences, and a text; or None."""
    for index, (one, two) in enumerate(itertools.zip_longest(plain, other, fillvalue="")):
        if one != two:
            expected, got = narrow(parse(one), parse(two))
            step = expected if one else got
            key = (not two, int(step.round), not got.result)
            return key, "\n".join([
                f"{thread}, round {step.round}, step {index + 1}:",
                *(show(number, earlier) for number, earlier in history(plain[:index], step)),
                show("expected", expected),
                show("got", got) if two else f"{'got':>10}  no further step"])
    return None


def unfinished(run):
    for thread, lines in zip(THREADS, run.traces):
        if lines and not parse(lines[-1]).result:
            yield f"{thread} stopped in:\n{show(len(lines), parse(lines[-1]))}"


def assert_same(name, case, plain, other):
    found = sorted(filter(None, map(first_difference, THREADS, plain.traces, other.traces)))
    if found or plain.ending != "status 0" or other.ending != "status 0":
        skip = f" TWIN_SKIP={SKIP}" if SKIP else ""
        pytest.fail("\n".join([
            f"seed {case.seed}, setting {name} {case.variables}",
            f"the plain run ended with {plain.ending}, and the other with {other.ending}",
            # A trace that is only short was usually cut off by another thread's hang or crash.
            *(text for (is_short, *_), text in found if is_short == found[0][0][0]),
            *unfinished(plain), *unfinished(other),
            f"replay: make check-twin TWIN_SEED={case.seed} TWIN_SECONDS=0{skip} "
            f"PYTEST_FLAGS='-k {name}'",
            "A race may need more seconds, which repeat the seed."]), pytrace=False)


def huge_bytes(mappings, backend, start, end):
    return sum(min(each.huge_bytes(backend), min(each.end, end) - max(each.start, start))
               for each in mappings if each.start < end and start < each.end)


def assert_huge(run, case, areas, backend):
    """In every round. Data need move only in a load with one thread, and BSS may stay sparse."""
    for number in range(case.rounds):
        mappings = smaps.parse((run.directory / f"smaps.{number}").read_text())
        for line in (run.directory / f"areas.{number}").read_text().splitlines():
            _, area, address, mode = line.split()
            start = int(address, 16)
            end = start + AREA_SIZE
            if area in areas and (area != "data" or mode == "alone"):
                assert huge_bytes(mappings, backend, start, end) >= AREA, (number, line)
            # Elsewhere, gaps between the segments may rule edges out.
            if (area == "code" and area in areas and "EDGES" in case.variables and
                    platform.machine() == "x86_64"):
                assert huge_bytes(mappings, backend, end - 1, end), (number, line)


def most_mappings(run):
    return max(path.read_text().count("\n") for path in run.directory.glob("maps.*"))


@pytest.fixture
def compare(work, record_property):
    """compare(name, case, env) plays the case plainly and with `env`; returns the second run."""
    def play_both(name, case, env, both=None):
        case = case._replace(seed=os.environ.get("TWIN_SEED") or case.seed)
        plain = play(work / "plain", case, both)
        other = play(work / "other", case, {**(both or {}), **(env or {})})
        record_property("operations", sum(map(len, other.traces)))
        assert_same(name, case, plain, other)
        return other

    return play_both


@pytest.mark.parametrize("name", CASES)
def test_random_calls_act_as_without_the_runtime(name, pool, compare):
    case = CASES[name]
    backend = case.variables.get("BACKEND", "pool")
    if backend == "copy":
        need_thp()
    run = compare(name, case, runtime(pool, **case.variables))
    assert_huge(run, case, ("code", "rodata"), backend)
    assert bool(pool.images()) == (name not in ("private", "copy"))
    if "DATA" not in case.variables:
        need_thp()
    assert_huge(run, case, ("data",), case.variables.get("DATA", "copy"))


@pytest.mark.parametrize("name", SHM_CASES)
def test_on_shm_so_do_calls_that_bypass_the_hooks(name, mount, compare):
    need_shm()
    case = SHM_CASES[name]
    cache = {"CACHE": mount("tmpfs", "cache")} if name == "shm-shared" else {}
    env = runtime(BACKEND="shm", DATA="", **cache, **case.variables)
    assert_huge(compare(name, case, env, {"TWIN_RAW": 1}), case, ("code", "rodata"), "shm")


def test_two_plain_runs_agree_and_split_widely(compare):
    """If this fails, the fault is in the test."""
    run = compare("plain", Case(7, {}), None)
    # Later steps may join some again. With 4 KiB pages, a usual run keeps about 7,000.
    if "split" not in SKIP.split(","):
        assert most_mappings(run) > AREA_SIZE // mmap.PAGESIZE // 2
