"""Day 0: the course's folder, the source map and the plan."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from common import Problem

from .course import DAYS, FORMAT, RECORD, WEEKS, Course, Focus, Record, Topic
from .text import list_in, one_line, parse_json, read, text_in, write

MOST_FILES = 50_000
LINES_SHOWN = 80
NOT_SOURCE = {"node_modules", "target", "__pycache__", "venv", "dist", "build"}


def create(folder: Path, subject: str, source: Path | None) -> Course:
    folder = folder.expanduser().resolve()
    if (folder / RECORD).exists():
        raise Problem(f"{folder} holds a course already; go on with `begin`, or put --course NEW-FOLDER first")
    if folder.exists() and any(folder.iterdir()):
        raise Problem(f"{folder} holds other files; put --course NEW-FOLDER first")
    if source and not source.expanduser().is_dir():
        raise Problem(f"the source {source} is not a folder")
    record: Record = {
        "format": FORMAT,
        "subject": one_line(text_in({"subject": subject}, "subject", 150, "the command")),
        # Relative, so that a course can move with the repository that it is in.
        "source": os.path.relpath(source.expanduser().resolve(), folder) if source else "",
        "goals": [],
        "topics": [],
        "focus": {"topic": "", "text": ""},
        "days": [],
        "questions": [],
        "groups": {},
        "regrouped_at": 0,
    }
    for part in ("progress", "content", "exams", "errors", "reviews", "drafts"):
        (folder / part).mkdir(parents=True)
    write(folder / ".gitignore", "*")
    return Course(folder, record)


def source_files(course: Course) -> Iterator[Path]:
    for parent, folders, files in os.walk(course.source):
        visible = (name for name in folders if not name.startswith(".") and name not in NOT_SOURCE)
        folders[:] = sorted(name for name in visible if Path(parent, name) != course.folder)
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def inventory(course: Course) -> str:
    """The source's largest folders, each with its largest files."""
    if not course.record["source"]:
        return ""
    folders: dict[str, list[tuple[int, str]]] = {}
    for path in itertools.islice(source_files(course), MOST_FILES):
        if path.is_file():
            folders.setdefault(os.path.relpath(path.parent, course.source), []).append((path.stat().st_size, path.name))
    sizes = {folder: sum(size for size, _ in files) for folder, files in folders.items()}
    lines = [f"{course.source} has {sum(map(len, folders.values()))} files. Its largest folders:"]
    for folder in sorted(sorted(sizes, key=lambda name: -sizes[name])[:LINES_SHOWN]):
        names = ", ".join(name for _, name in sorted(folders[folder], reverse=True)[:5])
        lines.append(f"{folder}/ ({len(folders[folder])} files, {sizes[folder] // 1000} kB): {names}")
    return "\n".join(lines)


def accept_plan(course: Course, text: str) -> None:
    if course.record["days"]:
        raise Problem("the course has begun, so its plan stands; steer it with `focus`")
    goals: list[str] = []
    topics: list[Topic] = []
    for week, draft in enumerate(list_in(parse_json(text), "weeks", WEEKS, WEEKS), 1):
        goals.append(one_line(text_in(draft, "goal", 600, f"week {week}")))
        topics += [read_topic(course, topic, week) for topic in list_in(draft, "topics", 1, 4, f"week {week}")]
    if len({topic["id"] for topic in topics}) < len(topics):
        raise Problem("two topics have the same id")
    draft_map = course.folder / "drafts/source-map.md"
    source_map = read(draft_map) if draft_map.exists() else ""
    unmapped = [topic["sources"][0] for topic in topics if topic["sources"][0].rstrip("/") not in source_map]
    if unmapped:
        raise Problem(f"{draft_map} must say where these fit in: {', '.join(unmapped)}")

    course.record["goals"], course.record["topics"] = goals, topics
    course.record["focus"] = suggested_focus(course, 1)
    lines = [f"# {course.record['subject']}: six weeks"]
    for week, goal in enumerate(goals, 1):
        lines += ["", f"## Week {week}: {goal}", ""]
        lines += [f"- {t['title']} (`{t['id']}`): {', '.join(t['sources'])}" for t in topics if t["week"] == week]
    write(course.folder / "plan.md", "\n".join(lines))
    write(course.folder / "source-map.md", source_map)


def read_topic(course: Course, draft: object, week: int) -> Topic:
    name = text_in(draft, "id", 24, f"a topic of week {week}")
    if not re.fullmatch(r"[a-z0-9-]+", name):
        raise Problem(f"the id `{name}` may have only lower-case letters, digits and hyphens")
    sources = [text_in({"sources": source}, "sources", 300, name) for source in list_in(draft, "sources", 1, 12, name)]
    for source in sources:
        if course.record["source"] and "://" not in source and not (course.source / source).exists():
            raise Problem(f"{source}, a source of {name}, is not in {course.source}")
    return {"id": name, "title": one_line(text_in(draft, "title", 200, name)), "week": week, "sources": sources}


def week_of(day: int) -> int:
    return (min(day, DAYS) + 6) // 7


def suggested_focus(course: Course, day: int) -> Focus:
    """A week's topics share its seven days."""
    topics = [topic for topic in course.record["topics"] if topic["week"] == week_of(day)]
    topic = topics[(min(day, DAYS) - 1) % 7 * len(topics) // 7]
    return {"topic": topic["id"], "text": topic["title"]}
