"""This week's bars beside last week's."""

from __future__ import annotations

import importlib
import io
from html import escape

THIS, LAST = "#2b6cb0", "#c3ccd6"
Bars = list[tuple[str, float, float]]


def png(title: str, bars: Bars) -> bytes:
    """Raises ImportError without matplotlib."""
    importlib.import_module("matplotlib").rcParams["text.parse_math"] = False
    figure = importlib.import_module("matplotlib.figure").Figure((7, 1.6 + 0.5 * len(bars)), 130, layout="tight")
    axes, places = figure.subplots(), range(len(bars))
    axes.barh([place - 0.2 for place in places], [bar[1] for bar in bars], 0.4, color=THIS, label="This week")
    axes.barh([place + 0.2 for place in places], [bar[2] for bar in bars], 0.4, color=LAST, label="Last week")
    axes.set_yticks(places, [bar[0] for bar in bars])
    axes.invert_yaxis()
    axes.set_title(title, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def svg(title: str, bars: Bars) -> bytes:
    values = [0.0, *(value for _, this, last in bars for value in (this, last))]
    scale = 400 / ((max(values) - min(values)) or 1)
    zero, height = 200 - min(values) * scale, 70 + 44 * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{height}" font-family="sans-serif">',
        f'<rect width="700" height="{height}" fill="white"/><text x="10" y="24">{escape(title)}</text>',
        '<g font-size="12"><text x="10" y="44">Blue: this week. Grey: last week.</text>',
    ]
    for place, (name, this, last) in enumerate(bars):
        top = 60 + 44 * place
        parts.append(f'<text x="190" y="{top + 21}" text-anchor="end">{escape(name)}</text>')
        for value, colour, y in [(this, THIS, top), (last, LAST, top + 17)]:
            left, width = zero + min(value, 0) * scale, abs(value) * scale
            parts.append(f'<rect x="{left:.1f}" y="{y}" width="{width:.1f}" height="16" fill="{colour}"/>')
            parts.append(f'<text x="{left + width + 5:.1f}" y="{y + 12}">{round(value, 2):,.12g}</text>')
    return "\n".join([*parts, "</g></svg>\n"]).encode()
