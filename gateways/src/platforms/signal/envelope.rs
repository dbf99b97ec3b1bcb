//! What signal-cli has received.

use habitus_config::clip;
use serde_json::{Value, json};

use super::{GROUP, Signal, addressed};
use crate::platforms::common::LenientJson;
use crate::{Address, Content, GatewayResult, Incoming, Message, RemoteFile, thumb};

/// Stands in the text for each mention.
const PLACEHOLDER: char = '\u{fffc}';
const UNREADABLE: &str = "receiving";

impl Signal {
    /// Receipts, typing signs, edits and the account's own messages from other devices have no `dataMessage`.
    pub(super) async fn handle_received(&self, received: &Value) -> GatewayResult<()> {
        let envelope = &received["envelope"];
        let host = &self.context.host;
        if let Some(why) = received["exception"]["message"].as_str() {
            host.warn(UNREADABLE, Some(&format!("signal-cli could not read a message: {}", clip::line(why, 300))));
            return Ok(());
        }
        let data = &envelope["dataMessage"];
        let number = envelope["sourceNumber"].as_str();
        let (Some(uuid), Some(timestamp)) = (envelope["sourceUuid"].as_str(), data["timestamp"].as_u64()) else {
            return Ok(());
        };
        if number == Some(&self.account) {
            return Ok(());
        }
        host.warn(UNREADABLE, None);
        let sender = self.context.sender_id(self, uuid, number).await?;
        let group = data["groupInfo"]["groupId"].as_str();
        let at = Address { chat: group.map_or_else(|| sender.clone(), |id| format!("{GROUP}{id}")), thread: None };
        let Some(content) = self.content(data, &at) else { return Ok(()) };
        let sender_name = envelope["sourceName"].as_str().map(str::to_owned);
        let id = format!("{timestamp}:{uuid}");
        host.receive(Incoming { id, at, group: group.is_some(), sender, sender_name, content }).await
    }

    fn content(&self, data: &Value, at: &Address) -> Option<Content> {
        let is_bot = |number: &Value| number == self.account.as_str();
        let reaction = &data["reaction"];
        let quote = &data["quote"];
        if let Some(emoji) = reaction["emoji"].as_str() {
            let on = self.original(reaction["targetSentTimestamp"].as_u64()?).to_string();
            let counts = is_bot(&reaction["targetAuthorNumber"]) && reaction["isRemove"] != true;
            return counts.then_some(Content::Thumb { up: thumb(emoji)?, on });
        }
        let mut mentions: Vec<&Value> = data["mentions"].items().iter().collect();
        mentions.sort_by_key(|mention| mention["start"].as_u64());
        let mut names = mentions.iter().map(|mention| match mention["name"].as_str() {
            Some(name) if !is_bot(&mention["number"]) => format!("@{name}"),
            _ => String::new(),
        });
        let pieces = data["message"].as_str().unwrap_or_default().split(PLACEHOLDER);
        let text: String = pieces.flat_map(|piece| [piece.to_owned(), names.next().unwrap_or_default()]).collect();
        let files: Vec<_> = data["attachments"].items().iter().filter_map(|it| file(it, at)).collect();
        if text.trim().is_empty() && files.is_empty() && mentions.is_empty() {
            return None;
        }
        let answers_bot = is_bot(&quote["authorNumber"]);
        let replies_to = quote["id"].as_u64().map(|timestamp| {
            if answers_bot {
                self.original(timestamp).to_string()
            } else {
                format!("{timestamp}:{}", quote["authorUuid"].as_str().unwrap_or_default())
            }
        });
        Some(Content::Message(Message {
            text: text.trim().to_owned(),
            addressed: answers_bot || mentions.iter().any(|mention| is_bot(&mention["number"])),
            replies_to,
            quoted: quote["text"].as_str().filter(|_| !answers_bot).map(str::to_owned),
            files,
        }))
    }
}

fn file(attachment: &Value, at: &Address) -> Option<RemoteFile> {
    let id = attachment["id"].as_str()?;
    let name = attachment["filename"].as_str();
    let mime = attachment["contentType"].as_str();
    // Older versions do not mark voice notes, which are the only sounds without a name.
    let is_unnamed_sound = name.is_none() && mime.is_some_and(|mime| mime.starts_with("audio/"));
    Some(RemoteFile {
        name: name.unwrap_or(id).to_owned(),
        mime: mime.map(str::to_owned),
        size: attachment["size"].as_u64(),
        voice: attachment["isVoiceNote"].as_bool().unwrap_or(is_unnamed_sound),
        locator: addressed(at, json!({"id": id})).to_string(),
    })
}
