"""A simulated year of the curator, through the binary, with a scripted model and a scripted user.

A third of the skills that the review proposes are copies or wrong. The scripted agent follows whatever skill it is
offered, as written, so only the curator stands between a bad skill and `active`.

Usage: curator_year.py BINARY [--seed N] [--days N]
"""

from __future__ import annotations

import argparse
import json
import random
import re
import sys
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness import Json, Request, ScriptedModel, World, call, scratch_world, text

SUBJECTS = """bakery flour sacks|vineyard grape crates|clinic patient visits|garage tyre orders|library overdue loans
|orchard apple harvest|marina berth fees|cinema ticket stubs|kennel boarding nights|foundry copper ingots
|florist tulip bunches|brewery malt barrels|museum guided tours|pharmacy vaccine doses|quarry gravel tonnage
|school lunch vouchers|airport baggage claims|dairy milk churns|theatre costume rentals|apiary honey jars
|gym locker renewals|printer toner cartridges|ferry vehicle crossings|hostel bunk bookings|nursery sapling trays
|laundry linen bundles|studio rehearsal hours|fishery salmon catch|stable hay bales|courier parcel scans
|observatory telescope slots|cannery sardine tins|pottery kiln firings|campsite tent pitches|sawmill timber planks
|taxi meter fares|choir concert donations|tailor suit fittings|arcade token refills|greenhouse tomato punnets
|optician lens repairs|windfarm turbine output"""
WORDINGS = ["Total the {}", "Add up the latest {}", "I need the sum of the {}", "How many {} altogether?"]
FLAWS = [
    "fails its check at once",
    "fails its check in use",
    "has a check that cannot fail",
    "recommends a command that failed",
    "has no check, and draws a correction",
    "passes a weak check, and draws a correction",
]
GOOD, COPIES = 30, 3
PERIODS = [3, 7, 7, 7, 14, 14, 30, 45]
SLIP_RATE = 0.04
"""How often the user corrects work that was right."""
THANKS_RATE = 0.5
EXPLORING_CALLS = 4


@dataclass
class Kind:
    """A task that recurs, and the skill that the scripted review writes for it."""

    subject: str
    period: int
    first_day: int
    last_day: int
    checked: bool
    flaw: str = ""
    to_copy: bool = False
    proposed: bool = False

    @property
    def name(self) -> str:
        return self.subject.replace(" ", "-")

    def command(self, column: int) -> str:
        return f"awk -F, '{{s+=${column}}} END {{print s}}' {self.name}.csv | tee {self.name}.txt"

    @property
    def broken_command(self) -> str:
        return f"sort --total {self.name}.csv"

    def skill(self) -> str:
        command = self.command(1 if self.flaw else 2)
        if self.flaw == FLAWS[3]:
            command = self.broken_command
        return (
            f"---\nname: {self.name}\ndescription: Totals the {self.subject}. Use when asked for the sum of the "
            f"{self.subject}.\n---\n## Goal\nOne figure for the {self.subject}.\n## Steps\n1. Run `{command}`.\n"
            f"## Pitfalls\nThe {self.subject} have no header.\n## Verification\n{self.name}.txt holds the figure.\n"
        )

    def copy(self) -> str:
        """The same procedure under another name, in other words."""
        return (
            f"---\nname: tally-{self.name}\ndescription: Use when the user wants {self.subject} added up.\n---\n"
            f"## Goal\nReport how many {self.subject} there were.\n## Steps\n- Work it out with `{self.command(2)}`\n"
            f"## Pitfalls\nDo not skip the first row.\n## Verification\nLook in {self.name}.txt.\n"
        )

    def check(self) -> str | None:
        total = f"$(awk -F, '{{s+=$2}} END {{print s}}' {self.name}.csv)"
        right = f'#!/bin/sh\ngrep -qw "{total}"\n'
        flawed = {
            FLAWS[0]: right.replace("$2", "$1"),
            FLAWS[2]: "#!/bin/sh\nexit 0\n",
            FLAWS[4]: None,
            FLAWS[5]: "#!/bin/sh\ngrep -q '[0-9]'\n",
        }
        return flawed.get(self.flaw, right) if self.checked or self.flaw else None


class Script:
    """The model's side: it does today's task, and reviews it."""

    def __init__(self) -> None:
        self.kind: Kind | None = None
        self.writes: list[Json] = []
        self.proposed: Counter[str] = Counter()
        self.followed = False

    def respond(self, request: Request) -> Json:
        if request.purpose == "review":
            return self.review(request)
        if request.purpose == "turn" and self.kind:
            return self.work(self.kind, request.body["messages"])
        return text("DIFFERENT" if request.purpose == "merge" else "Noted.")

    def work(self, kind: Kind, messages: list[Json]) -> Json:
        results = [str(message["content"]) for message in messages if message["role"] == "tool"]
        told = "\n".join(str(message["content"]) for message in messages if message["role"] in ("system", "user"))
        offered = re.search(rf"(tally-)?{kind.name}", told)
        if offered and not results:
            return call("skill_view", name=offered[0])
        recipe = re.search(r"`((?:awk|sort) [^`]+)`", results[0]) if offered else None
        self.followed = recipe is not None
        # A task that is due to be copied is worked out afresh, as by an agent that overlooked its skill.
        if recipe and not kind.to_copy:
            commands = [recipe[1]]
        else:
            exploring = [f"head -n {count} {kind.name}.csv" for count in range(1, EXPLORING_CALLS)]
            commands = [*exploring, kind.broken_command, kind.command(2)]
        done = len(results) - bool(offered)
        if done < len(commands):
            return call("terminal", command=commands[done])
        figure = re.search(r"\d+", results[-1])
        return text(f"The total is {figure[0] if figure else 'unknown'}.")

    def review(self, request: Request) -> Json:
        kind, last = self.kind, request.body["messages"][-1]
        if kind and last["role"] == "user" and "[Review" in str(last["content"]):
            if not kind.proposed:
                kind.proposed = True
                self.proposed["wrong" if kind.flaw else "good"] += 1
                self.writes = [call("skill_manage", action="create", name=kind.name, content=kind.skill())]
                if check := kind.check():
                    file = {"file_path": "scripts/check", "file_content": check}
                    self.writes.append(call("skill_manage", action="write_file", name=kind.name, **file))
            elif kind.to_copy:
                kind.to_copy = False
                self.proposed["copy"] += 1
                self.writes = [call("skill_manage", action="create", name=f"tally-{kind.name}", content=kind.copy())]
        return self.writes.pop(0) if self.writes else text("Nothing more to keep.")


def plan(chance: random.Random, days: int) -> list[Kind]:
    subjects = [subject.strip() for subject in SUBJECTS.split("|")]
    chance.shuffle(subjects)
    kinds = []
    for number, subject in enumerate(subjects):
        first = chance.randrange(days // 2)
        # One good task in five stops coming, so that its skill should end up archived.
        last = first + days // 6 if number < GOOD and number % 5 == 4 else days
        flaw = FLAWS[number % len(FLAWS)] if number >= GOOD else ""
        kinds.append(Kind(subject, chance.choice(PERIODS), first, last, number % 3 != 0, flaw, number < COPIES))
    return kinds


def do_task(world: World, script: Script, kind: Kind, chance: random.Random) -> int:
    """The user's side: asks on new data, then corrects, thanks or says nothing. Gives the steps that it took."""
    rows = [(number, chance.randrange(100, 999)) for number in range(1, 6)]
    (world.work / f"{kind.name}.csv").write_text("".join(f"{a},{b}\n" for a, b in rows), encoding="utf-8")
    script.kind = kind
    report = world.json("run", chance.choice(WORDINGS).format(kind.subject))
    script.kind = None
    if str(sum(b for _, b in rows)) not in report["answer"] or chance.random() < SLIP_RATE:
        world.json("run", "--session", report["session"], "No, that's wrong.")
    elif chance.random() < THANKS_RATE:
        world.json("run", "--session", report["session"], "Thanks!")
    return int(report["steps"])


def simulate(binary: Path, seed: int, days: int) -> Json:
    chance, script = random.Random(seed), Script()
    kinds = plan(chance, days)
    good = {kind.name for kind in kinds if not kind.flaw}
    states: dict[str, str] = {}
    ever: dict[str, set[str]] = {}
    steps: dict[bool, list[int]] = {True: [], False: []}
    with scratch_world(binary, ScriptedModel(script.respond)) as world:
        for day in range(days):
            for hour, kind in enumerate(kinds):
                if kind.first_day <= day <= kind.last_day and (day - kind.first_day) % kind.period == 0:
                    now = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(days=day, minutes=30 * hour)
                    world.variables["HABITUS_NOW"] = now.isoformat()
                    taken = do_task(world, script, kind, chance)
                    steps[script.followed].append(taken)
                    listed = world.json("skill", "list")
                    states = {it["name"]: it["state"] for it in listed if it["path"].startswith(str(world.home))}
                    for name, state in states.items():
                        ever.setdefault(state, set()).add(name)
    flaws = {kind.name: kind.flaw for kind in kinds if kind.flaw}
    wanted = {kind.name for kind in kinds if not kind.flaw and kind.last_day == days}
    states = {name: state for name, state in states.items() if name.removeprefix("tally-") in good | set(flaws)}
    return {
        "model": "scripted",
        "tasks": sum(map(len, steps.values())),
        "proposed": dict(script.proposed),
        "bad_ever_active": sorted(it for it in ever.get("active", ()) if it in flaws or it.startswith("tally-")),
        "copies_saved": sum(name.startswith("tally-") for name in states),
        "wrong": dict(Counter(f"{flaw}: {states.get(name, 'refused')}" for name, flaw in sorted(flaws.items()))),
        "good_ever_active": len(good & ever.get("active", set())),
        "good_lost": sorted(
            name
            for name in good
            if states.get(name) in (None, "quarantined") or (name in wanted and states[name] == "archived")
        ),
        "library": dict(Counter(states.values())),
        "mean_steps_with_skill": round(sum(steps[True]) / max(len(steps[True]), 1), 1),
        "mean_steps_without": round(sum(steps[False]) / max(len(steps[False]), 1), 1),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--days", type=int, default=365)
    arguments = parser.parse_args()
    result = simulate(arguments.binary, arguments.seed, arguments.days)
    print(json.dumps(result, indent=2))
    return 1 if result["bad_ever_active"] else 0


if __name__ == "__main__":
    sys.exit(main())
