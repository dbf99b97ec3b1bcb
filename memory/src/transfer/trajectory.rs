//! A session as a model saw it, in the two forms that training tools read.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::Result;
use habitus_config::Secrets;
use habitus_store::Db;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::journal::Session;
use crate::{Journal, Message, Role, ToolCall, ToolSpec};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Trajectory {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// A `Message` leaves its role and text out of its own JSON.
    messages: Vec<(Role, String, Message)>,
}

impl Trajectory {
    /// The session's whole lineage, unshortened, without the turns that were undone.
    pub fn of(db: &Db, session: &Session) -> Result<Self> {
        let journal = Journal::new(db.clone());
        let first = journal.first_in_lineage(session.lineage)?;
        let prompt = journal.prompt(&first)?.unwrap_or_default();
        let tiers: Vec<_> = prompt.tiers.into_iter().filter(|tier| !tier.is_empty()).collect();
        let mut messages = Vec::new();
        for entry in journal.lineage_transcript(session.lineage)?.into_iter().filter(|entry| !entry.undone) {
            let mut details = entry.message;
            let text = std::mem::take(&mut details.text);
            messages.push((details.role, text, details));
        }
        Ok(Self { system: tiers.join("\n\n"), tools: prompt.tools, messages })
    }

    /// Every call has its result and every result its call, even if the session was cut off or imported.
    pub fn messages(&self) -> Vec<Message> {
        let mut messages: Vec<Message> = Vec::new();
        let mut awaited_calls = HashSet::new();
        for (at, (role, text, details)) in self.messages.iter().enumerate() {
            let mut message = Message { role: *role, text: text.clone(), ..details.clone() };
            if *role != Role::Tool {
                let results = self.messages[at + 1..].iter().take_while(|(role, ..)| *role == Role::Tool);
                let answered: HashSet<_> = results.map(|(.., result)| &result.call_id).collect();
                message.calls.retain(|call| answered.contains(&call.id));
                awaited_calls = message.calls.iter().map(|call| call.id.clone()).collect();
            } else if awaited_calls.contains(&message.call_id) {
                awaited_calls.remove(&message.call_id);
            } else {
                message.role = Role::Note;
            }
            if *role != Role::Assistant || !message.calls.is_empty() || !message.text.is_empty() {
                messages.push(message);
            }
        }
        messages
    }

    fn tool_schemas(&self) -> Vec<Value> {
        self.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect()
    }

    /// `{messages, tools}`, as the chat completions API takes them.
    pub fn openai(&self) -> Value {
        let system = (!self.system.is_empty()).then(|| json!({"role": "system", "content": self.system}));
        let messages: Vec<_> = system.into_iter().chain(self.messages().iter().map(openai_message)).collect();
        let mut line = json!({"messages": messages});
        if !self.tools.is_empty() {
            line["tools"] = self.tool_schemas().into();
        }
        line
    }

    /// `{conversations: [{from, value}]}`, with tools, thoughts, calls and results in tags.
    pub fn sharegpt(&self) -> Value {
        let tools = (!self.tools.is_empty()).then(|| tagged("tools", json!(self.tool_schemas())));
        let system = format!("{}\n\n{}", self.system, tools.unwrap_or_default());
        let mut turns = Vec::new();
        if !system.trim().is_empty() {
            turns.push(("system", system.trim().to_owned()));
        }
        for (from, value) in self.messages().iter().map(sharegpt_turn) {
            match turns.last_mut() {
                // Readers of this form expect the model to have every other turn.
                Some((last, text)) if *last != "system" && (*last == "gpt") == (from == "gpt") => {
                    text.extend(["\n", &value]);
                }
                _ => turns.push((from, value)),
            }
        }
        let turns: Vec<_> = turns.iter().map(|(from, value)| json!({"from": from, "value": value})).collect();
        json!({"conversations": turns})
    }
}

fn thought(message: &Message) -> Option<&str> {
    message.reasoning.as_ref().map(|reasoning| reasoning.text.trim()).filter(|text| !text.is_empty())
}

fn openai_call(ToolCall { id, name, arguments }: &ToolCall) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

fn openai_message(message: &Message) -> Value {
    let content = message.content();
    match message.role {
        Role::Tool => json!({"role": "tool", "tool_call_id": message.call_id, "content": content}),
        Role::Assistant => {
            let mut shown = json!({"role": "assistant", "content": (!content.is_empty()).then_some(&content)});
            if let Some(thought) = thought(message) {
                shown["reasoning_content"] = thought.into();
            }
            if !message.calls.is_empty() {
                shown["tool_calls"] = message.calls.iter().map(openai_call).collect();
            }
            shown
        }
        Role::User | Role::Note if message.images.is_empty() => json!({"role": "user", "content": content}),
        Role::User | Role::Note => {
            let urls = message.images.iter().map(|image| format!("data:{};base64,{}", image.media_type, image.base64));
            let images = urls.map(|url| json!({"type": "image_url", "image_url": {"url": url}}));
            let parts: Vec<_> = [json!({"type": "text", "text": content})].into_iter().chain(images).collect();
            json!({"role": "user", "content": parts})
        }
    }
}

fn tagged(tag: &str, content: impl std::fmt::Display) -> String {
    format!("<{tag}>\n{content}\n</{tag}>")
}

fn sharegpt_turn(message: &Message) -> (&'static str, String) {
    let content = message.content();
    match message.role {
        Role::User | Role::Note => ("human", content.into_owned()),
        Role::Tool => {
            let result = json!({"tool_call_id": message.call_id, "name": message.tool, "content": content});
            ("tool", tagged("tool_response", result))
        }
        Role::Assistant => {
            let calls = message.calls.iter().map(|call| {
                let arguments = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!(call.arguments));
                tagged("tool_call", json!({"name": call.name, "arguments": arguments}))
            });
            let words = (!content.is_empty()).then(|| content.to_string());
            let parts = thought(message).map(|text| tagged("think", text)).into_iter().chain(words).chain(calls);
            ("gpt", parts.collect::<Vec<_>>().join("\n"))
        }
    }
}

/// Masks the secrets that are known by now and, since a trajectory is made to be passed on, whatever looks like a key.
pub fn mask(value: &mut Value, secrets: &Secrets) {
    static KEYS: LazyLock<Regex> = LazyLock::new(|| {
        let issued = "sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|AIza";
        let key = format!(
            r"(?-u:(?:{issued})[\w-]*\w{{16}}[\w-]*|AKIA[0-9A-Z]{{16}}|eyJ[\w-]{{10,}}(?:\.[\w-]{{10,}}){{2}})"
        );
        let pem = r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)-----END [A-Z ]*PRIVATE KEY-----";
        // In a call's arguments a line end is the two characters `\n`.
        Regex::new(&format!(r"(?<before>(?-u:\b)|\\[nt]){key}|{pem}")).expect("a valid pattern")
    });
    match value {
        Value::String(text) if !text.starts_with("data:image/") => {
            *text = KEYS.replace_all(&secrets.mask(text), "${before}[secret]").into_owned();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, secrets)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask(field, secrets)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_was_recorded_calls_and_results_pair_up_and_turns_alternate() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..500 {
            let mut message = |_| {
                let role = Role::from_stored(random.u8(..4));
                let id = random.u8(..3).to_string();
                let calls = Vec::from_iter(
                    (role == Role::Assistant).then(|| ToolCall { id: id.clone(), ..ToolCall::default() }),
                );
                (role, "x".repeat(random.usize(..2)), Message { calls, call_id: id, ..Message::default() })
            };
            let trajectory = Trajectory { messages: (0..12).map(&mut message).collect(), ..Trajectory::default() };
            let messages = trajectory.messages();
            let calls: Vec<_> = messages.iter().flat_map(|message| &message.calls).map(|call| &call.id).collect();
            let results: Vec<_> = messages.iter().filter(|it| it.role == Role::Tool).map(|it| &it.call_id).collect();
            assert_eq!(calls, results);
            let line = trajectory.sharegpt();
            let turns = line["conversations"].as_array().unwrap();
            assert!(turns.windows(2).all(|pair| (pair[0]["from"] == "gpt") != (pair[1]["from"] == "gpt")));
        }
    }

    #[test]
    fn keys_are_masked_and_words_are_not() {
        let key = format!("ghp_{}", "aB3".repeat(12));
        let mut value =
            json!([format!("a={key};"), format!("x\\n{key}"), "the task-force-weekly-summary-report sk-learn"]);
        mask(&mut value, &Secrets::default());
        assert_eq!(value, json!(["a=[secret];", "x\\n[secret]", "the task-force-weekly-summary-report sk-learn"]));
    }
}
