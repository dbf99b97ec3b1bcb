"""The npm package telegram-test-api. It has no long polls, and forgets an update once that has been read."""

import json
import os
import subprocess
import urllib.request

from .base import Stage, run

TOKEN, OWNER = "666:emulated-token-0123456789", 42
START = """
const server = new (require("telegram-test-api"))({ host: "127.0.0.1", storeTimeout: 600 });
server.config.port = 0;
server.start().then(() => console.log(server.server.address().port));
process.stdin.on("end", () => process.exit()).resume();
"""


class Emulator(Stage):
    def __init__(self):
        super().__init__()
        variables = {**os.environ, "NODE_PATH": os.environ["HABITUS_TEST_CHAT_MODULES"]}
        self.node = subprocess.Popen(
            ["node", "-e", START], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables
        )
        self.url = f"http://127.0.0.1:{int(self.node.stdout.readline())}"

    def config(self):
        return {"platform": "telegram", "base_url": self.url, "owner": str(OWNER)}

    def env(self):
        return {"TELEGRAM_BOT_TOKEN": TOKEN}

    def connected(self):
        return True

    def post(self, path, body):
        request = urllib.request.Request(
            self.url + path, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)["result"]

    def from_owner(self, **fields):
        return {"botToken": TOKEN, "from": {"id": OWNER, "first_name": "Owner"}, "date": 1, **fields}

    def say(self, text, stranger=False):
        self.post("/sendMessage", self.from_owner(chat={"id": OWNER, "type": "private"}, text=text))

    def sent(self):
        history = self.post("/getUpdatesHistory", {"token": TOKEN})
        return [entry["message"] for entry in history if "chat_id" in entry.get("message", {})]

    def messages(self):
        return [message["text"] for message in self.sent()]

    def press(self, label):
        keys = [key for row in self.sent()[-1]["reply_markup"]["inline_keyboard"] for key in row]
        data = next(key["callback_data"] for key in keys if key["text"] == label)
        self.post("/sendCallback", self.from_owner(message={"chat": {"id": OWNER, "type": "private"}}, data=data))

    def close(self):
        self.node.communicate()


if __name__ == "__main__":
    run(Emulator)
