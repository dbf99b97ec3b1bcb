"""Whether an iCalendar rule (RFC 5545) falls on a day."""

from __future__ import annotations

from calendar import monthrange
from datetime import date, timedelta

from common import require

WEEKDAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
UNDERSTOOD = {"FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYDAY", "BYMONTHDAY", "BYMONTH", "BYSETPOS"}


def days(first: date, last: date) -> list[date]:
    return [first + timedelta(count) for count in range((last - first).days + 1)]


class Rule:
    """UNTIL may be a time of day in any zone, so it is the caller's to apply."""

    def __init__(self, text: str, start: date) -> None:
        self.parts = dict(part.partition("=")[::2] for part in text.upper().split(";") if part)
        self.start, self.frequency = start, self.parts.get("FREQ")

    def listed(self, name: str) -> list[str]:
        return [item.strip() for item in self.parts.get(name, "").split(",") if item.strip()]

    def period(self, day: date) -> tuple[int, date, date]:
        """The number of the day, week, month or year that holds this day, and its first and last days."""
        if self.frequency == "WEEKLY":
            first = day - timedelta((day.weekday() - WEEKDAYS.index(self.parts.get("WKST", "MO"))) % 7)
            return first.toordinal() // 7, first, first + timedelta(6)
        if self.frequency == "MONTHLY":
            return day.year * 12 + day.month, day.replace(day=1), day.replace(day=monthrange(day.year, day.month)[1])
        if self.frequency == "YEARLY":
            return day.year, date(day.year, 1, 1), date(day.year, 12, 31)
        return day.toordinal(), day, day

    def fits(self, day: date) -> bool:
        months, numbers, weekdays = self.listed("BYMONTH"), self.listed("BYMONTHDAY"), self.listed("BYDAY")
        length = monthrange(day.year, day.month)[1]
        if months and day.month not in map(int, months):
            return False
        if numbers and not {day.day, day.day - length - 1} & set(map(int, numbers)):
            return False
        if weekdays:
            before, after = day.day - 1, length - day.day
            if self.frequency == "YEARLY" and not months:
                before, after = (day - date(day.year, 1, 1)).days, (date(day.year, 12, 31) - day).days
            places = (0, before // 7 + 1, -(after // 7) - 1)
            return any(it[-2:] == WEEKDAYS[day.weekday()] and int(it[:-2] or 0) in places for it in weekdays)
        if numbers or self.frequency == "DAILY":
            return True
        if self.frequency == "WEEKLY":
            return day.weekday() == self.start.weekday()
        return day.day == self.start.day and (
            self.frequency == "MONTHLY" or bool(months) or day.month == self.start.month
        )

    def repeats_on(self, day: date) -> bool:
        number, first, last = self.period(day)
        if (number - self.period(self.start)[0]) % max(int(self.parts.get("INTERVAL", 1)), 1) or not self.fits(day):
            return False
        if "BYSETPOS" not in self.parts:
            return True
        fitting = list(filter(self.fits, days(first, last)))
        place = fitting.index(day)
        return bool({place + 1, place - len(fitting)} & set(map(int, self.listed("BYSETPOS"))))

    def falls_on(self, day: date) -> bool:
        if day <= self.start:
            return day == self.start
        is_understood = self.frequency in ("DAILY", "WEEKLY", "MONTHLY", "YEARLY") and set(self.parts) <= UNDERSTOOD
        require(is_understood, "it repeats by a rule that is not understood")
        if not self.repeats_on(day):
            return False
        if "COUNT" not in self.parts:
            return True
        repeats = filter(self.repeats_on, days(self.start + timedelta(1), day))
        return all(count < int(self.parts["COUNT"]) for count, _ in enumerate(repeats, 1))
