"""A pytest plugin that fits the system tests to the glibc that HP_GLIBC names."""
import ctypes
import os

import pytest

# The last one calls pthread_exit(), which loads libgcc_s.
HOST_LIBRARIES = ("test_another_allocator_before_or_after", "test_an_address_sanitizer_build_runs",
                  "test_a_library_is_remapped_after_the_main_thread_has_ended")
ADDR_NO_RANDOMIZE = 0x40000


@pytest.fixture(autouse=True)
def fixed_layout(request):
    """This test compares mapped sizes, and an old loader's own heap varies with the layout."""
    if request.node.originalname != "test_each_system_call_of_a_remap_fails_in_turn":
        yield
        return
    personality = ctypes.CDLL(None).personality
    before = personality(ADDR_NO_RANDOMIZE)
    yield
    personality(before)


def pytest_collection_modifyitems(items):
    glibc = os.environ.get("HP_GLIBC")
    for item in items:
        if glibc and item.originalname in HOST_LIBRARIES:
            item.add_marker(pytest.mark.skip(reason="needs this machine's own libraries"))
