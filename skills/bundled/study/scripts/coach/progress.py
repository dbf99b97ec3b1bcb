"""Scores, mastery, weak points and ways of thinking: as figures, as text, as a page and as `state.json`."""

from __future__ import annotations

import html
import json
from collections import Counter
from typing import Any

from . import recall
from .course import DAYS, POINTS, ROLES, SKILL, STATE_LIMIT, Course
from .text import write

# Level 0 is a topic with no marked answer.
LEVELS = [
    ("⬜", "untested"),
    ("🟥", "beginning"),
    ("🟧", "shaky"),
    ("🟨", "fair"),
    ("🟩", "good"),
    ("🟦", "mastered"),
]
ANSWERS_WEIGHED = 8


def scores(course: Course) -> dict[int, int]:
    """The percentage of each exam, over the answers that were marked."""
    points: dict[int, list[float]] = {}
    for question, mark in course.marked():
        points.setdefault(question["day"], []).append(POINTS[mark["verdict"]])
    return {day: round(100 * sum(points[day]) / len(points[day])) for day in sorted(points)}


def mastery(course: Course) -> dict[str, int]:
    """From a topic's latest answers. Good takes three of them, and mastered takes two different exams as well."""
    levels, marked = {}, course.marked()
    for topic in course.record["topics"]:
        latest = [(q["day"], POINTS[m["verdict"]]) for q, m in marked if q["topic"] == topic["id"]][-ANSWERS_WEIGHED:]
        share = sum(points for _, points in latest) / max(len(latest), 1)
        ceiling = 0 if not latest else 3 if len(latest) < 3 else 4 if len(dict(latest)) < 2 else 5
        levels[topic["id"]] = min(ceiling, 1 + sum(share >= step for step in (0.3, 0.55, 0.75, 0.9)))
    return levels


def weak_points(course: Course, least: int = 2) -> dict[str, int]:
    counts = Counter(mark["weak"] for _, mark in course.marked() if mark["weak"])
    return {weak: count for weak, count in counts.most_common(10) if count >= least}


def ways_used(course: Course) -> dict[str, int]:
    """On how many days each was used."""
    return {way: sum(way in day["ways"] for day in course.record["days"]) for ways in ROLES.values() for way in ways}


def figures(course: Course) -> dict[str, Any]:
    return {
        "subject": course.record["subject"],
        "day": len(course.record["days"]),
        "focus": course.record["focus"],
        "scores": scores(course),
        "mastery": mastery(course),
        "weak_points": weak_points(course),
        "ways": ways_used(course),
        "unanswered": sum(not question["answer"] for question in course.record["questions"]),
        "returning": sum(not card.is_learned for card in recall.missed(course).values()),
    }


def state(course: Course) -> str:
    """The figures, less as many old scores and lesser weak points as it takes to stay within the limit."""
    summary = figures(course)
    for kept in range(7, -1, -1):
        summary["scores"] = dict(list(summary["scores"].items())[::-1][:kept][::-1])
        summary["weak_points"] = dict(list(summary["weak_points"].items())[:kept])
        text = json.dumps(summary, ensure_ascii=False, separators=(",", ":"))
        if len(text.encode()) < STATE_LIMIT - 1:
            return text
    # Only a subject and a focus full of escaped characters get this far.
    return json.dumps({key: summary[key] for key in ("day", "mastery", "ways")})


def as_text(course: Course) -> str:
    shown = figures(course)
    lines = [f"{shown['subject']}: day {shown['day']} of {DAYS}", ""]
    lines += ["Scores: " + (", ".join(f"day {day} {score}%" for day, score in shown["scores"].items()) or "none yet")]
    lines += [f"Unanswered: {shown['unanswered']}. Missed, and still to return: {shown['returning']}.", "", "Mastery:"]
    for name, level in shown["mastery"].items():
        lines.append(f"- {LEVELS[level][0]} {course.topic(name)['title']} ({name}): {LEVELS[level][1]}")
    weak = ", ".join(f"{weak} ({count} times)" for weak, count in shown["weak_points"].items())
    ways = ", ".join(f"{way} {count}" for way, count in shown["ways"].items())
    return "\n".join([*lines, "", f"Recurring weak points: {weak or 'none'}", f"Ways of thinking, in days: {ways}"])


def as_page(course: Course) -> str:
    def bars(rows: dict[str, int], most: int, unit: str = "") -> str:
        row = '<tr><th>{}</th><td><meter max="{}" value="{}"></meter> {}{}</td></tr>'
        cells = [row.format(html.escape(name), most, value, value, unit) for name, value in rows.items()]
        return "\n".join(cells) or "<tr><td>None yet</td></tr>"

    shown = figures(course)
    topics = [
        f'<li class="level-{level}">{html.escape(course.topic(name)["title"])}<small>{LEVELS[level][1]}</small></li>'
        for name, level in shown["mastery"].items()
    ]
    parts = {
        "title": html.escape(f"{shown['subject']}: day {shown['day']} of {DAYS}"),
        "focus": html.escape(shown["focus"]["text"]),
        "mastery": "\n".join(topics),
        "scores": bars({f"Day {day}": score for day, score in shown["scores"].items()}, 100, "%"),
        "weak": bars(shown["weak_points"], max(shown["weak_points"].values(), default=1)),
        "ways": bars(shown["ways"], max(shown["day"], 1)),
    }
    pieces = (SKILL / "assets/progress.html").read_text(encoding="utf-8").split("@@")
    return "".join(parts[piece] if at % 2 else piece for at, piece in enumerate(pieces))


def publish(course: Course) -> None:
    """Saves the record, and then all that is derived from it."""
    course.save()
    write(course.folder / "state.json", state(course))
    write(course.folder / "progress/index.html", as_page(course))
    write(course.folder / "errors/missed.md", recall.notebook(course))
