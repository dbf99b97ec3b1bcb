"""@wecom/aibot-node-sdk, which wecom.cjs drives."""

import pathlib
import subprocess

from stages.wecom import BOT, SECRET, WeCom

from . import finish, wait

stage = WeCom()
script = pathlib.Path(__file__).with_suffix(".cjs")
client = subprocess.Popen(["node", script, stage.server.ws_url, BOT, SECRET])
try:
    wait(stage, lambda: stage.count("pings"))
    stage.say_with_file("你\x14好", "notes.txt", "sixteen bytes ok" * 4)
    wait(stage, lambda: len(stage.messages()) == 2 and not stage.unfinished())
    assert sorted(stage.messages()) == ["heard 你好", "notes.txt: " + "sixteen bytes ok" * 4]
    stage.say("card")
    wait(stage, stage.labels)
    stage.press("Yes")
    wait(stage, lambda: stage.uploads)
    assert stage.uploads == [("y.bin", b"\x07" * 600_000)] and stage.count("chunks") == 2
    stage.evict()
    assert client.wait(60) == 0
finally:
    client.kill()
finish(stage)
