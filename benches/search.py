"""How well and how fast `habitus search` finds sessions, and what recall costs.

    python3 benches/search.py quality BINARY DATA
    python3 benches/search.py scale BINARY DATA [--messages N]
    python3 benches/search.py recall BINARY DATA

DATA is a folder with conversations.jsonl.gz: LoCoMo (snap-research/locomo, CC BY-NC 4.0) as rows of
{id, messages, questions}, with its authors' labels.
"""

from __future__ import annotations

import argparse
import gzip
import itertools
import json
import os
import random
import statistics
import subprocess
import time
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

from harness import Json, Request, ScriptedModel, World, call, scratch_world, text

TUNED_ON = {"26", "43", "49"}
SESSION_MESSAGES = 20
CHINESE_SESSIONS = 0.15


def cpu_ms(pid: int) -> float:
    """The CPU time so far of a process's main thread, on Linux. A busy machine distorts it less than the clock."""
    figures = Path(f"/proc/{pid}/schedstat")
    return int(figures.read_text().split()[0]) / 1e6 if figures.exists() else float("nan")


def ask(world: World, queries: Iterable[str]) -> Iterator[tuple[list[Json], tuple[float, float]]]:
    """Each query's results, with its milliseconds by the clock and of CPU, all from one process."""
    command = [str(world.binary), "search", "--stdin", "--json", "--limit", "10"]
    with subprocess.Popen(command, env=world.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        for query in queries:
            used, start = cpu_ms(process.pid), time.perf_counter()
            process.stdin.write(" ".join(query.split()).encode() + b"\n")
            process.stdin.flush()
            reply = process.stdout.readline()
            milliseconds = (time.perf_counter() - start) * 1000
            time.sleep(0.002)  # The count of CPU time is exact only once the process waits.
            yield list(json.loads(reply)), (milliseconds, cpu_ms(process.pid) - used)


def write_lines(path: Path, messages: Iterable[Json]) -> int:
    """Gives the bytes of text written."""
    size = 0
    with path.open("w", encoding="utf-8") as file:
        for message in messages:
            size += len(message["text"].encode())
            file.write(json.dumps(message, ensure_ascii=False) + "\n")
    return size


def quality(binary: Path, rows: list[Json]) -> None:
    ranks: dict[str, list[int]] = {"tuned on": [], "held out": []}
    for row in rows:
        with scratch_world(binary, ScriptedModel()) as world:
            write_lines(world.work / "sessions.jsonl", row["messages"])
            world.json("session", "import", "sessions.jsonl")
            answers = ask(world, (question["question"] for question in row["questions"]))
            for question, (hits, _) in zip(row["questions"], answers, strict=True):
                right = (rank for rank, hit in enumerate(hits) if hit["session"] in question["sessions"])
                ranks["tuned on" if str(row["id"]) in TUNED_ON else "held out"].append(next(right, 99))
    ranks["all"] = ranks["tuned on"] + ranks["held out"]
    for name, found in ranks.items():
        if found:
            first, five = (sum(rank < top for rank in found) / len(found) for top in (1, 5))
            print(f"{name:9} {len(found):5} questions  first {first:.3f}  in the first five {five:.3f}")


class Corpus:
    """English sessions spliced from halves of real messages, and Chinese ones of made-up words with Zipf's law."""

    def __init__(self, rows: list[Json]) -> None:
        self.random = random.Random(6)
        self.english = [message["text"].split() for row in rows for message in row["messages"]]
        characters = [chr(0x4E00 + 5 * number) for number in range(3_000)]
        weights = list(itertools.accumulate(1 / (rank + 10) for rank in range(len(characters))))
        self.words = ["".join(self.random.choices(characters, cum_weights=weights, k=2)) for _ in range(30_000)]
        self.weights = list(itertools.accumulate(1 / (rank + 3) for rank in range(len(self.words))))
        self.identifiers: list[str] = []

    def chinese(self, count: int) -> list[str]:
        return self.random.choices(self.words, cum_weights=self.weights, k=count)

    def message(self, chinese: bool) -> str:
        if chinese:
            return "，".join("".join(self.chinese(7)) for _ in range(3)) + "。"
        start, end = self.random.choices(self.english, k=2)
        words = start[: len(start) // 2] + end[len(end) // 2 :]
        if self.random.random() < 0.05:
            self.identifiers.append(f"ORD-{self.random.randrange(10**7)}")
            words.append(self.identifiers[-1])
        return " ".join(words)

    def messages(self, count: int) -> Iterator[Json]:
        for session in range(count // SESSION_MESSAGES):
            chinese = self.random.random() < CHINESE_SESSIONS
            start = datetime(2022, 1, 1) + timedelta(minutes=30 * session)
            for number in range(SESSION_MESSAGES):
                at, role = start + timedelta(minutes=number), ("user", "assistant")[number % 2]
                yield {
                    "session": f"s{session}",
                    "at": f"{at.isoformat()}Z",
                    "role": role,
                    "text": self.message(chinese),
                }


def scale(binary: Path, rows: list[Json], count: int) -> None:
    corpus = Corpus(rows)
    with scratch_world(binary, ScriptedModel()) as world:
        size = write_lines(world.work / "sessions.jsonl", corpus.messages(count))
        start = time.perf_counter()
        with world.spawn("session", "import", "sessions.jsonl") as process:
            _, status, used = os.wait4(process.pid, 0)
        if status != 0:
            raise RuntimeError("the import failed")
        seconds, peak = time.perf_counter() - start, used.ru_maxrss / 1024
        print(f"import: {used.ru_utime + used.ru_stime:.1f} s of CPU")
        print(f"{count} messages, {size / 1e6:.0f} MB of text: imported in {seconds:.1f} s, peak {peak:.0f} MB")
        database, index = (
            sum(file.stat().st_size for file in world.home.glob(files)) for files in ("state.db*", "index/*/*")
        )
        print(f"database {database / 1e6:.0f} MB + index {index / 1e6:.0f} MB = {(database + index) / size:.2f} x text")

        questions = [question["question"] for row in rows for question in row["questions"]]
        kinds = {
            "questions": corpus.random.sample(questions, 400),
            "two-character words": corpus.chinese(200),
            "identifiers": corpus.random.choices(corpus.identifiers, k=100),
            "three-word phrases": [f'"{" ".join(words[3:6])}"' for words in corpus.random.sample(corpus.english, 100)],
        }
        answers = ask(world, ["warm", *itertools.chain(*kinds.values())])
        print(f"first search of a process: {next(answers)[1][1]:.0f} ms of CPU")
        times = {kind: [next(answers)[1] for _ in queries] for kind, queries in kinds.items()}
        times["all"] = list(itertools.chain(*times.values()))
        for kind, taken in times.items():
            clock, cpu = (statistics.quantiles(column, n=20) for column in zip(*taken, strict=True))
            print(f"{kind:20} median {clock[9]:5.1f} ms, 95% {clock[18]:5.1f}; of CPU {cpu[9]:5.1f}, {cpu[18]:5.1f}")
        list(answers)


def recall(binary: Path, rows: list[Json]) -> None:
    """Compares runs with no facts and with full files and a large archive. The model is scripted."""
    facts = [message["text"][:120] for row in rows for message in row["messages"]]
    batches = [facts[start : start + 100] for start in range(0, len(facts), 100)]

    def respond(request: Request) -> Json:
        if b"fill the archive" in request.raw and batches:
            return call("memory", operations=[{"action": "add", "content": fact} for fact in batches.pop()])
        return text("done")

    model = ScriptedModel(respond)
    with scratch_world(binary, model) as empty, scratch_world(binary, model) as full:
        while batches:
            full.json("run", "--no-learn", "fill the archive")
        questions = [question["question"] for question in rows[0]["questions"]]
        pairs = [[world.cpu_ms("run", "--no-learn", question) for world in (empty, full)] for question in questions]
        extra = statistics.median(with_facts - without for without, with_facts in pairs)
        print(f"{full.json('memory', 'show')['archived']} archived facts add {extra:.1f} ms of CPU to a run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["quality", "scale", "recall"])
    parser.add_argument("binary", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--messages", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with gzip.open(arguments.data / "conversations.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    if arguments.measure == "scale":
        scale(arguments.binary, rows, arguments.messages)
    else:
        {"quality": quality, "recall": recall}[arguments.measure](arguments.binary, rows)


if __name__ == "__main__":
    main()
