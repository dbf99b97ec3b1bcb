"""slack_sdk."""

from slack_sdk import WebClient
from slack_sdk.http_retry.builtin_handlers import RateLimitErrorRetryHandler
from slack_sdk.models.blocks import ActionsBlock, ButtonElement, MarkdownTextObject, SectionBlock
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse
from stages.slack import APP_TOKEN, BOT, OWNER, TOKEN, Slack

from . import finish, wait

stage, requests = Slack(), []
web = WebClient(TOKEN, f"{stage.server.url}/api/", retry_handlers=[RateLimitErrorRetryHandler()])
client = SocketModeClient(APP_TOKEN, web_client=web)


def acknowledge(client, request):
    client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
    requests.append(request)


def payload(wanted):
    return wait(stage, lambda: next((request.payload for request in requests if wanted(request)), None))


def event(kind):
    return payload(lambda request: request.payload.get("event", {}).get("type") == kind)["event"]


client.socket_mode_request_listeners.append(acknowledge)
client.connect()
assert web.auth_test()["user_id"] == BOT
wait(stage, stage.connected)
stage.say_in_thread("a < b")
mention = event("app_mention")
assert mention["text"] == f"<@{BOT}> a &lt; b"

section = SectionBlock(text=MarkdownTextObject(text="a", verbatim=True))
blocks = [section, ActionsBlock(elements=[ButtonElement(text="Yes", action_id="yes", value="y")])]
plain = {"channel": mention["channel"], "parse": "none"}
stage.throttle()
sent = web.chat_postMessage(
    text="a", blocks=blocks, thread_ts=mention["thread_ts"], unfurl_links=False, unfurl_media=False, **plain
)
stage.press("Yes")
assert payload(lambda request: request.type == "interactive")["actions"][0]["value"] == "y"
web.chat_update(ts=sent["ts"], text="b", blocks=[], **plain)
assert (stage.in_threads(), stage.labels(), stage.refusals()) == (["b"], [], 1)
stage.thumb(False)
assert event("reaction_added")["item"]["ts"] == sent["ts"]

channel = web.conversations_open(users=OWNER)["channel"]["id"]
web.files_upload_v2(channel=channel, content=b"pixels", filename="chart.png")
assert stage.uploads == [("chart.png", b"pixels")]
for text in "123":
    stage.say(text)
pages = web.conversations_history(channel=channel)
assert [message["text"] for page in pages for message in page["messages"]] == ["3", "2", "1"]
wait(stage, lambda: not stage.outstanding())
stage.refresh()
wait(stage, lambda: stage.count("connections") == 2)
finish(stage)
