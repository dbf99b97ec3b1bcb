"""What earlier runs saw. Each version has a short mark, which a job keeps as its carry-over. A run that fails leaves
the carry-over as it was, so the next run starts from the last version that was really delivered."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import TypedDict

from common import read_json, read_text, require, write

MOST_VERSIONS = 16


class Version(TypedDict):
    after: str
    lines: list[str]


class History:
    def __init__(self, path: Path, subject: str, since: str | None) -> None:
        self.path, self.subject = path, subject
        self.stored = read_json(path) if path.exists() else {}
        require(isinstance(self.stored, dict), f"{path} is damaged; delete it to start afresh")
        self.versions: dict[str, Version] = self.stored.get(subject, {})
        self.carry_over = Path(os.environ["HABITUS_CARRY_OVER"]) if "HABITUS_CARRY_OVER" in os.environ else None
        self.state = read_text(self.carry_over).split() if self.carry_over else []
        named = [mark for mark in (since or "").split() + self.state if mark in self.versions]
        self.mark = next(iter(named + list(reversed(self.versions))), "")

    def last(self) -> list[str] | None:
        return self.versions[self.mark]["lines"] if self.mark else None

    def save(self, version: list[str]) -> None:
        # Letters only, so that nothing takes it for a figure.
        digest = hashlib.sha256(json.dumps([self.subject, version]).encode()).digest()
        mark = "".join(chr(ord("a") + byte % 26) for byte in digest[:8])
        # Jobs may share a folder, so each drops only the version before the one that it started from.
        outdated = self.versions[self.mark]["after"] if self.mark else ""
        kept = [name for name in self.versions if name not in (outdated, mark)][-(MOST_VERSIONS - 1) :]
        newest = Version(after="" if mark == self.mark else self.mark, lines=version)
        self.stored[self.subject] = {**{name: self.versions[name] for name in kept}, mark: newest}
        write(self.path, json.dumps(self.stored, ensure_ascii=False))
        if self.carry_over:
            self.carry_over.write_text(" ".join([*(word for word in self.state if word not in self.versions), mark]))
        else:
            print(f"(mark: {mark})", file=sys.stderr)
