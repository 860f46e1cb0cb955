"""The results as a Markdown table."""
from __future__ import annotations

from result import Figure, Result


def ratio_text(figure: Figure) -> str:
    return f"{figure.value:.3f} ({figure.low:.3f} to {figure.high:.3f})"


def amount(value: float, unit: str) -> str:
    if unit == "%":
        return f"{value:.1f}%"
    if (value, unit) == (1, "pages"):
        return "1 page"
    return f"{value:.0f} {unit}" if unit else f"{value:.2f}"


def cells(result: Result, with_peer: bool) -> list[str]:
    figure, target = result.figure, result.target
    measured = amount(figure.value, result.unit) if result.unit else ratio_text(figure)
    bound = ""
    if target:
        bound = f"{'≥' if target.at_least else '≤'} {amount(target.limit, result.unit)}"
    peer = [ratio_text(result.peer) if result.peer else ""] if with_peer else []
    return [result.title, result.filesystem, measured, bound, result.outcome(), *peer, result.note]


def markdown(results: list[Result]) -> str:
    with_peer = any(result.peer for result in results)
    header = ["Work", "Files on", "Ratio (95% interval) or count", "Target", "Outcome",
              *(["Ours over the peer"] if with_peer else []), "Detail"]
    body = [cells(result, with_peer) for result in results]
    widths = [max(map(len, column)) for column in zip(header, *body)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
