"""The ratios as an SVG chart: a dot for each median, a bar for its interval, on a log scale."""
from __future__ import annotations

import math
from dataclasses import dataclass
from html import escape

from result import Result

WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT = 960, 470, 930, 64, 30
COLOURS = ("#0072b2", "#d55e00", "#009e73")  # one for each kind of filesystem
TICKS = (0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 5, 10)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    def x(self, ratio: float) -> float:
        share = math.log(ratio / self.low) / math.log(self.high / self.low)
        return round(LEFT + share * (RIGHT - LEFT), 1)


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}" stroke-width="{width}"/>'


def fit_axis(results: list[Result]) -> Axis:
    ends = [end for each in results for end in (each.figure.low, each.figure.high)]
    ends += [each.target.limit for each in results if each.target]
    return Axis(min([0.7, *ends]) / 1.05, max([1.5, *ends]) * 1.05)


def grid(axis: Axis, bottom: float) -> list[str]:
    shapes = []
    for tick in TICKS:
        if axis.low <= tick <= axis.high:
            x = axis.x(tick)
            shapes += [line(x, TOP, x, bottom, "#777" if tick == 1 else "#e4e4e4"),
                       text(x, bottom + 18, f"{tick:g}", "middle")]
    return shapes


def row(axis: Axis, y: float, results: list[Result], colours: dict[str, str]) -> list[str]:
    shapes = [text(LEFT - 12, y + 4, results[0].title.replace("`", ""), "end")]
    if target := results[0].target:
        shapes.append(line(axis.x(target.limit), y - 11, axis.x(target.limit), y + 11, "#222", 2))
    for number, each in enumerate(results):
        level, colour = y - 5 + 10 * number, colours[each.filesystem]
        shapes += [line(axis.x(each.figure.low), level, axis.x(each.figure.high), level, colour, 2),
                   f'<circle cx="{axis.x(each.figure.value)}" cy="{level}" r="3.5" '
                   f'fill="{colour}"/>']
    return shapes


def svg(all_results: list[Result]) -> str:
    results = [each for each in all_results if not each.unit and not each.void]
    names = list(dict.fromkeys(each.row for each in results))
    colours = dict(zip(dict.fromkeys(each.filesystem for each in results), COLOURS))
    axis, bottom = fit_axis(results), TOP + ROW_HEIGHT * len(names)
    shapes = [text(16, 24, "Time with libhp over time without: median and 95% interval. "
                   "Left of 1 is faster."), text(LEFT + 220, 50, "| target"), *grid(axis, bottom)]
    for number, (filesystem, colour) in enumerate(colours.items()):
        shapes.append(text(LEFT + 170 * number, 50, f"● {filesystem}", colour=colour))
    for number, name in enumerate(names):
        shapes += row(axis, TOP + ROW_HEIGHT * (number + 0.5),
                      [each for each in results if each.row == name], colours)
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 32}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
