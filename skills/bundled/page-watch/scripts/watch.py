#!/usr/bin/env python3
"""Says how a page has changed since the last look, or [SILENT]."""

from __future__ import annotations

import argparse
import json
import re
from collections import Counter
from decimal import Decimal
from pathlib import Path

from common import SILENT, Problem, line, pattern, read_json, require, run, write
from fetch import load_text, shown
from figures import figure
from marks import History
from pages import page_lines

HISTORY, LAST = Path(".page-watch/history.json"), Path(".page-watch/last.json")
LINES_SHOWN = 20
FIGURE = re.compile(r"(?:(?<!\w)[-−])?\d+(?:[.,'’]\d+| \d{3}(?!\d))*")


def watched(given: argparse.Namespace) -> list[str]:
    lines = page_lines(load_text(given.copy or given.url), given.select)
    what = f"nothing matches `{given.select}`" if given.select else "there is no text"
    require(lines, f"{what} at {shown(given.url)}; the page may have been redesigned, or may need JavaScript")
    if given.ignore:
        ignored = pattern(given.ignore)
        lines = [text for text in lines if not ignored.search(text)]
    if given.match:
        wanted = pattern(given.match)
        lines = [(found[1] or "") if wanted.groups else found.string for found in map(wanted.search, lines) if found]
    return lines


def difference(old: list[str], new: list[str]) -> list[str]:
    """Lines that only moved are no change."""
    report = []
    for heading, lines in [("New", Counter(new) - Counter(old)), ("Gone", Counter(old) - Counter(new))]:
        report += [f"- {heading}: {line(text, 300)}" for text in list(lines)[:LINES_SHOWN]]
        if len(lines) > LINES_SHOWN:
            report.append(f"- {heading}: … and {len(lines) - LINES_SHOWN} more lines")
    return report


def the_figure(lines: list[str], decimal: str | None) -> Decimal:
    found = list(dict.fromkeys(FIGURE.findall("\n".join(lines))))
    seen = line(", ".join(found)) or "none"
    require(len(found) == 1, f"a limit needs one figure, but there are: {seen}; narrow it with --select or --match")
    return figure(found[0], decimal)


def crossing(given: argparse.Namespace, old: list[str] | None, value: Decimal) -> list[str]:
    if old == [str(value)]:
        return []
    before = f" It was {old[0]}." if old else ""
    if given.below is not None and value < given.below:
        return [f"It is now {value}, below {given.below}.{before}"]
    if given.above is not None and value > given.above:
        return [f"It is now {value}, above {given.above}.{before}"]
    return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    for option in ("--select", "--match", "--ignore", "--since"):
        parser.add_argument(option)
    for option in ("--below", "--above"):
        parser.add_argument(option, type=lambda text: figure(text, "."))
    parser.add_argument("--decimal", choices=".,", help="the page's decimal mark")
    parser.add_argument("--from", dest="copy", help="a saved copy to read in place of the URL")
    parser.add_argument("--show", action="store_true")
    given = parser.parse_args()
    lines, url = watched(given), shown(given.url) if "@" in given.url else given.url
    if given.show:
        print("\n".join(line(text, 300) for text in lines[:200]) or "(no line matches)")
        return
    subject = json.dumps([url, given.select, given.match, given.ignore, str(given.below), str(given.above)])
    history = History(HISTORY, subject, given.since)
    old = history.last()
    if given.below is not None or given.above is not None:
        value = the_figure(lines, given.decimal)
        lines, report = [str(value)], crossing(given, old, value)
    elif old is None:
        report = ["Now watching. It starts: " + (line(" / ".join(lines)) or "(no line matches yet)")]
    else:
        report = difference(old, lines)
    print("\n".join([url, *report]) if report else SILENT, flush=True)
    write(LAST, json.dumps({"url": url, "news": bool(report)}))
    history.save(lines)


def check(answer: str) -> None:
    if not LAST.exists():
        raise Problem("no page was looked at")
    last = read_json(LAST)
    if answer == SILENT:
        require(not last["news"], f"{last['url']} has news, but the answer is silent")
    else:
        require(last["url"] in answer, f"the answer does not name {last['url']}")


if __name__ == "__main__":
    run(main, check)
