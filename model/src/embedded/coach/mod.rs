//! Help for SmolLM2, which was taught to write a call but not to choose among tools or to use a result.
//!
//! Offered several tools, it picks by their names and overwrites files that it was asked about. It does know the
//! shell, so it is shown that, with worked examples, and its calls are translated to the real tools.

mod commands;
mod lessons;

use std::collections::BTreeSet;
use std::path::PathBuf;

use habitus_embedded::{Call, Chat, Expect, Message, Reply, Tool};
use habitus_memory::Role;
use serde_json::{Value, json};

use self::commands::{Folder, quoted, words};
use self::lessons::LESSONS;
use crate::Request;

/// It would rather invent a file's content than read it. Small talk scores a call lower than this.
const KEEN: f32 = 8.0;
const INSISTENT: f32 = 30.0;
/// Past this many calls in a turn it is only wandering.
const MAX_CALLS: usize = 4;

/// What the coach needs to know of a turn, beyond the chat.
pub struct Turn {
    workdir: PathBuf,
    /// The person's own words.
    request: String,
    /// They came with the material to work on.
    has_material: bool,
    last_call_failed: bool,
}

impl Turn {
    pub fn of(request: &Request) -> Option<Self> {
        let asked = request.messages.iter().rfind(|message| message.role == Role::User)?;
        Some(Self {
            workdir: request.workdir?.to_owned(),
            request: asked.text.clone(),
            has_material: !asked.context.is_empty(),
            last_call_failed: request.messages.last()?.failed,
        })
    }
}

/// Whether a chat has the tools that the coach translates to.
pub fn suits(chat: &Chat) -> bool {
    offers(chat, "terminal") && offers(chat, "read_file")
}

fn offers(chat: &Chat, name: &str) -> bool {
    chat.tools.iter().any(|tool| tool.name == name)
}

pub fn prepare(mut chat: Chat, turn: &Turn) -> Chat {
    show_as_shell(&mut chat.messages);
    let mut commands = Vec::new();
    let mut results = Vec::new();
    for message in chat.messages.iter().rev().take_while(|message| !matches!(message, Message::User(_))) {
        match message {
            Message::Assistant { calls, .. } => commands.extend(calls.iter().map(|call| call.arguments.to_string())),
            Message::Result(result) => results.push(result),
            _ => {}
        }
    }
    let folder = Folder::new(&turn.workdir, &chat.situation);
    let named = folder.named_in(&turn.request);
    let seen: BTreeSet<_> = results.iter().flat_map(|result| folder.named_in(result)).collect();
    let untouched: BTreeSet<_> =
        named.iter().filter(|path| !commands.iter().any(|command| command.contains(*path))).cloned().collect();
    let remembers = offers(&chat, "memory") && words(&turn.request).any(|word| word.eq_ignore_ascii_case("remember"));

    let pattern = folder.pattern(&turn.request, if untouched.is_empty() { &named } else { &untouched }, &seen);
    let command = json!({"properties": {"command": {"type": "string", "pattern": pattern}}, "required": ["command"]});
    chat.tools = vec![
        Tool { narrowed: Some(command), ..LESSONS.shell.clone() },
        Tool { narrowed: (!remembers).then_some(Value::Bool(false)), ..LESSONS.remember.clone() },
    ];
    chat.examples = vec![LESSONS.example()];
    chat.eagerness = match commands.len() {
        _ if !untouched.is_empty() => INSISTENT,
        0 if !turn.has_material => KEEN,
        _ if turn.last_call_failed => KEEN,
        _ => 0.0,
    };
    let must_answer = commands.len() >= MAX_CALLS || matches!(chat.messages.last(), Some(Message::Note(_)));
    if must_answer && matches!(chat.expect, Expect::TextOrCall) {
        chat.expect = Expect::Text;
    }
    chat
}

pub fn interpret(reply: Reply) -> Reply {
    Reply { call: reply.call.map(as_meant), ..reply }
}

/// The real call that the novice means.
fn as_meant(call: Call) -> Call {
    let real = |name: &str, arguments| Call { name: name.into(), arguments };
    let Some(command) = call.arguments["command"].as_str() else {
        return real("memory", json!({"action": "add", "target": "user", "content": call.arguments["fact"]}));
    };
    match shlex::split(command).as_deref() {
        Some([_, path]) if command == format!("cat {}", quoted(path)) => real("read_file", json!({"path": path})),
        _ => real("terminal", json!({"command": command})),
    }
}

/// Makes past calls and their results look like those in the examples.
fn show_as_shell(messages: &mut [Message]) {
    fn unnumbered(line: &str) -> &str {
        line.split_once('|').filter(|(number, _)| number.parse::<u64>().is_ok()).map_or(line, |(_, text)| text)
    }
    let mut was_read = false;
    for message in messages {
        match message {
            Message::Assistant { calls, .. } => {
                was_read = calls.iter().all(|call| call.name == "read_file");
                calls.iter_mut().for_each(|call| *call = as_shown(call));
            }
            Message::Result(text) if was_read => *text = text.lines().map(unnumbered).collect::<Vec<_>>().join("\n"),
            _ => {}
        }
    }
}

/// The reverse of `as_meant`. Calls that another model made earlier in the session stay as they are.
fn as_shown(call: &Call) -> Call {
    let text = |key: &str| call.arguments[key].as_str().unwrap_or_default();
    match call.name.as_str() {
        "terminal" => LESSONS.run(text("command")),
        "read_file" => LESSONS.run(&format!("cat {}", quoted(text("path")))),
        "memory" => LESSONS.remember(text("content")),
        _ => call.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_novice_sees_its_calls_again_as_it_wrote_them() {
        let cases = [
            (LESSONS.run("cat notes.txt"), "read_file"),
            (LESSONS.run(r"cat 'Ana'\''s list.txt'"), "read_file"),
            (LESSONS.run("cat notes.txt | wc -l"), "terminal"),
            (LESSONS.run("cat *.txt"), "terminal"),
            (LESSONS.remember("The user likes tea."), "memory"),
        ];
        for (written, tool) in cases {
            let meant = as_meant(written.clone());
            assert_eq!((meant.name.as_str(), as_shown(&meant)), (tool, written));
        }
    }
}
