"""lark-oapi."""

import json
import threading

import lark_oapi as lark
from lark_oapi.api.im import v1 as im
from stages.feishu import APP, BOT, GROUP, OWNER, PRIVATE, SECRET, Feishu

from . import finish, wait

stage, events = Feishu(), []
handler = (
    lark.EventDispatcherHandler.builder("", "")
    .register_p2_im_message_receive_v1(lambda data: events.append(data.event))
    .register_p2_im_message_reaction_created_v1(lambda data: events.append(data.event))
    .register_p2_card_action_trigger(lambda data: events.append(data.event))
    .build()
)
connection = lark.ws.Client(APP, SECRET, lark.LogLevel.ERROR, handler, domain=stage.server.url, auto_reconnect=False)
threading.Thread(target=connection.start, daemon=True).start()
api = lark.Client.builder().app_id(APP).app_secret(SECRET).domain(stage.server.url).build().im.v1


def event():
    return wait(stage, lambda: events and events.pop(0))


def built(kind, **fields):
    builder = kind.builder()
    for name, value in fields.items():
        getattr(builder, name)(value)
    return builder.build()


def card(text):
    button = {"tag": "button", "text": {"content": "Yes"}, "behaviors": [{"type": "callback", "value": {"data": "y"}}]}
    elements = [{"tag": "markdown", "content": text}, button]
    return json.dumps({"schema": "2.0", "config": {"update_multi": True}, "body": {"elements": elements}})


def send(kind, content, uuid):
    body = built(im.CreateMessageRequestBody, receive_id=OWNER, msg_type=kind, content=content, uuid=uuid)
    return api.message.create(built(im.CreateMessageRequest, receive_id_type="open_id", request_body=body))


wait(stage, lambda: stage.count("pings"))
stage.say_in_group("你好" * 200, True)
message = event().message
assert (message.chat_id, message.chat_type, message.mentions[0].id.open_id) == (GROUP, "group", BOT)
assert json.loads(message.content)["text"] == "@_user_1 " + "你好" * 200
body = built(im.ReplyMessageRequestBody, msg_type="interactive", content=card("a"), uuid="0", reply_in_thread=True)
assert api.message.reply(built(im.ReplyMessageRequest, message_id=message.message_id, request_body=body)).data.thread_id

sent = send("interactive", card("b"), "1").data
assert sent.chat_id == PRIVATE[OWNER] and send("interactive", card("b"), "1").data.message_id == sent.message_id
body = built(im.PatchMessageRequestBody, content=card("c"))
assert api.message.patch(built(im.PatchMessageRequest, message_id=sent.message_id, request_body=body)).success()
assert stage.messages() == ["a", "c"]
stage.press("Yes")
press = event()
assert (press.operator.open_id, press.action.value, press.context.open_message_id) == (
    OWNER,
    {"data": "y"},
    sent.message_id,
)
stage.thumb(True)
assert event().reaction_type.emoji_type == "THUMBSUP"
assert api.message.get(built(im.GetMessageRequest, message_id=sent.message_id)).data.items[0].sender.id == APP
page = api.message.list(built(im.ListMessageRequest, container_id_type="chat", container_id=GROUP, start_time="0")).data
assert page.items[0].mentions[0].id == BOT and page.items[0].body.content == message.content

stage.say_with_file("look", "notes.txt", "notes")
request = built(im.GetMessageResourceRequest, message_id=event().message.message_id, file_key="file_1", type="file")
assert api.message_resource.get(request).file.read() == b"notes"
image = "chart.png", b"\x89PNG pixels"
body = built(im.CreateImageRequestBody, image_type="message", image=image)
key = api.image.create(built(im.CreateImageRequest, request_body=body)).data.image_key
assert send("image", json.dumps({"image_key": key}), "2").success() and stage.uploads[0][1] == b"\x89PNG pixels"
stage.throttle()
assert send("interactive", card("d"), "3").code == 230020
wait(stage, lambda: not stage.unacknowledged)
finish(stage)
