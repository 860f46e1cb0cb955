"""The manual pages against --help."""
import re

import pytest

from harness import ROOT
from helptext import commands, options_of

FLAG = r"(?:-\w[\w-]*|\w\b)"
PAGES = ["hugepageedit.1", "hugepagectl.1", "libhp-preload.7", "libhp.3"]


def page(name):
    return (ROOT / "man" / name).read_text()


def options_in(source):
    """The flags on mdoc macro lines: `.It Fl x , -code Ar n` has -x and --code."""
    flags = re.findall(rf"\bFl ({FLAG}(?: [,|] {FLAG})*)", source)
    return {"-" + flag for group in flags for flag in re.split(" [,|] ", group)}


def described(source):
    return options_in("\n".join(re.findall(r"^\.It .*", source, re.M)))


def test_hugepageedit_page_describes_exactly_the_options_of_help():
    assert described(page("hugepageedit.1")) == options_of("hugepageedit")


def sections_of(command):
    """The subsections of hugepagectl(1) on `command`, such as "pool show" and "pool reserve"."""
    sections = re.split(r"^\.S[hs] ", page("hugepagectl.1"), flags=re.M)
    return "".join(section for section in sections if section.split()[0] == command)


def test_hugepagectl_page_describes_exactly_the_options_of_each_command():
    for command in commands():
        section = sections_of(command)
        offered = options_of("hugepagectl", command) - {"-h", "--help"}
        # A section may refer to run for the options that it shares.
        shared = described(sections_of("run")) if re.search(r"\bCm run\b", section) else set()
        assert section, command
        assert described(section) <= offered <= described(section) | shared, command


def test_hugepagectl_page_names_the_options_that_need_no_command():
    assert options_of("hugepagectl") <= options_in(page("hugepagectl.1"))


@pytest.mark.parametrize("name", PAGES)
def test_page_has_the_sections_that_readers_look_for(name):
    status = "RETURN VALUES" if name.endswith(".3") else "EXIT STATUS"
    assert {status, "ENVIRONMENT", "EXAMPLES"} <= set(re.findall(r"^\.Sh (.*)", page(name), re.M))
