"""Figures as people write them: 1,234.50, 1.234,50 €, (12), 1 200."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from common import Problem, line, require

AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
LONGEST = 24


def bare(text: str) -> str:
    """Without its currency and its spaces, and with a plain minus."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    text = re.sub(r"\b(?:[A-Z]{3}|kr\.?|zł)(?![A-Za-z])|[A-Z]{1,2}(?=\$)|[\s'’%元円]", "", text)
    text = "".join(character for character in text if unicodedata.category(character) != "Sc")
    return re.sub(r"^\((.*)\)$|^([^-]+)-$", r"-\1\2", text).removeprefix("+")


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that these figures use, if any of them shows it."""
    for text in map(bare, texts):
        marks: list[str] = re.findall(r"[.,]", text)
        if marks and not AMBIGUOUS.fullmatch(text):
            return marks[-1] if marks.count(marks[-1]) == 1 else other(marks[-1])
    return None


def other(mark: str) -> str:
    return "," if mark == "." else "."


def figure(text: str, decimal: str | None) -> Decimal:
    digits, mark = bare(text), decimal or decimal_mark([text])
    if not mark and AMBIGUOUS.fullmatch(digits):
        raise Problem(f"`{text}` could be in thousands or have decimals; add --decimal . or --decimal ,")
    mark = mark or "."
    whole = r"(?:\d*|\d{1,3}(?:G\d{2,3})*G\d{3})".replace("G", re.escape(other(mark)))
    is_figure = re.fullmatch(rf"-?(?=\D?\d){whole}(?:{re.escape(mark)}\d*)?(?:[eE][+-]?\d\d?)?", digits)
    require(is_figure and len(digits) <= LONGEST, f"`{line(text, 40)}` is not a number with the decimal mark `{mark}`")
    return Decimal(digits.replace(other(mark), "").replace(mark, "."))
