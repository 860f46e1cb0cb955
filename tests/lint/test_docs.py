"""The docs keep up with the code."""
import re

from harness import ROOT

SOURCES = [path for part in ("libhp", "preload") for path in (ROOT / part).rglob("*.[ch]")]


def found(pattern, *paths):
    return {word for path in paths for word in re.findall(pattern, path.read_text(), re.M)}


def test_the_list_of_system_calls_is_whole():
    section = (ROOT / "docs/safety.md").read_text().split("## System calls")[1]
    listed = {call for row in re.findall(r"^\|.*\|(.*)\|$", section, re.M)
              for call in re.findall(r"`(\w+)`", row)}
    assert listed == found(r"hp_sys\((\w+)", *SOURCES) - {"name"}


def test_the_manual_has_every_reason_and_variable():
    page = ROOT / "man/libhp-preload.7"
    reasons = found(r'= \{\s*"(\S+)",', ROOT / "libhp/plan/reason.c")
    assert set(", ".join(found(r"^\.It Li (.*)", page)).split(", ")) == reasons
    variables = found(r'"(\w*HUGEPAGE_\w+)"', ROOT / "libhp/settings/settings.c")
    assert found(r"\b((?:LD_)?HUGEPAGE_\w+)", page) == variables


def test_the_manual_has_every_function():
    assert (found(r"^\.Nm (hp_\w+)", ROOT / "man/libhp.3") ==
            found(r"^HP_API .*?(hp_\w+)\(", ROOT / "libhp/hp.h"))


def test_every_link_leads_somewhere_and_the_readme_leads_to_every_page():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
    links = {page: {(page.parent / to).resolve() for to in found(r"\]\(([^)#:]+)[)#]", page)}
             for page in pages}
    assert [target for targets in links.values() for target in targets if not target.exists()] == []
    assert set(pages) - links[ROOT / "README.md"] == {ROOT / "README.md"}


def test_the_chinese_readme_has_the_same_commands_figures_sections_and_links():
    def facts(page):
        pattern = r"```sh.*?```|\d\.\d{3}|\n## |\]\((?:docs|man)/.*?\)"
        return re.findall(pattern, (ROOT / page).read_text(), re.S)
    assert facts("README.zh-CN.md") == facts("README.md")
