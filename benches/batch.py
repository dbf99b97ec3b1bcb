"""Batches and workers against a scripted model whose replies take 200 ms. It fails if a target is missed.

memory    the peak memory of one large batch
workers   one worker against four, at the same concurrency each
kills     workers, the NATS server and the batch itself are killed while it runs
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import Json, Request, ScriptedModel, World, free_port, scratch_world, text

REPLY_SECONDS = 0.2
FREE = "prices: {scripted: {input: 0, output: 0}}\n"


class Echo(ScriptedModel):
    """Answers a task with its number, and counts how often each was asked."""

    def __init__(self) -> None:
        super().__init__(self.answer)
        self.asked: list[int] = []

    def answer(self, request: Request) -> Json:
        found = re.search(rb"Say (\d+)\.", request.raw)
        assert found
        self.asked.append(int(found[1]))
        self.requests.clear()
        time.sleep(REPLY_SECONDS)
        return text(found[1].decode())


class Service:
    """A process that can be killed and started again."""

    def __init__(self, command: list[str], env: dict[str, str]) -> None:
        self.command, self.env = command, env
        self.start()

    def start(self) -> None:
        nothing = subprocess.DEVNULL
        self.process = subprocess.Popen(self.command, env=self.env, stdin=nothing, stdout=nothing, stderr=nothing)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def wait_for_port(port: int) -> None:
    deadline = time.monotonic() + 30
    while True:
        try:
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.recv(1)
                return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


@contextmanager
def fleet(
    arguments: argparse.Namespace, model: Echo, workers: int, settings: str = ""
) -> Iterator[tuple[World, Service, int, list[Service]]]:
    """A home with its tasks, a NATS server and its port, and workers that each have a home of their own."""
    with ExitStack() as stack:
        port, store = free_port(), stack.enter_context(tempfile.TemporaryDirectory(prefix="habitus-nats-"))
        server = Service([arguments.nats, "-a", "127.0.0.1", "-p", str(port), "-js", "-sd", store], {})
        stack.callback(server.kill)
        wait_for_port(port)
        config = FREE + f"workers: {{url: 'nats://127.0.0.1:{port}', {settings}}}"
        home, *others = (
            stack.enter_context(scratch_world(arguments.binary, model, config)) for _ in range(workers + 1)
        )
        services = []
        for world in others:
            services.append(Service([str(world.binary), "worker", "-j", str(arguments.parallel)], world.env))
            stack.callback(services[-1].kill)
        write_tasks(home, arguments.tasks)
        yield home, server, port, services


def write_tasks(world: World, count: int) -> None:
    lines = (json.dumps({"id": n, "prompt": f"Say {n}.", "expect": n}) + "\n" for n in range(count))
    with (world.work / "tasks.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(lines)


def audit(world: World, count: int) -> tuple[int, int]:
    """The tasks that have no right result, and those that have more than one."""
    rows = map(json.loads, (world.work / "tasks.batch/results.jsonl").read_text(encoding="utf-8").splitlines())
    right = Counter(row["id"] for row in rows if row["outcome"] == "success" and row["answer"] == row["id"])
    return sum(right[str(n)] == 0 for n in range(count)), sum(times > 1 for times in right.values())


def memory(arguments: argparse.Namespace) -> bool:
    with scratch_world(arguments.binary, Echo(), FREE) as world:
        write_tasks(world, arguments.tasks)
        started = time.perf_counter()
        process = Service(
            [str(world.binary), "batch", str(world.work / "tasks.jsonl"), "-j", str(arguments.parallel)], world.env
        ).process
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        mebibytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        lost, doubled = audit(world, arguments.tasks)
        stored = sum(file.stat().st_size for file in world.home.glob("state.db*"))
    cpu_ms = (used.ru_utime + used.ru_stime) * 1000 / arguments.tasks
    print(f"{arguments.tasks} tasks, {arguments.parallel} at once: {seconds:.1f} s, {mebibytes:.0f} MiB at the peak")
    print(f"each: {cpu_ms:.1f} ms of CPU, {stored / arguments.tasks / 1000:.1f} kB in state.db; {lost} lost")
    return status == 0 and mebibytes < 300 and lost == doubled == 0


def workers(arguments: argparse.Namespace) -> bool:
    seconds = {}
    for count in (1, 4):
        with fleet(arguments, Echo(), count) as (home, *_):
            started = time.perf_counter()
            home.json("batch", "tasks.jsonl", "--workers")
            seconds[count] = time.perf_counter() - started
            if audit(home, arguments.tasks) != (0, 0):
                return False
        print(f"{count} x {arguments.parallel} at once: {arguments.tasks} tasks in {seconds[count]:.1f} s")
    print(f"four workers are {seconds[1] / seconds[4]:.2f} times as fast as one")
    return seconds[1] / seconds[4] >= 3.5


def kills(arguments: argparse.Namespace) -> bool:
    chance, model = random.Random(arguments.seed), Echo()
    killed: Counter[str] = Counter()
    with fleet(arguments, model, 4, "claim_seconds: 3") as (home, server, port, services):
        batch = Service([str(home.binary), "batch", str(home.work / "tasks.jsonl"), "--workers"], home.env)
        try:
            victims = ["worker", "worker", "server", "worker", "worker", "batch"]
            # Spread over the work and not over time, so that every kill falls in mid-batch on any machine.
            for number in range(arguments.kills):
                while len(set(model.asked)) < arguments.tasks * (number + 1) / (arguments.kills + 1):
                    if batch.process.poll() is not None:
                        raise RuntimeError(f"the batch ended early, with status {batch.process.returncode}")
                    time.sleep(0.02)
                time.sleep(chance.uniform(0, REPLY_SECONDS))
                victim = victims[number % len(victims)]
                service = {"server": server, "batch": batch}.get(victim) or chance.choice(services)
                service.kill()
                service.start()
                killed[victim] += 1
                wait_for_port(port)
                # One that was starting just as the server went has given up, as it should.
                for other in [batch, *services]:
                    if victim == "server" and other.process.poll():
                        other.start()
            status = batch.process.wait(timeout=600)
        finally:
            batch.kill()
        lost, doubled = audit(home, arguments.tasks)
        exported = home.spawn("batch", "export", "tasks.jsonl").communicate()[0].count("\n")
    print(f"{arguments.tasks} tasks; kills: {dict(killed)}")
    print(f"{lost} lost, {doubled} recorded twice, {exported} trajectories")
    print(f"{len(model.asked) - arguments.tasks} model calls were made again for work that a kill cut off")
    return status == 0 and lost == doubled == 0 and exported == arguments.tasks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--nats", default=shutil.which("nats-server") or "/usr/sbin/nats-server")
    commands = parser.add_subparsers(required=True)
    for run, tasks, parallel in [(memory, 10_000, 128), (workers, 2_000, 8), (kills, 3_000, 8)]:
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        command.add_argument("--tasks", type=int, default=tasks)
        command.add_argument("--parallel", type=int, default=parallel, help="tasks at once in each process")
        if run is kills:
            command.add_argument("--kills", type=int, default=30)
            command.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if not arguments.run(arguments):
        sys.exit("The target is missed.")


if __name__ == "__main__":
    main()
