"""A year of daily runs of one job, with learning on and off, against a scripted model.

    python3 benches/habit_year.py BINARY [--days 365]

The agent fetches a page, works on it and answers, in three model calls. The page's figures change every day.
"""

import argparse
import datetime
import random
from pathlib import Path

from harness import Handler, Json, Request, ScriptedModel, Server, call, scratch_world, text

SKILL = """---
name: daily-total
description: Adds up the day's orders. Use when the daily total is asked for.
---
## Goal
The total of today's orders.
## Steps
1. Fetch the orders, one figure to a line.
2. Add them up, and answer `Total <sum>`.
## Pitfalls
None.
## Verification
The total is a number.
"""
CHECK = "#!/bin/sh\ngrep -Eq '^Total [0-9]+'\n"


class Orders(Server):
    figures: list[int] = []


class Page(Handler):
    server: Orders

    def do_GET(self) -> None:
        self.reply(200, "".join(f"{figure}\n" for figure in self.server.figures).encode())


def review_reply(url: str, with_summary: bool) -> Json:
    run = f"""#!/bin/sh\nset -e\nall=$(habitus tool web_extract '{{"url": "{url}"}}')\n"""
    run += 'echo "Total $(($(echo "$all" | paste -sd+)))"\n'
    run += 'echo "$all" | habitus ask "Describe the day in a sentence"\n' if with_summary else ""
    writes = [
        call("skill_manage", action="create", name="daily-total", content=SKILL),
        call("skill_manage", action="write_file", name="daily-total", file_path="scripts/run", file_content=run),
        call("skill_manage", action="write_file", name="daily-total", file_path="scripts/check", file_content=CHECK),
    ]
    return {"tool_calls": [write["tool_calls"][0] | {"index": index} for index, write in enumerate(writes)]}


def live_a_year(binary: Path, days: int, learning: bool, with_summary: bool) -> Json:
    orders, dice = Orders(Page), random.Random(1)

    def respond(request: Request) -> Json:
        results = [message["content"] for message in request.body["messages"] if message["role"] == "tool"]
        if request.purpose == "review":
            return text("Wrote it.") if len(results) > 2 else review_reply(orders.url, with_summary)
        if request.purpose == "judge":
            return text('{"reason": "the same", "equivalent": true}')
        if request.purpose == "ask":
            return text("An ordinary day.")
        if not results:
            return call("web_extract", url=orders.url)
        if len(results) == 1:
            figures = "+".join(line for line in results[0].splitlines() if line.isdigit())
            return call("terminal", command=f"echo Total $(({figures}))")
        return text(results[1].splitlines()[0] + ("\nMuch like any other day." if with_summary else ""))

    model = ScriptedModel(respond)
    config = f"learning: {{enabled: {learning}}}\nweb: {{allow_private: '{orders.url.removeprefix('http://')}'}}"
    with scratch_world(binary, model, config) as world:
        world.json("job", "add", "total", f"Add up the orders at {orders.url}", "--schedule", "@daily")
        by_habit = wrong = 0
        for day in range(days):
            world.variables["HABITUS_NOW"] = f"{datetime.date(2027, 1, 1) + datetime.timedelta(day)}T09:00:00Z"
            orders.figures = [dice.randint(1, 999) for _ in range(30)]
            run = world.json("job", "run", "total")
            by_habit += run["by"] == "habit"
            wrong += run["answer"].splitlines()[0] != f"Total {sum(orders.figures)}"
        usage = world.json("usage")
    calls = {purpose: totals["calls"] for purpose, totals in usage["by_purpose"].items()}
    return {"tokens": usage["input"] + usage["output"], "by habit": by_habit, "wrong": wrong, "calls": calls}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--days", type=int, default=365)
    arguments = parser.parse_args()
    off = live_a_year(arguments.binary, arguments.days, learning=False, with_summary=False)
    print(f"Scripted model, {arguments.days} days\nlearning off: {off}")
    for label, with_summary in [("learning on", False), ("learning on, with a written summary", True)]:
        on = live_a_year(arguments.binary, arguments.days, learning=True, with_summary=with_summary)
        print(f"{label}: {on}, {on['tokens'] / off['tokens']:.1%} of the tokens")


if __name__ == "__main__":
    main()
