"""What the sandbox adds to a command, and the memory that long output costs. The model is scripted.

Usage: python3 benches/command_start.py BINARY
"""

from __future__ import annotations

import os
import statistics
import sys
from itertools import pairwise
from pathlib import Path

from harness import Json, Request, ScriptedModel, call, scratch_world, text

STEPS = 60


def step_cost(binary: Path, mode: str, tool: str, argument: str, template: str) -> str:
    """One tool call and the loop around it: the mean CPU time, children included, and the median time taken."""

    def respond(_: Request) -> Json:
        step = len(model.requests)
        return call(tool, **{argument: template.format(step)}) if step <= STEPS else text("done")

    model = ScriptedModel(respond)
    with scratch_world(binary, model, f"sandbox: {{mode: {mode}}}") as world:
        for step in range(1, STEPS + 1):
            (world.work / f"{step}.txt").write_text("ran\n", encoding="utf-8")
        cpu = world.cpu_ms("run", "--no-learn", "go") / STEPS
    results = [message["content"] for message in model.requests[-1].body["messages"] if message["role"] == "tool"]
    if len(results) != STEPS or not all("ran" in result.splitlines()[0] and len(result) < 200 for result in results):
        raise RuntimeError(f"the calls did not all run: {results[:1]}")
    taken = statistics.median(later.received - earlier.answered for earlier, later in pairwise(model.requests))
    return f"{cpu:5.1f} ms of CPU and {taken * 1000:5.1f} ms a step"


def peak_mib(binary: Path, megabytes: int) -> float:
    command = f"yes 'a line of output' | head -c {megabytes}000000"
    model = ScriptedModel(lambda _: call("terminal", command=command) if len(model.requests) == 1 else text("done"))
    with scratch_world(binary, model) as world, world.spawn("run", "--no-learn", "go") as process:
        _, status, used = os.wait4(process.pid, 0)
    if status != 0 or "a line of output" not in model.requests[-1].body["messages"][-1]["content"]:
        raise RuntimeError("the command did not run")
    return used.ru_maxrss / 1024


def main() -> None:
    binary = Path(sys.argv[1])
    print(f"read_file:              {step_cost(binary, 'workspace', 'read_file', 'path', '{}.txt')}")
    for mode in ("full", "workspace"):
        print(f"terminal, {mode + ':':13} {step_cost(binary, mode, 'terminal', 'command', 'echo ran {}')}")
    for megabytes in (1, 1000):
        print(f"{megabytes:4} MB of output:      {peak_mib(binary, megabytes):6.1f} MiB at the peak")


if __name__ == "__main__":
    main()
