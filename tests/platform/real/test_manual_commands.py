"""
The README and the recipes, typed as they stand on a host that has no pool.

They run on Debian's PyTorch, or with HP_CONDA on that conda environment, which they edit.
"""
import os
import re
import sys
from pathlib import Path

import pytest

import borrow
import smaps
from harness import HUGE, MIB, blocks, need, run
from host import records
from hostwide import DIRECTORY, LIST
from typing_in import Terminal

ALICE = 1234
CONDA = os.environ.get("HP_CONDA")
# The first two install; tests/platform/install types those.
RUN, MEASURE, LOOK, PROFILE, WITH_POOL, EVERY_LIBRARY, MARKED, UNDO = blocks("README.md")[2:]
TORCHRUN, MEASURE_TORCHRUN, _, TORCHRUN_ON_POOL = blocks("docs/recipes/torchrun.md")
SHORTAGES = re.compile("pool-empty|pool-short|over-budget|cache-full|no-cache|memory-")


@pytest.fixture
def python(torch, system, work):
    """The environment. For Debian's PyTorch, it has only a `python`."""
    need("torchrun", "ip", "setpriv")
    if CONDA:
        return Path(CONDA)
    (work / "env/bin").mkdir(parents=True)
    (work / "env/bin/python").symlink_to(sys.executable)
    return work / "env"


@pytest.fixture
def terminal(dev_shm, pool, python, prefix, workloads):
    pool.leave(0)
    pool.mount.chmod(0)
    run("umount", pool.mount)
    (workloads / "steps").write_text("5")

    def open_terminal(uid, **options):
        if CONDA:
            run("chown", "-hR", f"{uid}:{uid}", python)
        return Terminal(uid, workloads, prefix, python, **options)
    return open_terminal


def mappings_of(terminal, rank=0):
    return smaps.parse((terminal.directory / f"rank-{rank}.smaps").read_text())


def code_bytes(terminal, *backends, rank=0, name=None):
    mappings = mappings_of(terminal, rank)
    return sum(smaps.huge_bytes(mappings, backend, name=name) for backend in backends)


def torch_bytes(terminal, *backends, rank=0):
    return code_bytes(terminal, *backends, rank=rank, name="libtorch_cpu")


def python_bytes(terminal, rank=0):
    """The interpreter comes first, and edges may leave none of its code on its file."""
    mappings = mappings_of(terminal, rank)
    return smaps.huge_bytes([each for each in mappings if each.start < mappings[0].start + 8 * MIB])


def test_the_one_command_of_the_first_screen(terminal):
    alice = terminal(ALICE)
    assert "hugepagectl:" not in alice.type(RUN)
    assert torch_bytes(alice, "thp", "shm") > 50 * MIB


def test_the_report_shows_that_it_worked(terminal):
    assert re.search(r"(thp|shm).*libtorch_cpu", terminal(ALICE).type(LOOK))


@pytest.mark.parametrize("block", [MEASURE, MEASURE_TORCHRUN], ids=["python", "torchrun"])
def test_one_command_measures_a_job_that_would_run_for_days(terminal, block):
    alice = terminal(ALICE)
    (alice.directory / "steps").write_text("100000000")
    # An interval needs six pairs of turns, and a slow machine needs longer for them.
    for seconds in (8, 24, 72):
        text = alice.type(block.replace("--live", f"--live --seconds {seconds}"))
        if "no interval" not in text:
            break
    assert "Verdict:" in text and "95% interval" in text
    assert not re.search("hugepagectl: (?!measuring|waiting|the code is on huge pages)", text)
    assert re.search(r"^huge .* ms +([5-9]\d|\d{3,})\.\d MiB of", text, re.M)


def test_a_profile_takes_less_memory(terminal):
    """Only here does the job have to be long."""
    alice, (profile, run_job) = terminal(ALICE), PROFILE.splitlines()
    (alice.directory / "steps").write_text("3000")
    text = alice.type(profile)
    assert "This job may gain" in text and "sudo" not in text
    (alice.directory / "steps").write_text("5")
    alice.type(run_job)
    assert torch_bytes(alice, "thp", "shm") >= 5 * HUGE
    # Count all libraries: a third to a half of libtorch_cpu is hot, depending on its load address.
    with_profile = code_bytes(alice, "thp", "shm")
    alice.type(RUN)
    assert with_profile < code_bytes(alice, "thp", "shm") / 2


def test_the_pool_and_openeulers_interface_and_back(terminal):
    alice, size_before = terminal(ALICE), borrow.counter("nr")
    assert "hugepagectl:" not in alice.type(WITH_POOL) and torch_bytes(alice, "pool") > 50 * MIB
    for block in [EVERY_LIBRARY] + [MARKED] * bool(CONDA):
        alice.type(block)
        # The file that `enable` writes tries thp first, and conda's libraries are aligned for it.
        assert torch_bytes(alice, "pool", *["thp"] * bool(CONDA)) > 50 * MIB
    if CONDA:
        alice.type(MARKED.splitlines()[0].replace("-x", "-d"))
    alice.type(UNDO)
    assert borrow.counter("nr") == size_before and not LIST.exists()


def test_turning_it_all_off(terminal):
    alice, size_before = terminal(ALICE, sudo_finds_us=True), borrow.counter("nr")
    alice.type(WITH_POOL + EVERY_LIBRARY)
    alice.type(*blocks("docs/recipes/removing.md"))
    assert borrow.counter("nr") == size_before and not LIST.exists() and not DIRECTORY.exists()


def test_the_torchrun_recipe_reaches_every_rank(terminal):
    alice = terminal(ALICE)
    alice.type(TORCHRUN)
    assert all(torch_bytes(alice, "thp", "shm", rank=rank) > 50 * MIB for rank in range(2))


def test_the_recipe_for_builds_has_every_compile_on_one_image(terminal):
    need("clang", "make")
    alice = terminal(ALICE)
    (alice.directory / "Makefile").write_text(
        "all: 1 2 3 4 5 6\n1 2 3 4 5 6:\n\tHUGEPAGE_BACKEND=shm HUGEPAGE_LOG=stderr "
        "$(CC) -c -xc /dev/null -o $@\n")
    lines = records(alice.type(*blocks("docs/recipes/builds.md")), "libLLVM")
    assert [(int(line["huge"]) > 50 * MIB, line["shared"]) for line in lines] == [(True, "yes")] * 6


def test_the_torchrun_recipe_has_room_for_all_eight_interpreters(terminal):
    alice = terminal(ALICE, sudo_finds_us=True)
    assert not SHORTAGES.search(alice.type(TORCHRUN_ON_POOL))
    for rank in range(8):
        assert torch_bytes(alice, "pool", rank=rank) > 50 * MIB
        assert python_bytes(alice, rank) >= HUGE


if CONDA:
    def test_the_conda_recipe(terminal, python, prefix, workloads):
        edit, undo, warm = blocks("docs/recipes/conda.md")
        alice = terminal(ALICE, sudo_finds_us=True)
        interpreter = (python / "bin/python").resolve()
        before = interpreter.read_bytes()
        try:
            text = alice.type(edit)
            assert not SHORTAGES.search(text) and re.search(r"pool shared .*/bin/python", text)
            assert torch_bytes(alice, "pool") > 50 * MIB and python_bytes(alice) >= HUGE
        finally:
            alice.type(undo)
        assert interpreter.read_bytes() == before
        alice.type("sudo hugepagectl cache prune\n" + warm)
        (workloads / "rank-0.smaps").unlink()
        bob = Terminal(ALICE + 1, workloads, prefix, python)
        bob.type("hugepagectl run --edges -- python train.py")
        shared = [each for each in mappings_of(bob) if "/libhp-all/" in each.path]
        assert smaps.huge_bytes(shared) > 100 * MIB
