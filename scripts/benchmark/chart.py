"""Draws ckpt's time beside its fastest peer's, for each step that was compared."""

from html import escape
from pathlib import Path

from .measures import Medians

WIDTH, LABEL_WIDTH, BAR_WIDTH = 800, 230, 370
HEADER_HEIGHT, ROW_HEIGHT, BAR_HEIGHT = 44, 44, 16
OURS, THEIRS = "#0969da", "#afb8c1"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(top: int, share: float, colour: str, label: str) -> str:
    width = max(share * BAR_WIDTH, 1)
    box = f'x="{LABEL_WIDTH}" y="{top}" width="{width:.0f}" height="{BAR_HEIGHT}"'
    return f'<rect {box} fill="{colour}"/>' + text(LABEL_WIDTH + width + 6, top + 13, label)


def draw(steps: dict[str, Medians], file: Path) -> None:
    """The first of each step's medians is ckpt's. Each step has its own scale."""
    shapes = [text(16, 26, "Median time, beside the fastest peer's", 'font-weight="bold"')]
    for n, (title, medians) in enumerate(steps.items()):
        (_, ours), *peers = medians.items()
        peer, theirs = min(peers, key=lambda it: it[1])
        top, longest = HEADER_HEIGHT + n * ROW_HEIGHT, max(ours, theirs)
        shapes += [
            text(16, top + 21, title),
            bar(top, ours / longest, OURS, f"ckpt, {ours:.0f} ms"),
            bar(top + BAR_HEIGHT + 1, theirs / longest, THEIRS, f"{peer}, {theirs:.0f} ms"),
        ]
    size = f'width="{WIDTH}" height="{HEADER_HEIGHT + len(steps) * ROW_HEIGHT + 4}"'
    font = 'font-family="sans-serif" font-size="13"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>']
    lines += [f'<rect {size} fill="white"/>', *shapes, "</svg>\n"]
    file.write_text("\n".join(lines))
