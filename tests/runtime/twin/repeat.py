"""
A pytest plugin that repeats the chosen cases until TWIN_SECONDS have passed or one fails. Each
turn has a fresh seed, unless TWIN_SEED is set. Each is a test of its own, so the pool and the
machine's lock are given back in between.
"""
import itertools
import os
import random
import time

# Lets a process that waits for the lock take it.
PAUSE = 0.05
operations = []


def pytest_runtestloop(session):
    if session.testsfailed or session.config.option.collectonly:
        return None
    deadline = time.monotonic() + float(os.environ["TWIN_SECONDS"])
    fixed_seed = os.environ.get("TWIN_SEED")
    for turn, item in enumerate(itertools.cycle(session.items), 1):
        os.environ["TWIN_SEED"] = fixed_seed or str(random.getrandbits(48))
        item.user_properties.clear()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        operations.extend(count for name, count in item.user_properties if name == "operations")
        if session.testsfailed or (turn >= len(session.items) and time.monotonic() > deadline):
            break
        time.sleep(PAUSE)
    return True


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"twin: {len(operations)} seeds, {sum(operations)} operations")
