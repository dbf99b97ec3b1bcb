"""A bridge to a folder: each `.txt` file moved into FOLDER/in is a message, and answers appear in FOLDER/out."""

import base64
import json
import sys
import threading
import time
from pathlib import Path

inbox, outbox = Path(sys.argv[1], "in"), Path(sys.argv[1], "out")
printing = threading.Lock()
stored = threading.Event()


def say(**message: object) -> None:
    with printing:
        print(json.dumps(message), flush=True)


def watch() -> None:
    while True:
        for file in sorted(inbox.glob("*.txt")):
            # The id is the same after a restart, so a message that is offered twice is handled once.
            identity = f"{file.name}@{file.stat().st_mtime_ns}"
            stored.clear()
            say(type="message", id=identity, sender="me", text=file.read_text("utf-8-sig", "replace"))
            stored.wait()
            file.unlink()
        time.sleep(0.5)


for line in sys.stdin.buffer:
    request = json.loads(line)
    if request["type"] == "hello":
        inbox.mkdir(parents=True, exist_ok=True)
        outbox.mkdir(exist_ok=True)
        say(type="ready", name="a folder", size=1_000_000, upload_limit=50 << 20)
        if request["listen"]:
            threading.Thread(target=watch, daemon=True).start()
    elif request["type"] == "ack":
        stored.set()
    elif request["type"] == "send":
        # The key is the same on every try, so a retry overwrites the file.
        (outbox / f"{request['key']}.md").write_text(request["text"], "utf-8")
    elif request["type"] == "file":
        (outbox / f"{request['key']}-{Path(request['name']).name}").write_bytes(base64.b64decode(request["base64"]))
    if "request" in request:
        say(type="result", request=request["request"])
