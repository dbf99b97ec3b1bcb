//! Help for SmolLM2, which was taught to write a call but not to choose among tools or to use a result.
//!
//! Offered several tools, it picks by their names and overwrites files that it was asked about. It does know the
//! shell, so it is shown that, with worked examples, and its calls are translated to the tools that declare a
//! [`BasicUse`](crate::BasicUse).

mod commands;
mod examples;
mod translation;

use std::collections::BTreeSet;
use std::path::PathBuf;

use habitus_embedded::{Chat, Expect, Message, Reply, Tool};
use habitus_memory::Role;
use serde_json::{Value, json};

use self::commands::{Folder, words};
use self::examples::EXAMPLES;
use self::translation::Translator;
use crate::Request;

/// The model would rather invent a file's content than read it. Small talk scores a call lower than this.
const PREFER_CALL: f32 = 8.0;
const INSIST_ON_CALL: f32 = 30.0;
/// Calls past this many in a turn lead nowhere.
const MAX_CALLS: usize = 4;

/// Coaches the model through one request.
pub struct Coach {
    translator: Translator,
    workdir: PathBuf,
    /// The person's own words.
    request: String,
    /// They came with the material to work on.
    has_material: bool,
    last_call_failed: bool,
}

impl Coach {
    /// `None` if the request is not part of a turn, or lacks the tools that calls are translated to.
    pub fn for_request(request: &Request) -> Option<Self> {
        let asked = request.messages.iter().rfind(|message| message.role == Role::User)?;
        Some(Self {
            translator: Translator::for_request(request)?,
            workdir: request.workdir?.to_owned(),
            request: asked.text.clone(),
            has_material: !asked.context.is_empty(),
            last_call_failed: request.messages.last()?.failed,
        })
    }

    /// The chat as the model is to see it.
    pub fn prepare(&self, mut chat: Chat) -> Chat {
        self.translator.rewrite_history(&mut chat.messages);
        let mut commands = Vec::new();
        let mut results = Vec::new();
        for message in chat.messages.iter().rev().take_while(|message| !matches!(message, Message::User(_))) {
            match message {
                Message::Assistant { calls, .. } => {
                    commands.extend(calls.iter().map(|call| call.arguments.to_string()))
                }
                Message::Result(result) => results.push(result),
                _ => {}
            }
        }
        let folder = Folder::new(&self.workdir, &chat.situation);
        let named = folder.named_in(&self.request);
        let seen: BTreeSet<_> = results.iter().flat_map(|result| folder.named_in(result)).collect();
        let is_untouched = |path: &&String| !commands.iter().any(|command| command.contains(*path));
        let untouched: BTreeSet<_> = named.iter().filter(is_untouched).cloned().collect();

        let wanted = if untouched.is_empty() { &named } else { &untouched };
        chat.tools = self.tools(&folder.pattern(&self.request, wanted, &seen));
        chat.examples = vec![EXAMPLES.example()];
        let has_nothing_to_go_on = commands.is_empty() && !self.has_material;
        chat.eagerness = if !untouched.is_empty() {
            INSIST_ON_CALL
        } else if has_nothing_to_go_on || self.last_call_failed {
            PREFER_CALL
        } else {
            0.0
        };
        let must_answer = commands.len() >= MAX_CALLS || matches!(chat.messages.last(), Some(Message::Note(_)));
        if must_answer && matches!(chat.expect, Expect::TextOrCall) {
            chat.expect = Expect::Text;
        }
        chat
    }

    /// The reply with its call translated to a real tool.
    pub fn interpret(&self, reply: Reply) -> Reply {
        Reply { call: reply.call.map(|call| self.translator.to_real(call)), ..reply }
    }

    /// Both tools are always shown, so that the prompt can be cached. The second is barred unless it is asked for.
    fn tools(&self, command_pattern: &str) -> Vec<Tool> {
        let command = json!({"type": "string", "pattern": command_pattern});
        let shell = json!({"properties": {"command": command}, "required": ["command"]});
        let asks_to_remember = words(&self.request).any(|word| word.eq_ignore_ascii_case("remember"));
        let remember = if asks_to_remember && self.translator.can_remember() { None } else { Some(Value::Bool(false)) };
        vec![
            Tool { narrowed: Some(shell), ..EXAMPLES.shell.clone() },
            Tool { narrowed: remember, ..EXAMPLES.remember.clone() },
        ]
    }
}
