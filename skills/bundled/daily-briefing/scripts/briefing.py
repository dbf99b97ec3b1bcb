#!/usr/bin/env python3
"""One day's weather, events, tasks and headlines."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from agenda import Calendar, Event
from common import Problem, day, line, links_in, now, read_json, read_text, require, run, write
from feeds import read_feed
from fetch import is_url, load_text, shown

LAST = Path(".daily-briefing.json")
MOST_NOTES = 50_000
TASKS_SHOWN = 15
HEADLINES = 3
DUE = re.compile(r"\[?(?:📅\ufe0f?|\bdue::?|@due\()\s*(\d{4}-\d\d-\d\d)[)\]]?", re.IGNORECASE)
FORECAST = ["weather_code", "temperature_2m_min", "temperature_2m_max", "precipitation_probability_max"]
# WMO weather codes, each from this number on.
SKIES = {0: "Clear", 1: "Mostly clear", 2: "Partly cloudy", 3: "Overcast", 45: "Fog", 51: "Drizzle"}
SKIES |= {56: "Freezing drizzle", 61: "Rain", 66: "Freezing rain", 71: "Snow", 80: "Showers", 85: "Snow showers"}
SKIES |= {95: "Thunderstorms"}


def weather(source: str, today: date) -> str:
    query = f"&daily={','.join(FORECAST)}&timezone=auto" if is_url(source) and "daily=" not in source else ""
    try:
        forecast = json.loads(load_text(source + query))
        place = forecast["daily"]["time"].index(today.isoformat())
        code, low, high, chance = (forecast["daily"][name][place] for name in FORECAST)
        sky, unit = SKIES[max(it for it in SKIES if it <= code)], line(forecast["daily_units"][FORECAST[1]], 4)
        wet = "" if chance is None else f", {round(chance)}% chance of precipitation"
        return f"{sky}, {round(low)} to {round(high)} {unit}{wet}."
    except (ValueError, LookupError, TypeError) as error:
        raise Problem(f"{shown(source)} has no Open-Meteo forecast for {today}") from error


def agenda_lines(events: list[Event], today: date) -> Iterator[str]:
    busy_until = None
    for event in sorted(set(events), key=lambda it: (not it.all_day, it)):
        if event.all_day:
            yield f"- All day: {event.title}"
            continue
        start, end = (f"{it:%H:%M}" if it.date() == today else f"{it:%a %H:%M}" for it in (event.start, event.end))
        clash = ", overlaps an earlier one" if busy_until and event.start < busy_until else ""
        yield f"- {start if event.end <= event.start else f'{start}–{end}'} {event.title}{clash}"
        busy_until = max(busy_until or event.end, event.end)


def due_tasks(source: str, today: date) -> Iterator[tuple[str, str]]:
    top = Path(source).expanduser()
    notes = sorted(top.rglob("*.[mM][dD]")) if top.is_dir() else [top]
    require(len(notes) <= MOST_NOTES, f"{top} has over {MOST_NOTES} notes; name a folder inside it")
    for note in (it for it in notes if not any(part.startswith(".") for part in it.relative_to(top).parts)):
        text = read_text(note)
        is_todo_txt = note.suffix.lower() == ".txt" and "[ ]" not in text
        is_open = r"^(?!x )(.+)" if is_todo_txt else r"^[ \t>]*(?:[-*+]|\d+[.)])\s+\[[ /]\]\s+(.+)"
        for task in re.findall(is_open, text, re.MULTILINE):
            if (due := DUE.search(task)) and due[1] <= today.isoformat():
                yield due[1], line(DUE.sub("", task), 120)


def task_lines(tasks: list[tuple[str, str]], today: date) -> list[str]:
    tasks = sorted(tasks, key=lambda task: task[0], reverse=True)
    lines = [f"- {text}" + ("" if due == today.isoformat() else f" (overdue since {due})") for due, text in tasks]
    return lines[:TASKS_SHOWN] + ([f"- … and {len(lines) - TASKS_SHOWN} more"] if len(lines) > TASKS_SHOWN else [])


def headlines(source: str, today: date) -> list[str]:
    feed, since = read_feed(source), datetime.combine(today - timedelta(1), time()).astimezone()
    fresh = [entry for entry in feed.entries if entry.published is None or entry.published >= since]
    return [f"- {entry.title} ({feed.title}) {entry.link}".rstrip() for entry in fresh[:HEADLINES]]


def zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise Problem(f"`{name}` is not a time zone; use a name such as Europe/Berlin") from error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--calendar", "--tasks", "--feed"):
        parser.add_argument(option, action="append", default=[], metavar="SOURCE")
    parser.add_argument("--weather", metavar="URL")
    parser.add_argument("--day", type=day, default=now().date())
    parser.add_argument("--zone", type=zone)
    given = parser.parse_args()
    today: date = given.day
    problems: list[Problem] = []
    faults: list[str] = []
    events: list[Event] = []
    tasks: list[tuple[str, str]] = []
    news: list[str] = []
    heading = [f"**{today:%A}, {today}**"]

    def read_calendar(source: str) -> None:
        text = load_text(source)
        try:
            found, unplaced = Calendar(text, given.zone).on(today)
        except Problem as problem:
            raise Problem(f"{shown(source)}: {problem}") from problem
        events.extend(found)
        faults.extend(unplaced[:5])

    def read_each(sources: list[str], read: Callable[[str], None]) -> bool:
        """Whether there were any, and all could be read."""
        before = len(problems)
        for source in sources:
            try:
                read(source)
            except Problem as problem:
                problems.append(problem)
        return bool(sources) and len(problems) == before

    places = [given.weather] if given.weather else []
    count = len(places + given.calendar + given.tasks + given.feed)
    require(count, "give at least one of --calendar, --tasks, --feed and --weather")
    read_each(places, lambda source: heading.append(weather(source, today)))
    has_calendars = read_each(given.calendar, read_calendar)
    has_tasks = read_each(given.tasks, lambda source: tasks.extend(due_tasks(source, today)))
    read_each(given.feed, lambda source: news.extend(headlines(source, today)))
    if len(problems) == count:
        raise problems[0]

    sections = {
        "Calendar": list(agenda_lines(events, today)) or (["- No events"] if has_calendars else []),
        "Tasks": task_lines(tasks, today) or (["- Nothing is due"] if has_tasks else []),
        "Headlines": news,
    }
    blocks = [heading, *([f"**{name}**", *lines] for name, lines in sections.items() if lines)]
    blocks += [[f"Could not read: {fault}"] for fault in [*problems, *faults]]
    briefing = "\n\n".join(map("\n".join, blocks))
    times = [f"{event.start:%H:%M}" for event in events if not event.all_day]
    write(LAST, json.dumps({"times": sorted(times), "links": sorted(links_in(briefing))}))
    print(briefing)


def check(answer: str) -> None:
    require(LAST.exists(), "no source was read")
    last = read_json(LAST)
    for start in last["times"]:
        hour, minute = int(start[:2]), start[3:]
        twelve = rf"{hour % 12 or 12}(:{minute}|{'' if minute == '00' else '(?!)'})\s*[ap]\.?m"
        spelled = rf"(?<![\d:])(0?{hour}[:.]{minute}|{twelve})"
        require(re.search(spelled, answer, re.IGNORECASE), f"the answer leaves out the event at {start}")
    require(not last["links"] or links_in(answer) & set(last["links"]), "the answer has none of the briefing's links")


if __name__ == "__main__":
    run(main, check)
