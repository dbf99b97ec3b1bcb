"""Writes the sample home of a storage format, with what each reporting command said of it.

    PYTHONPATH=benches python3 tests/endurance/homes/make.py BINARY

Run it once for each new format version. An existing sample is never written again.
"""

import json
import shutil
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path

from harness import ScriptedModel, World, call, text

ROOT = Path("/tmp/habitus-sample")
NOW = "2027-01-10T12:00:00Z"
SKILL = """---
name: daily-total
description: Adds up the day's orders. Use when the daily total is asked for.
---
## Goal
The total.
## Steps
1. Add up orders.txt.
## Pitfalls
None.
## Verification
The total is a number.
"""
ADDING = 'echo "Total $(($(paste -sd+ orders.txt)))"'
REPORTS = [
    "session list",
    "session show imported",
    "search 龙井",
    "memory show",
    "memory history",
    "skill list",
    "skill show daily-total",
    "skill find total",
    "skill history daily-total",
    "skill stats daily-total",
    "skill graph",
    "review",
    "job list",
    "job show total",
    "job history total",
    "usage",
    "batch list",
    "pair list",
]


def respond(request):
    last = request.body["messages"][-1]
    if last["role"] == "tool":
        return text("Wrote the skill." if request.purpose == "review" else last["content"].splitlines()[0])
    if request.purpose == "review":
        files = {"scripts/run": f"#!/bin/sh\n{ADDING}\n", "scripts/check": "#!/bin/sh\ngrep -Eq '^Total [0-9]+'\n"}
        calls = [call("skill_manage", action="create", name="daily-total", content=SKILL)]
        for path, content in files.items():
            calls += [
                call("skill_manage", action="write_file", name="daily-total", file_path=path, file_content=content)
            ]
        return {"tool_calls": [it["tool_calls"][0] | {"index": index} for index, it in enumerate(calls)]}
    return call("terminal", command=ADDING) if "orders" in last["content"] else text("Noted.")


def live(world):
    world.json("job", "add", "total", "Add up the orders", "--schedule", "0 9 * * *", "--workdir", ".")
    for day in range(1, 5):
        world.variables["HABITUS_NOW"] = f"2027-01-0{day}T09:00:00Z"
        (world.work / "orders.txt").write_text(f"{day}\n{day * 40}\n")
        world.json("job", "run", "total")
    for fact in ("Drinks 龙井 tea", "The locker is number 41", "Has a cat called Miso"):
        world.json("memory", "add", fact)
    world.json("memory", "remove", "Has a cat called Miso")
    lines = [("user", "我想买龙井"), ("assistant", "Try the spring harvest.")]
    rows = [{"session": "imported", "at": "2026-05-01T08:00:00Z", "role": role, "text": said} for role, said in lines]
    (world.work / "old.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    world.json("session", "import", "old.jsonl")
    (world.work / "old-tasks.jsonl").write_text('{"prompt": "hello"}\n')
    world.json("batch", "old-tasks.jsonl")
    world.json("config", "set", "gateways.notes", "{platform: bridge, command: [cat]}")
    world.json("pair", "approve", "notes:4711")
    world.json("run", "--no-learn", "The first message of the sample")


def anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if Path(entry.name).name in ("logs", "cache") else entry


def main():
    world = World(Path(sys.argv[1]).resolve(), ROOT, {"HABITUS_NOW": "2027-01-01T08:00:00Z"})
    world.variables |= {"HABITUS_HOME": str(ROOT / ".habitus"), "HABITUS_BUNDLED_SKILLS": "off"}
    home = ROOT / ".habitus"
    home.mkdir(parents=True)
    world.work.mkdir()
    (home / "config.yaml").write_text(
        f"model:\n  provider: custom\n  name: scripted\n  base_url: {ScriptedModel(respond).url}\n"
    )
    live(world)
    world.variables["HABITUS_NOW"] = NOW
    reports = {command: world.json(*command.split()) for command in REPORTS}
    (ROOT / "reports.json").write_text(json.dumps({"root": str(ROOT), "now": NOW, "reports": reports}))
    with closing(sqlite3.connect(home / "state.db")) as db:
        [(version,)] = db.execute("PRAGMA user_version")
    with tarfile.open(Path(__file__).with_name(f"format-{version}.tar.gz"), "x:gz") as archive:
        archive.add(ROOT, ".", filter=anonymous)
    shutil.rmtree(ROOT)


main()
