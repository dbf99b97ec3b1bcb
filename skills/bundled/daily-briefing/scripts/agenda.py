"""One day's events from an iCalendar file."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from common import Problem, line, require
from recurrence import Rule, days

PROPERTY = re.compile(r'([\w-]+)((?:;(?:[^":;]|"[^"]*")*)*):(.*)')
DURATION = re.compile(r"\+?P(?:(\d+)W)?(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?")
LONGEST_DAYS = 366


class Part:
    """A component. Each property is a list of its zone and its value."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.properties: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self.parts: list[Part] = []

    def text(self, name: str) -> str:
        value = self.properties[name][0][1] if self.properties[name] else ""
        return re.sub(r"\\(.)", lambda found: " " if found[1] in "nN" else found[1], value)


class Event(NamedTuple):
    start: datetime
    end: datetime
    all_day: bool
    title: str


def parse(text: str) -> Part:
    stack = [Part("")]
    for found in filter(None, map(PROPERTY.match, re.sub(r"\n[ \t]", "", text.strip()).split("\n"))):
        name, value = found[1].upper(), found[3].strip()
        if name == "BEGIN":
            stack.append(Part(value.upper()))
            stack[-2].parts.append(stack[-1])
        elif name == "END" and len(stack) > 1:
            stack.pop()
        else:
            zone = re.search(r';TZID=(?:"([^"]*)"|([^;]*))', found[2], re.IGNORECASE)
            stack[-1].properties[name].append((zone[1] or zone[2] or "" if zone else "", value))
    calendars = [part for part in stack[0].parts if part.kind == "VCALENDAR"]
    require(calendars and len(stack) == 1, "it is not a whole iCalendar (.ics) file")
    calendars[0].parts = [part for calendar in calendars for part in calendar.parts]
    return calendars[0]


def wall_time(value: str) -> datetime:
    return datetime.strptime((value.upper().rstrip("Z") + "T000000")[:15], "%Y%m%dT%H%M%S")


class Calendar:
    def __init__(self, text: str, home: tzinfo | None) -> None:
        """`home` is the reader's zone, or `None` for the machine's."""
        parts, self.home = parse(text).parts, home
        self.events = [part for part in parts if part.kind == "VEVENT"]
        self.zones = {part.text("TZID"): part for part in parts if part.kind == "VTIMEZONE"}
        self.moved: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for event in self.events:
            self.moved[event.text("UID")] += event.properties["RECURRENCE-ID"]

    def place(self, wall: datetime, zone: str) -> datetime:
        if not zone:
            return wall.replace(tzinfo=self.home).astimezone(self.home)
        try:
            rules: tzinfo = timezone.utc if zone == "UTC" else ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            rules = self.described_offset(wall, zone)
        return wall.replace(tzinfo=rules).astimezone(self.home)

    def described_offset(self, wall: datetime, zone: str) -> tzinfo:
        """Outlook names zones in its own way, and describes them in the file."""
        require(zone in self.zones, f"its time zone {line(zone)} is unknown")
        onsets = []
        for season in self.zones[zone].parts:
            first = wall_time(season.text("DTSTART"))
            starts = [first]
            if season.text("RRULE"):
                rule = Rule(season.text("RRULE"), first.date())
                last = min(wall, wall_time(rule.parts.get("UNTIL", "99990101"))).date()
                starts += [
                    datetime.combine(it, first.time()) for it in days(last - timedelta(370), last) if rule.falls_on(it)
                ]
            onsets += [(start, season.text("TZOFFSETTO")) for start in starts if start <= wall]
        return datetime.strptime(max(onsets)[1], "%z").tzinfo or timezone.utc

    def moment(self, zone: str, value: str) -> datetime:
        return self.place(wall_time(value), "UTC" if value.upper().endswith("Z") else zone if len(value) > 8 else "")

    def occurrences(self, event: Part, day: date) -> Iterator[Event]:
        zone, value = event.properties["DTSTART"][0]
        first, all_day = wall_time(value), len(value) == 8
        zone = "UTC" if value.upper().endswith("Z") else "" if all_day else zone
        length = timedelta(days=all_day)
        if event.properties["DTEND"]:
            length = wall_time(event.text("DTEND")) - first
        elif found := DURATION.fullmatch(event.text("DURATION")):
            weeks, whole_days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
            length = timedelta(whole_days, seconds, minutes=minutes, hours=hours, weeks=weeks)
        end_zone = next(("UTC" if it.endswith("Z") else own for own, it in event.properties["DTEND"]), zone)

        # Zones differ by up to 26 hours.
        near = days(day - timedelta(min(max(length.days, 0), LONGEST_DAYS) + 2), day + timedelta(2))
        walls = {first} if first.date() <= near[-1] and (first + max(length, timedelta())).date() >= near[0] else set()
        rule = Rule(event.text("RRULE"), first.date())
        until = rule.parts.get("UNTIL", "")
        if rule.parts and not (until and wall_time(until).date() < near[0]):
            walls |= {datetime.combine(it, first.time()) for it in near if rule.falls_on(it)}
        spans = {(self.place(wall, zone), self.place(wall + length, "" if all_day else end_zone)) for wall in walls}
        if until and spans:
            last = self.moment(zone, until if len(until) > 8 else f"{until}T235959")
            spans = {span for span in spans if span[0] <= last}

        def listed(values: list[tuple[str, str]]) -> list[tuple[str, str]]:
            items = ((own or zone, it.partition("/")[0]) for own, text in values for it in text.split(","))
            return [(own, it) for own, it in items if near[0] <= wall_time(it).date() <= near[-1]]

        spans |= {(self.moment(*it), self.moment(*it) + length) for it in listed(event.properties["RDATE"])}
        moved = [] if event.properties["RECURRENCE-ID"] else self.moved[event.text("UID")]
        dropped = listed(event.properties["EXDATE"] + moved)
        skipped = {self.moment(own, it if len(it) > 8 or all_day else f"{it}T{first:%H%M%S}") for own, it in dropped}
        morning, night = (self.place(datetime.combine(day + timedelta(count), time()), "") for count in (0, 1))
        where = line(event.text("LOCATION"), 60)
        title = (line(event.text("SUMMARY"), 120) or "(no title)") + (f" ({where})" if where else "")
        for start, end in spans:
            if start not in skipped and start < night and (end > morning or start >= morning):
                yield Event(start, end, all_day or (start <= morning and end >= night), title)

    def on(self, day: date) -> tuple[list[Event], list[str]]:
        """The events, and what is wrong with those that could not be placed."""
        events: list[Event] = []
        faults = []
        for event in (event for event in self.events if event.text("STATUS").upper() != "CANCELLED"):
            try:
                events += self.occurrences(event, day)
            except (Problem, ValueError, LookupError, OverflowError) as error:
                cause = error if isinstance(error, Problem) else "its dates are not valid"
                faults.append(f"the event {line(event.text('SUMMARY'), 60)}: {cause}")
        return events, faults
