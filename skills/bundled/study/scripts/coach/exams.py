"""The exam role's work: a question is accepted only if running it gives its key."""

from __future__ import annotations

import contextlib
import os
import re
import signal

from common import Problem

from . import answers, recall
from .course import ROLES, Course, Question
from .text import clean, list_in, parse_json, plain, text_in

SECONDS = 15
LONGEST_KEY = 600
ONLY_PRINTS = re.compile(r"\s*(echo|printf)\b[^|;&$`<\n]*|\s*python3? -c .print\((['\"][^'\"]*['\"]|[\d.]+)\).\s*")


def run(course: Course, command: str) -> str:
    """What a question's command prints."""
    # Slow to import, and only an exam needs them.
    import subprocess
    import tempfile

    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            ["bash", "-c", command],
            cwd=course.source,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            status = child.wait(SECONDS)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
            raise Problem(f"its command took over {SECONDS} seconds") from None
        output.seek(0)
        errors.seek(0)
        printed = output.read(LONGEST_KEY + 2)
        # `grep -c` ends with 1 when it counts nothing, which is a fair answer.
        if status > 1 or status < 0 or not printed.strip():
            raise Problem(f"its command gave no key (status {status}): {errors.read(400).decode(errors='replace')}")
        if len(printed) > LONGEST_KEY + 1:
            raise Problem(f"its command printed over {LONGEST_KEY} bytes; ask for something shorter")
        return clean(printed.decode(errors="replace")).strip()


def read_question(course: Course, draft: object, name: str) -> Question:
    question: Question = {
        "id": name,
        "first": name,
        "day": course.today["number"],
        "topic": course.topic(text_in(draft, "topic", 24, "it"))["id"],
        "way": text_in(draft, "way", 40, "it"),
        "ask": text_in(draft, "ask", 3000, "it"),
        "run": text_in(draft, "run", 4000, "it"),
        "expect": text_in(draft, "expect", LONGEST_KEY, "it"),
        "why": text_in(draft, "why", 1500, "it"),
        "answer": "",
        "mark": None,
    }
    if question["way"] not in ROLES["exam"]:
        raise Problem(f"`way` must be {' or '.join(ROLES['exam'])}")
    if ONLY_PRINTS.fullmatch(question["run"]):
        raise Problem("its command only prints a constant; have it work the key out")
    printed = run(course, question["run"])
    if plain(printed) != plain(question["expect"]):
        raise Problem(f"its command printed {printed!r}, not {question['expect']!r}")
    return question


def asked_again(course: Course, old: Question, name: str) -> Question:
    question = old.copy()
    question["id"], question["day"], question["answer"], question["mark"] = name, course.today["number"], "", None
    # The source may have changed since. If the command no longer runs, the key that it once proved stands.
    with contextlib.suppress(Problem):
        question["expect"] = run(course, old["run"])
    return question


def accept_exam(course: Course, text: str) -> list[str]:
    day, focus = course.today["number"], course.today["focus"]["topic"]
    if not course.source.is_dir():
        raise Problem(f"the source {course.source} is gone; put it back")
    questions, faults = [], []
    for number, draft in enumerate(list_in(parse_json(text), "questions", 2, 6), 1):
        try:
            questions.append(read_question(course, draft, f"{day}.{number}"))
        except Problem as fault:
            faults.append(f"question {number}: {fault}")
    if faults:
        raise Problem("\n".join(faults))
    ways = [question["way"] for question in questions]
    if set(ways) != set(ROLES["exam"]):
        raise Problem(f"use both {' and '.join(ROLES['exam'])}")
    if sum(question["topic"] == focus for question in questions) * 2 < len(questions):
        raise Problem(f"the focus binds today: put at least half of the questions on `{focus}`")
    for old in recall.returning(course):
        questions.append(asked_again(course, old, f"{day}.{len(questions) + 1}"))
    course.record["questions"] += questions
    answers.write_sheet(course, day)
    return ROLES["exam"]
