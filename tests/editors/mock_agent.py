"""A mock ACP agent on stdio: `mock_agent.py LOG`. The last word of its prompt says what it does.

It appends its process id and each method that it receives to LOG.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

Json = dict[str, Any]


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind: str, **fields: Any) -> None:
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def say(text: str) -> None:
    update("agent_message_chunk", content={"type": "text", "text": text})


def receive() -> Json:
    message: Json = json.loads(sys.stdin.readline() or sys.exit())
    with open(sys.argv[1], "a", encoding="utf-8") as log:
        print(os.getpid(), message.get("method"), file=log)
    return message


def work(prompt: str, folder: str) -> Json:
    say("Let me see.")
    word = prompt.split()[-1]
    if word == "die":
        sys.exit("out of cheese")
    if word == "login":
        return {"error": {"code": -32000, "message": "Authentication required"}}
    while word == "hang":
        receive()
    update("tool_call", toolCallId="c", title="Run the tests")
    kinds = ["allow_always", "allow_once", "reject_once"]
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    call = {"toolCallId": "c", "rawInput": {"command": "make test"}}
    send(id="p", method="session/request_permission", params={"sessionId": "s", "toolCall": call, "options": options})
    chosen = receive()["result"]["outcome"]["optionId"]
    update("tool_call_update", toolCallId="c", status="completed")
    secrets = [name for name in sorted(os.environ) if name.endswith("_TOKEN")]
    for piece in f"{chosen} in {folder} with {secrets} for {prompt}":
        say(piece)
    return {"result": {"stopReason": "refusal" if word == "refuse" else "end_turn"}}


def main() -> None:
    send(id=receive()["id"], result={"protocolVersion": 1})
    opening = receive()
    send(id=opening["id"], result={"sessionId": "s"})
    request = receive()
    send(id=request["id"], **work(request["params"]["prompt"][0]["text"], opening["params"]["cwd"]))
    receive()


main()
