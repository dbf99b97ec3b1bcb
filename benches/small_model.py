"""How many everyday tasks the embedded model gets right, through `habitus run` and the real tools.

python3 benches/small_model.py target/release/habitus
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import World
from small_model_tasks import ONE_TOOL, TUNING, TWO_STEP, Task

SMOL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SETS = {"one-tool": ONE_TOOL, "two-step": TWO_STEP, "tuning": TUNING}


@contextmanager
def embedded_world(binary: Path, model: str, threads: int | None, max_output: int) -> Iterator[World]:
    """A fresh home. Models are kept between runs, wherever the HF_* variables say or else in ~/.cache."""
    passed = {name: value for name, value in os.environ.items() if re.match(r"(?i)HF_|SSL_CERT_|\w+_proxy", name)}
    passed.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    name = str(Path(model).resolve()) if Path(model).exists() else model
    with tempfile.TemporaryDirectory(prefix="habitus-bench-") as root:
        world = World(binary.resolve(), Path(root), passed)
        world.home.mkdir()
        world.work.mkdir()
        chosen = {"provider": "embedded", "name": name, "max_output": max_output}
        # A small model may invent an address to fetch.
        settings = {"model": chosen, "embedded": {"threads": threads}, "sandbox": {"network": False}}
        (world.home / "config.yaml").write_text(json.dumps(settings), encoding="utf-8")
        yield world


def holds(folder: Path, name: str, pattern: str | None) -> bool:
    path = folder / name
    if pattern is None:
        return not path.exists()
    if name.endswith("/"):
        return path.is_dir()
    return path.is_file() and bool(re.fullmatch(pattern, path.read_text(encoding="utf-8").strip(), re.I | re.S))


def is_right(task: Task, answer: str, steps: int, folder: Path) -> bool:
    """The answer and the folder are as asked, and no other file that was there has changed."""
    untouched = {name: re.escape(text.strip()) for name, text in task.folder.items()}
    return (
        (steps > 1) == task.needs_tool
        and all(re.search(pattern, answer, re.I) for pattern in task.says)
        and not any(re.search(pattern, answer, re.I) for pattern in task.never_says)
        and all(holds(folder, name, pattern) for name, pattern in (untouched | task.leaves).items())
    )


def attempt(world: World, task: Task) -> tuple[bool, float]:
    shutil.rmtree(world.work)
    for name, text in task.folder.items():
        (world.work / name).parent.mkdir(parents=True, exist_ok=True)
        (world.work / name).write_text(text, encoding="utf-8")
    started = time.monotonic()
    stdout, stderr = world.spawn("run", "--no-learn", "--json", task.prompt).communicate()
    seconds = time.monotonic() - started
    report = json.loads(stdout)
    right = report.get("exit") == "answered" and is_right(task, report["answer"], report["steps"], world.work)
    print(f"{'right' if right else 'WRONG'} {seconds:4.0f} s  {task.prompt}")
    for line in [*stderr.splitlines(), repr(report.get("answer"))]:
        print(f"{'':14}{line}", flush=True)
    return right, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--model", default=SMOL, help="a Hugging Face name or a path")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["one-tool", "two-step"])
    parser.add_argument("--only", nargs="+", type=int, help="positions in each set, from 0")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    totals = []
    with embedded_world(arguments.binary, arguments.model, arguments.threads, max_output=200) as world:
        for name in arguments.sets:
            tasks = [SETS[name][position] for position in arguments.only or range(len(SETS[name]))]
            rights, seconds = zip(*(attempt(world, task) for task in tasks), strict=True)
            totals.append(f"{name}: {sum(rights)} of {len(tasks)} right, median {statistics.median(seconds):.0f} s")
    print("\n".join(totals))


if __name__ == "__main__":
    main()
