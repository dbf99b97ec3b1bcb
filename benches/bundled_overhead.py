"""What the bundled skills cost: bytes of the first request and CPU time, with them and without.

python3 benches/bundled_overhead.py BINARY

The model is scripted and answers at once, so the times are Habitus's own.
"""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from harness import ScriptedModel, scratch_world

HOMES = 15
TASK = "Draw a diagram of this codebase."
MESSAGES = {"first_hello": "hello", "first_task": TASK, "hello": "hello", "task": TASK}


def main(binary: Path) -> None:
    model = ScriptedModel()
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    # Taking turns spreads any drift in the machine's speed over both.
    for _ in range(HOMES):
        for side, setting, expected in [("without", "false", False), ("with", "true", True)]:
            with scratch_world(binary, model, f"skills: {{bundled: {setting}}}") as world:
                world.variables["HABITUS_BUNDLED_SKILLS"] = "on"
                for label, message in MESSAGES.items():
                    figures[side][f"{label}_cpu_ms"].append(world.cpu_ms("run", "--no-learn", message))
                    figures[side][f"{label}_request_bytes"].append(len(model.requests[-1].raw))
                if bool(world.json("skill", "list")) != expected:
                    sys.exit(f"the library is wrong for the run {side} bundled skills")
    report = {side: {name: round(median(values), 1) for name, values in own.items()} for side, own in figures.items()}
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
