"""What `make bench` makes of its pairs: when it stops, and what it reports."""
import itertools
import re
import sys
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from harness import ROOT

sys.path.append(str(ROOT / "bench"))
import chart  # noqa: E402
import rows  # noqa: E402
import table  # noqa: E402
import timing  # noqa: E402
from result import Figure, Result, Target  # noqa: E402

ROW = timing.Timed("row", "a row", ["true"], rows.SLICED, seconds=3600)


def sides(*ratios):
    """Gives these ratios, and then 1 for ever."""
    pairs = ([(1, ratio)] for ratio in itertools.chain(ratios, itertools.repeat(1)))
    return SimpleNamespace(take=pairs.__next__)


def result(low, high, target=None, row="row", filesystem="ext4", **fields):
    return Result(row, f"<{row}>", filesystem, Figure((low + high) / 2, low, high), target,
                  **fields)


@pytest.mark.parametrize("count, low, high", [(6, 1, 6), (20, 6, 15), (100, 40, 61)])
def test_the_interval_is_the_sign_tests(count, low, high):
    assert Figure.median_of(range(count, 0, -1)) == Figure((count + 1) / 2, low, high)


def test_a_row_adds_pairs_until_its_interval_is_narrow():
    pairs = timing.collect(ROW, sides(*[0.5, 1.5] * 10))
    assert timing.estimate(ROW, pairs).width <= 0.03 < timing.estimate(ROW, pairs[:-1]).width


def test_a_row_that_is_out_of_time_still_gets_an_interval():
    assert len(timing.collect(replace(ROW, seconds=0), sides(0.5, 1.5))) == 6


def test_a_given_number_of_pairs_overrides_width_and_time():
    assert len(timing.collect(replace(ROW, seconds=0, pairs=30), sides())) == 30


@pytest.mark.parametrize("measured, outcome", [
    (result(0.96, 0.98), "faster"),
    (result(1.01, 1.02), "slower"),
    (result(0.99, 1.004), "no difference larger than 1.0%"),
    (result(0.9, 1.1), "inconclusive"),
    (result(1.02, 1.04, Target(1.05)), "met"),
    (result(1.04, 1.06, Target(1.05)), "at the target"),
    (result(8, 9, Target(1.05)), "inconclusive, but missed"),
    (result(60, 60, Target(70, at_least=True), unit="%"), "missed"),
    (result(0.96, 0.98, void=True), "void"),
])
def test_the_outcome_follows_from_the_interval(measured, outcome):
    assert measured.outcome() == outcome


def test_a_huge_baseline_or_an_idle_runtime_voids_a_row():
    assert timing.flaw(ROW, 1, 1) and timing.flaw(ROW, 0, 0) and not timing.flaw(ROW, 0, 1)
    assert not timing.flaw(replace(ROW, remaps=None), 0, 0)


def test_the_headline_rows_lead_the_report_and_the_chart_has_every_ratio():
    results = [result(1.01, 1.02, row="other"), result(0.96, 0.98),
               result(0.97, 0.99, filesystem="overlayfs"), result(0.2, 0.21, row="ms", unit="ms")]
    short, full = (text.splitlines()[2:] for text in table.markdown(results, ["row"]).split("\n\n"))
    assert len(short) == 1 and re.search(r"<row>.*0\.970.*0\.980 \(", short[0]) and len(full) == 4
    assert len(ElementTree.fromstring(chart.svg(results)).findall("{*}circle")) == 3


def test_every_program_of_the_sweep_has_a_loop():
    sweep = (ROOT / "tests/platform/real/test_sweep.py").read_text()
    assert set(re.findall(r'"(\w+)": Program\(', sweep)) == set(rows.SHORT_RUNS)
