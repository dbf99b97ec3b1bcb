"""What a library costs: bytes of the first request and CPU time, with none, all the real skills, and 10,000.

python3 benches/skill_overhead.py BINARY DATA

The model is scripted and answers at once, so the times are Habitus's own.
"""

from __future__ import annotations

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from harness import Json, ScriptedModel, scratch_world
from skill_retrieval import install, rows

RUNS = 21
MESSAGES = {"hello": "hello", "task": "Redact the authors' names from paper.pdf, then make a pivot table in Excel."}


def main(binary: Path, data: Path) -> None:
    skills, model = rows(data / "skills.jsonl.gz"), ScriptedModel()
    with ExitStack() as stack:
        worlds = {count: stack.enter_context(scratch_world(binary, model)) for count in (0, len(skills), 10_000)}
        report: dict[int, Json] = {count: {} for count in worlds}
        for count, world in worlds.items():
            install(world, skills, count)
            # The first task reads, stores and indexes every skill.
            for label, message in MESSAGES.items():
                report[count][f"first_{label}_cpu_ms"] = round(world.cpu_ms("run", message), 1)
            report[count]["loaded"] = len(world.json("skill", "list"))
        for label, message in MESSAGES.items():
            times: dict[int, list[float]] = {count: [] for count in worlds}
            # Taking turns spreads any drift in the machine's speed over all sizes.
            for _ in range(RUNS):
                for count, world in worlds.items():
                    times[count].append(world.cpu_ms("run", "--no-learn", message))
                    report[count][f"{label}_request_bytes"] = len(model.requests[-1].raw)
            for count in worlds:
                report[count][f"{label}_cpu_ms"] = round(median(times[count]), 1)
                report[count][f"{label}_cpu_ratio"] = round(median(times[count]) / median(times[0]), 2)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
