"""Each platform's well-known client, run against our mock to show that the mock speaks as the platform does.

`python -m sdks.NAME` runs one. Importing this package keeps the process from reaching anything but loopback.
"""

import asyncio
import os
import sys
import time


def only_loopback(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        raise RuntimeError(f"the client tried to reach {host}")


sys.addaudithook(only_loopback)
for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[variable]


def wait(stage, happened):
    deadline = time.monotonic() + 60
    while not (result := happened()):
        assert not stage.faults and time.monotonic() < deadline, stage.faults or "it never happened"
        time.sleep(0.02)
    return result


async def until(stage, happened):
    return await asyncio.to_thread(wait, stage, happened)


def finish(stage):
    """The clients keep threads and tasks that never end."""
    assert not stage.faults, stage.faults
    print("the client and the mock agree", flush=True)
    os._exit(0)
