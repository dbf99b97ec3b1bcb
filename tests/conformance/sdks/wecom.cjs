// Answers each kind of callback through the SDK, and ends when it is evicted.
const { WSClient } = require("@wecom/aibot-node-sdk");

const [wsUrl, botId, secret] = process.argv.slice(2);
const logger = { debug() {}, info() {}, warn() {}, error: console.error };
const client = new WSClient({ wsUrl, botId, secret, logger, heartbeatInterval: 2000, maxReconnectAttempts: 0 });

client.on("message.text", async (frame) => {
  const { text, msgid, from } = frame.body;
  if (text.content === "card") {
    const card = { card_type: "button_interaction", main_title: { title: "Go on?" }, task_id: "task-1" };
    card.button_list = [{ text: "Yes", key: "y" }];
    return client.sendMessage(from.userid, { msgtype: "template_card", template_card: card });
  }
  await client.replyStream(frame, msgid, "heard");
  await client.replyStream(frame, msgid, `heard ${text.content}`, true);
});
client.on("message.file", async ({ body }) => {
  const { buffer, filename } = await client.downloadFile(body.file.url, body.file.aeskey);
  await client.sendMessage(body.from.userid, { msgtype: "markdown", markdown: { content: `${filename}: ${buffer}` } });
});
client.on("event.template_card_event", async ({ body }) => {
  const filename = `${body.event.template_card_event.event_key}.bin`;
  const media = await client.uploadMedia(Buffer.alloc(600000, 7), { type: "file", filename });
  await client.sendMediaMessage(body.from.userid, "file", media.media_id);
});
client.on("event.disconnected_event", () => process.exit(0));
client.connect();
