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
from advice import follow
from harness import HUGE, MIB, need, run
from hostwide import DIRECTORY, LIST
from typing_in import Terminal, blocks

ALICE = 1234
CONDA = os.environ.get("HP_CONDA")
ONE_COMMAND, PROFILE, MEASURE, WITH_POOL, RELEASE, EVERY_LIBRARY, MARKED, UNDO = blocks("README.md")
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
def terminal(pool, python, prefix, workloads):
    pool.leave(0)
    pool.mount.chmod(0)
    run("umount", pool.mount)
    (workloads / "steps").write_text("5")

    def open_terminal(uid):
        if CONDA:
            run("chown", "-hR", f"{uid}:{uid}", python)
        return Terminal(uid, workloads, prefix, python)
    return open_terminal


def mappings_of(terminal, rank=0):
    return smaps.parse((terminal.directory / f"rank-{rank}.smaps").read_text())


def torch_bytes(terminal, *backends, rank=0):
    return sum(smaps.huge_bytes(mappings_of(terminal, rank), backend, name="libtorch_cpu")
               for backend in backends)


def python_bytes(terminal, rank=0):
    """The interpreter comes first, and edges may leave none of its code on its file."""
    mappings = mappings_of(terminal, rank)
    return smaps.huge_bytes([each for each in mappings if each.start < mappings[0].start + 8 * MIB])


def profile(terminal):
    """Returns what `profile` has printed. Only here does the job have to be long."""
    (terminal.directory / "steps").write_text("3000")
    text = terminal.type(PROFILE)
    (terminal.directory / "steps").write_text("5")
    assert "This job may gain" in text
    return text


def measure(terminal, block):
    """Six pairs are enough here. Files that are huge already get the remedy that bench prints."""
    bench, run_job = block.replace("-n 10", "-n 6").splitlines()
    text = terminal.type(bench)
    if "the baseline already has" in text:
        follow("\n".join(re.findall(r"^    (sync|dd .*)", text, re.M)))
        text = terminal.type(bench)
    assert "Verdict:" in text and "no code went" not in text
    return terminal.type(run_job)


def test_the_one_command_of_the_first_screen(terminal):
    alice = terminal(ALICE)
    assert "hugepagectl:" not in alice.type(ONE_COMMAND)
    assert torch_bytes(alice, "thp", "shm") > 50 * MIB


@pytest.mark.parametrize("uid", [0, ALICE] if CONDA else [ALICE])
def test_the_path_from_a_bare_host_to_a_measurement(terminal, uid):
    user = terminal(uid)
    assert "sudo" not in profile(user)
    assert not SHORTAGES.search(measure(user, MEASURE))
    assert torch_bytes(user, "thp", "shm") >= 5 * HUGE


def test_the_pool_and_back(terminal):
    alice, size_before = terminal(ALICE), borrow.counter("nr")
    assert "hugepagectl:" not in alice.type(WITH_POOL) and torch_bytes(alice, "pool") > 50 * MIB
    alice.type(RELEASE)
    assert borrow.counter("nr") == size_before


def test_openeulers_interface_and_turning_it_all_off(terminal):
    alice, size_before = terminal(ALICE), borrow.counter("nr")
    alice.type(EVERY_LIBRARY)
    assert torch_bytes(alice, "thp", "pool") > 50 * MIB
    if CONDA:
        alice.type(MARKED)
        assert torch_bytes(alice, "thp", "pool") > 50 * MIB
        alice.type(MARKED.splitlines()[0].replace("-x", "-d") + "\n" + UNDO)
        assert borrow.counter("nr") == size_before
        alice.type(EVERY_LIBRARY)
    alice.type(*blocks("docs/recipes/removing.md"))
    assert borrow.counter("nr") == size_before and not LIST.exists() and not DIRECTORY.exists()


def test_the_torchrun_recipe_has_room_for_all_eight_interpreters(terminal):
    alice = terminal(ALICE)
    assert not SHORTAGES.search(alice.type(*blocks("docs/recipes/torchrun.md")))
    for rank in range(8):
        assert torch_bytes(alice, "pool", rank=rank) > 50 * MIB
        assert python_bytes(alice, rank) >= HUGE


if CONDA:
    def test_the_conda_recipe(terminal, python, prefix, workloads):
        edit, undo, warm = blocks("docs/recipes/conda.md")
        alice, interpreter = terminal(ALICE), (python / "bin/python").resolve()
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
