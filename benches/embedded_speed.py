"""The embedded model's speed and memory beside llama.cpp's, and how much sooner a second run starts its answer.

python3 benches/embedded_speed.py target/release/habitus llama-server smol-Q4_K_M.gguf

Give it a llama-server built for this processor, and an idle machine.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from harness import World, free_port
from small_model import embedded_world

WRITTEN_TOKENS = 48
PATIENCE_SECONDS = 900


@dataclass
class Measured:
    read: int
    reading_seconds: float
    written: int
    writing_seconds: float
    resident_gb: float
    first_word_seconds: float = 0.0

    def speeds(self) -> str:
        reading, writing = self.read / self.reading_seconds, self.written / self.writing_seconds
        return f"reads {reading:5.1f} tokens/s, writes {writing:4.1f} tokens/s, {self.resident_gb:.2f} GB resident"


def stop(process: subprocess.Popen[str]) -> float:
    """Ends a process, and gives its peak resident memory in GB."""
    process.kill()
    peak = os.wait4(process.pid, 0)[2].ru_maxrss
    return peak / 1e9 if sys.platform == "darwin" else peak * 1024 / 1e9


def logged_replies(world: World) -> list[dict[str, int]]:
    lines = [line for log in sorted(world.home.glob("logs/*")) for line in log.read_text(encoding="utf-8").splitlines()]
    replies = [line for line in lines if "the embedded model replied" in line]
    return [{name: int(number) for name, number in re.findall(r"(\w+)=(\d+)", line)} for line in replies]


def run_habitus(world: World, prompt: str) -> Measured:
    """Measures a new process up to the end of its first reply."""
    earlier, started = len(logged_replies(world)), time.monotonic()
    process = world.spawn("run", "--no-learn", prompt)
    while not (replies := logged_replies(world)[earlier:]):
        if process.poll() is not None:
            raise RuntimeError(f"habitus ended without a reply: {process.communicate()[1]}")
        time.sleep(0.02)
    reply, elapsed = replies[0], time.monotonic() - started
    read, writing = reply["input"] - reply["cached"], reply["writing_ms"] / 1000
    return Measured(read, reply["reading_ms"] / 1000, reply["output"], writing, stop(process), elapsed - writing)


def run_llama(server: Path, model: Path, threads: int, tokens: int) -> Measured:
    """Reads as many tokens as Habitus did, then writes as many."""
    port, quiet = free_port(), subprocess.DEVNULL
    options = f"--host 127.0.0.1 --port {port} --offline --no-ui -c 8192 -np 1 -t {threads} --cache-ram 0".split()
    process = subprocess.Popen([str(server), "-m", str(model), *options], stdout=quiet, stderr=quiet, text=True)
    body = {"prompt": list(range(1000, 1000 + tokens)), "n_predict": WRITTEN_TOKENS, "ignore_eos": True, "top_k": 1}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/completion", json.dumps(body).encode())
    direct, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            timings = json.load(direct.open(request, timeout=PATIENCE_SECONDS))["timings"]
        except OSError:
            time.sleep(0.2)
            continue
        reading, writing = timings["prompt_ms"] / 1000, timings["predicted_ms"] / 1000
        return Measured(timings["prompt_n"], reading, timings["predicted_n"], writing, stop(process))
    process.kill()
    raise RuntimeError("llama-server gave no answer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("llama_server", type=Path)
    parser.add_argument("gguf", type=Path, help="the file that both run")
    parser.add_argument("--also", nargs="+", default=[], help="more GGUF files, for Habitus alone")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    for model in [*arguments.also, str(arguments.gguf)]:
        with embedded_world(arguments.binary, model, arguments.threads, WRITTEN_TOKENS) as world:
            first = run_habitus(world, "Tell me a long story about a lighthouse.")
            second = run_habitus(world, "Tell me a long story about a river.")
        slow, fast = first.first_word_seconds, second.first_word_seconds
        print(f"{Path(model).name}: {first.read} tokens read, {first.written} written, {arguments.threads} threads")
        print(f"  first word after {slow:.1f} s, and {fast:.1f} s on a second run: {slow / fast:.1f} times sooner")
        print(f"  habitus    {first.speeds()}", flush=True)
    print(f"  llama.cpp  {run_llama(arguments.llama_server, arguments.gguf, arguments.threads, first.read).speeds()}")


if __name__ == "__main__":
    main()
