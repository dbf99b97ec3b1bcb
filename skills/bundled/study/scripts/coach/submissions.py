"""What the content, errors and meta roles hand in. Each function gives the ways of thinking that were used."""

from __future__ import annotations

import re

from common import Problem

from . import answers, progress
from .course import POINTS, ROLES, Course, Focus, Mark, Question
from .planning import week_of
from .text import list_in, one_line, parse_json, plain, quoted, text_in, write

SHORTEST_SECTION = 80
LONGEST_LESSON = 20_000
LONGEST_THOUGHT = 4000


def required_way(course: Course) -> str:
    """The lesson's least used way, so that none is neglected."""
    return min(ROLES["content"], key=progress.ways_used(course).__getitem__)


def accept_content(course: Course, text: str) -> list[str]:
    focus, required = course.today["focus"]["text"], required_way(course)
    if len(text) > LONGEST_LESSON:
        raise Problem(f"shorten the lesson to {LONGEST_LESSON} characters")
    if plain(focus) not in plain(text):
        raise Problem(f"the focus binds today: teach it, and put this line under the title\nFocus: {focus}")
    sections = [section.partition("\n") for section in re.split(r"(?m)^## +", text)[1:]]
    headings = [head.lower().replace(" ", "-") for head, _, body in sections if len(body.encode()) >= SHORTEST_SECTION]
    ways = [way for way in ROLES["content"] if any(way in heading for heading in headings)]
    if required not in ways or len(ways) < 2:
        raise Problem(f"the lesson needs a full `## {required}` section, and one for another of your ways of thinking")
    write(course.page("content", course.today["number"]), text)
    return ways


def read_mark(course: Course, question: Question, draft: object) -> Mark:
    mark: Mark = {"verdict": "right", "weak": "", "cause": "", "day": course.today["number"]}
    if answers.matches_key(question):
        return mark
    where = f"the mark for {question['id']}"
    mark["verdict"] = text_in(draft, "verdict", 20, where).lower()
    if mark["verdict"] not in POINTS:
        raise Problem(f"{where} must be one of {', '.join(POINTS)}")
    if mark["verdict"] != "right":
        mark["weak"] = one_line(text_in(draft, "weak", 60, where)).lower()
        mark["cause"] = text_in(draft, "cause", 1500, where)
    return mark


def thoughts(role: str, draft: object) -> list[str]:
    return [f"### {way}\n\n{text_in(draft, way, LONGEST_THOUGHT)}" for way in ROLES[role]]


def accept_errors(course: Course, text: str) -> list[str]:
    draft, waiting = parse_json(text), course.unmarked()
    marks = {text_in(mark, "id", 10, "a mark"): mark for mark in list_in(draft, "marks", 0, 1000)}
    strays = set(marks) - {question["id"] for question in waiting}
    if strays:
        raise Problem(f"no answer waits for {', '.join(sorted(strays))}; mark only those in the brief")
    parts = []
    for question in waiting:
        mark = question["mark"] = read_mark(course, question, marks.get(question["id"]))
        parts += [f"## {question['id']}: {mark['verdict']}", quoted(question["ask"])]
        parts += ["Your answer:", quoted(question["answer"]), "The key:", quoted(question["expect"])]
        parts += ["To see it for yourself:", quoted(question["run"]), question["why"], mark["cause"]]
    # Answers can come more than once in a day.
    page = course.page("errors", course.today["number"])
    is_new = "errors" not in course.today["done"] or not page.exists()
    head = f"# Error analysis, day {course.today['number']}" if is_new else page.read_text(encoding="utf-8").rstrip()
    write(page, "\n\n".join(filter(None, [head, *parts, "## Analysis", *thoughts("errors", draft)])))
    course.today["revisit"] = "meta" in course.today["done"]
    return ROLES["errors"]


def read_focus(course: Course, draft: object) -> Focus:
    topic = course.topic(text_in(draft, "topic", 24, "the focus"))
    return {"topic": topic["id"], "text": one_line(text_in(draft, "text", 300, "the focus"))}


def accept_meta(course: Course, text: str) -> list[str]:
    draft, day = parse_json(text), course.today["number"]
    parts = thoughts("meta", draft)
    focus = course.record["focus"] = read_focus(course, draft.get("focus"))
    if day % 7 == 0:
        review = text_in(draft, "review", LONGEST_THOUGHT, "the draft, since today ends a week,")
        week = week_of(day)
        head = f"# Review of week {week}\n\nGoal: {course.record['goals'][week - 1]}"
        write(course.folder / f"reviews/week-{week}.md", f"{head}\n\n{review}\n\n{progress.as_text(course)}")
    head = f"# Day {day}\n\nNext focus ({focus['topic']}): {focus['text']}"
    write(course.page("progress", day), "\n\n".join([head, *parts]))
    course.today["revisit"] = False
    return ROLES["meta"]
