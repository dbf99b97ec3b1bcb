//! DingTalk's messages, in the contract's terms.

use serde_json::Value;

use crate::platforms::common::{Lenient, unreadable};
use crate::{Address, Content, Incoming, Message, RemoteFile};

const PRESS: &str = " [button ";

/// What the app sends, as the person, when they choose a button's link.
pub fn press_text(label: &str, data: &str) -> String {
    format!("{label}{PRESS}{data}]")
}

pub fn translate(message: &Value) -> Option<Incoming> {
    // Someone from another organisation has no staff id here, or one that could equal a colleague's.
    let is_colleague = message["senderCorpId"] == message["chatbotCorpId"];
    let sender = message["senderStaffId"].filled().filter(|_| is_colleague).or_else(|| message["senderId"].filled())?;
    let group = message["conversationType"] != "1";
    Some(Incoming {
        id: message["msgId"].filled()?,
        at: Address { chat: if group { message["conversationId"].filled()? } else { sender.clone() }, thread: None },
        group,
        sender,
        sender_name: message["senderNick"].filled(),
        content: content(message),
    })
}

fn content(message: &Value) -> Content {
    let content = &message["content"];
    let parent = &message["text"]["repliedMsg"];
    let mut read = Message {
        // In a group, DingTalk delivers only what is meant for the robot.
        addressed: message["isInAtList"] != false,
        replies_to: message["originalProcessQueryKey"].filled().or_else(|| parent["msgId"].filled()),
        quoted: parent["content"]["text"].filled(),
        ..Message::default()
    };
    match message["msgtype"].text() {
        "text" => read.text = message["text"]["content"].text().to_owned(),
        "richText" => {
            read.text = content["richText"].items().iter().map(|piece| piece["text"].text()).collect();
            read.files.extend(content["richText"].items().iter().filter_map(|piece| file(piece, "image.jpg")));
        }
        "audio" => match content["recognition"].filled() {
            Some(heard) => read.text = heard,
            None => read.files.extend(file(content, "voice.ogg").map(|file| RemoteFile { voice: true, ..file })),
        },
        "picture" => read.files.extend(file(content, "image.jpg")),
        "video" => read.files.extend(file(content, "video.mp4")),
        "file" => read.files.extend(file(content, "file")),
        _ => return unreadable(),
    }
    read.text = read.text.trim().to_owned();
    match read.text.strip_suffix(']').and_then(|text| text.rsplit_once(PRESS)) {
        Some((label, data)) if label.chars().count() <= 20 => Content::Press { data: data.to_owned(), on: None },
        _ => Content::Message(read),
    }
}

fn file(content: &Value, unnamed: &str) -> Option<RemoteFile> {
    let name = content["fileName"].filled().unwrap_or_else(|| unnamed.into());
    Some(RemoteFile { name, locator: content["downloadCode"].filled()?, ..RemoteFile::default() })
}
