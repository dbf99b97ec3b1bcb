"""How many real skills load, and how often the right one is first.

python3 benches/skill_retrieval.py BINARY DATA

DATA holds skills.jsonl.gz ({folder, text}) and skill-tasks.jsonl.gz ({id, task, folders}).
"""

from __future__ import annotations

import gzip
import json
import re
import sys
import time
from pathlib import Path
from statistics import mean, median

from harness import Json, ScriptedModel, World, scratch_world

SMALL_TALK = ["hello", "hi there!", "thanks, that was great", "good morning", "how are you?", "ok", "你好", "谢谢"]


def rows(path: Path) -> list[Json]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def install(world: World, skills: list[Json], count: int) -> None:
    """Writes `count` skills. Past the real ones they come round again, under new names."""
    for number in range(count):
        lap, place = divmod(number, len(skills))
        folder, text = skills[place]["folder"], skills[place]["text"]
        if lap:
            folder = f"v{lap}-{folder}"
            text = re.sub(r"(?m)^name:.*", f"name: {folder}", text, count=1)
        (world.home / "skills" / folder).mkdir(parents=True)
        (world.home / "skills" / folder / "SKILL.md").write_bytes(text.encode())


def hinted(world: World, model: ScriptedModel, message: str) -> list[str]:
    """The skills that the router appended to a message."""
    world.json("run", "--no-learn", message)
    _, _, hint = str(model.requests[-1].body["messages"][-1]["content"]).partition("[Skills that may")
    return re.findall(r"(?m)^- ([^\s:]+)", hint)


def main(binary: Path, data: Path) -> None:
    skills, tasks, model = rows(data / "skills.jsonl.gz"), rows(data / "skill-tasks.jsonl.gz"), ScriptedModel()
    with scratch_world(binary, model) as world:
        install(world, skills, len(skills))
        folders = {skill["name"]: Path(skill["path"]).name for skill in world.json("skill", "list")}
        ranks, times, hints = [], [], []
        for task in tasks:
            start = time.perf_counter()
            found = [folders[skill["name"]] for skill in world.json("skill", "find", task["task"], "--limit", "50")]
            times.append((time.perf_counter() - start) * 1000)
            ranks.append(next((rank for rank, folder in enumerate(found, 1) if folder in task["folders"]), 10**9))
            hints.append([folders[name] in task["folders"] for name in hinted(world, model, task["task"])])
        report = {
            "skills": len(skills),
            "loaded": len(folders),
            "tasks": len(tasks),
            "right_first": sum(rank == 1 for rank in ranks),
            "right_in_three": sum(rank <= 3 for rank in ranks),
            "mean_reciprocal_rank": round(mean(1 / rank for rank in ranks), 3),
            "hints_given": sum(bool(hint) for hint in hints),
            "hints_with_a_right_skill": sum(any(hint) for hint in hints),
            "hints_for_small_talk": sum(bool(hinted(world, model, message)) for message in SMALL_TALK),
            "median_find_ms": round(median(times), 1),
        }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
