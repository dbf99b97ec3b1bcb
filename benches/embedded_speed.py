"""The embedded model's speed and memory beside llama.cpp's, and how much sooner a second run starts its answer.

python3 benches/embedded_speed.py target/release/habitus llama-server smol-Q4_K_M.gguf

Linux only. Give it a llama-server built for this processor. Times are given by the clock, which needs an idle
machine, and in CPU seconds, which with `--threads 1` hold on a busy one too.
"""

from __future__ import annotations

import argparse
import bisect
import json
import os
import re
import subprocess
import threading
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from harness import World, free_port
from small_model import embedded_world

WRITTEN_TOKENS = 48
PATIENCE_SECONDS = 900


@dataclass
class Span:
    seconds: float
    cpu_seconds: float

    def rate(self, tokens: int) -> str:
        return f"{tokens / self.seconds:.1f} tokens/s ({tokens / self.cpu_seconds:.1f} a CPU second)"


@dataclass
class Measured:
    read: int
    written: int
    reading: Span
    writing: Span
    until_first_word: Span
    resident_gb: float

    def __str__(self) -> str:
        speeds = f"reads {self.reading.rate(self.read)}, writes {self.writing.rate(self.written)}"
        return f"{speeds}, {self.resident_gb:.2f} GB resident"


class Watched:
    """A process whose CPU time is sampled until its reply is finished."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process, self.samples = process, [(time.monotonic(), 0.0)]
        self.finished = threading.Event()
        self.sampler = threading.Thread(target=self.sample, daemon=True)
        self.sampler.start()

    def sample(self) -> None:
        while not self.finished.wait(0.02):
            fields = Path(f"/proc/{self.process.pid}/stat").read_text(encoding="utf-8").rpartition(")")[2].split()
            self.samples.append((time.monotonic(), (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")))

    def span(self, start: float, end: float) -> Span:
        first, last = (self.samples[max(bisect.bisect(self.samples, (at, 0.0)) - 1, 0)][1] for at in (start, end))
        return Span(end - start, last - first)

    def finish(self, read: int, reading_ms: float, written: int, writing_ms: float) -> Measured:
        """Ends the process, which has just written its last token."""
        end = time.monotonic()
        self.finished.set()
        self.sampler.join()
        self.process.kill()
        resident_gb = os.wait4(self.process.pid, 0)[2].ru_maxrss * 1024 / 1e9
        turn = end - writing_ms / 1000
        reading, waiting = self.span(turn - reading_ms / 1000, turn), self.span(self.samples[0][0], turn)
        return Measured(read, written, reading, self.span(turn, end), waiting, resident_gb)


def logged_replies(world: World) -> list[dict[str, int]]:
    lines = [line for log in sorted(world.home.glob("logs/*")) for line in log.read_text(encoding="utf-8").splitlines()]
    replies = [line for line in lines if "the embedded model replied" in line]
    return [{name: int(number) for name, number in re.findall(r"(\w+)=(\d+)", line)} for line in replies]


def run_habitus(world: World, prompt: str) -> Measured:
    """Measures a new process up to the end of its first reply."""
    earlier = len(logged_replies(world))
    process = world.spawn("run", "--no-learn", prompt)
    watched = Watched(process)
    while not (replies := logged_replies(world)[earlier:]):
        if process.poll() is not None:
            raise RuntimeError(f"habitus ended without a reply: {process.communicate()[1]}")
        time.sleep(0.02)
    reply = replies[0]
    return watched.finish(reply["input"] - reply["cached"], reply["reading_ms"], reply["output"], reply["writing_ms"])


def run_llama(server: Path, model: Path, threads: int, tokens: int) -> Measured:
    """Reads as many tokens as Habitus did, then writes as many."""
    port, quiet = free_port(), subprocess.DEVNULL
    options = f"--host 127.0.0.1 --port {port} --offline --no-ui -c 8192 -np 1 -t {threads} --cache-ram 0".split()
    process = subprocess.Popen([str(server), "-m", str(model), *options], stdout=quiet, stderr=quiet, text=True)
    watched = Watched(process)
    body = {"prompt": list(range(1000, 1000 + tokens)), "n_predict": WRITTEN_TOKENS, "ignore_eos": True, "top_k": 1}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/completion", json.dumps(body).encode())
    direct, deadline = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            timings = json.load(direct.open(request, timeout=PATIENCE_SECONDS))["timings"]
        except OSError:
            time.sleep(0.2)
            continue
        return watched.finish(
            timings["prompt_n"], timings["prompt_ms"], timings["predicted_n"], timings["predicted_ms"]
        )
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
        slow, fast = first.until_first_word, second.until_first_word
        print(f"{Path(model).name}: {first.read} tokens read, {first.written} written, {arguments.threads} threads")
        print(f"  first word after {slow.seconds:.1f} s, and {fast.seconds:.1f} s on a second run", end=" ")
        print(f"({slow.cpu_seconds:.1f} and {fast.cpu_seconds:.1f} CPU seconds)")
        print(f"  habitus    {first}", flush=True)
    print(f"  llama.cpp  {run_llama(arguments.llama_server, arguments.gguf, arguments.threads, first.read)}")


if __name__ == "__main__":
    main()
