"""Keeps a study course's records, checks each role's work, and says what to do next."""

from __future__ import annotations

import argparse
import json
import re
import sys
from datetime import date
from pathlib import Path

from coach import answers, briefs, planning, progress, recall, submissions
from coach.check import check
from coach.course import DAYS, ROLES, Course
from coach.exams import accept_exam
from coach.text import clean, read
from common import Problem

ACCEPT = {
    "content": submissions.accept_content,
    "exam": accept_exam,
    "errors": submissions.accept_errors,
    "meta": submissions.accept_meta,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="study", description=__doc__)
    parser.add_argument("--course", type=Path, help="the course's folder")
    add = parser.add_subparsers(dest="command", required=True).add_parser
    command = add("init", help="start a course, by default in ./study")
    command.add_argument("subject")
    command.add_argument("--source", type=Path, help="a folder of code or notes")
    command = add("begin", help="start today's work, or take it up again")
    command.add_argument("--today", type=date.fromisoformat, default=date.today(), metavar="YYYY-MM-DD")
    add("next", help="say what is left to do")
    add("brief", help="print what a role needs").add_argument("role", choices=ROLES)
    command = add("submit", help="hand in a draft")
    command.add_argument("role", choices=["plan", *ROLES])
    command.add_argument("file", type=Path, nargs="?", help="in place of the one in drafts/; - is stdin")
    add("answer", help="record answers from stdin or a file").add_argument("--file", type=Path, default=Path("-"))
    add("progress", help="show how it is going").add_argument("--json", action="store_true")
    command = add("focus", help="set the next day's focus")
    command.add_argument("topic")
    command.add_argument("text")
    decision = add("regroup", help="show the proposal, or decide on it").add_mutually_exclusive_group()
    decision.add_argument("--accept", action="store_true")
    decision.add_argument("--decline", action="store_true")
    add("check", help="check the course, given the agent's answer on stdin")
    return parser.parse_args()


def begin(course: Course, today: str) -> str:
    """A day that was cut off is taken up again, and a date that was skipped costs no material."""
    days = course.record["days"]
    if not course.record["topics"]:
        return briefs.next_step(course)
    if days and "meta" not in course.today["done"]:
        course.today["date"] = max(today, course.today["date"])
    elif not days or (today > course.today["date"] and len(days) < DAYS):
        focus = course.record["focus"]
        days.append({"number": len(days) + 1, "date": today, "focus": focus, "done": [], "ways": [], "revisit": False})
    return briefs.next_step(course, "finished" if len(days) == DAYS else "done already")


def require_turn(course: Course, role: str) -> None:
    due = course.roles_due()
    if role not in due or {"exam": "content", "meta": "errors"}.get(role) in due:
        raise Problem(f"it is not the turn of {role}; " + (f"{due[0]} comes next" if due else "the day is done"))


def submit(course: Course, role: str, file: Path | None) -> str:
    draft = briefs.draft_of(course, role)
    if role == "plan":
        planning.accept_plan(course, read(file or draft))
        job = " ".join(["study", *re.findall(r"[^\W_]+", course.record["subject"])])[:60].strip()
        said = briefs.wording(course, "planned", job=job)
    else:
        require_turn(course, role)
        ways, today = ACCEPT[role](course, read(file or draft)), course.today
        today["done"] = list(dict.fromkeys([*today["done"], role]))
        today["ways"] = list(dict.fromkeys(today["ways"] + ways))
        said = "Accepted. Each command was run, and printed its key." if role == "exam" else "Accepted."
    progress.publish(course)
    # Left there, it could be handed in again tomorrow.
    draft.unlink(missing_ok=True)
    return said


def change(course: Course, given: argparse.Namespace) -> str:
    """The commands after which the record is saved."""
    if given.command == "focus":
        course.record["focus"] = submissions.read_focus(course, {"topic": given.topic, "text": given.text})
        return "That is the next day's focus."
    if given.command == "regroup":
        recall.decide(course, given.accept)
        return f"Regrouped: see {course.folder / 'errors/missed.md'}." if given.accept else "Left as they are."
    notes = answers.record(course, read(given.file)) if given.command == "answer" else []
    notes += answers.gather(course)
    step = begin(course, given.today.isoformat()) if given.command == "begin" else briefs.next_step(course)
    return "\n".join([*notes, step])


def run(given: argparse.Namespace) -> str:
    if given.command == "check":
        check(read(Path("-")))
        return "The course is in order."
    if given.command == "init":
        course = planning.create(given.course or Path("study"), given.subject, given.source)
        progress.publish(course)
        return briefs.next_step(course)
    course = Course.open(given.course)
    if given.command == "brief":
        require_turn(course, given.role)
        return briefs.brief(course, given.role)
    if given.command == "submit":
        return submit(course, given.role, given.file)
    if given.command == "progress" and given.json:
        return json.dumps(progress.figures(course), ensure_ascii=False)
    if given.command == "progress":
        return f"{progress.as_text(course)}\n\nMEDIA:{course.folder / 'progress/index.html'}\nCourse: {course.folder}"
    if given.command == "regroup" and not (given.accept or given.decline):
        return recall.describe_proposal(course) or "No regrouping is proposed yet."
    said = change(course, given)
    progress.publish(course)
    return said


def main() -> int:
    try:
        sys.stdout.buffer.write(clean(run(parse_arguments())).encode() + b"\n")
    except (Problem, OSError) as error:
        print(f"error: {clean(str(error))}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
