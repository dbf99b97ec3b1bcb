"""The skill's check: whether the course in the working folder, or the one that the answer names, is in order."""

from __future__ import annotations

import re
from pathlib import Path

from common import Problem

from . import progress
from .course import RECORD, Course
from .text import read


def check(answer: str) -> None:
    if not answer.strip():
        raise Problem("the answer is empty")
    named = [Path(path) for path in re.findall(r"(?m)^Course: (/.{1,250}?)\s*$", answer)]
    if not named and re.search("[?？]", answer) and not any(Path().glob(f"*/{RECORD}")) and not Path(RECORD).exists():
        return  # There is no course yet, and the coach is asking what it should be.
    course = Course.open(next((path for path in named if path.is_dir()), None))
    if not course.record["topics"]:
        raise Problem("day 0 is not finished: there is no plan")
    needed = [course.folder / name for name in ("source-map.md", "plan.md", "state.json")]
    if course.record["days"]:
        day = course.today["number"]
        if course.roles_due():
            raise Problem(f"day {day} is not finished: {' and '.join(course.roles_due())} must still run")
        needed += [course.page(kind, day) for kind in ("content", "exams", "errors", "progress")]
        needed += [course.folder / f"reviews/week-{day // 7}.md"] * (day % 7 == 0)
    for path in needed:
        if not path.is_file() or not read(path).strip():
            raise Problem(f"{path} is missing or empty")
    if read(course.folder / "state.json").strip() != progress.state(course):
        raise Problem("state.json does not agree with the course's record; `next` writes it anew")
