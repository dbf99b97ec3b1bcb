"""A course's folder and its one record, from which `state.json` and the views are derived."""

from __future__ import annotations

import fcntl
import json
import os
from pathlib import Path
from typing import TypedDict

from common import Problem

from .text import write

FORMAT = 1
WEEKS = 6
DAYS = WEEKS * 7
RECORD = "progress/course.json"
STATE_LIMIT = 2000
SKILL = Path(__file__).resolve().parents[2]

# The ways of thinking that each role owns.
ROLES = {
    "content": ["deduction", "analogy", "first-principles", "abstraction"],
    "exam": ["empirical-testing", "counterfactuals"],
    "errors": ["critical-thinking", "induction"],
    "meta": ["systems-thinking", "induction"],
}
POINTS = {"right": 1.0, "partial": 0.5, "wrong": 0.0}


class Topic(TypedDict):
    id: str
    title: str
    week: int
    sources: list[str]


class Focus(TypedDict):
    topic: str
    text: str


class Day(TypedDict):
    number: int
    date: str
    focus: Focus
    done: list[str]
    ways: list[str]
    # Answers were marked after meta had set the focus.
    revisit: bool


class Mark(TypedDict):
    verdict: str
    weak: str
    cause: str
    day: int


class Question(TypedDict):
    id: str
    # The id under which it was first asked.
    first: str
    day: int
    topic: str
    way: str
    ask: str
    run: str
    expect: str
    why: str
    answer: str
    mark: Mark | None


class Record(TypedDict):
    format: int
    subject: str
    source: str
    goals: list[str]
    topics: list[Topic]
    focus: Focus
    days: list[Day]
    questions: list[Question]
    groups: dict[str, list[str]]
    # How many questions had been missed when the learner last decided on regrouping.
    regrouped_at: int


class Course:
    def __init__(self, folder: Path, record: Record) -> None:
        self.folder = folder
        self.record = record

    @classmethod
    def open(cls, given: Path | None) -> Course:
        folder = find(given)
        # Held until the process ends, since a job and a chat may work on one course.
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
        try:
            record: Record = json.loads((folder / RECORD).read_bytes())
            if record["format"] != FORMAT or set(record) != set(Record.__annotations__):
                raise ValueError("it has another format")
        except (ValueError, KeyError, TypeError) as error:
            raise Problem(f"{folder / RECORD} cannot be read ({error}); restore it from {RECORD}.bak") from None
        return cls(folder, record)

    def save(self) -> None:
        path = self.folder / RECORD
        if path.exists():
            write(path.with_suffix(".json.bak"), path.read_text(encoding="utf-8"))
        write(path, json.dumps(self.record, ensure_ascii=False))

    @property
    def today(self) -> Day:
        if not self.record["days"]:
            raise Problem("no day has begun; run `begin`")
        return self.record["days"][-1]

    @property
    def source(self) -> Path:
        return (self.folder / self.record["source"]).resolve()

    def page(self, kind: str, day: int) -> Path:
        return self.folder / kind / f"day-{day:02}.md"

    def topic(self, name: str) -> Topic:
        for topic in self.record["topics"]:
            if topic["id"] == name.lower():
                return topic
        raise Problem(f"the plan has no topic `{name}`; it has {', '.join(t['id'] for t in self.record['topics'])}")

    def exam(self, day: int) -> list[Question]:
        return [question for question in self.record["questions"] if question["day"] == day]

    def unmarked(self) -> list[Question]:
        return [question for question in self.record["questions"] if question["answer"] and not question["mark"]]

    def marked(self) -> list[tuple[Question, Mark]]:
        """In the order in which they were marked."""
        pairs = [(question, mark) for question in self.record["questions"] if (mark := question["mark"])]
        return sorted(pairs, key=lambda pair: pair[1]["day"])

    def roles_due(self) -> list[str]:
        """Those that can run before the learner is next asked, in order."""
        done, waiting = self.today["done"], bool(self.unmarked())
        if "exam" not in done:
            return ["errors"] * waiting + [role for role in ("content", "exam") if role not in done]
        if waiting or "errors" not in done:
            return ["errors", "meta"]
        return ["meta"] if "meta" not in done or self.today["revisit"] else []


def find(given: Path | None) -> Path:
    start = (given or Path.cwd()).expanduser().resolve()
    found = [start] if (start / RECORD).is_file() else sorted(path.parents[1] for path in start.glob(f"*/{RECORD}"))
    if not found:
        raise Problem(f"there is no course in {start}; name its folder with --course, or start one with `init`")
    if len(found) > 1:
        raise Problem(f"choose a course with --course: {', '.join(map(str, found))}")
    return found[0]
