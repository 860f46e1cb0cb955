"""The results as Markdown: a short table of the headline rows, and then all of them."""
from __future__ import annotations

from collections.abc import Sequence

from result import Figure, Result


def interval_text(figure: Figure, unit: str = "") -> str:
    return f"{figure.value:.3f}{unit and ' '}{unit} ({figure.low:.3f} to {figure.high:.3f})"


def amount(value: float, unit: str) -> str:
    if unit == "%":
        return f"{value:.1f}%"
    if (value, unit) == (1, "pages"):
        return "1 page"
    return f"{value:.0f} {unit}" if unit not in ("", "copies") else f"{value:.2f} {unit}".strip()


def figure_text(result: Result) -> str:
    if not result.unit or (result.unit == "ms" and result.figure.width):
        return interval_text(result.figure, result.unit)
    return amount(result.figure.value, result.unit)


def target_text(result: Result) -> str:
    if not result.target:
        return ""
    return f"{'≥' if result.target.at_least else '≤'} {amount(result.target.limit, result.unit)}"


def layout(header: list[str], body: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *body)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def short_table(results: list[Result]) -> str:
    """A line for each row, and a column for each filesystem."""
    filesystems = list(dict.fromkeys(each.filesystem for each in results))
    cells = {(each.row, each.filesystem): f"{figure_text(each)}: {each.outcome()}"
             for each in results}
    body = [[each.title, target_text(each),
             *(cells.get((each.row, filesystem), "") for filesystem in filesystems)]
            for each in {each.row: each for each in results}.values()]
    return layout(["Work", "Target", *(f"On {name}" for name in filesystems)], body)


def full_table(results: list[Result]) -> str:
    header = ["Work", "Files on", "Page cache", "Ratio (95% interval) or amount", "Target",
              "Outcome", "Memory, 4 processes", "Detail"]
    return layout(header, [
        [each.title, each.filesystem, each.page_cache, figure_text(each), target_text(each),
         each.outcome(), "" if each.memory is None else f"{each.memory >> 20} MiB", each.note]
        for each in results])


def markdown(results: list[Result], headlines: Sequence[str]) -> str:
    leading = [each for name in headlines for each in results if each.row == name]
    return (f"{short_table(leading)}\n\n" if leading else "") + full_table(results)
