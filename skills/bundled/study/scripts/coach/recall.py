"""Missed questions: when each returns, and regrouping them."""

from __future__ import annotations

from datetime import date, timedelta

from common import Problem

from .course import Course, Mark, Question
from .text import one_line

# Days until a missed question returns. Each right answer moves it on by one, and a miss starts it over.
INTERVALS = [1, 3, 7, 14]
MOST_RETURNING = 4
ENOUGH_TO_REGROUP = 10


class Missed:
    def __init__(self, question: Question, mark: Mark) -> None:
        self.question = question
        self.mark = mark
        self.right_since = 0
        self.due = date.min

    @property
    def is_learned(self) -> bool:
        return self.right_since == len(INTERVALS)


def missed(course: Course) -> dict[str, Missed]:
    """Every question that was ever missed, by its first id. An interval counts from the day of the mark."""
    found: dict[str, Missed] = {}
    dates = {day["number"]: date.fromisoformat(day["date"]) for day in course.record["days"]}
    for question, mark in course.marked():
        card = found.get(question["first"])
        if mark["verdict"] != "right":
            card = found[question["first"]] = Missed(question, mark)
        elif card and not card.is_learned and dates[question["day"]] >= card.due:
            card.right_since += 1
        else:
            continue
        card.due = date.max if card.is_learned else dates[mark["day"]] + timedelta(INTERVALS[card.right_since])
    return found


def returning(course: Course) -> list[Question]:
    """The longest overdue first. The due questions of one group come together."""
    today = date.fromisoformat(course.today["date"])
    due = {name: card for name, card in missed(course).items() if card.due <= today}
    group_of = {name: names for names in course.record["groups"].values() for name in names}
    order = [mate for name in sorted(due, key=lambda name: due[name].due) for mate in group_of.get(name, [name])]
    return [due[name].question for name in dict.fromkeys(order) if name in due][:MOST_RETURNING]


def proposal(course: Course) -> dict[str, list[str]]:
    """Groups by weak point, once enough questions have been missed since the learner last decided."""
    cards = missed(course)
    groups: dict[str, list[str]] = {}
    if len(cards) - course.record["regrouped_at"] >= ENOUGH_TO_REGROUP:
        for name, card in cards.items():
            groups.setdefault(card.mark["weak"], []).append(name)
    return groups


def describe_proposal(course: Course) -> str:
    groups = proposal(course)
    if not groups:
        return ""
    lines = [f"- {weak}: {', '.join(names)}" for weak, names in groups.items()]
    offer = "Shall I regroup your missed questions by weak point, so that like ones are listed and return together?"
    return "\n".join([f"{offer} Nothing changes unless you say yes.", *lines])


def decide(course: Course, accepted: bool) -> None:
    groups = proposal(course)
    if not groups:
        raise Problem(f"no regrouping is proposed; that takes {ENOUGH_TO_REGROUP} newly missed questions")
    if accepted:
        course.record["groups"] = groups
    course.record["regrouped_at"] = len(missed(course))


def notebook(course: Course) -> str:
    cards, groups = missed(course), course.record["groups"]
    grouped = {name for names in groups.values() for name in names}
    lines = ["# Missed questions"]
    for title, names in [*groups.items(), ("In the order missed", [name for name in cards if name not in grouped])]:
        lines += ["", f"## {title}", ""] if names else []
        for name in names:
            card = cards[name]
            standing = "learned" if card.is_learned else f"returns {card.due}"
            lines.append(f"- {name} ({standing}): {one_line(card.question['ask'])} {one_line(card.mark['cause'])}")
    return "\n".join(lines)
