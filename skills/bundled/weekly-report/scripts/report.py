#!/usr/bin/env python3
"""Compares seven days with the seven before: a table, a chart and a message."""

from __future__ import annotations

import argparse
import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import NamedTuple

import chart
from common import Problem, counted, day, labelled, line, now, read_bytes, read_text, require, run, write
from figures import decimal_mark, figure
from tables import Table, Typed, date_order, key, read_date, read_table

GROUPS_SHOWN = 12
BLANKS = {"", "-", "–", "—", "n/a", "na", "#n/a", "null", "none", "nan"}
TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum|summe|gesamt|合计|总计)\b", re.IGNORECASE)


class Record(NamedTuple):
    day: date
    group: str
    value: Decimal | None
    id: str
    cells: tuple[str, ...]


class Row(NamedTuple):
    name: str
    # `None` is the mean of nothing.
    this: Decimal | None
    last: Decimal | None


def records(table: Table, given: argparse.Namespace, notes: Counter[str]) -> Iterator[Record]:
    when = table.column(given.date)
    value, group, unique = (table.column(name) if name else None for name in (given.value, given.by, given.unique))
    filters = [(table.column(name), key(text)) for name, _, text in (it.partition("=") for it in given.where)]
    order = given.dates or date_order(row[when] for _, row in table.rows)
    figures = (row[value] for _, row in table.rows if value is not None and key(row[value]) not in BLANKS)
    mark = given.decimal or decimal_mark(it for it in figures if not isinstance(it, Typed))
    days: dict[str, date] = {}
    for number, row in table.rows:
        if any(key(row[place]) != text for place, text in filters):
            continue
        is_remark = len(row) > 2 and row[0].strip() and not any(cell.strip() for cell in row[1:])
        if (is_remark and not row[0][0].isdigit()) or (not re.search(r"\d", row[when]) and any(map(TOTAL.match, row))):
            notes["rows of totals or remarks, left out"] += 1
            continue
        try:
            days[row[when]] = days.get(row[when]) or read_date(row[when], order)
            text = "1" if value is None else row[value]
            if key(text) in BLANKS:
                amount = None
            else:
                amount = Decimal(text) if isinstance(text, Typed) else figure(text, mark)
        except Problem as problem:
            raise Problem(f"{table.name}, row {number}: {problem}") from problem
        name = "All" if group is None else line(row[group], 60) or "(blank)"
        yield Record(days[row[when]], name, amount, "" if unique is None else row[unique].strip(), tuple(row))


def summarise(rows: list[Record], start: date, mean: bool) -> list[Row]:
    """The groups, largest first, and then all of them together."""
    groups: dict[str, list[Record]] = defaultdict(list)
    for record in rows:
        groups[key(record.group).rstrip(".")].append(record)

    def measure(members: list[Record], this_week: bool) -> Decimal | None:
        values = [it.value for it in members if it.value is not None and (it.day >= start) == this_week]
        total = sum(values, Decimal(0))
        return total if not mean else total / len(values) if values else None

    def row(name: str, members: list[Record]) -> Row:
        return Row(name, measure(members, True), measure(members, False))

    parts = [row(Counter(it.group for it in members).most_common(1)[0][0], members) for members in groups.values()]
    return [*sorted(parts, key=lambda it: (-(it.this or 0), it.name)), row("Mean" if mean else "Total", rows)]


def rounded(value: Decimal | None, form: str = "") -> str:
    if value is None:
        return "n/a"
    require(abs(value) < 10**24, "the figures are too large")
    value = value.quantize(Decimal("0.01"), ROUND_HALF_UP)
    return f"{value:{form}.2f}".removesuffix(".00")


def change(row: Row) -> str:
    return f"{(row.this - row.last) / abs(row.last):+.1%}" if row.last and row.this is not None else "n/a"


def save_table(path: Path, heading: str, rows: list[Row]) -> None:
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow([heading, "This week", "Last week", "Change"])
    for row in rows:
        # A spreadsheet would run such a name as a formula.
        name = f"'{row.name}" if row.name.startswith(("=", "+", "-", "@")) else row.name
        writer.writerow([name, rounded(row.this), rounded(row.last), change(row)])
    write(path, out.getvalue().encode("utf-8-sig"))


def save_chart(folder: Path, title: str, rows: list[Row]) -> Path:
    bars = [(line(row.name, 28), float(row.this or 0), float(row.last or 0)) for row in rows[:GROUPS_SHOWN]]
    try:
        path, picture = folder / "chart.png", chart.png(title, bars)
    except ImportError:
        path, picture = folder / "chart.svg", chart.svg(title, bars)
    write(path, picture)
    return path


def report(tables: list[Table], given: argparse.Namespace) -> str:
    notes: Counter[str] = Counter()
    rows = [record for table in tables for record in records(table, given, notes)]
    rows = list({record.id or place: record for place, record in enumerate(rows)}.values())
    end = given.until or now().date()
    start = end - timedelta(6)
    span = f"its rows run from {min(it.day for it in rows)} to {max(it.day for it in rows)}" if rows else "it has none"
    rows = [record for record in rows if start - timedelta(7) <= record.day <= end]
    is_current = any(record.day >= start for record in rows)
    require(is_current or given.allow_empty, f"the data has no row from {start} to {end}: {span}")
    notes["rows with no figure, left out"] = sum(record.value is None for record in rows)
    notes["rows that repeat another, counted all the same"] = len(rows) - len({record.cells for record in rows})

    *groups, total = summarise(rows, start, given.mean)
    groups = groups if given.by else []
    title = f"{line(given.title or given.value or 'Rows')}, {start} to {end}"
    save_table(given.out / "table.csv", given.by or "", [*groups, total])
    picture = save_chart(given.out, title, groups or [total])

    def sentence(row: Row) -> str:
        compared = "" if change(row) == "n/a" else f", {change(row)}"
        return f"{row.name}: {rounded(row.this, ',')} (last week {rounded(row.last, ',')}{compared})"

    lines = [f"**{title}**", sentence(total), *(f"- {sentence(row)}" for row in groups[:GROUPS_SHOWN])]
    lines += [f"- … and {len(groups) - GROUPS_SHOWN} more in the table"] if len(groups) > GROUPS_SHOWN else []
    lines += [f"Note: {what}: {count}." for what, count in notes.items() if count]
    lines += ["Note: for a PNG chart, install matplotlib."] if picture.suffix == ".svg" else []
    return "\n".join([*lines, f"MEDIA:{picture}", f"MEDIA:{given.out / 'table.csv'}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="files or URLs")
    for option in ("--date", "--value", "--by", "--unique"):
        parser.add_argument(option, metavar="COLUMN")
    for option in ("--columns", "--mean", "--allow-empty"):
        parser.add_argument(option, action="store_true")
    parser.add_argument("--where", action="append", default=[], metavar="COLUMN=VALUE")
    parser.add_argument("--until", type=day)
    parser.add_argument("--dates", choices=["dmy", "mdy"])
    parser.add_argument("--decimal", choices=".,")
    parser.add_argument("--title")
    parser.add_argument("--out", type=Path, default=Path("report"))
    given = parser.parse_args()
    require(given.date or given.columns, "name the column of dates with --date; --columns lists them")
    require(all("=" in it for it in given.where), "--where takes COLUMN=VALUE")
    tables = [read_table(source, filter(None, [given.date, given.value, given.by])) for source in given.sources]
    if not given.columns:
        print(report(tables, given))
        return
    for table in tables:
        print(f"{table.name}: {counted(len(table.rows), 'row')}")
        for place, name in enumerate(table.header):
            samples = list(dict.fromkeys(line(row[place], 30) for _, row in table.rows[:200]))[:4]
            print(f"- {line(name)}: {' | '.join(samples)}")


def check(answer: str) -> None:
    files = [Path(path) for path in labelled(answer, "MEDIA")]
    tables, charts = ([it for it in files if it.suffix in endings] for endings in ([".csv"], [".png", ".svg"]))
    require(tables and charts, "the answer does not attach both the table and the chart")
    require(all(read_bytes(path).startswith((b"\x89PNG", b"<svg")) for path in charts), "the chart is not a picture")
    stated = {re.sub(r"[,.]", "", it) for it in re.findall(r"(?<![\d.,])(?<!\d-)\d+(?:[,.]\d+)*(?!-?\d)", answer)}
    for path in tables:
        rows = list(csv.reader(io.StringIO(read_text(path))))[1:]
        require(rows and all(len(row) == 4 for row in rows), f"{path} is not the report's table")
        *groups, (kind, total, _, _) = rows
        is_stated = total == "n/a" or total.lstrip("-").replace(".", "") in stated
        require(is_stated, f"the answer does not state the table's {kind.lower()}, {total}")
        if kind == "Total" and groups:
            gap = abs(sum(figure(row[1], ".") for row in groups) - figure(total, "."))
            require(gap <= Decimal("0.01") * len(groups), f"the rows of {path} do not add up to its total")


if __name__ == "__main__":
    run(main, check)
