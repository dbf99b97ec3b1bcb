//! Feishu's events and stored messages, in the contract's terms.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Feishu, MESSAGES};
use crate::platforms::common::{Chat, LenientJson, MOST_PAGES, TimedMessage, non_empty, path_segment, unreadable};
use crate::{Address, Content, GatewayError, GatewayResult, Incoming, Message, RemoteFile, thumb};

/// Feishu wants its acknowledgement within three seconds.
const QUOTE_WAIT: Duration = Duration::from_secs(2);

impl Feishu {
    pub(super) async fn handle(&self, bot: &str, body: &Value) -> GatewayResult<()> {
        let event = &body["event"];
        let id = body["header"]["event_id"].text();
        match body["header"]["event_type"].text() {
            "im.message.receive_v1" => {
                let Some(mut timed_message) = self.timed_message(bot, event) else { return Ok(()) };
                // A press can come before the answer to the send that showed its button.
                if !timed_message.chat.group {
                    self.note_private(&timed_message.chat.at.chat).await?;
                }
                self.add_quote(bot, &mut timed_message.incoming).await;
                self.backlog.receive(timed_message).await
            }
            "card.action.trigger" => {
                let value = &event["action"]["value"];
                let context = &event["context"];
                let Some(data) = value["data"].non_empty() else { return Ok(()) };
                let at =
                    Address { chat: context["open_chat_id"].text().to_owned(), thread: value["thread"].non_empty() };
                let press = Content::Press { data, on: context["open_message_id"].non_empty() };
                self.press_or_thumb(id, at, &event["operator"], press).await
            }
            "im.message.reaction.created_v1" if event["operator_type"] == "user" => {
                let Some(up) = thumb(event["reaction_type"]["emoji_type"].text()) else { return Ok(()) };
                let on = event["message_id"].text().to_owned();
                let message = match self.fetch_message(&on).await {
                    Ok(message) if message["sender"]["id"] == self.api.app_id() => message,
                    Ok(_) | Err(GatewayError::Refused(_)) => return Ok(()),
                    Err(error) => return Err(error),
                };
                let at = Address { chat: message["chat_id"].text().to_owned(), thread: thread_of(&message) };
                let id = format!("thumb-{on}-{}-{}", event["user_id"]["open_id"].text(), event["action_time"].text());
                self.press_or_thumb(&id, at, &event["user_id"], Content::Thumb { up, on }).await
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn history(&self, bot: &str, chat: Chat, after: u64) -> GatewayResult<Vec<TimedMessage>> {
        let start = (after / 1000).to_string();
        let mut page = String::new();
        let mut found = Vec::new();
        for _ in 0..MOST_PAGES {
            let mut query = vec![("container_id_type", "chat"), ("container_id", chat.at.chat.as_str())];
            query.extend([("start_time", start.as_str()), ("sort_type", "ByCreateTimeAsc"), ("page_size", "50")]);
            query.extend((!page.is_empty()).then_some(("page_token", page.as_str())));
            let data = self.api.get(MESSAGES, &query).await?.data()?;
            let present = data["items"].items().iter().filter(|message| message["deleted"] != true);
            found.extend(present.filter_map(|message| self.timed_message(bot, &as_event(message, chat.group))));
            if data["has_more"] != true {
                return Ok(found);
            }
            page = data["page_token"].text().to_owned();
        }
        self.backlog.warn_of_unread(&chat);
        Ok(found)
    }

    async fn press_or_thumb(&self, id: &str, mut at: Address, person: &Value, content: Content) -> GatewayResult<()> {
        let Some(sender) = person["open_id"].non_empty() else { return Ok(()) };
        let group = !self.is_private(&at.chat).await?;
        if !group {
            at.chat = sender.clone();
        }
        self.context.host.receive(Incoming { id: id.to_owned(), at, group, sender, sender_name: None, content }).await
    }

    async fn fetch_message(&self, id: &str) -> GatewayResult<Value> {
        Ok(self.api.get(&format!("{MESSAGES}/{}", path_segment(id)?), &[]).await?.data()?["items"][0].clone())
    }

    /// An event only names the message that it replies to. Without it, the reply still counts.
    async fn add_quote(&self, bot: &str, incoming: &mut Incoming) {
        let Content::Message(message) = &mut incoming.content else { return };
        let is_wanted = incoming.at.thread.is_none() && (message.addressed || !incoming.group);
        let Some(parent) = message.replies_to.clone().filter(|_| is_wanted) else { return };
        if let Ok(Ok(parent)) = tokio::time::timeout(QUOTE_WAIT, self.fetch_message(&parent)).await
            && parent["sender"]["id"] != self.api.app_id()
        {
            let quoted = self.parse_message(bot, &as_event(&parent, true)["message"]);
            message.quoted = quoted.and_then(|quoted| non_empty(&quoted.text));
        }
    }

    fn timed_message(&self, bot: &str, event: &Value) -> Option<TimedMessage> {
        let message = &event["message"];
        let sender = event["sender"]["sender_id"]["open_id"].non_empty()?;
        let chat = message["chat_id"].non_empty()?;
        let group = message["chat_type"] != "p2p";
        let content = match self.parse_message(bot, message) {
            _ if event["sender"]["sender_type"] != "user" => return None,
            Some(message) => Content::Message(message),
            None if group => return None,
            None => unreadable(),
        };
        let at = Address { chat: if group { chat.clone() } else { sender.clone() }, thread: thread_of(message) };
        Some(TimedMessage {
            time: message["create_time"].text().parse().ok()?,
            chat: Chat { at: Address { chat, thread: None }, group },
            incoming: Incoming {
                id: message["message_id"].non_empty()?,
                at,
                group,
                sender,
                sender_name: None,
                content,
            },
        })
    }

    fn parse_message(&self, bot: &str, message: &Value) -> Option<Message> {
        let id = message["message_id"].text();
        let content = message["content"].nested_json();
        let mut parsed = Message { replies_to: message["parent_id"].non_empty(), ..Message::default() };
        match message["message_type"].text() {
            "text" => parsed.text = content["text"].text().to_owned(),
            "post" => read_post(id, &content, &mut parsed),
            "image" => parsed.files.push(image(id, &content)?),
            "file" | "media" => parsed.files.push(attachment(id, &content, "file")?),
            "audio" => parsed.files.push(RemoteFile { voice: true, ..attachment(id, &content, "voice.ogg")? }),
            _ => return None,
        }
        let mut mentions: Vec<&Value> = message["mentions"].items().iter().collect();
        // `@_user_1` is the start of `@_user_10`.
        mentions.sort_by_key(|mention| std::cmp::Reverse(mention["key"].text().len()));
        for mention in mentions.into_iter().filter(|mention| mention["key"].non_empty().is_some()) {
            // Events give an object of ids, and stored messages a single one.
            let is_bot = mention["id"]["open_id"] == bot || [bot, self.api.app_id()].contains(&mention["id"].text());
            let name = if is_bot { String::new() } else { format!("@{}", mention["name"].text().replace('@', "")) };
            parsed.text = parsed.text.replace(mention["key"].text(), &name);
            parsed.addressed |= is_bot;
        }
        parsed.text = parsed.text.replace("@_all", "@all").trim().to_owned();
        Some(parsed)
    }
}

/// A thread is answered by replying to its first message, so that message's id names it.
fn thread_of(message: &Value) -> Option<String> {
    message["thread_id"].non_empty()?;
    message["root_id"].non_empty().or_else(|| message["message_id"].non_empty())
}

fn as_event(stored: &Value, group: bool) -> Value {
    let mut message = stored.as_object().cloned().unwrap_or_default();
    message.insert("message_type".into(), stored["msg_type"].clone());
    message.insert("content".into(), stored["body"]["content"].clone());
    message.insert("chat_type".into(), if group { "group" } else { "p2p" }.into());
    let sender = &stored["sender"];
    json!({"message": message, "sender": {"sender_type": sender["sender_type"], "sender_id": {"open_id": sender["id"]}}})
}

fn read_post(id: &str, post: &Value, parsed: &mut Message) {
    let mut lines: Vec<String> = post["title"].non_empty().into_iter().collect();
    for paragraph in post["content"].items() {
        let mut line = String::new();
        for element in paragraph.items() {
            let text = element["text"].text();
            let address = element["href"].text();
            match element["tag"].text() {
                "a" if text != address => line += &format!("[{text}]({address})"),
                "at" => line += element["user_id"].text(),
                "code_block" => line += &format!("```\n{}\n```", text.trim_end()),
                "img" => parsed.files.extend(image(id, element)),
                "media" | "file" => parsed.files.extend(attachment(id, element, "video.mp4")),
                _ => line += text,
            }
        }
        lines.push(line);
    }
    parsed.text = lines.join("\n");
}

fn image(message: &str, content: &Value) -> Option<RemoteFile> {
    resource(message, &content["image_key"], "image", "image.jpg".into())
}

fn attachment(message: &str, content: &Value, unnamed: &str) -> Option<RemoteFile> {
    resource(message, &content["file_key"], "file", content["file_name"].non_empty().unwrap_or_else(|| unnamed.into()))
}

fn resource(message: &str, key: &Value, kind: &str, name: String) -> Option<RemoteFile> {
    let locator = format!("{}/resources/{}?type={kind}", path_segment(message).ok()?, path_segment(key.text()).ok()?);
    Some(RemoteFile { name, locator, ..RemoteFile::default() })
}
