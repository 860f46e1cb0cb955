"""py-spy finds Python's symbols from the first executable mapping of its file."""
import shutil

import pytest

import smaps
from harness import CTL, EDIT, FIXTURES, HUGE, need_shm, run
from host import BIG, HOST, HOST_OBJECTS, build


def first_code(host, name):
    """The offset of that mapping, as py-spy would use it."""
    own = [each for each in smaps.of_file(host.smaps(), name) if name in each.path]
    return next(each.offset for each in own if "x" in each.perms)


@pytest.mark.parametrize("backend", ["shm", "thp,shm"])
@pytest.mark.parametrize("name", ["python3.12", "libpython3.12.so"])
def test_edges_leave_the_start_of_pythons_code_on_its_file(work, start, name, backend):
    need_shm()
    is_library = name.startswith("lib")
    if is_library:
        shutil.copy(BIG, work / name)
    else:
        build(work / name, "-pie", *HOST_OBJECTS, FIXTURES / "big.o")
    run(EDIT, "--align", work / name)
    (work / "job").symlink_to(HOST if is_library else name)
    plain = start(work / "job")
    host = start(CTL, "run", "--edges", f"--backend={backend}", "--", work / "job")
    for each in (plain, host) * is_library:
        each.open(work / name)
    assert host.huge("shm") + host.huge("thp") >= HUGE
    assert first_code(host, name) == first_code(plain, name)
