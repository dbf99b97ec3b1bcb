#!/usr/bin/env python3
"""Summarises a repository's recent commits, or prints [SILENT]."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from common import SILENT, counted, day, labelled, line, now, read_text, require, run

MOST_COMMITS = 5_000
SHOWN_OF_A_KIND = 15
KINDS = {
    "Breaking": r"\w+(\(.*?\))?!:|breaking\b",
    "New": r"(feat|add(s|ed)?|implement|introduce|support)\b",
    "Fixed": r"(fix(es|ed)?|bugfix|hotfix|repair|correct|revert)\b",
    "Upkeep": r"(docs?|tests?|chore|ci|build|style|refactor|bump)\b",
    "Other": "",
}


class Commit(NamedTuple):
    hash: str
    author: str
    subject: str
    kind: str
    # The lines added and removed, by path.
    changes: dict[str, tuple[int, int]]


def git(repository: str, *arguments: str, may_fail: bool = False) -> str:
    require(shutil.which("git"), "git is missing: run `apt install git` or `brew install git`")
    command = ["git", "-C", os.path.expanduser(repository), "-c", "core.quotePath=false", *arguments]
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    require(done.returncode == 0 or may_fail, f"{repository}: {line(done.stderr.decode(errors='replace'), 400)}")
    return done.stdout.decode(errors="replace")


def resolve(repository: str, revision: str) -> str:
    """The commit's full hash, or nothing."""
    arguments = ["rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"]
    return git(repository, *arguments, may_fail=True).strip()


def parse(log: str) -> list[Commit]:
    commits, fields = [], log.split("\0")[1:]
    for short, author, subject, body, counts in zip(*[iter(fields)] * 5):
        kind = next(name for name, start in KINDS.items() if re.match(start, subject, re.IGNORECASE))
        found = re.findall(r"^(\d+|-)\t(\d+|-)\t(.+)", counts, re.MULTILINE)
        changes = {path: (int(added.strip("-") or 0), int(gone.strip("-") or 0)) for added, gone, path in found}
        kind = "Breaking" if re.search(r"^BREAKING[ -]CHANGE", body, re.MULTILINE) else kind
        commits.append(Commit(short, line(author, 40), line(subject), kind, changes))
    return commits


def digest(commits: list[Commit], tags: list[str]) -> list[str]:
    files = Counter(path for commit in commits for path in commit.changes)
    added, removed = (sum(it[side] for commit in commits for it in commit.changes.values()) for side in (0, 1))
    authors = Counter(commit.author for commit in commits)
    size = f"{counted(len(commits), 'commit')} by {counted(len(authors), 'author')}"
    lines = [f"{size}; {counted(len(files), 'file')} changed, +{added} −{removed} lines."]
    lines += [f"Tags: {line(', '.join(tags))}"] if tags else []
    for kind in KINDS:
        own = [f"- {it.subject} ({it.hash}, {it.author})" for it in commits if it.kind == kind]
        lines += ["", f"**{kind}**", *own[:SHOWN_OF_A_KIND]] if own else []
        lines += [f"- … and {len(own) - SHOWN_OF_A_KIND} more"] if len(own) > SHOWN_OF_A_KIND else []
    lines.append("")
    for label, counter in [("Authors", authors), ("Most changed", files)]:
        top = ", ".join(f"{line(name, 80)} ({count})" for name, count in counter.most_common(5))
        lines += [f"{label}: {top}"] if top else []
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", nargs="?", default=".")
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--until", type=day)
    parser.add_argument("--since", metavar="REVISION")
    parser.add_argument("--branch", default="HEAD")
    parser.add_argument("--author")
    parser.add_argument("--path", action="append", default=[])
    given = parser.parse_args()
    repository, carry_over = given.repository, os.environ.get("HABITUS_CARRY_OVER")
    require(1 <= given.days <= 36_500, "--days is from 1 to 36500")
    git(repository, "rev-parse", "--git-dir")
    tip = resolve(repository, given.branch)
    require(tip, f"{repository} has no commit on {given.branch}")
    options = [f"--until={given.until}T23:59:59"] if given.until else []
    if since := given.since or (carry_over and read_text(Path(carry_over)).strip()):
        base = resolve(repository, since)
        require(base, f"{repository} has no revision {line(since, 60)}; use --days instead")
        options, span = [*options, f"{base}..{tip}"], f"since {line(since, 60)}"
    else:
        last = given.until or now().date()
        first = last - timedelta(given.days - 1)
        options, span = [*options, f"--since={first}T00:00:00", tip], f"{first} to {last}"
    options = ["log", "--no-show-signature", "--no-color", "--decorate=short", f"-{MOST_COMMITS + 1}", *options]
    narrowing = ["-i", "-F", f"--author={given.author}"] if given.author else []
    form = "--format=%x00%h%x00%aN%x00%s%x00%b%x00"
    commits = parse(git(repository, *options, *narrowing, "--no-merges", "--numstat", form, "--", *given.path))
    require(len(commits) <= MOST_COMMITS, f"there are over {MOST_COMMITS} commits; take fewer days, or add --path")
    # A release's tag is often on a merge.
    tags = re.findall(r"tag: ([^,\n]+)", git(repository, *options, "--format=%D", "--"))
    name = Path(repository).expanduser().resolve().name
    lines = [f"**{line(name)}, {span}**", *digest(commits, tags), f"Repository: {repository}"]
    print("\n".join(lines) if commits else SILENT, flush=True)
    if carry_over:
        Path(carry_over).write_text(tip[:12])
    else:
        print(f"(mark: {tip[:12]})", file=sys.stderr)


def check(answer: str) -> None:
    if answer == SILENT:
        return
    repositories = labelled(answer, "Repository") or ["."]
    for repository in repositories:
        git(repository, "rev-parse", "--git-dir")
    # A long number, or a word such as "defaced", is no hash.
    hashes = set(re.findall(r"(?<![\w/#-])(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{7,40}(?![\w-])", answer))
    require(hashes or labelled(answer, "Repository"), "the answer names no commit and no repository")

    def is_known(name: str, repository: str) -> bool:
        # A subject may quote a hash from elsewhere.
        return bool(resolve(repository, name) or git(repository, "log", "--all", "-1", "--format=%h", f"--grep={name}"))

    unknown = sorted(name for name in hashes if not any(is_known(name, it) for it in repositories))
    require(not unknown, f"the repository has no commit {', '.join(unknown)}")


if __name__ == "__main__":
    run(main, check)
