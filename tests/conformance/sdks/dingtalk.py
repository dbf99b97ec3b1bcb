"""dingtalk-stream. It has no call for the robot's own sends, and its upload is fixed to DingTalk's host."""

import asyncio
import importlib
import os
import urllib.request

from stages.dingtalk import APP, GROUP, OWNER, SECRET, DingTalk

from . import finish, until

stage, messages = DingTalk(), []
# The client reads this as it is imported.
os.environ["DINGTALK_OPENAPI_ENDPOINT"] = stage.server.url
sdk = importlib.import_module("dingtalk_stream")


class Client(sdk.DingTalkStreamClient):
    def get_host_ip(self):
        """The client's own way is to open a socket towards a public address."""
        return "127.0.0.1"


class Handler(sdk.ChatbotHandler):
    async def process(self, callback):
        messages.append(sdk.ChatbotMessage.from_dict(callback.data))
        return sdk.AckMessage.STATUS_OK, "OK"


async def main():
    client, handler = Client(sdk.Credential(APP, SECRET)), Handler()
    client.register_callback_handler(sdk.ChatbotMessage.TOPIC, handler)
    running = asyncio.create_task(client.start())
    await until(stage, stage.connected)
    stage.say_in_group("你好", True)
    stage.say_with_picture("look")
    await until(stage, lambda: len(messages) == 2 and not stage.outstanding())
    text, picture = messages
    assert (text.text.content, text.sender_staff_id, text.conversation_id) == (" 你好", OWNER, GROUP)
    assert handler.reply_markdown("Title", "**a**", text)["errcode"] == 0 and stage.messages() == ["**a**"]
    assert picture.get_text_list() == ["look"]
    with urllib.request.urlopen(handler.get_image_download_url(picture.get_image_list()[0])) as file:
        assert file.read() == b"pixels"
    stage.refresh()
    await until(stage, lambda: stage.count("connections") == 2)
    assert not running.done()
    finish(stage)


asyncio.run(main())
