"""CSV, Excel and JSON as rows of text."""

from __future__ import annotations

import csv
import io
import json
import re
import unicodedata
import zipfile
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple
from xml.etree import ElementTree

from common import LARGEST_INPUT, Problem, line, require
from fetch import load, shown, text_of

ROWS_SEARCHED = 30
NUMERIC_DATE = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?!\d)")


class Typed(str):
    """A number that the file stores as one, so that its decimal mark is a point."""


class Table(NamedTuple):
    name: str
    header: list[str]
    # Each with its line number.
    rows: list[tuple[int, list[str]]]

    def column(self, name: str) -> int:
        places = [place for place, own in enumerate(self.header) if key(own) == key(name)]
        fault = f"has {len(places)} columns named" if places else "has no column"
        require(len(places) == 1, f"{self.name} {fault} `{name}`; it has: {line(', '.join(self.header), 600)}")
        return places[0]


def key(text: str) -> str:
    return re.sub(r"[\s_\u200b\ufeff-]+", " ", unicodedata.normalize("NFKC", text)).strip().casefold()


def from_csv(text: str) -> list[list[str]]:
    csv.field_size_limit(LARGEST_INPUT)
    start = text[:100_000].split("\n")[:ROWS_SEARCHED]

    def evenness(delimiter: str) -> tuple[int, int]:
        widths = [len(row) for row in csv.reader(start, delimiter=delimiter) if len(row) > 1]
        return max(((widths.count(width), width) for width in widths), default=(0, 0))

    delimiter = max(";\t,|", key=evenness)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = list(reader)
    require(text.count('"') % 2 == 0 or reader.line_num == len(rows), "a quotation mark is never closed")
    return rows


def from_json(text: str) -> list[list[str]]:
    data: Any
    try:
        data = json.loads(text, parse_float=Typed, parse_int=Typed)
    except ValueError:
        data = [json.loads(row, parse_float=Typed, parse_int=Typed) for row in text.split("\n") if row.strip()]
    if isinstance(data, dict):
        lists = [value for value in data.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        data = lists[0] if len(lists) == 1 else [] if lists else [data]
    require(data and all(isinstance(row, dict) for row in data), "it must hold one list of objects")
    header = list(dict.fromkeys(name for row in data for name in row))
    cells = ([row.get(name) for name in header] for row in data)
    return [header, *([it if isinstance(it, str) else "" if it is None else str(it) for it in row] for row in cells)]


def from_excel(data: bytes) -> list[list[str]]:
    """The first sheet, with each formula's last value."""
    book = zipfile.ZipFile(io.BytesIO(data))

    def part(name: str) -> ElementTree.Element:
        require(book.getinfo(name).file_size <= 4 * LARGEST_INPUT, "it is too large unpacked; export it as CSV")
        return ElementTree.fromstring(book.read(name))

    def text_in(element: ElementTree.Element) -> str:
        return "".join(it.text or "" for it in element.findall("{*}t") + element.findall("{*}r/{*}t"))

    settings = part("xl/workbook.xml")
    is_1904 = any(it.get("date1904") in ("1", "true") for it in settings.findall("{*}workbookPr"))
    require(not is_1904, "it counts dates from 1904; export it as CSV")
    first = settings.findall("{*}sheets/{*}sheet")[0].attrib.values()
    target = next(it.attrib["Target"] for it in part("xl/_rels/workbook.xml.rels") if it.attrib["Id"] in first)
    strings = [text_in(it) for it in part("xl/sharedStrings.xml")] if "xl/sharedStrings.xml" in book.namelist() else []
    rows = []
    for row in part(target[1:] if target.startswith("/") else f"xl/{target}").findall("{*}sheetData/{*}row"):
        cells: list[str] = []
        for cell in row.findall("{*}c"):
            letters = re.sub(r"[^A-Z]", "", cell.get("r", ""))[:3]
            place = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
            kind, value = cell.get("t", "n"), cell.findtext("{*}v") or "".join(map(text_in, cell.findall("{*}is")))
            cells += [""] * (place - len(cells))
            cells.append(strings[int(value)] if kind == "s" else Typed(value) if kind == "n" else value)
        rows.append(cells)
    return rows


def read_table(source: str, wanted: Iterable[str]) -> Table:
    """The header is the first row that has the wanted columns, so a title above it does no harm."""
    (data, served), name = load(source), shown(source)
    text = "" if data.startswith(b"PK\3\4") else text_of(data, served, source)
    try:
        require(not text.lstrip().startswith("<"), "it is a web page")
        if data.startswith(b"PK\3\4"):
            cells = from_excel(data)
        else:
            cells = from_json(text) if re.match(r"\s*(\{|\[\s*[{\]])", text) else from_csv(text)
    except (Problem, ValueError, LookupError, RecursionError, SyntaxError, csv.Error, zipfile.BadZipFile) as error:
        raise Problem(f"{name} is not usable as CSV, JSON or .xlsx: {error}") from error
    rows = [(number, row) for number, row in enumerate(cells, 1) if any(cell.strip() for cell in row)]
    require(rows, f"{name} is empty")
    names = set(map(key, wanted))

    def fitness(place: int) -> tuple[int, int]:
        filled = {key(cell) for cell in rows[place][1]} - {""}
        return len(names & filled), len(filled) if not names & filled else 0

    top = max(range(min(len(rows), ROWS_SEARCHED)), key=fitness)
    header, body = [cell.strip() for cell in rows[top][1]], []
    for number, row in rows[top + 1 :]:
        is_too_long = any(cell.strip() for cell in row[len(header) :])
        require(not is_too_long, f"{name}, row {number}: it has more cells than the header; is a comma unquoted?")
        if row != rows[top][1]:
            body.append((number, row + [""] * (len(header) - len(row))))
    return Table(name, header, body)


def date_order(texts: Iterable[str]) -> str | None:
    """`dmy` or `mdy`, if any of these dates shows which."""
    for found in filter(None, (NUMERIC_DATE.match(text.strip()) for text in texts)):
        if int(found[3]) > 12:
            return "mdy"
        if int(found[1]) > 12 or found[2] == ".":
            return "dmy"
    return None


def read_date(cell: str, order: str | None) -> date:
    """The day as it is written, in whatever zone that was."""
    text = cell.strip()
    try:
        if found := re.match(r"(\d{4})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)", text) or re.match(
            r"(20\d\d)(\d\d)(\d\d)$", text
        ):
            return date(int(found[1]), int(found[2]), int(found[3]))
        if found := NUMERIC_DATE.match(text):
            first, second, year = int(found[1]), int(found[3]), int(found[4])
            require(order or first == second, f"`{text}` can be read in two ways; add --dates dmy or --dates mdy")
            month, day = (first, second) if order == "mdy" else (second, first)
            return date(year + 2000 if year < 100 else year, month, day)
        if re.fullmatch(r"[2-7]\d{4}(\.\d+)?", text):
            return date(1899, 12, 30) + timedelta(int(float(text)))
    except ValueError:
        pass
    words = re.sub(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)\w*|(?<=\d)(st|nd|rd|th)\b|\d+:\d.*|[,./-]", " ", text)
    for form in ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"):
        try:
            return datetime.strptime(" ".join(words.split()), form).date()
        except ValueError:
            continue
    raise Problem(f"`{line(text, 40)}` is not a date" + (f" in the order {order}" if order else ""))
