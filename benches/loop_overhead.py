"""What the inner loop itself costs, measured against a scripted model that answers at once.

python3 benches/loop_overhead.py target/release/habitus
"""

from __future__ import annotations

import argparse
import json
import os
import pty
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from statistics import median

from harness import Json, Request, ScriptedModel, call, scratch_world, text

FIRST_REQUEST_BYTES = 10_000
STEP_MS = 2.0
LONG_TURN_STEPS = 500
SAMPLE_STEPS = 50
# Nothing is started or contacted for these: being configured is what gets their tools offered.
EVERY_TOOL = """\
web: {search: {provider: searxng, base_url: "URL"}}
browser: {command: /bin/false}
mcp: {notes: {command: /bin/false}}
"""


def first_request(binary: Path) -> Request:
    """On a terminal, since `clarify` is offered only when someone can answer."""
    model = ScriptedModel()
    with scratch_world(binary, model, "  context_length: 128000\n" + EVERY_TOOL.replace("URL", model.url)) as world:
        controller, terminal = pty.openpty()
        command = [str(world.binary), "run", "hello"]
        subprocess.run(
            command, cwd=world.work, env=world.env, stdin=terminal, stdout=terminal, stderr=terminal, check=True
        )
        os.close(controller)
        os.close(terminal)
    return model.requests[0]


def step_times(binary: Path, working_tokens: int) -> list[float]:
    """Milliseconds from each reply to the next request: the journal, a `read_file` call, and HTTP both ways."""
    steps = LONG_TURN_STEPS + SAMPLE_STEPS
    numbers = iter(range(steps))

    def respond(request: Request) -> Json:
        number = next(numbers, None) if request.purpose == "turn" else None
        return text("done") if number is None else call("read_file", path=f"{number}.txt")

    model = ScriptedModel(respond)
    config = f"  context_length: 1000000\nbudget: {{steps: 1000, daily_tokens: {10**12}}}\n"
    with scratch_world(binary, model, config + f"compaction: {{working_tokens: {working_tokens}}}") as world:
        for number in range(steps):
            (world.work / f"{number}.txt").write_text(f"This is file {number}.\n" * 10, encoding="utf-8")
        report = world.json("run", "--no-learn", "read every file")
    last = [request for request in model.requests if request.purpose == "turn"][-1]
    if report["steps"] != steps + 1 or f"This is file {steps - 1}." not in last.raw.decode():
        raise RuntimeError(f"the turn did not read its files: {report}")
    return [(after.received - before.answered) * 1000 for before, after in pairwise(model.requests)]


def step_overhead(binary: Path, working_tokens: int, runs: int) -> tuple[float, float]:
    """The median step among the first, and among those after the 500th."""
    turns = [step_times(binary, working_tokens) for _ in range(runs)]
    start = median(ms for times in turns for ms in times[:SAMPLE_STEPS])
    return start, median(ms for times in turns for ms in times[-SAMPLE_STEPS:])


def hello_cpu_ms(binary: Path, runs: int) -> float:
    with scratch_world(binary, ScriptedModel(), "  context_length: 128000") as world:
        world.json("run", "set up the home")
        return median(world.cpu_ms("run", "hello") for _ in range(runs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--runs", type=int, default=5, help="long turns to take the median over")
    arguments = parser.parse_args()

    first = first_request(arguments.binary)
    tools = {tool["function"]["name"]: len(json.dumps(tool, separators=(",", ":"))) for tool in first.body["tools"]}
    start, late = step_overhead(arguments.binary, 64_000, arguments.runs)
    _, uncompacted = step_overhead(arguments.binary, 500_000, arguments.runs)
    rows = [
        (f"first request with {len(tools)} tools, bytes", len(first.raw), FIRST_REQUEST_BYTES),
        ("a step at the start, ms", start, STEP_MS),
        (f"a step after {LONG_TURN_STEPS}, ms", late, 2 * STEP_MS),
        ("the same with compaction off, ms", uncompacted, 2 * STEP_MS),
    ]
    for name, value, target in rows:
        print(f"{name:<38}{round(value, 2):>8}   target under {target:g}: {'met' if value < target else 'MISSED'}")
    print(f"{'a late step over an early one':<38}{late / start:>8.2f}")
    print(f"{'CPU for hello, ms':<38}{hello_cpu_ms(arguments.binary, 4 * arguments.runs):>8.1f}")
    print("bytes of each tool:", ", ".join(f"{name} {size}" for name, size in tools.items()))
    return 0 if all(value < target for _, value, target in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
