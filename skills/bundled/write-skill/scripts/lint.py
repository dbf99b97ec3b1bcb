#!/usr/bin/env python3
"""Finds what is wrong with a skill's folder, and can prove that its check both passes and fails."""

from __future__ import annotations

import argparse
import ast
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import Problem, labelled, line, read_stdin, read_text, require, run

FIELDS = {"name", "description", "license", "compatibility", "metadata", "allowed-tools"}
LONGEST_DESCRIPTION = 1024
MOST_LINES = 500
CHECK_SECONDS = 30


def header_faults(header: str, folder: Path) -> Iterator[str]:
    found = re.findall(r"^([\w-]+):(.*(?:\n[ \t]+.*)*)", header, re.MULTILINE)
    fields = {key: " ".join(value.split()) for key, value in found}
    name, description = fields.get("name", "").strip("\"'"), fields.get("description", "")
    if not re.fullmatch(r"(?=.{1,64}$)[^\W_]+(-[^\W_]+)*", name) or name != name.lower():
        yield "`name` must be at most 64 lower-case letters, digits and single hyphens"
    elif name != folder.resolve().name:
        yield f"the folder must be called {name}, like the skill"
    if not 0 < len(description) <= LONGEST_DESCRIPTION:
        yield f"`description` must have 1 to {LONGEST_DESCRIPTION} characters"
    elif description[0] not in "\"'>|" and re.search(r": | #", description):
        yield "`description` has a colon or a #, so it must be in quotes"
    for key in sorted(set(fields) - FIELDS):
        yield f"`{key}` is not a field of the header; put it under `metadata`"


def script_faults(script: Path) -> Iterator[str]:
    text = read_text(script)
    first = text.partition("\n")[0]
    if script.suffix == "" and not first.startswith("#!"):
        yield f"scripts/{script.name} must start with a #! line"
    if script.suffix == ".py" or re.match(r"#!.*python", first):
        try:
            ast.parse(text)
        except SyntaxError as error:
            yield f"scripts/{script.name}, line {error.lineno}: {error.msg}"
    elif shell := re.match(r"#!.*\b(bash|sh)\b", first):
        done = subprocess.run([shell[1], "-n"], input=text.encode(), capture_output=True)
        if done.returncode != 0:
            yield f"scripts/{script.name}: {line(done.stderr.decode(errors='replace'))}"


def faults(folder: Path) -> Iterator[str]:
    parts = re.match(r"\s*--- *\n(.*?)\n--- *(?:\n|\Z)(.*)", read_text(folder / "SKILL.md"), re.DOTALL)
    if not parts:
        yield "SKILL.md must start with a header between two lines of ---"
        return
    yield from header_faults(parts[1], folder)
    if not 0 < len(parts[2].strip().splitlines()) <= MOST_LINES:
        yield f"the instructions must have 1 to {MOST_LINES} lines; move detail to references/"
    for path in sorted(set(re.findall(r"SKILL_DIR\}/([\w./-]*\w)", parts[2]))):
        if not (folder / path).exists():
            yield f"SKILL.md names {path}, which is not there"
    for script in sorted(path for path in (folder / "scripts").glob("*") if path.is_file()):
        yield from script_faults(script)


def lint(folder: Path) -> None:
    found = list(faults(folder))
    require(not found, "\n- ".join([f"{folder} has faults:", *found]))


def try_check(folder: Path, answer: str) -> None:
    require((folder / "scripts/check").is_file(), "there is no scripts/check to try")
    require(answer.strip(), "give the task's answer on stdin")
    with tempfile.TemporaryDirectory() as scratch:
        copy, empty = Path(scratch, "skill"), Path(scratch, "empty")
        shutil.copytree(folder, copy)
        empty.mkdir()
        for script in (copy / "scripts").iterdir():
            script.chmod(0o700)

        def attempt(text: str, place: Path) -> subprocess.CompletedProcess[bytes]:
            command = [copy / "scripts/check"]
            try:
                return subprocess.run(
                    command, input=text.encode(), cwd=place, capture_output=True, timeout=CHECK_SECONDS
                )
            except subprocess.TimeoutExpired:
                raise Problem(f"the check gives no result in {CHECK_SECONDS} s") from None

        done = attempt(answer, Path.cwd())
        said = line((done.stdout + done.stderr).decode(errors="replace"), 600)
        require(done.returncode == 0, f"the check fails on the finished work: {said}")
        require(
            attempt("", empty).returncode != 0, "the check cannot fail: it passes with no answer in an empty folder"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--try-check", action="store_true", help="run its check on the answer on stdin")
    given = parser.parse_args()
    lint(given.folder)
    if given.try_check:
        try_check(given.folder, read_stdin())
    print("No faults." + (" Its check passes on the work, and fails without it." if given.try_check else ""))


def check(answer: str) -> None:
    names = labelled(answer, "Skill")
    require(names, "the answer has no line `Skill: NAME`")
    library = Path(os.environ.get("HABITUS_HOME") or "~/.habitus").expanduser() / "skills"
    folders = {path.parent.name: path.parent for path in sorted(library.rglob("SKILL.md"))}
    for name in names:
        require(name.lstrip("/") in folders, f"the library has no skill {line(name, 80)}")
        lint(folders[name.lstrip("/")])


if __name__ == "__main__":
    run(main, check)
