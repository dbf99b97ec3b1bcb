"""What the coach does next, what each role is told, and what the learner gets."""

from __future__ import annotations

import json
import re
import shlex
from pathlib import Path

from . import answers, planning, progress, recall, submissions
from .course import DAYS, ROLES, SKILL, Course, Question
from .text import one_line, quoted, read

MISTAKES_SHOWN = 6


def wording(course: Course, name: str, **values: object) -> str:
    steps = (SKILL / "references/steps.md").read_text(encoding="utf-8")
    template = steps.split(f"\n## {name}\n")[1].split("\n## ")[0].strip()
    study = shlex.join(["python3", str(SKILL / "scripts/study.py"), "--course", str(course.folder)])
    values = {"course": course.folder, "study": study, **values}
    return re.sub(r"\{(\w+)\}", lambda slot: str(values[slot[1]]), template).strip()


def draft_of(course: Course, role: str) -> Path:
    return course.folder / "drafts" / ("content.md" if role == "content" else f"{role}.json")


def listed(questions: list[Question]) -> str:
    return "\n\n".join(f"{q['id']}{' (again)' * (q['first'] != q['id'])}: {q['ask']}" for q in questions)


def next_step(course: Course, when_done: str = "report") -> str:
    if not course.record["topics"]:
        sources = f"paths within {course.source}" if course.record["source"] else "chapters, books or addresses"
        return wording(course, "day 0", sources=sources, inventory=planning.inventory(course))
    day, roles = course.today["number"], course.roles_due()
    if not roles:
        return wording(course, when_done, report=report(course))
    calls = [{"role": f"study/{role}", "goal": wording(course, "goal", day=day, role=role)} for role in roles]
    step = wording(course, "delegate", day=day, calls="\n".join(json.dumps(call, ensure_ascii=False) for call in calls))
    exam = course.exam(day)
    if exam and "meta" not in course.today["done"] and not any(question["answer"] for question in exam):
        return wording(course, "ask", lesson=course.page("content", day), questions=listed(exam)) + "\n\n" + step
    return step


def report(course: Course) -> str:
    day, focus = course.today["number"], course.record["focus"]
    parts = [f"{course.record['subject']}, day {day} of {DAYS}: {course.today['focus']['text']}"]
    marks = []
    for question, mark in course.marked():
        if mark["day"] == day:
            lesson = f" The key: {question['expect']}. {mark['cause']} {question['why']}" if mark["cause"] else ""
            marks.append(one_line(f"- {question['id']} {mark['verdict']}.{lesson}"))
    parts += ["\n".join(["Marked today:", *marks])] if marks else []
    unanswered = [question for question in course.exam(day) if not question["answer"]]
    if unanswered:
        how = f"Answer with `/study {unanswered[0]['id']}: …`, or in {course.page('exams', day)}."
        parts += ["Read the lesson, then answer:", listed(unanswered), how]
    parts.append(recall.describe_proposal(course))
    parts.append(f"Next: {focus['text']}" if day < DAYS else "That was the last day. You can remove the course's job.")
    files = [course.page("content", day)] + [course.folder / f"reviews/week-{day // 7}.md"] * (day % 7 == 0)
    parts.append("\n".join([*(f"MEDIA:{file}" for file in files), f"Course: {course.folder}"]))
    return "\n\n".join(filter(None, parts))


def brief(course: Course, role: str) -> str:
    day, focus = course.today["number"], course.today["focus"]
    topic = course.topic(focus["topic"])
    parts = [
        f"Day {day} of {DAYS}. state.json: {progress.state(course)}",
        wording(course, "state"),
        f"Focus: {focus['text']}\nIts topic: `{topic['id']}`, {topic['title']}\nSources: {', '.join(topic['sources'])}",
        f"Source folder: {course.source}\nSource map: {course.folder / 'source-map.md'}",
        *{"content": for_content, "exam": for_exam, "errors": for_errors, "meta": for_meta}[role](course),
        *(f"Way of thinking, {way}:\n{read(SKILL / f'ways/{way}.md').strip()}" for way in ROLES[role]),
        wording(course, "hand in", draft=draft_of(course, role), role=role),
    ]
    return "\n\n".join(filter(None, parts))


def todays(course: Course, kind: str) -> str:
    page = course.page(kind, course.today["number"])
    return f"{page}:\n{quoted(read(page).strip())}" if page.exists() else ""


def recent_mistakes(course: Course) -> str:
    lines = [f"- {q['topic']}, {m['weak']}: {one_line(m['cause'])}" for q, m in course.marked() if m["cause"]]
    return "\n".join(["Recent mistakes:", *lines[-MISTAKES_SHOWN:]]) if lines else ""


def earlier_days(course: Course) -> str:
    lines = [f"- day {d['number']}, {d['focus']['topic']}: {d['focus']['text']}" for d in course.record["days"][-8:-1]]
    return "\n".join(["The days before:", *lines]) if lines else ""


def for_content(course: Course) -> list[str]:
    return [earlier_days(course), recent_mistakes(course), f"Required today: {submissions.required_way(course)}"]


def for_exam(course: Course) -> list[str]:
    returning = listed(recall.returning(course))
    return [todays(course, "content"), returning and f"These return today by themselves:\n{returning}"]


def for_errors(course: Course) -> list[str]:
    waiting = []
    for question in course.unmarked():
        shown = {"id": question["id"], "ask": question["ask"], "key": question["expect"], "why": question["why"]}
        shown |= {"answer": question["answer"]} | ({"verdict": "right"} if answers.matches_key(question) else {})
        waiting.append(json.dumps(shown, ensure_ascii=False))
    names = ", ".join(progress.weak_points(course, least=1))
    work = (
        ["\n".join(["To mark:", *waiting])] if waiting else [wording(course, "no answers"), todays(course, "content")]
    )
    return [*work, recent_mistakes(course), names and f"Names of earlier weak points: {names}"]


def for_meta(course: Course) -> list[str]:
    day = course.today["number"]
    week, suggested = planning.week_of(day), planning.suggested_focus(course, day + 1)
    plan = [f"- week {topic['week']}, `{topic['id']}`: {topic['title']}" for topic in course.record["topics"]]
    return [
        earlier_days(course),
        todays(course, "errors")[-6000:],
        "\n".join(["The plan:", *plan, f"It suggests `{suggested['topic']}` next."]),
        wording(course, "weekly review", week=week, goal=course.record["goals"][week - 1]) if day % 7 == 0 else "",
    ]
