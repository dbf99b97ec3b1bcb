#!/usr/bin/env python3
"""Sorts a folder's loose files into subfolders: first a plan, then that plan, and if need be back again."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from common import SILENT, Problem, counted, labelled, line, read_json, require, run, write
from planning import Move, Wishes, plan

RECORDS = ".tidy-folder"
NAMES_SHOWN = 6


def inside(folder: Path, relative: str) -> Path:
    path = folder / relative
    is_inside = ".." not in Path(relative).parts and path.parent.resolve().is_relative_to(folder.resolve())
    require(is_inside, f"{line(relative)} leads out of {folder}")
    return path


def moves_in(record: Path) -> list[Move]:
    try:
        return [Move(*move) for move in read_json(record)["moves"]]
    except (TypeError, KeyError) as error:
        raise Problem(f"{record} is damaged") from error


def journals(folder: Path) -> list[Path]:
    """The tidies that can be undone, oldest first."""
    return sorted((folder / RECORDS).glob("applied-*.json"))


def plan_id(moves: list[Move]) -> str:
    return hashlib.sha256(json.dumps(moves).encode()).hexdigest()[:8]


def printable(name: str) -> str:
    return line(os.fsencode(name).decode(errors="replace"), 60)


def summary(moves: list[Move]) -> list[str]:
    groups = defaultdict(list)
    for move in moves:
        groups[os.path.dirname(move.target)].append(printable(move.name))
    return [
        f"- {place}/ ({len(names)}): {', '.join(names[:NAMES_SHOWN])}{', …' if len(names) > NAMES_SHOWN else ''}"
        for place, names in sorted(groups.items())
    ]


def shift(source: Path, target: Path) -> None:
    require(not os.path.lexists(target), "its place is taken")
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def propose(folder: Path, wishes: Wishes) -> list[str]:
    require(not (folder / ".git").exists(), f"{folder} is a git repository, where moving files breaks things")
    moves = plan(folder, wishes)
    for move in moves:
        inside(folder, move.target)
    write(folder / RECORDS / "plan.json", json.dumps({"moves": moves}, indent=1))
    if not moves:
        return ["There is nothing to tidy."]
    heading = f"Plan {plan_id(moves)} would move {counted(len(moves), 'file')}. Nothing has moved yet."
    return [heading, *summary(moves), f"Every move is listed in {RECORDS}/plan.json."]


def apply(folder: Path, wanted: str) -> list[str]:
    record = folder / RECORDS / "plan.json"
    require(record.exists(), "there is no plan waiting; make one, and show it to the user")
    moves = moves_in(record)
    require(plan_id(moves) == wanted, f"the plan that is waiting is not {wanted}; plan again, and show it to the user")
    parents = {parent for move in moves for parent in Path(move.target).parents}
    made = sorted(str(parent) for parent in parents if not (folder / parent).exists())
    number = max((int(path.stem.partition("-")[2]) for path in journals(folder)), default=0) + 1
    # The journal comes first, so that a tidy that is cut short can be undone too.
    journal = folder / RECORDS / f"applied-{number:06}.json"
    write(journal, json.dumps({"moves": moves, "made": made}))
    record.unlink()
    done, left = [], []
    for move in moves:
        try:
            source = inside(folder, move.name)
            require(os.path.lexists(source), "it is gone")
            status = source.lstat()
            require((status.st_size, status.st_mtime_ns) == move[2:], "it has changed since the plan")
            shift(source, inside(folder, move.target))
            done.append(move)
        except (Problem, OSError) as error:
            left.append(f"Left {printable(move.name)}: {error}")
    write(journal, json.dumps({"moves": done, "made": made}))
    return [f"Moved {counted(len(done), 'file')}. This can be undone.", *summary(done), *left]


def undo(folder: Path) -> list[str]:
    require(journals(folder), f"there is no tidy of {folder} to undo")
    journal, restored, blocked, notes = journals(folder)[-1], 0, [], []
    made = read_json(journal).get("made", [])
    for move in moves_in(journal):
        source, target = inside(folder, move.target), inside(folder, move.name)
        if not os.path.lexists(source):
            notes += [] if os.path.lexists(target) else [f"{printable(move.target)} is no longer there."]
            continue
        try:
            shift(source, target)
            restored += 1
        except (Problem, OSError) as error:
            blocked.append(move)
            notes.append(f"Left {printable(move.target)}: {error}. Clear the way, and undo again.")
    for place in reversed(made):
        with suppress(OSError):
            inside(folder, place).rmdir()
    if blocked:
        write(journal, json.dumps({"moves": blocked, "made": made}))
    else:
        journal.unlink()
    return [f"Put back {counted(restored, 'file')}.", *notes]


def rule(text: str) -> tuple[str, str]:
    place, _, pattern = text.partition("=")
    require(place.strip("/ ") and pattern, f"`{text}` is not a rule; write one as 'Invoices=*invoice*'")
    return place.strip().rstrip("/"), pattern.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    planning, applying, undoing = (commands.add_parser(name) for name in ("plan", "apply", "undo"))
    for command in (planning, applying, undoing):
        command.add_argument("folder")
    planning.add_argument("--by", choices=["type", "month", "none"], default="type")
    planning.add_argument("--rule", type=rule, action="append", default=[], metavar="SUBFOLDER=PATTERN")
    planning.add_argument("--keep", action="append", default=[], metavar="PATTERN")
    planning.add_argument("--older-than", type=int, default=0, metavar="DAYS")
    applying.add_argument("plan_id")
    given = parser.parse_args()
    folder = Path(given.folder).expanduser()
    require(folder.is_dir(), f"there is no folder {folder}")
    if given.command == "plan":
        lines = propose(folder, Wishes(given.by, given.rule, given.keep, given.older_than))
    else:
        lines = apply(folder, given.plan_id) if given.command == "apply" else undo(folder)
    print("\n".join([*lines, f"Folder: {given.folder}"]))


def check(answer: str) -> None:
    if answer == SILENT:
        return
    for folder in [Path(name).expanduser() for name in labelled(answer, "Folder") or ["."]]:
        require((folder / RECORDS).is_dir(), f"no plan was made for {folder}")
        if (folder / RECORDS / "plan.json").exists():
            gone = [it.name for it in moves_in(folder / RECORDS / "plan.json") if not (folder / it.name).exists()]
            require(not gone, f"files were moved with no record, so that it cannot be undone: {printable(str(gone))}")
        elif journals(folder) and "Put back" not in answer:
            moves = moves_in(journals(folder)[-1])
            lost = [it.name for it in moves if not (folder / it.target).exists() and not (folder / it.name).exists()]
            require(not lost, f"files are missing: {printable(str(lost))}")


if __name__ == "__main__":
    run(main, check)
