//! Discord's events and stored messages, in the contract's terms.

use serde_json::{Value, json};

use super::{Discord, messages_path};
use crate::platforms::common::{Chat, LenientJson, MOST_PAGES, TimedMessage, non_empty, path_segment};
use crate::{Address, Content, GatewayResult, Incoming, Message, RemoteFile, thumb};

/// A plain message and a reply. The other types are notices, such as a pin.
const MESSAGE_TYPES: [u64; 2] = [0, 19];
const VOICE_MESSAGE: u64 = 1 << 13;
const COMPONENT_USED: u64 = 3;
const WILL_EDIT_LATER: u64 = 6;
const PAGE: usize = 100;

impl Discord {
    pub(super) async fn handle(&self, bot: &str, kind: &str, sequence: u64, event: &Value) -> GatewayResult<()> {
        let group = event["guild_id"].is_string();
        match kind {
            "MESSAGE_CREATE" => {
                let role = self.own_role(bot, event).await;
                if let Some(timed_message) = timed_message(bot, role.as_deref(), event, group) {
                    self.backlog.receive(timed_message).await?;
                }
            }
            "MESSAGE_REACTION_ADD" => {
                if let Some(reaction) = reaction(bot, sequence, event, group) {
                    self.context.host.receive(reaction).await?;
                }
            }
            "INTERACTION_CREATE" if event["type"] == COMPONENT_USED => {
                let Some(press) = press(event, group) else { return Ok(()) };
                let path = format!("/interactions/{}/{}/callback", event["id"].text(), event["token"].text());
                self.context.host.receive(press).await?;
                // This only stops the button's spinner, and fails for a press that waited.
                let _ = self.post(&path, json!({"type": WILL_EDIT_LATER})).await;
            }
            _ => {}
        }
        Ok(())
    }

    /// Typing `@` offers the bot's role under the same name as the bot, and people pick either.
    async fn own_role(&self, bot: &str, message: &Value) -> Option<String> {
        let server =
            path_segment(message["guild_id"].text()).ok().filter(|_| message["mention_roles"][0].is_string())?;
        if self.roles.get(server).is_none() {
            let roles = self.get(&format!("/guilds/{server}/roles")).await.ok()?;
            let own = roles.items().iter().find(|role| role["tags"]["bot_id"] == bot);
            self.roles.put(server, own.map_or("", |role| role["id"].text()));
        }
        self.roles.get(server).filter(|role| message["mention_roles"].items().contains(&role.as_str().into()))
    }

    pub(super) async fn history(&self, bot: &str, chat: Chat, mut after: u64) -> GatewayResult<Vec<TimedMessage>> {
        let mut found = Vec::new();
        for _ in 0..MOST_PAGES {
            let page = self.get(&format!("{}?after={after}&limit={PAGE}", messages_path(&chat.at)?)).await?;
            found.extend(page.items().iter().filter_map(|message| timed_message(bot, None, message, chat.group)));
            if page.items().len() < PAGE {
                return Ok(found);
            }
            after = page.items().iter().filter_map(|message| message["id"].text().parse().ok()).fold(after, u64::max);
        }
        self.backlog.warn_of_unread(&chat);
        Ok(found)
    }
}

/// `role` is the bot's own, if the message mentions that.
fn timed_message(bot: &str, role: Option<&str>, message: &Value, group: bool) -> Option<TimedMessage> {
    if !MESSAGE_TYPES.contains(&message["type"].as_u64()?) || message["webhook_id"].is_string() {
        return None;
    }
    let id = message["id"].non_empty()?;
    let parent = &message["referenced_message"];
    let path = format!("/channels/{}/messages/{id}", path_segment(message["channel_id"].text()).ok()?);
    let voice = message["flags"].as_u64().unwrap_or_default() & VOICE_MESSAGE != 0;
    let describe = |file: &Value| RemoteFile {
        name: file["filename"].text().to_owned(),
        mime: file["content_type"].non_empty(),
        size: file["size"].as_u64(),
        voice,
        locator: format!("{path}#{}", file["id"].text()),
    };
    let answers_bot = parent["author"]["id"] == bot;
    let forwarded = message["message_snapshots"][0]["message"]["content"].non_empty();
    let parsed = Message {
        text: text_as_typed(bot, message).replace(&format!("<@&{}>", role.unwrap_or_default()), "").trim().to_owned(),
        addressed: answers_bot || role.is_some() || message["mentions"].items().iter().any(|user| user["id"] == bot),
        replies_to: parent["id"].non_empty(),
        quoted: forwarded.or_else(|| non_empty(&text_as_typed(bot, parent)).filter(|_| !answers_bot)),
        files: attachments(message).map(describe).collect(),
    };
    if parsed.text.is_empty() && parsed.quoted.is_none() && parsed.files.is_empty() && !parsed.addressed {
        return None;
    }
    let time = id.parse().ok()?;
    let incoming = incoming(id, message, &message["author"], group, Content::Message(parsed))?;
    Some(TimedMessage { time, chat: Chat { at: incoming.at.clone(), group }, incoming })
}

/// Its own, and those of a message that it forwards.
pub fn attachments(message: &Value) -> impl Iterator<Item = &Value> {
    message["attachments"].items().iter().chain(message["message_snapshots"][0]["message"]["attachments"].items())
}

fn text_as_typed(bot: &str, message: &Value) -> String {
    let mut text = message["content"].text().to_owned();
    for user in message["mentions"].items() {
        let id = user["id"].text();
        let name = if id == bot { String::new() } else { format!("@{}", user["username"].text()) };
        text = text.replace(&format!("<@{id}>"), &name).replace(&format!("<@!{id}>"), &name);
    }
    text.trim().to_owned()
}

fn reaction(bot: &str, sequence: u64, event: &Value, group: bool) -> Option<Incoming> {
    if event["user_id"] == bot || event["message_author_id"].as_str().is_some_and(|author| author != bot) {
        return None;
    }
    let up = thumb(event["emoji"]["name"].text())?;
    let on = event["message_id"].non_empty()?;
    let user = json!({"id": event["user_id"], "bot": event["member"]["user"]["bot"]});
    let id = format!("thumb-{on}-{}-{sequence}", event["user_id"].text());
    incoming(id, event, &user, group, Content::Thumb { up, on })
}

fn press(event: &Value, group: bool) -> Option<Incoming> {
    let content =
        Content::Press { data: event["data"]["custom_id"].non_empty()?, on: event["message"]["id"].non_empty() };
    let user = if group { &event["member"]["user"] } else { &event["user"] };
    incoming(format!("press-{}", event["id"].text()), event, user, group, content)
}

fn incoming(id: String, event: &Value, user: &Value, group: bool, content: Content) -> Option<Incoming> {
    let sender = user["id"].non_empty().filter(|_| user["bot"] != true)?;
    let sender_name = user["global_name"].non_empty().or_else(|| user["username"].non_empty());
    let at = Address { chat: event["channel_id"].non_empty()?, thread: None };
    Some(Incoming { id, at, group, sender, sender_name, content })
}
