//! A chat completion's request: its messages, and the session that they belong in.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use habitus_config::clip;
use habitus_config::template::{fill, section};
use habitus_memory::journal::{Exit, LineageId, NewSession, Session, TurnId};
use habitus_memory::{Image, Journal, Message, Role};
use rusqlite::OptionalExtension;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::call::Call;
use super::failure::Outcome;
use crate::agent::image;
use crate::home::OpenHome;
use crate::protocol::Input;

pub const SOURCE: &str = "api";
pub const SESSION_HEADER: &str = "x-habitus-session";
const MOST_MESSAGES: usize = 2_000;
const TITLE_CHARACTERS: usize = 60;
/// In a session's state: the fingerprint of the conversation as its client has it, and the turn that ended it.
const FINGERPRINT: &str = "client_conversation";

pub struct ChatRequest {
    earlier: Vec<Message>,
    last: Message,
    /// What `response_format` asks for.
    form: String,
}

impl ChatRequest {
    pub fn read(call: &Call) -> Result<Self> {
        ensure!(call.field("n").as_u64().is_none_or(|n| n == 1), "`n` must be 1, since a turn does real work");
        let choice = call.field("tool_choice");
        ensure!(
            !choice.is_object() && choice != "required",
            "the agent calls only its own tools; leave out `tool_choice`, and add yours as an MCP server"
        );
        let given = call.field("messages").as_array().map_or(&[][..], Vec::as_slice);
        ensure!(
            given.len() <= MOST_MESSAGES,
            "send at most {MOST_MESSAGES} messages, or name the session by its header"
        );
        let read = |(at, message)| read_message(message).with_context(|| format!("messages[{at}]"));
        let mut earlier = given.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        // Instructions may follow the user's message.
        let at = earlier.iter().rposition(|message| message.role != Role::Note || message.outside);
        let last = at.map(|at| earlier.remove(at)).filter(|last| last.role == Role::User);
        let last = last.context("`messages` must end with a message from the user")?;
        ensure!(!is_blank(&last), "the user's message is empty");
        earlier.retain(|message| !is_blank(message));
        let format = call.field("response_format");
        let form = match format["type"].as_str() {
            Some("json_object") => format!("\n\n{}", wording("json", &[])),
            Some("json_schema") => {
                let schema = format["json_schema"]["schema"].to_string();
                format!("\n\n{} {}", wording("json", &[]), wording("schema", &[("schema", &schema)]))
            }
            _ => String::new(),
        };
        Ok(Self { earlier, last, form })
    }

    /// The one that the header names, else the one that ended just as the earlier messages do, else a new one.
    pub fn session(&self, call: &Call) -> Outcome<Session> {
        if let Some(id) = call.header(SESSION_HEADER) {
            return call.session(id);
        }
        let has_answer = self.earlier.iter().any(|message| message.role == Role::Assistant);
        if has_answer && let Some(session) = Fingerprint::of(&self.earlier).claim(&call.home)? {
            return Ok(session);
        }
        let session = call.home.journal.create_session(&NewSession::conversation(SOURCE, call.workspace()?))?;
        self.record_earlier(&call.home, &session)?;
        Ok(session)
    }

    fn record_earlier(&self, home: &OpenHome, session: &Session) -> Result<()> {
        let Some(first) = self.earlier.first() else { return Ok(()) };
        let asked = self.earlier.iter().find(|message| message.role == Role::User).unwrap_or(&self.last);
        home.journal.set_title(session, &clip::line(&home.config.secrets.mask(&asked.text), TITLE_CHARACTERS))?;
        // Some providers refuse a conversation that the assistant opens.
        let preface = (first.role == Role::Assistant).then(|| Message::new(Role::Note, wording("earlier", &[])));
        let mut turn = None;
        for message in preface.iter().chain(&self.earlier) {
            let message = Message { text: home.config.secrets.mask(&message.text).into_owned(), ..message.clone() };
            match turn {
                None => turn = Some(home.journal.begin_turn(session, &message)?.0),
                Some(turn) => home.journal.append(session, turn, &message).map(drop)?,
            }
        }
        turn.map_or(Ok(()), |turn| home.journal.end_turn(session, turn, Exit::Answered, None))
    }

    /// The message to send, and the fingerprint of the conversation with it.
    pub fn into_input(self) -> (Input, Fingerprint) {
        let mut fingerprint = Fingerprint::of(&self.earlier);
        fingerprint.add(&self.last);
        (Input { images: self.last.images, ..Input::text(self.last.text + &self.form) }, fingerprint)
    }
}

/// Clients send the whole conversation each time. Knowing it again keeps it in one session, with its tool results.
#[derive(Clone)]
pub struct Fingerprint(Sha256);

impl Fingerprint {
    fn of(messages: &[Message]) -> Self {
        let mut fingerprint = Self(Sha256::new());
        messages.iter().for_each(|message| fingerprint.add(message));
        fingerprint
    }

    fn add(&mut self, message: &Message) {
        self.0.update(json!([message.role, message.text.trim(), message.images]).to_string());
    }

    fn finish(self) -> String {
        BASE64_STANDARD.encode(self.0.finalize())
    }

    pub fn store(mut self, journal: &Journal, session: &Session, turn: TurnId, answer: &str) -> Result<()> {
        self.add(&Message::new(Role::Assistant, answer));
        journal.set_state(session, FINGERPRINT, &(self.finish(), turn))
    }

    /// Only one request gets a session, and none does if the session has moved on by another front end.
    fn claim(self, home: &OpenHome) -> Result<Option<Session>> {
        let fingerprint = self.finish();
        let journal = &home.journal;
        let sql = "DELETE FROM session_state WHERE name = ?1
                   AND root = (SELECT max(root) FROM session_state WHERE name = ?1 AND value ->> 0 = ?2)
                   RETURNING root, value ->> 1";
        let found: Option<(LineageId, TurnId)> = home.db.write(|transaction| {
            Ok(transaction.query_row(sql, [FINGERPRINT, fingerprint.as_str()], |row| row.try_into()).optional()?)
        })?;
        let Some((lineage, turn)) = found else { return Ok(None) };
        let session = journal.newest_in_lineage(lineage)?;
        Ok(journal.last_turn(&session)?.is_some_and(|last| last.id == turn).then_some(session))
    }
}

fn is_blank(message: &Message) -> bool {
    message.text.trim().is_empty() && message.images.is_empty()
}

fn read_message(given: &Value) -> Result<Message> {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    match &given["content"] {
        Value::Null => {}
        Value::String(text) => texts.push(text.as_str()),
        Value::Array(parts) => {
            for part in parts {
                match part["type"].as_str() {
                    Some(kind @ ("text" | "refusal")) => texts.push(part[kind].as_str().context("a part has no text")?),
                    Some("image_url") => {
                        let url = part["image_url"]["url"].as_str().or(part["image_url"].as_str());
                        images.push(image_from_url(url.context("an image has no `url`")?)?);
                    }
                    _ => bail!("a part's `type` must be text or image_url, not {}", part["type"]),
                }
            }
        }
        _ => bail!("`content` must be a string or a list of parts"),
    }
    let text = texts.join("\n\n");
    let note = |name| Message::new(Role::Note, wording(name, &[("text", &text)]));
    Ok(match given["role"].as_str() {
        Some("user") => Message { images, ..Message::new(Role::User, text) },
        Some("assistant") => Message::new(Role::Assistant, text),
        Some("system" | "developer") if text.trim().is_empty() => Message::new(Role::Note, ""),
        Some("system" | "developer") => note("instructions"),
        Some("tool" | "function") => Message { outside: true, ..note("tool result") },
        _ => bail!("`role` must be system, developer, user, assistant or tool"),
    })
}

/// Other addresses are not fetched, since that would pass by the rules on which hosts the agent may reach.
pub fn image_from_url(url: &str) -> Result<Image> {
    let encoded = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let (_, encoded) = encoded.context("send an image as a base64 `data:` URL, or give its address in the text")?;
    let bytes = BASE64_STANDARD.decode(encoded.replace(char::is_whitespace, "")).context("an image is not base64")?;
    image::from_bytes(&bytes).context("cannot use an image")
}

pub fn wording(name: &str, values: &[(&str, &str)]) -> String {
    fill(section(include_str!("prompts/notes.md"), name), values)
}
